"""What a program says, what is refused, and the command."""

import re

import pytest
from click.testing import CliRunner

from exporting import cases_of, exported, programs
from support import ROOT, Outcome, cli, write
from workbench.backends.cpp.listing import NotExportable
from workbench.cli.export import command

RACE = """
    steps:
      - stream.create: {name: s, nonblocking: true}
      - alloc: {name: a, size: 64}
      - fill: {buffer: a, value: 1, engine: driver}
      - fill: {buffer: a, value: 2, engine: driver, stream: s}
        expect: stream-race
      - free: a
      - free: a
        expect: double-free
"""

PLUGIN = '''
from workbench import Buffer, Context, hookimpl, operation

@operation("stamp")
def stamp(ctx: Context, buffer: Buffer) -> None:
    """Made of the workbench's own calls."""
    ctx.data.fill([buffer], b"abc")

@operation("scale")
def scale(ctx: Context, buffer: Buffer) -> None:
    """Array code, which tries to survive anything."""
    try:
        with ctx.array(buffer, "rw") as x:
            x *= 2
    except Exception:
        pass

@operation("poke")
def poke(ctx: Context, buffer: Buffer) -> None:
    """A library's work."""
    with ctx.native(writes=buffer):
        pass

@hookimpl
def workbench_operations():
    return [stamp, scale, poke]
'''


def code(program):
    """The statements of main."""
    lines = (line.strip() for line in program.partition("int main() {")[2].splitlines())
    return [line for line in lines if line and not line.startswith("//")]


def test_each_step_is_a_comment_above_its_calls():
    lines = [line.strip() for line in exported(RACE).splitlines()]
    at = lines.index("//   3 | - alloc: {name: a, size: 64}")
    assert lines[at + 1] == "char* device_a; CHECK(cudaMalloc(&device_a, 64));"


@pytest.mark.parametrize(("to", "other"), [("cuda", "hip"), ("hip", "cuda")])
def test_every_call_of_every_bundled_program_is_checked_and_is_its_vendors(to, other):
    made, _ = programs([case for case in cases_of() if "bench" not in case.tags], to)
    calls = [line for program in made.values() for line in code(program)]
    calls = [line for line in calls if re.search(r"\b(cuda|hip|cu)[A-Z]\w*\)?\(", line)]
    assert len(calls) > 500
    assert [line for line in calls if not re.search("CHECK|DONE", line) or other in line] == []


def test_a_program_gets_only_the_helpers_that_it_uses():
    plain = exported("steps: [{alloc: {name: a, size: 8}}]")
    assert "__global__" not in plain and len(plain.splitlines()) < 70
    formula = exported("steps: [{alloc: {name: a, size: 8}}, {write: {buffer: a, value: i % 3}}]")
    assert "wb_mod(i64" in formula
    assert not re.search("wb_exp|c128|verify_on|set_access", formula)


def test_an_expected_hazard_is_a_comment_until_it_is_asked_for():
    def fills_and_frees(**options):
        text = "\n".join(code(exported(RACE, **options)))
        return re.findall(r"0x0(\d), 64", text), text.count("cudaFree(device_a)")

    assert "// Refused by the workbench as stream-race: line 4 writes" in exported(RACE)
    assert fills_and_frees() == (["1"], 1)
    assert fills_and_frees(mistake="first") == (["1", "2"], 1)
    assert fills_and_frees(mistake=8) == (["1"], 2)
    with pytest.raises(NotExportable, match=r"choose line 5 \(stream-race\) or 8 \(double-free\)"):
        exported(RACE, mistake=3)


def test_every_planted_mistake_can_be_made():
    cases = cases_of(ROOT / "scenarios" / "hazards" / "planted.yaml")
    made, refused = programs(cases, "cuda", mistake="first")
    assert len(made) == 12 and not refused
    assert "cudaFree" not in made["Leak"]
    assert "cudaFreeAsync(device_a, stream_old)" in made["A reused stream handle"]


def test_a_stale_pointer_keeps_its_own_variable():
    program = exported(
        """
        steps:
          - alloc: {name: a, size: 64}
          - view: {name: tail, of: a, offset: 16}
          - free: a
          - alloc: {name: a, size: 64}
          - {fill: {buffer: tail, engine: kernel}, expect: use-after-free}
        """,
        mistake="first",
    )
    assert "(unsigned char*)(device_a + 16), 48" in program and "cudaFree(device_a_2)" in program


def test_a_hazard_that_no_step_expects_is_refused_with_the_way_to_export_it():
    text = "steps:\n  - alloc: {name: a, size: 8}\n  - verify: {buffer: a, equals: 0}"
    with pytest.raises(NotExportable, match=r"(?s)line 3: .* uninitialized.*--mistake-at 3"):
        exported(text)
    assert "verify_on(nullptr" in exported(text, mistake=3)


def test_a_large_copy_is_exported_whole_though_little_of_it_is_written():
    program = exported("""
        steps:
          - alloc: {name: a, size: 6 GiB}
          - alloc: {name: b, size: 6 GiB}
          - fill: {buffer: a, size: 4}
          - copy: {from: a, to: b}
    """)
    assert f"cudaMemcpyAsync(device_b, device_a, {6 << 30}," in program


def test_a_program_asks_for_the_fewest_devices_that_will_do():
    def needs(steps, **options):
        return re.search(r"device_count\(\) >= (\d+)", exported(f"steps: {steps}", **options))[1]

    striped = "[{vmm.alloc: {name: a, size: 64, resident: all}}]"
    assert (needs(striped), needs(striped, devices=3)) == ("1", "3")
    assert needs("[{alloc: {name: a, size: 8, device: 2}}]") == "3"


def test_over_10000_calls_are_refused_at_the_step_that_makes_them():
    loop = """
        steps:
          - alloc: {name: a, size: 8}
          - repeat:
              times: %d
              steps:
                - fill: {buffer: a, engine: driver}
    """
    assert exported(loop % 9990).count("cuMemsetD8Async") == 9990
    with pytest.raises(NotExportable, match=r"line 6: cannot export fill: .* over 10,000 calls"):
        exported(loop % 10**6)


def test_a_plugin_exports_unless_its_work_is_python_or_a_library(tmp_path):
    plugins = (write(tmp_path, PLUGIN, "stamps.py"),)
    start = "steps:\n  - alloc: {name: a, size: 9}\n  - stamp: a\n"
    assert "Pattern<3>{{0x61, 0x62, 0x63}}" in exported(start, plugins=plugins)
    for op, reason in (("scale", "Python array code"), ("poke", "ctx.native")):
        with pytest.raises(NotExportable, match=f"line 4: cannot export {op}: .*{reason}"):
            exported(f"{start}  - {op}: a", plugins=plugins)


def export_command(*args):
    done = CliRunner().invoke(command, [*map(str, args)], catch_exceptions=False)
    return Outcome(done.exit_code, done.output)


def test_the_command_prints_or_writes_the_program(tmp_path):
    path, target = write(tmp_path, RACE), tmp_path / "out" / "bug.cpp"
    printed = cli("export", path, "--to", "cuda")
    assert printed.code == 0 and printed.output == exported(RACE)
    written = export_command(path, "--to", "hip", "-o", target, "--mistake")
    assert (written.code, written.output) == (0, "")
    assert re.search(r"//   hipcc .* -x hip bug\.cpp -o bug && \./bug\n", target.read_text())
    assert "THE MISTAKE" in target.read_text()


def test_the_command_wants_one_case_and_writes_nothing_when_it_refuses(tmp_path):
    text = "matrix: {n: [1, 16]}\nrequires: {vendor: amd}\nsteps: [{alloc: {name: a, size: $n}}]"
    path, target = write(tmp_path, text), tmp_path / "a.cu"
    several = export_command(path)
    assert several.code == 2 and "-k" in several.output and "scenario [n=16]" in several.output
    assert "hipMalloc(&device_a, 7)" in export_command(path, "--set", "n=7").output
    refused = export_command(path, "-k", "n=16", "--to", "cuda", "-o", target)
    assert refused.code == 2 and "requires an AMD GPU" in refused.output and not target.exists()
