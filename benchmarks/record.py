"""What `workbench record` costs, beside the bare program and compute-sanitizer's memcheck.

It needs an NVIDIA GPU, nvcc, compute-sanitizer, PyTorch and transformers. It exits 1 if a target
is missed.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from table import Table

TRAINING = [sys.executable, Path(__file__).parents[1] / "tests/programs/sound_training.py"]
WORKBENCH = [sys.executable, "-m", "workbench"]
RECORD = [*WORKBENCH, "record"]
MEMCHECK = ["compute-sanitizer", "--tool", "memcheck"]

# Two streams hand a counter back and forth. It prints the time of a launch, its own memory
# and that of its parent, which is the checker.
LAUNCHES = r"""
#include <unistd.h>
#include <chrono>
#include <cstdio>
#include <cstdlib>
__global__ void add(int* a) { a[threadIdx.x]++; }
int main(int, char** argv) {
  int *a, count = atoi(argv[1]);
  cudaStream_t streams[2];
  cudaEvent_t event;
  cudaMalloc(&a, 1024), cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  for (auto& s : streams) cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking);
  add<<<1, 256>>>(a), cudaDeviceSynchronize();
  auto began = std::chrono::steady_clock::now();
  for (int i = 0; i < count; i++) {
    cudaStreamWaitEvent(streams[i % 2], event);
    add<<<1, 256, 0, streams[i % 2]>>>(a);
    cudaEventRecord(event, streams[i % 2]);
  }
  if (cudaDeviceSynchronize()) return 1;
  std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - began;
  printf("launch %f\n", took.count() / count), fflush(stdout);
  char command[99];
  sprintf(command, "grep -h VmRSS /proc/%d/status /proc/%d/status", getpid(), getppid());
  return system(command);
}
"""


def run(*command):
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - began


def steps(*tool):
    return [float(s) for s in re.findall(r"loss .* in ([\d.]+) s", run(*tool, *TRAINING)[0])]


def training(table, folder):
    saved = folder / "training.rec"
    tools = [], [*RECORD, "--calls-only", "--"], [*RECORD, "--save", saved, "--"], MEMCHECK
    _, _, recorded, checked = times = [steps(*tool) for tool in tools]
    bare, calls_only, record, memcheck = (statistics.median(each[1:]) for each in times)
    table.add("a training step", record, "s", "memcheck", memcheck, None, 1)
    table.add("a training step", record, "s", "bare", bare, None)
    table.add("a training step, `--calls-only`", calls_only, "s", "bare", bare, None)
    table.add("the first step", recorded[0], "s", "memcheck", checked[0], None)
    checking = run(*WORKBENCH, "check", saved)[1]
    name = f"`workbench check` of its {saved.stat().st_size / 1e3:.0f} kB"
    table.add(name, checking, "s", "as many later steps", record * len(recorded), None, 1)


def launches(table, folder):
    (folder / "launches.cu").write_text(LAUNCHES)
    run("nvcc", "-g", "-O2", "-arch=native", folder / "launches.cu", "-o", folder / "launches")

    def measure(count, *tool):
        output, _ = run(*tool, folder / "launches", count)
        memory = [int(kib) / 1024 for kib in re.findall(r"(\d+) kB", output)]
        return float(re.search(r"launch ([\d.]+)", output)[1]), *memory

    short, long = (measure(count, *RECORD, "--") for count in (20_000, 200_000))
    for name, tool in (("memcheck", MEMCHECK), ("bare", [])):
        baseline = measure(20_000, *tool)[0]
        table.add("a tiny launch, with an event and a wait", long[0], "us", name, baseline, None)
    for at, whose in enumerate(("the program's", "the checker's"), 1):
        name = f"{whose} memory after 200,000 launches"
        table.add(name, long[at], "MiB", "a tenth", short[at], None, 1.2)


if __name__ == "__main__":
    results = Table()
    with tempfile.TemporaryDirectory() as scratch:
        training(results, Path(scratch))
        launches(results, Path(scratch))
    sys.exit(results.finish())
