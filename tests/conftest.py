import os
import signal
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

from workbench.runner.worker import Worker

# Containers often set it, and each of some thousand processes would compile the source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# OpenBLAS's threads spin for a tenth of a second in each process that imports NumPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def sim():
    with Worker("sim") as worker:
        yield worker


@pytest.fixture(autouse=True)
def state(tmp_path_factory, monkeypatch):
    """Where the UI remembers things, which must not be the user's own folder."""
    folder = tmp_path_factory.getbasetemp() / f"state-{uuid.uuid4().hex}"
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder / "gpu-workbench/ui.json"


@pytest.fixture
def trouble():
    return ["--plugin", str(Path(__file__).with_name("trouble.py"))]


@pytest.fixture(scope="session")
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture
def family():
    """An environment, and a way to list the processes that have inherited it."""

    class Family:
        env = os.environ | {"TEST_FAMILY": uuid.uuid4().hex}

        def alive(self):
            found = []
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process.environ().get("TEST_FAMILY") == self.env["TEST_FAMILY"]:
                        found.append(process)
            return found

    return Family()
