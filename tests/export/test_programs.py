"""Exported programs are built and run: as HIP on the CPU, and on the GPU where there is one."""

import os
import shutil
import subprocess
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
def sound(to):
    own, refused = programs(cases_of(HERE / "scenarios", *CONFORMANCE), to)
    assert list(refused) == ["A callback sums what the one before it wrote"]
    own |= {f"arrays {at}": exported(whole_array_scenario(at), to) for at in ("device", "pinned")}
    made, benchmarks = bundled(to)
    return own | {title: text for title, text in made.items() if title not in benchmarks}


def unsound(to):
    failing = {name: exported(text, to) for name, (text, _) in FAILING.items()}
    return failing | {"a double free": exported(TWICE_FREED, to, mistake="first")}


@pytest.fixture(scope="module", params=["cpu", *filter(None, [gpu_present()])])
def machine(request, tmp_path_factory):
    """The titles of the sound programs, and a function that runs a program by its title."""
    folder, env = tmp_path_factory.mktemp("programs"), None
    to = "hip" if request.param == "cpu" else request.param
    texts = sound(to) | unsound(to)
    source = folder / f"all{DIALECTS[to].suffix}"
    if request.param == "cpu":
        env = amd.stand_in(STAND_IN_HIP_VERSION="60443482")  # 7.0 to 7.2 refuse remap's grant
        lib = Path(env["ROCM_PATH"], "lib")
        texts = {title: text for title, text in texts.items() if "hsa_amd" not in text}
        compiler = ["g++", "-std=c++17", "-trigraphs", "-w", f"-I{HERE / 'on_cpu'}", f"-I{lib}"]
        command = [*compiler, "-x", "c++", source, f"-L{lib}", "-lamdhip64", f"-Wl,-rpath,{lib}"]
    else:
        name, *flags = DIALECTS[to].compiler
        compiler = NVCC if to == "cuda" else shutil.which(name)
        if not compiler:
            pytest.skip(f"needs {name}")
        command = [compiler, *flags, source, *["-lhsa-runtime64"] * (to == "hip")]
    source.write_text(joined(list(texts.values())))
    build(*command, "-o", folder / "all")

    def run(title):
        words = [folder / "all", str(list(texts).index(title))]
        return subprocess.run(words, capture_output=True, text=True, env=env, timeout=120)

    return [title for title in sound(to) if title in texts], run


def test_sound_scenarios_pass(machine):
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


def everything(to):
    mistakes, _ = programs(
        cases_of(*HERE.parents[1].glob("scenarios/hazards")), to, mistake="first"
    )
    return joined([*(bundled(to)[0] | sound(to)).values(), *mistakes.values()])


@pytest.mark.skipif(not NVCC, reason="needs nvcc")
def test_nvcc_compiles_every_bundled_scenario(tmp_path):
    (source := tmp_path / "all.cu").write_text(everything("cuda"))
    flags = [flag for flag in DIALECTS["cuda"].compiler[1:] if flag != "-arch=native"]
    quick = ["-Xcicc=-O0", "-arch=compute_90"]  # most of the time would go into optimising
    build(NVCC, *flags, *quick, source, "-o", tmp_path / "all")


@pytest.mark.skipif(not HIPCC, reason='needs hipcc: install ROCm, or eval "$(.ci/hipcc)"')
def test_every_bundled_scenario_compiles_against_rocms_headers(tmp_path):
    (source := tmp_path / "all.hip").write_text(everything("hip"))
    build(HIPCC, *DIALECTS["hip"].compiler[1:], "--offload-arch=gfx90a", "-fsyntax-only", source)


def test_only_cuda_takes_the_peer_copy_between_pools():
    title = "A copy between the pools of two devices"
    assert "cudaMemcpyPeerAsync(device_b, 1, device_a, 0, 64, stream_far)" in sound("cuda")[title]
    assert "MemcpyPeer" not in sound("hip")[title]
