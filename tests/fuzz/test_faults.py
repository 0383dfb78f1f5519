"""The fuzzer finds planted faults, and saves a short scenario that fails on each."""

from pathlib import Path
from unittest import mock

import pytest
import yaml
from click.testing import CliRunner

from support import results
from workbench.backends.choose import gpu_present
from workbench.cli.fuzz import command
from workbench.formula.terms import ML_FLOATS
from workbench.fuzz.draft import DTYPES
from workbench.runner.worker import Worker

PLUGIN = Path(__file__).with_name("faults.py")
GPU = gpu_present()


@pytest.fixture(autouse=True)
def numpys_own_dtypes(monkeypatch):
    """No fault depends on a dtype, and each new worker would take a second to import the others."""
    for name in DTYPES.keys() & ML_FLOATS:
        monkeypatch.delitem(DTYPES, name)


def hunt(folder, fault, backend, cases=100):
    """The saved scenario's text and steps, and how it ends on the faulty back end."""
    env = {"FAULT": fault}
    options = ["--backend", backend, "--plugin", PLUGIN, "--out", folder]
    words = [*map(str, ["--seed", 1, "--cases", cases, *options])]
    with mock.patch("signal.signal"):  # the command's handler must not outlast it
        done = CliRunner().invoke(command, words, env=env, catch_exceptions=False)
    print(done.output)
    assert done.exit_code == 1 and "shrunk from" in done.output
    (path,) = folder.glob("fuzz-1-*.yaml")
    text = path.read_text()
    with Worker(backend, [PLUGIN], env) as worker:
        worker.plugins = []  # the fault is planted by now, and must not be in this process too
        (result,) = results(worker, text)
    return text, yaml.safe_load(text)["steps"], result["finding"]


@pytest.mark.parametrize(
    ("fault", "culprit", "kind"),
    [
        ("fill_drops_its_tail", "fill", "mismatch"),
        ("realloc_loses_a_byte", "realloc", "mismatch"),
        ("write_counts_from_zero", "write", "mismatch"),
        ("grant_only_for_the_last_device", "check", "check-failed"),
        ("free_async_fails", "alloc", "driver-error"),
        ("event_create_crashes", "event.create", "crash"),
    ],
)
def test_a_fault_is_found_and_shrunk(sim, tmp_path, fault, culprit, kind):
    text, steps, finding = hunt(tmp_path, fault, "sim")
    assert len(steps) <= 8 and any(culprit in step for step in steps)
    assert finding["kind"] == kind
    assert [result["status"] for result in results(sim, text)] == ["passed"]


@pytest.mark.skipif(not GPU, reason="needs a GPU")
@pytest.mark.parametrize(
    ("fault", "culprit"),
    [("drops_stream_wait", "stream.wait"), ("no_blocking_streams", "stream.create")],
)
def test_a_lost_order_is_found_on_a_gpu(tmp_path, fault, culprit):
    text, steps, _ = hunt(tmp_path, fault, GPU, cases=500)
    assert any(culprit in step for step in steps)
    with Worker(GPU) as worker:
        assert [result["status"] for result in results(worker, text)] == ["passed"]
