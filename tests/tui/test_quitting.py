"""Quitting the real command, in a pseudo-terminal, while a thread of the UI is stuck."""

import os
import pty
import select
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from support import write

PLUGIN = """
    import pathlib, time
    from workbench import hookimpl, operation

    @operation("hang")
    def hang(ctx):
        stick()

    def stick():
        pathlib.Path(__file__).with_name("stuck").touch()
        time.sleep(1000)

    @hookimpl
    def workbench_operations():
        {}
        return [hang]
"""


@pytest.mark.parametrize("on_load", ["pass", "stick()"], ids=["in a case", "loading a plugin"])
def test_quitting_does_not_wait(tmp_path, on_load):
    plugin = write(tmp_path, PLUGIN.format(on_load), "sticky.py")
    scenario = write(tmp_path, "steps: [hang]")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "workbench", "tui", "--backend", "sim", "--plugin", plugin]
    ui = subprocess.Popen([*command, scenario], stdin=theirs, stdout=theirs, stderr=theirs)

    def press_until(key, done, seconds):
        deadline = time.monotonic() + seconds
        while not done():
            assert time.monotonic() < deadline
            os.write(ours, key)
            while select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 1 << 16)

    try:
        press_until(b"r", (tmp_path / "stuck").exists, 60)
        workers = psutil.Process(ui.pid).children()
        press_until(b"q", lambda: ui.poll() is not None, 4)
    finally:
        ui.kill()
        os.close(ours)
        os.close(theirs)
    assert ui.returncode == 0
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            assert worker.status() == psutil.STATUS_ZOMBIE
