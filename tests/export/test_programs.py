"""Exported programs are built and run: as HIP on the CPU, and on the GPU where there is one."""

import os
import shutil
import subprocess
import uuid
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml

import amd
from exporting import build, cases_of, exported, joined, programs
from workbench.backends.choose import gpu_present
from workbench.backends.cpp.dialects import DIALECTS

HERE = Path(__file__).parent
CONFORMANCE = [HERE.parent / f"backends/conformance/{name}.yaml" for name in ("graphs", "memory")]
NVCC = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
HIPCC = os.environ.get("HIPCC") or shutil.which("hipcc") or shutil.which(amd.CACHE / "hipcc/hipcc")

ARRAYS = {
    "a": np.arange(24).reshape(2, 3, 4) % 7,
    "m": np.arange(20).reshape(4, 5) % 7,
    "v": np.arange(4) % 7,
}
WHOLE_ARRAY = {
    "transpose(a, 1, 2, 0)": lambda a, m, v: a.transpose(1, 2, 0),
    "transpose(a * v + 1)": lambda a, m, v: (a * v + 1).T,
    "sum(a, 1)": lambda a, m, v: a.sum(1),
    "v + sum(m)": lambda a, m, v: v + m.sum(),
    "matmul(a, m)": lambda a, m, v: a @ m,
    "matmul(a, v)": lambda a, m, v: a @ v,
    "matmul(v, transpose(a, 0, 2, 1))": lambda a, m, v: v @ a.transpose(0, 2, 1),
    "matmul(v, v)": lambda a, m, v: v @ v,
}

WRITTEN = """
    steps:
      - alloc: {name: a, count: 1000, dtype: int32, memory: %s}
      - write: {buffer: a, value: i}
      - %s
"""
WRONG = "verify: {buffer: a, equals: i + (i % 300 == 7)}"
TOLD = "line 4: 4 of 1000 elements wrong, the first at 7 in the range"
FAILING = {
    "a wrong equals": (WRITTEN % ("device", WRONG), TOLD),
    "a wrong equals on the host": (WRITTEN % ("pageable", WRONG), TOLD),
    "a mismatch that does not come": (
        WRITTEN % ("device", "{verify: {buffer: a, equals: i}, expect: mismatch}"),
        "line 4: the mismatch that it expects did not come",
    ),
}
TWICE_FREED = """
    steps:
      - alloc: {name: a, size: 16}
      - free: a
      - {free: a, expect: double-free}
"""


def whole_array_scenario(memory):
    steps = []
    for name, values in ARRAYS.items():
        extent = {"shape": list(values.shape), "dtype": "int32", "memory": memory}
        steps += [{"alloc": {"name": name, **extent}}]
        steps += [{"write": {"buffer": name, "value": "i % 7"}}]
    for formula, reference in WHOLE_ARRAY.items():
        expected = np.ravel(reference(**ARRAYS)).tolist()
        extent = {"count": len(expected), "dtype": "int64", "memory": memory}
        steps += [
            {"alloc": {"name": "out", **extent}},
            {"write": {"buffer": "out", "value": formula}},
            {"verify": {"buffer": "out", "equals": expected}},
            {"free": "out"},
        ]
    return yaml.safe_dump({"steps": steps})


@cache
def bundled(to):
    """Of a benchmark's matrix, which only changes sizes and places, one case."""
    cases = {case.name if "bench" in case.tags else case.title: case for case in cases_of()[::-1]}
    made, refused = programs(cases.values(), to)
    reasons = ("requires an", "ctx.array", "engine_index", "unsupported")
    assert all(any(reason in text for reason in reasons) for text in refused.values()), refused
    assert len(made) > 5 * len(refused)
    benchmarks = {case.title for case in cases.values() if "bench" in case.tags}
    return made, benchmarks


@cache
def correct(to):
    own, refused = programs(cases_of(HERE / "scenarios", *CONFORMANCE), to)
    assert list(refused) == ["A callback sums what the one before it wrote"]
    own |= {f"arrays {at}": exported(whole_array_scenario(at), to) for at in ("device", "pinned")}
    made, benchmarks = bundled(to)
    return own | {title: text for title, text in made.items() if title not in benchmarks}


def failing(to):
    checks = {name: exported(text, to) for name, (text, _) in FAILING.items()}
    return checks | {"a double free": exported(TWICE_FREED, to, mistake="first")}


@cache
def on_the_cpu():
    """A function that runs a HIP program, by its title, over the stand-in for ROCm."""
    texts = correct("hip") | failing("hip")
    lib = Path(amd.stand_in()["ROCM_PATH"], "lib")
    flags = [
        "-std=c++17",
        "-trigraphs",
        "-w",
        "-fno-exceptions",
        f"-I{HERE / 'on_cpu'}",
        f"-I{lib}",
    ]
    flags += [f"-L{lib}", "-lamdhip64", "-l:libhsa-runtime64.so.1", f"-Wl,-rpath,{lib}"]
    headers = sorted(HERE.glob("on_cpu/*/*.h"))
    return runner(build("cpu.cpp", joined([*texts.values()]), "g++", *flags, reads=headers), texts)


def runner(binary, titles):
    def run(title, **settings):
        words, env = [binary, str(list(titles).index(title))], os.environ | settings
        return subprocess.run(words, capture_output=True, text=True, env=env, timeout=120)

    return run


@pytest.fixture(scope="module", params=["cpu", *filter(None, [gpu_present()])])
def machine(request):
    """The titles of the correct programs, and a function that runs a program by its title."""
    if (to := request.param) == "cpu":
        return correct("hip"), on_the_cpu()
    name, *flags = DIALECTS[to].compiler
    if not (compiler := NVCC if to == "cuda" else shutil.which(name)):
        pytest.skip(f"needs {name}")
    texts, flags = correct(to) | failing(to), flags + ["-lhsa-runtime64"] * (to == "hip")
    # It is built for the GPU that is here today, so no earlier build may be used.
    source = f"// {uuid.uuid4()}\n{joined([*texts.values()])}"
    return correct(to), runner(build(f"gpu{DIALECTS[to].suffix}", source, compiler, *flags), texts)


def test_correct_scenarios_pass(machine):
    titles, run = machine
    outcomes = {title: run(title) for title in titles}
    bad = {
        title: (done.returncode, done.stderr)
        for title, done in outcomes.items()
        if (done.returncode, done.stdout) != (0, "PASS\n")
        and not (done.returncode == 3 and done.stderr.endswith(" GPUs\n"))
    }
    assert not bad


@pytest.mark.parametrize("name", FAILING)
def test_a_failed_check_exits_with_1_and_names_its_line(machine, name):
    done = machine[1](name)
    assert done.returncode == 1 and FAILING[name][1] in done.stderr and not done.stdout


def test_a_failed_call_exits_with_2_and_is_named(machine):
    done = machine[1]("a double free")
    assert done.returncode == 2 and "Free(device_a) failed with" in done.stderr


@pytest.mark.parametrize("release", ["60140091", "60443482", "70000000", "70200000"])
def test_hip_programs_make_their_grants_on_releases_that_mishandle_them(release):
    done = on_the_cpu()("Mappings of different sizes in one range", STAND_IN_HIP_VERSION=release)
    assert (done.returncode, done.stdout) == (0, "PASS\n"), done.stderr


def test_a_hip_program_aligns_its_own_reservation():
    """The stand-in refuses to align, and the scenario's kernel looks at the address."""
    done = on_the_cpu()("A reservation is aligned")
    assert (done.returncode, done.stdout) == (0, "PASS\n"), done.stderr


def test_a_hip_program_stops_where_the_gpu_sees_registered_memory_elsewhere():
    done = on_the_cpu()("A kernel writes registered memory", STAND_IN_OWN_ADDRESSES="1")
    assert done.returncode == 3 and "registered memory at the same address" in done.stderr


def everything(to):
    mistakes, _ = programs(
        cases_of(*HERE.parents[1].glob("scenarios/hazards")), to, mistake="first"
    )
    return joined([*(bundled(to)[0] | correct(to)).values(), *mistakes.values()])


@pytest.mark.skipif(not NVCC, reason="needs nvcc")
def test_nvcc_compiles_every_bundled_scenario():
    flags = [flag for flag in DIALECTS["cuda"].compiler[1:] if flag != "-arch=native"]
    quick = ["-Xcicc=-O0", "-arch=compute_90"]  # most of the time would go into optimising
    build("all.cu", everything("cuda"), NVCC, *flags, *quick)


@pytest.mark.skipif(not HIPCC, reason='needs hipcc: install ROCm, or eval "$(.ci/hipcc)"')
def test_every_bundled_scenario_compiles_against_rocms_headers():
    # The HSA headers beside .ci/hipcc's clang are too old to have virtual memory management.
    include = Path(amd.real()["ROCM_PATH"], "include")
    flags = [*DIALECTS["hip"].compiler[1:], "--offload-arch=gfx90a", "-fsyntax-only"]
    build("all.hip", everything("hip"), HIPCC, *flags, f"-I{include}")


def test_only_cuda_takes_the_peer_copy_between_pools():
    title = "A copy between the pools of two devices"
    assert "cudaMemcpyPeerAsync(device_b, 1, device_a, 0, 64, stream_far)" in correct("cuda")[title]
    assert "MemcpyPeer" not in correct("hip")[title]
