"""The run outlives whatever happens to its worker."""

import signal
import subprocess
import time

import psutil
import pytest

from support import COMMAND, cli, cli_run, write

PLUGIN = """
    import ctypes, os, subprocess, time
    from pathlib import Path
    from workbench import hookimpl, operation

    @operation("segfault")
    def segfault(ctx, when: bool = True):
        if when:
            ctypes.string_at(0)

    @operation("hang")
    def hang(ctx, flag: Path | None = None):
        if flag:
            child = subprocess.Popen(["sleep", "60"])
            flag.with_suffix(".new").write_text(f"{os.getpid()} {child.pid}")
            flag.with_suffix(".new").rename(flag)
        time.sleep(60)

    @hookimpl
    def workbench_operations():
        return [segfault, hang]
"""


@pytest.fixture
def plugin(tmp_path):
    return write(tmp_path, PLUGIN, "trouble.py")


def test_a_crash_and_a_hang_name_their_step_and_the_next_case_runs(tmp_path, plugin):
    scenario = """
        steps:
          - alloc: {name: a, size: 8}
          - segfault
          - free: a
        ---
        timeout: 2 s
        steps:
          - device.sync
          - hang
        ---
        steps: [check.leaks]
    """
    outcome = cli_run(write(tmp_path, scenario), "--plugin", plugin)
    crashed, hung, last = outcome.cases
    assert outcome.code == 1
    assert (crashed["finding"]["kind"], crashed["finding"]["line"]) == ("crash", 3)
    assert "SIGSEGV" in crashed["finding"]["message"]
    assert [step["status"] for step in crashed["steps"]] == ["passed", "error", "skipped"]
    assert (hung["status"], hung["finding"]["kind"], hung["finding"]["line"]) == (
        "error",
        "timeout",
        9,
    )
    assert last["status"] == "passed"


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_is_left_behind(tmp_path, plugin, sent, code):
    path, flag = write(tmp_path, "steps: [{hang: flag}]"), tmp_path / "flag"
    run = subprocess.Popen(
        [*COMMAND, "run", path, "--backend", "sim", "--plugin", plugin],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    until(flag.exists)
    run.send_signal(sent)
    assert run.wait(60) == code
    until(lambda: not any(alive(int(pid)) for pid in flag.read_text().split()))


def test_a_failure_quotes_its_lines(tmp_path):
    scenario = """
        steps:
          - stream.create: {name: producer, nonblocking: true}
          - alloc: {name: a, size: 1 MiB}
          - fill: {buffer: a, stream: producer}
          - verify: {buffer: a, equals: 0x4B}
    """
    outcome = cli_run(write(tmp_path, scenario))
    assert outcome.code == 1
    assert (
        "   4 |   - fill: {buffer: a, stream: producer}\n"
        "     |     writes a[0 : 1 MiB] on producer\n"
        "   5 |   - verify: {buffer: a, equals: 0x4B}\n"
        "     |     reads it on default, and nothing orders the two\n"
        "  fix: record an event on producer after line 4, and wait for it on default\n"
    ) in outcome.output
    assert outcome.cases[0]["finding"]["related"] == [4]


TIMED = "steps: [{alloc: {name: a, size: 8}}, {fill: a, measure: {min_rate: 1 GB/s}}]"


@pytest.mark.parametrize(
    ("text", "args", "code"),
    [
        ("steps: [device.sink]", [], 2),
        ("{requires: {hardware: true}, steps: [device.sync]}", [], 5),
        ("{requires: {hardware: true}, steps: [device.sync]}", ["--strict"], 1),
        ("steps: [device.sync]", ["-k", "absent"], 2),
        ("steps: [device.sync]", ["--unchecked"], 2),
        (TIMED, [], 0),
        (TIMED, ["--strict"], 1),
    ],
)
def test_exit_codes(tmp_path, text, args, code):
    assert cli_run(write(tmp_path, text), *args).code == code


def test_a_node_that_lost_its_gpus_does_not_turn_green(tmp_path):
    if "auto takes sim" not in cli("devices").output:
        pytest.skip("this machine has a GPU")
    outcome = cli_run(write(tmp_path, TIMED), backend="auto")
    assert (outcome.code, outcome.cases[0]["status"]) == (5, "skipped")
    assert outcome.report["summary"]["unjudged"] == 1
    assert cli_run(write(tmp_path, TIMED), backend="cuda").code == 3


def test_a_resource_that_cannot_describe_itself_spoils_no_case(tmp_path):
    shy = """
        from workbench import Name, Resource, hookimpl, operation

        class Shy(Resource):
            def facts(self):
                raise KeyError("no")

        @operation("shy")
        def shy(ctx, name: Name):
            ctx.register(name, Shy())

        @hookimpl
        def workbench_operations():
            return [shy]
    """
    standing = """
        from workbench import hookimpl

        @hookimpl
        def workbench_resources():
            return {"pool": lambda: 1 / 0}
    """
    plugins = [write(tmp_path, shy, "shy.py"), write(tmp_path, standing, "standing.py")]
    args = [word for plugin in plugins for word in ("--plugin", plugin)]
    outcome = cli_run(write(tmp_path, "steps: [shy: a]"), *args, "--save", tmp_path / "run.jsonl")
    assert outcome.cases[0]["status"] == "passed"
    assert "plugin standing" in outcome.output
    assert "ZeroDivisionError" in outcome.output
