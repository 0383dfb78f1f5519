import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from filelock import FileLock

from amd import CACHE
from standing_in import script
from support import cli, need
from workbench.backends.cuda import nvrtc
from workbench.backends.driver import Program
from workbench.record import build

STAND_IN = Path(__file__).with_name("stand_in")


def build_driver(folder):
    """The real patch and drain kernel are compiled into it, beside its own ptx.h."""
    shutil.copytree(STAND_IN, folder / "site-packages", dirs_exist_ok=True)
    for name in ("cuda/patch.cu", "cuda/drain.cu", "cuda/keys.h", "common/table.h"):
        shutil.copy(build.SOURCES / name, folder / "site-packages")
    kernels = Program((STAND_IN / "kernels.cu").read_text(), ())
    (folder / "site-packages/kernels.cubin").write_bytes(nvrtc.build(kernels, "sm_90").image)
    sanitizer = build._folder_with("nvidia-cuda-sanitizer-api", "sanitizer_callbacks.h")
    headers = build._folder_with("nvidia-cuda-runtime", "cuda.h")
    return build._compile(
        *sorted((folder / "site-packages").glob("*.cpp")),
        *(f"-isystem{sanitizer}", f"-isystem{headers}", "-pthread", "-Wno-unknown-pragmas"),
        *("-fno-strict-aliasing", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"),
    )


def digest():
    """Of all that goes into the stand-in driver and the shim."""
    sources = [*STAND_IN.glob("*.*"), *build.SOURCES.rglob("*.*"), build.__file__, __file__]
    wheels = [metadata.version(f"nvidia-cuda-{n}") for n in ("sanitizer-api", "runtime", "nvrtc")]
    compiler = os.getenv("CXX"), subprocess.check_output(["c++", "--version"])
    texts = sorted(Path(source).read_bytes() for source in sources)
    return hashlib.sha256(repr((texts, wheels, compiler, sys.prefix)).encode()).hexdigest()[:16]


@pytest.fixture(scope="session")
def environment():
    """With a stand-in driver, which loads the real shim."""
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    need(shutil.which("c++"), "a C++ compiler")
    need(any(metadata.distributions(name="nvidia-cuda-sanitizer-api")), "the record extra")
    folder = CACHE / f"driver-{digest()}"  # shared by parallel workers, and kept for later runs
    cache = folder / "a cache"  # LD_PRELOAD splits at a space
    with FileLock(f"{folder}.lock"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        if not (folder / "built").exists():
            shutil.rmtree(folder, ignore_errors=True)  # or the warnings would not come again
            assert build_driver(folder) + build.shim().log == ""
            (folder / "built").touch()
    return os.environ | {
        "LD_LIBRARY_PATH": str(folder),
        "PYTHONPATH": f"{folder}/site-packages:{os.getenv('PYTHONPATH', '')}".rstrip(":"),
        "XDG_CACHE_HOME": str(cache),
    }


@pytest.fixture
def record(environment, tmp_path):
    def run(text, *options, name="program.py", env=None, **more):
        program = script(tmp_path, text, name) if isinstance(text, str) else text
        report = tmp_path / "report.json"
        arguments = "record", "--json", report, *options, "--", *program
        outcome = cli(*arguments, env=environment | (env or {}), cwd=tmp_path, **more)
        outcome.report = json.loads(report.read_text()) if report.exists() else None
        return outcome

    return run
