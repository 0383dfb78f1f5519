"""`pytest --gpu-record`, with the real shim over a stand-in driver."""

import re
import subprocess
import sys

import pytest

from support import COMMAND, write

TESTS = """
    import subprocess, sys
    import pytest
    from stand_in import *

    def race():
        host, s = pinned(8192), stream()
        download(host[:64], s)
        host[5]
        wait(s)

    @pytest.fixture
    def racy_end():
        yield
        race()

    def test_before(): wait(stream())
    def test_racy(): race()
    def test_between(): wait(stream())
    def test_racy_again(): race()
    def test_wrong_too(): race(); assert 1 == 2
    def test_skipping(): race(); pytest.skip()
    def test_child(): subprocess.run([sys.executable, "-c", "from test_a import *; race()"])
    def test_fixture(racy_end): pass
    def test_after(): wait(stream())
"""


@pytest.fixture
def run(environment, tmp_path):
    def start(text, *options, before=(), env=None):
        write(tmp_path, text, "test_a.py")
        command = [*before, sys.executable, "-m", "pytest", "--gpu-record", *options]
        given = environment | (env or {})
        return subprocess.run(command, cwd=tmp_path, env=given, capture_output=True, text=True)

    return start


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_the_test_in_which_a_finding_arose_fails(options, run):
    done = run(TESTS, *options)
    failed = set(re.findall(r"^(?:FAILED|ERROR) test_a.py::test_(\w+)", done.stdout, re.MULTILINE))
    assert failed == {"racy", "racy_again", "wrong_too", "skipping", "child", "fixture"}, (
        done.stdout
    )
    assert len(re.findall(r"(?m)^  read +test_a.py:8 +host\[5\] ", done.stdout)) >= 6
    assert done.returncode == 1 and "stream-race, 6 times" in done.stderr


def test_a_suppressed_finding_fails_nothing(run, tmp_path):
    write(tmp_path, "- {kind: stream-race, at: race, reason: on purpose}", "known.yaml")
    done = run(TESTS, "--gpu-suppress=known.yaml", "-k", "not wrong")
    assert done.returncode == 0 and "1 suppressed" in done.stderr, done.stdout + done.stderr


def test_only_a_finding_that_the_baseline_lacks_fails_a_test(run):
    run(TESTS, "-k", "again", before=[*COMMAND, "record", "--json", "known.json", "--"])
    more = "\n    def test_new(): a = allocate(64); fill(a, 4, stream()); fill(a, 4, stream())"
    done = run("\n" * 10 + TESTS + more, "--gpu-baseline=known.json", "-k", "racy or new")
    assert re.findall(r"(?m)^FAILED test_a.py::(\w+)", done.stdout) == ["test_new"], done.stdout
    assert done.returncode == 1 and "1 new, 1 known, 0 fixed" in done.stderr


def test_a_baseline_without_recording_is_refused(tmp_path):
    write(tmp_path, "def test_a(): pass", "test_a.py")
    command = [sys.executable, "-m", "pytest", "--gpu-baseline=known.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 4 and "needs --gpu-record" in done.stderr


def test_a_finding_outside_all_tests_fails_the_run(run, tmp_path):
    options = "--save", "r.rec", "--"
    done = run(TESTS + "\n    race()", "-k", "before", before=[*COMMAND, "record", *options])
    assert done.returncode == 1 and "1 passed" in done.stdout and "1 finding" in done.stderr
    assert (tmp_path / "r.rec").exists()


def test_without_a_gpu_nothing_passes_unrecorded(run):
    done = run(TESTS, env={"STAND_IN_NO_GPU": "1"})
    assert (done.returncode, done.stdout) == (3, "") and "unavailable" in done.stderr
    assert run(TESTS, "--collect-only", env={"STAND_IN_NO_GPU": "1"}).returncode == 0
