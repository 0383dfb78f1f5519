"""`pytest --gpu-record`: pytest runs under `workbench record`, and asks it after each test."""

import os
import socket
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

_SOCKET = "WORKBENCH_RECORD_SOCKET"


def start_again_recorded(suppress: list[str], plugins: list[str], baseline: str | None) -> None:
    """A library has to be preloaded, which a running process cannot do."""
    if _SOCKET in os.environ:
        return
    options = [f"--suppress={path}" for path in suppress] + [f"--plugin={path}" for path in plugins]
    options += [f"--baseline={baseline}"] * bool(baseline)
    record = [sys.executable, "-m", "workbench", "record", *options, "--"]
    sys.stdout.flush()
    os.execv(sys.executable, [*record, sys.executable, *sys.orig_argv[1:]])


class Recorded:
    def __init__(self) -> None:
        self._questions = str(Path(os.environ[_SOCKET]).with_name("questions"))
        self._socket = socket.socket  # a test may replace it, to forbid the network

    def _found(self) -> str:
        with self._socket(socket.AF_UNIX) as recorder:
            recorder.settimeout(None)
            recorder.connect(self._questions)
            with recorder.makefile(encoding="utf-8") as answer:
                return answer.read().strip()

    def _phase(self, item: pytest.Item, name: str) -> Generator[None, None, None]:
        try:
            yield
        except (pytest.skip.Exception, pytest.xfail.Exception):
            self._fail_if_found()
            raise
        except (Exception, pytest.fail.Exception):  # the finding may be the cause
            item.add_report_section(name, "gpu-record", self._found())
            raise
        self._fail_if_found()

    def _fail_if_found(self) -> None:
        if found := self._found():
            raise pytest.fail.Exception(found, pytrace=False) from None

    def pytest_collection_finish(self) -> None:
        self._found()  # no test is to blame, and the last report has it

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item, "setup"))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item, "call"))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item, "teardown"))
