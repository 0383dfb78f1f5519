import os
import platform
import shutil
from importlib import metadata
from pathlib import Path

import pytest

from support import need
from workbench.record import build

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """With a stand-in driver, which loads the real shim."""
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    need(shutil.which("c++"), "a C++ compiler")
    need(any(metadata.distributions(name="nvidia-cuda-sanitizer-api")), "the record extra")
    folder = tmp_path_factory.mktemp("driver")
    sanitizer = build._folder_with("nvidia-cuda-sanitizer-api", "sanitizer_callbacks.h")
    headers = build._folder_with("nvidia-cuda-runtime", "cuda.h")
    warnings = build._compile(
        *(HERE / "stand_in.cpp", f"-isystem{sanitizer}", f"-isystem{headers}", "-pthread"),
        *("-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"),
    )
    # Shared by parallel workers, and with a space, at which LD_PRELOAD splits.
    cache = (
        tmp_path_factory.getbasetemp().parent
        / f"a cache {os.getenv('PYTEST_XDIST_TESTRUNUID', os.getpid())}"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        assert warnings + build.shim().log == ""
    (installed := folder / "site-packages").mkdir()
    shutil.copy(HERE / "stand_in.py", installed)
    return os.environ | {
        "LD_LIBRARY_PATH": str(folder),
        "PYTHONPATH": f"{installed}:{os.getenv('PYTHONPATH', '')}".rstrip(":"),
        "XDG_CACHE_HOME": str(cache),
    }
