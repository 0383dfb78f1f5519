"""A plugin's own mistakes do not pass."""

import pytest

from support import cli_run, results, write
from workbench.backends.cuda import nvrtc
from workbench.backends.driver import Unavailable
from workbench.runner.worker import Worker

PLUGIN = """
import numpy as np
from workbench import Finding, Resource, hookimpl, operation

WRONG = Finding("mismatch", "wrong")

class Gauge(Resource):
    def facts(self):
        return {"state": "idle", "size": np.int64(4096), "error": float("nan"), "tag": "[a]"}

@operation("gives")
def gives(ctx, how: str):
    if how == "later":
        ctx.on_cleanup(lambda: WRONG)
    return {"one": WRONG, "list": [WRONG], "lazy": (x for x in ()), "figure": 7}.get(how)

@operation("nonsense")
def nonsense(ctx):
    kernel = ctx.kernels.get("this is not C++", "k", twin=lambda: None)
    ctx.kernels.launch(kernel, 1, 1, [], ctx.where())

@hookimpl
def workbench_operations():
    return [gives, nonsense]

@hookimpl
def workbench_resources():
    return {"gauge": Gauge}
"""


@pytest.fixture(scope="module")
def careless(tmp_path_factory):
    with Worker("sim", [write(tmp_path_factory.mktemp("p"), PLUGIN, "careless.py")]) as worker:
        yield worker


def test_a_finding_that_is_returned_is_an_error(careless):
    text = "matrix: {how: [one, list, later, lazy, figure]}\nsteps: [gives: $how]"
    *wrong, sound = results(careless, text)
    assert [case["finding"]["kind"] for case in wrong] == ["plugin-error"] * 4
    assert "raise it" in wrong[0]["finding"]["hint"]
    assert sound["status"] == "passed"


def test_a_twin_does_not_excuse_its_kernel(careless):
    try:
        nvrtc.version()
    except Unavailable as error:
        pytest.skip(str(error))
    (case,) = results(careless, "steps: [nonsense]")
    assert case["finding"]["kind"] == "compile-error"


def test_the_summary_counts_kernels_that_were_not_compiled(careless, tmp_path):
    path = write(tmp_path, "steps: [nonsense, kernel.get: {name: k, kind: unpack}]")
    outcome = cli_run(path, "--plugin", *careless.plugins, "-q", backend="sim:amd")
    assert "1 passed, 0 failed, 1 kernel not compiled" in outcome.output


def test_a_plugins_facts_are_compared_by_value(careless):
    text = """
    steps:
      - check: {of: gauge, state: "!= busy", size: "> 1 KiB", tag: "== [a]", error: nan}
      - {check: {of: gauge, size: "!= 4 KiB"}, expect: check-failed}
      - {check: {of: gauge, error: "!= nan"}, expect: check-failed}
    """
    (case,) = results(careless, text)
    assert case["status"] == "passed", case["finding"]
