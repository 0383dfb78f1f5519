"""The programs in tests/programs, and what their recordings must show.

A program's first line names its bug, which lies between the lines marked FIRST and SECOND. The
argument `fixed` mends it. Those named sound_* have none. "Or unjudged" allows for a bug that cannot
be measured.

Run this file on a GPU to make the recordings that tests/recordings lacks. Those that are there
stay as they are, since they also test that older files still open.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
RECORDINGS = Path(__file__).with_name("recordings")
HELPERS = [*PROGRAMS.glob("*.cuh"), PROGRAMS / "two_ranks.py"]
SOURCES = {
    path.stem: path
    for path in PROGRAMS.iterdir()
    if path.suffix in (".cu", ".py") and path not in HELPERS
}
# Their first lines say whether they leak, and whether they run out of memory.
MEMORY = {path.stem: path for path in (PROGRAMS / "memory").glob("*.*")}
MEMORY_RUNS = sorted([*MEMORY, *(f"{name}-fixed" for name in MEMORY if "batch_size" not in name)])
# In tests/programs/jobs, each with the variable BUGS, the program and its arguments.
JOBS = {
    "two_bugs": ("", "two_bugs.py"),
    "in_a_library": ("", "in_a_library.py"),
    "in_a_library-hook": ("", "in_a_library.py", "hook"),
    "train": ("", "train.py"),
    "serve": ("", "serve.py", "20"),
    **{f"train-{bug}": (bug, "train.py") for bug in ("act", "snap", "prefetch")},
    **{f"serve-{bug}": (bug, "serve.py", "20") for bug in ("swap", "meta")},
}
RUNS = sorted([*SOURCES, *(f"{name}-fixed" for name in SOURCES if not name.startswith("sound_"))])
# Those whose finding a scenario can show.
BUGS = sorted(
    name
    for name, path in SOURCES.items()
    if not name.startswith("sound_") and not re.search("unjudged:|kernel-fault:", path.read_text())
)
# In all others, everything is judged.
UNJUDGED = {
    "flags": "sound_flags sound_jax sound_one_queue sound_value_chain triton_past_l1 "
    "sound_atomic_lock",
    "cpu unwatched": "sound_flags sound_jax sound_same_page sound_registered",
    "unfinished": "device_assert escapes_capture freed_large torch_index triton_int32_offset",
    "programmatic launch": "pdl_no_wait pdl_no_wait-fixed sound_programmatic_event sound_cupy",
    "tensor map race": "tma_store_global triton_descriptor",
    "shared page": "sound_registered",
    "conditional node": "sound_untaken",
    "tensor map": "tma_store_global tma_store_global-fixed "
    "triton_descriptor triton_descriptor-fixed",
}


def record(run, folder, *options, flags=("-g",)):
    """In a folder of its own, so that every path in the recording is relative."""
    if run in JOBS:
        shutil.copytree(PROGRAMS / "jobs", folder, dirs_exist_ok=True)
        return record_job(run, folder, *options)
    source = (SOURCES | MEMORY)[run.removesuffix("-fixed")]
    for needed in (source, *HELPERS):
        shutil.copy(needed, folder)
    program = [Path(sys.executable).name, source.name]
    if source.suffix == ".cu":
        optimised = ["-O2"] * ("-O2" in source.read_text())
        nvcc = ["nvcc", *flags, *optimised, "-arch=native", source.name, "-o", source.stem]
        subprocess.run(nvcc, cwd=folder, check=True)
        program = [f"./{source.stem}"]
    return _record([*program, *["fixed"] * run.endswith("-fixed")], folder, options)


def provoke(run, folder, *options, fixed):
    """Once `record` has saved r.rec there."""
    if run in JOBS:
        bugs, *program = JOBS[run]
        program, variables = [Path(sys.executable).name, *program], [f"BUGS={bugs * (not fixed)}"]
    else:
        source, variables = SOURCES[run], []
        built = [f"./{run}"] if source.suffix == ".cu" else [Path(sys.executable).name, source.name]
        program = built + ["fixed"] * fixed
    return _record(program, folder, ["r.rec", *options], *variables, command="provoke")


def record_job(run, folder, *options):
    bugs, *program = JOBS[run]
    return _record([Path(sys.executable).name, *program], folder, options, f"BUGS={bugs}")


def _record(program, folder, options, *variables, command="record"):
    path = ["env", f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}", *variables]
    words = [*path, sys.executable, "-m", "workbench", command, *options, "--", *program]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300)


def line_in(source, site):
    """A site in a shared header counts for the line that called it."""
    frames = [site, *site.get("stack", ())]
    return next((frame["line"] for frame in frames if frame["file"] == source.name), None)


def assert_as_marked(run, code, report):
    source = SOURCES[run.removesuffix("-fixed")]
    for each in report["unjudged"]:
        assert run in UNJUDGED.get(each["reason"], "").split(), each
    assert report["exit"] == 0 or any("fault" in finding for finding in report["findings"])
    found = [
        (finding["kind"], {line_in(source, site) for site in finding["sites"]})
        for finding in report["findings"]
    ]
    if run.startswith("sound_") or run.endswith("-fixed"):
        assert (code, found) == (0, []), found
        return
    lines = source.read_text().splitlines()
    marked = {n for n, line in enumerate(lines, 1) if re.search("FIRST|SECOND", line)}
    kinds = re.search("[a-z][a-z -]*(?=:)", lines[0])[0].split(" or ")
    if "unjudged" in kinds and not found:
        assert marked & {line_in(source, each) for each in report["unjudged"]}
    else:
        assert (code, found) in [(1, [(kind, marked)]) for kind in kinds], found


def assert_memory_as_marked(run, report, memory):
    """The reports of `record` or `check`, and of `memory`."""
    source = MEMORY[run.removesuffix("-fixed")]
    lines = source.read_text().splitlines()
    marked = [number for number, line in enumerate(lines, 1) if "FIRST" in line]
    kinds = "" if run.endswith("-fixed") else lines[0].partition(":")[0]
    grows = [line_in(source, row) for row in memory["growth"]]
    assert grows[:1] == marked * ("leak" in kinds), memory["growth"]
    assert [each["kind"] for each in report["findings"]] == ["out-of-memory"] * ("-memory" in kinds)
    for finding in report["findings"]:
        role = "grows" if "leak" in kinds else "failed"
        sites = [each for each in finding["related"] if each["role"] == role] or finding["sites"]
        assert [line_in(source, sites[0])] == marked
    peak = memory["peak"]
    assert peak["bytes"] == sum(row["bytes"] for row in peak["held"]) > 0
    besides = sum(row["bytes"] for row in (*peak["kept"], *peak["libraries"]))
    assert peak["reserved"] == peak["bytes"] + besides


def assert_job(run, code, report):
    """Each finding's fix has these words, and the report has no other."""
    wanted = {
        "two_bugs": ["wait_stream(a)", "wait_stream(b)"],
        "in_a_library": ["before somelib.py:5", "before somelib.py:8"],
        "in_a_library-hook": ["after the with block at somelib.py:11"],
        "train-act": ["record_stream(self.stream) on the tensor after stack/offload.py"],
        "train-snap": ["after the with block at stack/offload.py"],
        "train-prefetch": ["record_stream(torch.cuda.current_stream())"],
        "serve-swap": ["wait_stream(self.copy_stream)"],
        "serve-meta": ["make the CPU wait for the default stream before serve.py"],
    }.get(run, [])
    hints = [finding["hint"] for finding in report["findings"]]
    assert (code, report["exit"], report["unjudged"]) == (bool(wanted), 0, [])
    assert len(hints) == len(wanted) and all(map(str.__contains__, hints, wanted)), hints


def recording_of(run):
    return RECORDINGS / ("memory" * (run in MEMORY_RUNS)) / f"{run}.rec"


def add(run):
    with tempfile.TemporaryDirectory() as folder:
        done = record(run, folder, "--save", recording_of(run).resolve())
    print(run, done.stderr.splitlines()[-1])


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        missing = (run for run in (*RUNS, *JOBS, *MEMORY_RUNS) if not recording_of(run).exists())
        list(pool.map(add, missing))
