import json
import os
import platform
import shutil
from importlib import metadata
from pathlib import Path

import pytest
from filelock import FileLock

from standing_in import script
from support import cli, need
from workbench.backends.cuda import nvrtc
from workbench.backends.driver import Program
from workbench.record import build

STAND_IN = Path(__file__).with_name("stand_in")


def build_driver(folder):
    """The real patch and drain kernel are compiled into it, beside its own ptx.h."""
    shutil.copytree(STAND_IN, folder / "site-packages", dirs_exist_ok=True)
    for name in ("patch.cu", "drain.cu", "table.h"):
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


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """With a stand-in driver, which loads the real shim."""
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    need(shutil.which("c++"), "a C++ compiler")
    need(any(metadata.distributions(name="nvidia-cuda-sanitizer-api")), "the record extra")
    run = os.getenv("PYTEST_XDIST_TESTRUNUID")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if run else base) / "driver"  # shared by parallel workers
    cache = folder / "a cache"  # LD_PRELOAD splits at a space
    with FileLock(f"{folder}.lock"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        if not (folder / "libcuda.so.1").exists():
            assert build_driver(folder) + build.shim().log == ""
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
