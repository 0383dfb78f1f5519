"""What findings say, and what the simulator admits it cannot judge."""

import numpy as np
import pytest

from support import assert_passes, cli_run, results, write
from workbench.backends.cuda import nvrtc
from workbench.backends.sim import headroom
from workbench.context.shapes import damage_shape


def finding(sim, text, folder=None):
    (result,) = results(sim, text, *[folder] * bool(folder))
    return result["finding"]


@pytest.mark.parametrize(
    ("steps", "kind", "words"),
    [
        (["fill: {buffer: a, value: 0, size: 1000}"], "uninitialized", "the first quarter"),
        (["fill: {buffer: a, value: 0, size: 3996}"], "uninitialized", "only the last element"),
        (["fill: a", "fill: {buffer: a, value: 0, size: 1000}"], "mismatch", "the first quarter"),
        (
            ["fill: {buffer: a, value: 0}", "write: {buffer: a, index: -1, value: 9}"],
            "mismatch",
            "at index 999: got 9, expected 0. That is only the last element",
        ),
    ],
)
def test_a_mismatch_names_its_likely_cause(sim, steps, kind, words):
    steps = [
        "alloc: {name: a, count: 1000, dtype: int32}",
        *steps,
        "verify: {buffer: a, equals: 0}",
    ]
    found = finding(sim, "steps:\n" + "".join(f"- {step}\n" for step in steps))
    assert found["kind"] == kind
    assert words in found["message"]
    assert found["related"]


def test_damage_from_a_power_of_two_on():
    assert "byte 2^32 on" in damage_shape(1 << 30, (3 << 30) - 1, 2 << 30, 3 << 30, 4)
    assert "element 2^31 on" in damage_shape(1 << 31, (3 << 30) - 1, 1 << 30, 3 << 30, 1)
    assert damage_shape(5, 900, 17, 1000, 4) is None


def test_a_dangling_association_names_every_line(sim):
    found = finding(
        sim,
        """
        steps:
          - stream.create: s
          - alloc: {name: a, size: 8, stream: s}
          - stream.destroy: {stream: s, reset: none}
          - free: a
        """,
    )
    assert (found["kind"], found["line"], found["related"]) == ("dangling-stream", 5, [2, 3, 4])
    assert "reset: all" in found["hint"]


KERNEL = """
    steps:
      - kernel.get:
          name: k
          entry: put
          source: |
            __global__ void put(int* p) {
              p[threadIdx.x] = VALUE;
            }
      - alloc: {name: a, count: 32, dtype: int32}
      - alloc: {name: b, count: 32, dtype: int32}
      - kernel.launch: {kernel: k, grid: 1, block: 32, args: [{write: a}]MODEL}
      - write: {buffer: b, value: a * 0}
      - verify: {buffer: b, equals: 0}
"""


def test_a_model_is_unjudged_and_no_model_never_passes(sim):
    source = KERNEL.replace("VALUE", "7")
    (modelled,) = results(sim, source.replace("MODEL", ", model: {a: 7}"))
    assert modelled["status"] == "passed"
    assert [step["line"] for step in modelled["steps"] if "unjudged" in step] == [11]
    (unknown,) = results(sim, source.replace("MODEL", ""))
    assert (unknown["status"], unknown["finding"]["line"]) == ("skipped", 13)


def test_a_plugin_cannot_judge_an_unknown_output_either(tmp_path):
    plugin = """
        from workbench import Buffer, hookimpl, operation

        @operation("look")
        def look(ctx, buffer: Buffer):
            with ctx.array(buffer) as values:
                ctx.metric("largest", values.max())

        @hookimpl
        def workbench_operations():
            return [look]
    """
    source = KERNEL.replace("VALUE", "7").replace("MODEL", "")
    path = write(tmp_path, source.replace("verify: {buffer: b, equals: 0}", "look: b"))
    (case,) = cli_run(path, "--plugin", write(tmp_path, plugin, "look.py")).cases
    assert (case["status"], case["finding"]["line"]) == ("skipped", 13)


@pytest.fixture
def compiler():
    pytest.importorskip("cuda.bindings")
    nvrtc.version()


def test_a_compile_error_is_at_the_scenarios_line(sim, compiler):
    found = finding(sim, KERNEL.replace("MODEL", ""))
    assert (found["kind"], found["line"], found["related"]) == ("compile-error", 2, [7])
    assert 'line 7: error: identifier "VALUE" is undefined' in found["log"]


def test_arguments_are_held_against_the_kernels_own(sim, compiler):
    source = KERNEL.replace("VALUE", "7").replace("]MODEL", ", {int32: 1}]")
    assert finding(sim, source)["kind"] == "invalid-argument"


def test_includes_and_references_resolve_beside_their_files(sim, compiler, tmp_path):
    write(tmp_path, "#define VALUE 3", "kernels/value.h")
    write(
        tmp_path, '#include "value.h"\n__global__ void put(int* p) { *p = VALUE; }', "kernels/k.cu"
    )
    np.save(tmp_path / "want.npy", np.array([3], ">i8"))
    scenario = """
        steps:
          - kernel.get: {name: k, file: kernels/k.cu, entry: put}
          - kernel.get: {name: other, file: kernels/k.cu, entry: absent}
            expect: compile-error
          - alloc: {name: a, count: 1, dtype: int32}
          - kernel.launch: {kernel: k, grid: 1, block: 1, args: [{write: a}], model: {a: 3}}
          - verify: {buffer: a, equals: load('want.npy')}
    """
    assert_passes(sim, scenario, tmp_path)


@pytest.mark.skipif(headroom.available() is None, reason="this machine does not tell its memory")
def test_the_simulator_skips_what_this_machine_cannot_hold(sim):
    size = 2 * headroom.available() + (1 << 30)
    (result,) = results(
        sim,
        f"""
        requires: {{memory: {2 * size + 8}}}
        steps:
          - alloc: {{name: a, size: {size}}}
          - fill: {{buffer: a, offset: {size - 8}}}
          - realloc: {{buffer: a, size: {size + 8}}}
          - verify: {{buffer: a, equals: 0x4B, offset: {size - 8}, size: 8}}
          - fill: a
        """,
    )
    assert (result["status"], result["finding"]["line"]) == ("skipped", 7)
    assert "this machine's memory" in result["reason"]


def test_the_kernel_caches_name_is_reserved_at_run_time_too(sim):
    (result,) = results(sim, "steps: [{stream.create: kernel_cache, expect: invalid-argument}]")
    assert result["steps"][0]["finding"]["message"] == "name: the name kernel_cache is reserved"
