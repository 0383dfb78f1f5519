"""The programs in tests/programs, and what their recordings must show.

A program's first line names its bug, which lies between the lines marked FIRST and SECOND. The
argument `fixed` mends it. Those named sound_* have none.

Run this file on a GPU to renew tests/recordings.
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
SOURCES = {path.stem: path for path in PROGRAMS.iterdir() if path.suffix in (".cu", ".py")}
RUNS = sorted([*SOURCES, *(f"{name}-fixed" for name in SOURCES if not name.startswith("sound_"))])
BUGS = sorted(name for name in SOURCES if not name.startswith("sound_"))
# In all others, everything is judged.
UNJUDGED = {"sound_flags": {"flags", "cpu unwatched"}, "sound_jax": {"flags", "cpu unwatched"}}


def record(run, folder, *options, flags=("-g",)):
    """In a folder of its own, so that every path in the recording is relative."""
    source = SOURCES[run.removesuffix("-fixed")]
    for needed in (source, PROGRAMS / "common.cuh"):
        shutil.copy(needed, folder)
    program = [Path(sys.executable).name, source.name]
    if source.suffix == ".cu":
        nvcc = ["nvcc", *flags, "-arch=native", source.name, "-o", source.stem]
        subprocess.run(nvcc, cwd=folder, check=True)
        program = [f"./{source.stem}"]
    path = ["env", f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"]
    command = [*path, sys.executable, "-m", "workbench", "record", *options, "--", *program]
    command += ["fixed"] * run.endswith("-fixed")
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def assert_as_marked(run, code, report):
    assert {each["reason"] for each in report["unjudged"]} <= UNJUDGED.get(run, set())
    assert report["exit"] == 0
    found = [
        (finding["kind"], {(site["file"], site["line"]) for site in finding["sites"]})
        for finding in report["findings"]
    ]
    if run.startswith("sound_") or run.endswith("-fixed"):
        assert (code, found) == (0, [])
        return
    lines = SOURCES[run].read_text().splitlines()
    marked = [n for n, line in enumerate(lines, 1) if re.search("FIRST|SECOND", line)]
    kind = re.search("[a-z-]+(?=:)", lines[0])[0]
    assert (code, found) == (1, [(kind, {(SOURCES[run].name, line) for line in marked})])


def renew(run):
    with tempfile.TemporaryDirectory() as folder:
        done = record(run, folder, "--save", RECORDINGS.resolve() / f"{run}.rec")
    print(run, done.stderr.splitlines()[-1])


if __name__ == "__main__":
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(renew, sys.argv[1:] or RUNS))
