"""The driver calls that the CUDA back end makes of a copy or a fill, seen on the simulator."""

import pytest

from workbench.backends.cuda.transfers import CudaTransfers
from workbench.backends.sim.driver import Simulator
from workbench.fuzz.reference import Layout, Reference
from workbench.fuzz.script import Step


def calls(monkeypatch, method, steps):
    seen = []
    monkeypatch.setattr("workbench.backends.sim.driver.SimTransfers", CudaTransfers)
    with (
        Reference(Layout("nvidia", Simulator().devices, [])) as reference,
        monkeypatch.context() as patch,
    ):
        patch.setattr(Simulator, method, lambda self, *args: seen.append(args))
        assert all(reference.attempt(Step(*step)) for step in steps)
    return seen


@pytest.mark.parametrize(("home", "counts"), [("host", [2 << 20] * 2), (0, [4 << 20])])
def test_a_memset_is_cut_at_host_stripes(monkeypatch, home, counts):
    steps = [
        ("vmm.alloc", {"name": "m", "size": "4 MiB", "resident": [home, home]}),
        ("fill", {"buffer": "m", "engine": "driver"}),
    ]
    assert [args[3] for args in calls(monkeypatch, "memset", steps)] == counts


@pytest.mark.parametrize(("reader", "waits"), [("default", 1), ("s", 0)])
def test_an_upload_does_not_rely_on_the_default_streams_rule(monkeypatch, reader, waits):
    steps = [
        ("stream.create", {"name": "s"}),
        ("alloc", {"name": "a", "size": 8}),
        ("alloc", {"name": "h", "size": 8, "memory": "pinned"}),
        ("fill", {"buffer": "h", "stream": "s"}),
        ("copy", {"from": "h", "to": "a", "stream": reader}),
    ]
    assert len(calls(monkeypatch, "sync_event", steps)) == waits
