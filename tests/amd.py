"""Environments in which a process finds ROCm: the real one, or the stand-in in hip/runtime."""

import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from support import need
from workbench.runner.worker import Worker

SOURCES = Path(__file__).parent / "backends" / "hip" / "runtime"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpu-workbench"

_HSA = "libhsa-runtime64.so.1"
_LIBRARIES = {
    _HSA: ["machine.c", "hsa.c"],
    "libamdhip64.so": [
        *(f"{part}.c" for part in ("memory", "pools", "mapping", "streams", "graphs", "modules")),
        _HSA,
    ],
    "libhiprtc.so": ["hiprtc.c"],
}


def _need_bindings():
    need(importlib.util.find_spec("rocm"), "hip-python: install the hip extra")


def real():
    _need_bindings()
    root = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    need((root / "lib" / "libhiprtc.so").exists(), 'ROCm: set ROCM_PATH, or eval "$(.ci/rocm)"')
    # A packaged ROCm brings a newer libstdc++ than the one that NumPy would load first.
    search = [str(root / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return os.environ | {"ROCM_PATH": str(root), "LD_LIBRARY_PATH": ":".join(search)}


def stand_in(**settings):
    _need_bindings()
    need(shutil.which("gcc") and shutil.which("g++"), "gcc and g++, to build the stand-in for ROCm")
    return os.environ | {"ROCM_PATH": str(_built())} | settings


def worker(*plugins, **settings):
    """A worker process whose HIP back end is on the stand-in."""
    return Worker("hip", plugins, stand_in(**settings))


def workbench(env, *args):
    """Run the command in a new process, since a process can load only one ROCm."""
    command = [sys.executable, "-P", "-c", "from workbench.cli import main; main()", *args]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def cases(env, backend, *args):
    """Run scenarios, and give the report's cases and all that was printed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        done = workbench(env, "run", "--backend", backend, "--json", report, *args)
        assert done.returncode in (0, 1, 5) and report.exists(), done.stdout + done.stderr
        return json.loads(report.read_text())["cases"], done.stdout + done.stderr


@cache
def _built():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.iterdir())))
    root = CACHE / f"stand-in-{digest.hexdigest()[:16]}"
    if root.exists():
        return root
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        lib = shutil.copytree(SOURCES, Path(scratch, "root", "lib"))
        flags = ["-O2", "-shared", "-fPIC", f'-DCACHE="{root}"', f'-DSOURCES="{root}/lib"']
        for name, inputs in _LIBRARIES.items():
            link = f"-Wl,-soname,{name},-rpath,$ORIGIN,--disable-new-dtags"
            subprocess.run(["gcc", *flags, link, *inputs, "-ldl", "-o", name], cwd=lib, check=True)
        try:
            lib.parent.rename(root)
        except OSError:
            assert root.exists()  # another test process built it meanwhile
    return root
