import pytest

from workbench.tui.history import KEPT, History


def step(n):
    """Makes buffer n, and frees the one before."""
    changed = [{"id": key, "kind": "buffer", "alive": key == n} for key in (n - 1, n)]
    quiet = {"finding": None, "metrics": {}, "unjudged": None, "label": None}
    return {"n": n, "op": "alloc", "line": 3, "status": "passed", "changed": changed, **quiet}


@pytest.fixture(scope="module")
def history():
    history = History({"machine": {}, "changed": []})
    for n in range(1, 25_001):
        history.add(step(n))
    return history


@pytest.mark.parametrize("back", [0, 1, 249, 250, 251, 7777, KEPT])
def test_any_of_the_last_ten_thousand_steps_can_be_seen(history, back):
    n = 25_000 - back
    snapshot = history.at(n)
    assert [key for key, thing in snapshot.things.items() if thing["alive"]] == [n]
    assert snapshot.of_line(3) == ("passed", n)


def test_older_steps_and_dead_things_are_let_go(history):
    assert history.at(1).position == 15_000
    assert history._segments[0].start.position > 14_000
    assert len(history.at(None).things) < 50
