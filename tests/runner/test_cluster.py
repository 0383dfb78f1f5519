"""A real Dask scheduler and workers, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from support import COMMAND, cli_run, load, registry, write
from workbench.runner.attachments import attachments

HANGS = """
{name: before, steps: [device.sync]}
---
{name: during, steps: [hang_on: {node: %s, mark: %s}]}
---
{name: after, steps: [device.sync]}
"""


class Dask:
    def __init__(self, folder, stack, eventually):
        self.folder, self.stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")
        eventually(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def join(self, name):
        flags = ("--no-nanny", "--nthreads=1", f"--name={name}")
        return self._start("worker", self.address, *flags, TEST_NODE=name)

    def _start(self, *args, **env):
        local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        process = subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{args[0]}", *args[1:], *local],
            env=os.environ | env | {"TMPDIR": str(self.folder)},
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def run(self, path, *args, **options):
        report = path.with_suffix(".json")
        flags = ("--backend=sim", f"--cluster={self.address}", f"--json={report}")
        env = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
        return subprocess.Popen([*COMMAND, "run", path, *flags, *args], env=env, **options), report


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory, eventually):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack, eventually)


@pytest.fixture
def dask(scheduler):
    """With no workers, as each test's own end with it."""
    with ExitStack() as scheduler.stack:
        yield scheduler


def rows(report):
    cases = json.loads(report.read_text())["cases"]
    return [(case["node"], (case["finding"] or {}).get("kind", "passed")) for case in cases]


def test_a_node_that_is_killed_is_an_error_by_name(tmp_path, dask, trouble, eventually):
    doomed, mark = dask.join("gpu2"), tmp_path / "mark"
    dask.join("gpu10")
    path = write(tmp_path, HANGS % ("gpu2", mark))
    process, report = dask.run(path, *trouble, "--nodes=2")
    eventually(mark.exists)
    doomed.kill()
    assert process.wait() == 1
    died = [("gpu2", "passed"), ("gpu2", "crash"), ("gpu2", "crash")]
    assert rows(report) == died + [("gpu10", "passed")] * 3
    assert "node gpu2 died" in json.loads(report.read_text())["cases"][1]["finding"]["message"]


def test_nodes_that_never_answer_or_never_join_are_errors(tmp_path, dask):
    frozen = dask.join("frozen")
    path = write(tmp_path, "steps: [device.sync]")
    process, report = dask.run(path)
    assert process.wait() == 0
    frozen.send_signal(signal.SIGSTOP)
    process, report = dask.run(path, "--nodes=2", "--node-timeout=2")
    assert process.wait() == 1
    assert rows(report) == [("frozen", "timeout"), ("missing-1", "timeout")]


def test_an_interrupted_run_is_called_off_on_the_nodes(tmp_path, dask, trouble, eventually):
    dask.join("a")
    mark = tmp_path / "mark"
    text = HANGS % ("a", mark) + f"---\nsteps: [touch: {tmp_path / 'too-far'}]"
    process, report = dask.run(write(tmp_path, text), *trouble)
    eventually(mark.exists)
    process.terminate()
    assert process.wait() == 130
    assert json.loads(report.read_text())["interrupted"]
    # The node has one thread, so the next run starts only once the first has ended there.
    process, report = dask.run(write(tmp_path, "steps: [device.sync]"))
    mark.with_suffix(".go").touch()
    assert process.wait() == 0
    assert not (tmp_path / "too-far").exists()


def test_a_lost_scheduler_leaves_no_row_out(tmp_path, trouble, eventually, request):
    dask = Dask(tmp_path, stack := ExitStack(), eventually)
    request.addfinalizer(stack.close)
    dask.join("a")
    path = write(tmp_path, HANGS % ("a", tmp_path / "mark"))
    said = {"stderr": subprocess.PIPE, "text": True}
    waiting, _ = dask.run(write(tmp_path, "steps: [device.sync]", "two.yaml"), "--nodes=2", **said)
    process, report = dask.run(path, *trouble, "--node-timeout=60", **said)
    eventually((tmp_path / "mark").exists)
    dask.scheduler.kill()
    for each, code in ((process, 1), (waiting, 3)):
        errors = each.communicate()[1]
        assert (each.returncode, "Traceback" in errors) == (code, False), errors
    assert rows(report)[1:] == [("a", "crash")] * 2


def test_a_local_cluster_gets_the_files_and_plugins(tmp_path):
    plugin = """
    from pathlib import Path
    from workbench import hookimpl, operation

    @operation("show")
    def show(ctx, file: Path):
        ctx.metric("seen", [str(file), file.read_text(), __file__])

    @hookimpl
    def workbench_operations():
        return [show]
    """
    text = """
    steps:
      - show: ../note.txt
      - alloc: {name: a, count: 3, dtype: int64}
      - write: {buffer: a, value: "load('data.npy')"}
      - verify: {buffer: a, equals: i}
    """
    path = write(tmp_path, text, "suite/a.yaml")
    write(tmp_path, "hello", "note.txt")
    np.save(path.with_name("data.npy"), np.arange(3))
    flags = ("--plugin", write(tmp_path, plugin, "show.py"), "--cluster", "local")
    outcome = cli_run(path, *flags)
    assert outcome.code == 0, outcome.output
    assert [machine["node"] for machine in outcome.report["machines"]] == ["0", "1"]
    assert [case["node"] for case in outcome.cases] == ["0", "1"]
    file, content, module = outcome.cases[1]["steps"][0]["metrics"]["seen"]
    assert content == "hello"
    assert not file.startswith(str(tmp_path)) and not module.startswith(str(tmp_path))


def test_only_what_a_scenario_refers_to_is_sent(tmp_path):
    files = {
        "k/one.cu": '#include "inc/a.h"',
        "k/inc/a.h": '#include "b.h"\n#include <stdint.h>',
        "k/inc/b.h": '#include "a.h"',
        "inline.h": "",
        "part0.cu": "",
        "part1.cu": "",
    }
    for name, content in (files | {"private.txt": "", "partly.cu": ""}).items():
        write(tmp_path, content, name)
    text = """
    vars: {which: one}
    steps:
      - kernel.get: {name: a, file: "k/${which}.cu", entry: private.txt}
      - kernel.get: {name: b, source: '#include "inline.h"', entry: f}
      - repeat: {times: 2, as: n, steps: [kernel.get: {name: c$n, file: part$n.cu, entry: f}]}
    """
    sent = attachments(load(text, tmp_path).cases, registry().operations, [])
    assert sent == {tmp_path / name: content.encode() for name, content in files.items()}


def test_a_scheduler_that_is_not_there_is_exit_3(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        path = write(tmp_path, "steps: [device.sync]")
        outcome = cli_run(path, "--cluster", address, "--node-timeout", 0.5)
    assert outcome.code == 3
    assert f"cannot reach {address}" in outcome.output
