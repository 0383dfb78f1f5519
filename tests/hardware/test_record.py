"""`workbench record` on a real GPU."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
import yaml

from checking import reduced
from exporting import build, cases_of, joined, programs
from marked import BUGS, PROGRAMS, RECORDINGS, RUNS, SOURCES, assert_as_marked, record
from support import COMMAND, cli, write
from workbench.backends.choose import gpu_present

pytestmark = [
    pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU"),
    pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc"),
]


def reported(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("run", RUNS)
def test_a_bug_is_found_at_its_lines_and_sound_code_passes(run, tmp_path):
    source = SOURCES[run.removesuffix("-fixed")].read_text()
    for library in ("torch", "cupy", "jax", "triton", "transformers"):
        if f" {library}" in source and not find_spec(library):
            pytest.skip(f"needs {library}")
    done = record(run, tmp_path, "--json", "report.json")
    assert_as_marked(run, done.returncode, reported(tmp_path))


@pytest.mark.parametrize("run", ["handoff", "bytes", "staging", "graph_fork"])
@pytest.mark.parametrize("flags", ["-g -O3", "-g -cudart=shared -default-stream=per-thread"])
def test_the_lines_are_the_same_in_other_builds(run, flags, tmp_path):
    done = record(run, tmp_path, "--json", "report.json", flags=flags.split())
    assert_as_marked(run, done.returncode, reported(tmp_path))


def test_without_debug_information_the_function_is_named(tmp_path):
    done = record("handoff", tmp_path, flags=())
    assert done.returncode == 1
    assert "main in handoff" in done.stderr and "compile with -g" in done.stderr


def test_calls_only_judges_copies_and_counts_kernels_as_unjudged(tmp_path):
    assert record("pitched", tmp_path, "--calls-only").returncode == 1
    done = record("handoff", tmp_path, "--calls-only")
    assert done.returncode == 0
    assert "0 findings in 3 launches; 3 unjudged" in done.stderr


def built(folder, body, *flags, kernels=""):
    text = f'#include <unistd.h>\n#include "common.cuh"\n{kernels}\nint main() {{\n{body}\n}}\n'
    source = write(folder, text, "program.cu")
    nvcc = ["nvcc", "-g", "-arch=native", f"-I{PROGRAMS}", *flags, source, "-o", folder / "program"]
    subprocess.run(nvcc, check=True)
    return folder / "program"


def recorded(folder, *program):
    outcome = cli("record", "--json", folder / "report.json", "--", *program)
    return outcome.code, reported(folder)


RACE = "int* a = zeros(); for (int k : {0, 1}) produce<<<BLOCKS, 256, 0, new_stream()>>>(a);"


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("abort();", -6),
        ("_exit(0);", 0),
        ("_Exit(0);", 0),
        ("quick_exit(0);", 0),
        ('execlp("true", "true", nullptr);', 0),
        ("cudaDeviceReset();", 0),
        ("cudaDeviceSynchronize(); *(volatile int*)8 = 0;", -11),
        ("cudaDeviceSynchronize(); kill(getpid(), SIGKILL);", -9),
    ],
)
def test_a_race_is_found_however_the_program_ends(ending, code, tmp_path):
    program = built(tmp_path, RACE + ending, kernels="#include <signal.h>")
    _, report = recorded(tmp_path, program)
    assert (report["exit"], report["summary"]["findings"], report["unjudged"]) == (code, 1, [])


def test_recording_goes_on_after_a_reset(tmp_path):
    body = "produce<<<BLOCKS, 256>>>(zeros()); cudaDeviceReset();" + RACE
    _, report = recorded(tmp_path, built(tmp_path, body))
    assert (report["summary"]["findings"], report["unjudged"]) == (1, [])


@pytest.mark.parametrize(
    ("reason", "kernel"),
    [
        ("unfinished", "while (!*(volatile int*)a) {}"),
        ("device heap", "int* p = (int*)malloc(4); *p = *a; *(int**)a = p;"),
        ("device launch", "produce<<<1, 256>>>(a);"),
        (
            "too scattered",
            "for (size_t i = threadIdx.x; i < 3 << 20; i += 256) ((char*)a)[i << 10] = 1;",
        ),
    ],
)
def test_what_cannot_be_measured_is_unjudged(reason, kernel, tmp_path):
    body = "int* a; cudaMalloc(&a, 3ul << 30); cudaMemset(a, 0, 8); k<<<1, 256>>>(a); _exit(0);"
    flags = ["-rdc=true"] * (reason == "device launch")
    program = built(tmp_path, body, *flags, kernels=f"__global__ void k(int* a) {{ {kernel} }}")
    code, report = recorded(tmp_path, program)
    assert [each["reason"] for each in report["unjudged"]] == [reason]
    assert code == (5 if reason == "unfinished" else 0)  # its only kernel


@pytest.mark.parametrize("before", [[], ["env", "CUDA_LAUNCH_BLOCKING=1"]])
@pytest.mark.parametrize(
    ("kernel", "kind", "error", "words"),
    [
        ("*(int*)8 = 0;", "kernel-fault", 700, "the address is 0x8,"),
        ("a[1 << 20] = 0;", "out-of-bounds", 700, "past the end of the 4 MiB allocated at"),
        ("*(int*)((char*)a + 6) = 0;", "kernel-fault", 716, "6 bytes into the 4 MiB allocated at"),
        ("__trap();", "kernel-fault", 719, "trapped"),
    ],
)
def test_the_kernel_that_faults_is_named(kernel, kind, error, words, before, tmp_path):
    body = """int *a, *b = zeros(); cudaMalloc(&a, 4 << 20); produce<<<BLOCKS, 256>>>(b);
        bad<<<1, 1>>>(a);
        produce<<<BLOCKS, 256>>>(b);"""
    program = built(tmp_path, body, kernels=f"__global__ void bad(int* a) {{ {kernel} }}")
    code, report = recorded(tmp_path, *before, program)
    (finding,) = report["findings"]
    assert (code, finding["kind"], finding["fault"]["error"]) == (1, kind, error)
    assert [(site["line"], site["kernel"]) for site in finding["sites"]] == [(6, "bad(int*)")]
    assert words in finding["message"]


def test_a_build_with_address_sanitizer_passes(tmp_path):
    body = "produce<<<BLOCKS, 256>>>(zeros()); OK(cudaDeviceSynchronize());"
    program = built(tmp_path, body, "-Xcompiler=-fsanitize=address")
    outcome = cli(
        "record",
        "--strict",
        "--",
        "env",
        "ASAN_OPTIONS=protect_shadow_gap=0:verify_asan_link_order=0",
        program,
    )
    assert outcome.code == 0, outcome.output


@pytest.mark.parametrize(("wait", "reasons"), [("", ["constant"]), ("order(a, b);", [])])
def test_a_constant_that_is_set_beside_a_kernel_is_unjudged(wait, reasons, tmp_path):
    kernels = "__constant__ int c[2]; __global__ void k(int* out) { *out = c[1]; }"
    body = f"""int *from = zeros(), *out = zeros(); auto a = new_stream(), b = new_stream();
        k<<<1, 1, 0, a>>>(out); {wait}
        OK(cudaMemcpyToSymbolAsync(c, from, 4, 4, cudaMemcpyDeviceToDevice, b));"""
    code, report = recorded(tmp_path, built(tmp_path, body, kernels=kernels))
    assert (code, [each["reason"] for each in report["unjudged"]]) == (0, reasons)


def test_kernels_that_wait_for_each_other_finish_in_managed_memory_too(tmp_path):
    kernels = """__global__ void k(int* f, int me) {
        atomicExch(f + me, 1); while (!atomicAdd(f + 1 - me, 0)) {} }"""
    body = """int* f; cudaMallocManaged(&f, 8); f[0] = f[1] = 0;
        for (int me : {0, 1}) k<<<1, 1, 0, new_stream()>>>(f, me);
        OK(cudaDeviceSynchronize()); OK(f[0] + f[1] != 2);"""
    code, report = recorded(tmp_path, built(tmp_path, body, kernels=kernels))
    assert (code, report["findings"]) == (0, [])


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_a_second_tool_is_refused(tmp_path):
    outcome = cli("record", "--", "compute-sanitizer", built(tmp_path, RACE))
    assert outcome.code == 3, outcome.output
    assert "run" in outcome.output and "without" in outcome.output


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize("first", ["", "torch.zeros(1).cuda()"])
@pytest.mark.parametrize("activities", ["CPU", "CPU CUDA"])
def test_a_race_is_found_in_a_profiled_block_and_after_it(first, activities, tmp_path):
    program = f"""
        import torch
        from torch.profiler import ProfilerActivity, profile
        {first}
        with profile(activities=[getattr(ProfilerActivity, a) for a in "{activities}".split()]):
            side, x = torch.cuda.Stream(), torch.ones(1 << 20, device="cuda")
            with torch.cuda.stream(side): x + 1
        y = torch.ones(1 << 22, device="cuda")
        with torch.cuda.stream(side): y + 1
    """
    code, report = recorded(tmp_path, sys.executable, write(tmp_path, program, "profiled.py"))
    found = [[site["line"] for site in each["sites"]] for each in report["findings"]]
    assert (code, report["exit"], found) == (1, 0, [[5, 6], [7, 8]])
    assert activities == "CPU" or "profiler" in report["notes"][0]


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch, which brings CUPTI")
@pytest.mark.parametrize(("before", "code"), [("cupti.cuptiActivityEnable(10)", 3), ("", 0)])
def test_a_profiler_that_is_loaded_by_hand_and_comes_first_is_named(before, code):
    program = f"""if True:
        import ctypes, torch
        cupti, driver = ctypes.CDLL("libcupti.so.13"), ctypes.CDLL("libcuda.so.1")
        {before}
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
    """
    outcome = cli("record", "--", sys.executable, "-c", program)
    assert (outcome.code, "(CUPTI)" in outcome.output) == (code, bool(before)), outcome.output


@pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")
def test_a_race_in_training_becomes_a_short_test(tmp_path):
    lines = SOURCES["sound_training"].read_text().splitlines()
    write(tmp_path, "\n".join(line for line in lines if "wait_stream" not in line), "train.py")
    cli(
        "record",
        "--save",
        "r.rec",
        "--json",
        "report.json",
        "--",
        sys.executable,
        "train.py",
        cwd=tmp_path,
    )
    texts = (tmp_path / "train.py").read_text().splitlines()
    copy = 'tokens = batch.to("cuda", non_blocking=True)'
    assert [
        [texts[site["line"] - 1].strip() for site in finding["sites"]]
        for finding in reported(tmp_path)["findings"]
    ] == [[copy, "loss = model(tokens, labels=tokens).loss"]]
    outcome = cli("reduce", "r.rec", "-o", "bug.yaml", cwd=tmp_path)
    assert outcome.code == 0 and "this machine's GPU" in outcome.output, outcome.output
    assert len(next(yaml.safe_load_all((tmp_path / "bug.yaml").read_text()))["steps"]) <= 12


def test_what_is_reduced_passes_on_a_gpu_and_as_a_program(tmp_path):
    for run in BUGS:
        write(tmp_path, reduced(RECORDINGS / f"{run}.rec")[0], f"{run}.yaml")
    outcome = cli("run", tmp_path, "--backend", "cuda", "--strict")
    assert outcome.code == 0 and f"{2 * len(BUGS)} passed" in outcome.output, outcome.output
    made, refused = programs(cases_of(tmp_path), "cuda")
    source = joined(list(made.values()))
    program = build("reduced.cu", source, "nvcc", "-std=c++17", "-arch=native", "-lcuda")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: subprocess.run([program, str(at)], check=True), range(len(made))))
    assert not refused


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_pytest_fails_the_test_with_the_race(tmp_path):
    tests = """
        import pytest, torch

        side = torch.cuda.Stream()

        def test_both_streams_add_to_one_counter():
            counter, one = torch.zeros(1).cuda(), torch.ones(1).cuda()
            index = torch.zeros(1, dtype=torch.long).cuda()
            torch.cuda.synchronize()
            for stream in (side, torch.cuda.current_stream()):
                with torch.cuda.stream(stream):
                    counter.index_add_(0, index, one)
            torch.cuda.synchronize()

        @pytest.mark.parametrize("wait", ["sound", "racy", "sound again"])
        def test_side(wait):
            x = torch.ones(1 << 20, device="cuda")
            if wait != "racy":
                side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                x + 1
            torch.cuda.current_stream().wait_stream(side)
    """
    command = [sys.executable, "-m", "pytest", "--gpu-record", write(tmp_path, tests, "test_a.py")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "1 failed, 3 passed" in done.stdout, done.stdout
    assert "FAILED test_a.py::test_side[racy]" in done.stdout


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_a_job_that_is_killed_leaves_its_finding_and_its_recording(tmp_path):
    server = SOURCES["torch_record_stream"].read_text() + "while True: torch.ones(1).cuda()\n"
    command = [
        *COMMAND,
        "record",
        "--save",
        "r.rec",
        "--",
        sys.executable,
        write(tmp_path, server, "a.py"),
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True
    ) as job:
        try:
            assert any(line.startswith(b"stream-race") for line in job.stderr)
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    outcome = cli("check", "r.rec", cwd=tmp_path)
    assert outcome.code == 1 and outcome.output.startswith("stream-race"), outcome.output
    assert "cut short" in outcome.output
