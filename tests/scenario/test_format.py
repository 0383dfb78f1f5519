"""Format 1 keeps its meaning, and the schema agrees with the loader."""

import json

import jsonschema
import pytest
import yaml

from support import ROOT, cli, load, registry, results, write
from workbench.runner.suite import find_files
from workbench.scenario.loader import KEYS
from workbench.scenario.operation import STEP_KEYS
from workbench.scenario.schema import schema
from workbench.scenario.settings import Measure, Requirements

SAMPLE = ROOT / "tests" / "samples" / "format-1.yaml"


@pytest.fixture(scope="module")
def validator():
    made = schema(registry().operations)
    jsonschema.Draft7Validator.check_schema(made)
    return jsonschema.Draft7Validator(made)


def test_the_sample_uses_every_key():
    text = SAMPLE.read_text()
    for key in (*KEYS, *STEP_KEYS, *Requirements._fields, *Measure._fields, "times", "as"):
        assert f"{key}:" in text


def test_the_sample_keeps_its_meaning(sim):
    first, *_ = load(SAMPLE.read_text()).cases
    assert first.description == "Free text, on two lines."
    assert (first.tags, first.timeout) == (("sample", "format"), 120)
    assert first.requires == Requirements(2, "nvidia", 1 << 30, peer=True)
    ran = results(sim, SAMPLE.read_text())
    assert [(case["name"], case["params"], case["status"]) for case in ran] == [
        ("Every key, as int32", {"dtype": "int32", "step": 1}, "passed"),
        ("Every key, as int32", {"dtype": "int32", "step": 3}, "passed"),
        ("Every key, as float64", {"dtype": "float64", "step": 1}, "passed"),
        ("scenario", {}, "passed"),
        ("Limits across GPUs and rounds", {}, "passed"),
    ]
    assert ran[4]["steps"][1]["metrics"]["limits"] == {"min_of_median": 0.85, "max_sag": 0.2}
    assert ran[1]["steps"][2]["label"] == "ramp by 3"


def test_the_schema_has_the_loaders_keys(validator):
    assert set(validator.schema["properties"]) == {*KEYS, "$schema"}


def test_the_schema_accepts_every_bundled_scenario(validator):
    paths = [SAMPLE, *(path for path, _ in find_files([], registry()))]
    assert len(paths) > 5
    for path in paths:
        for scenario in filter(None, yaml.safe_load_all(path.read_text())):
            error = jsonschema.exceptions.best_match(validator.iter_errors(scenario))
            assert not error, f"{path}: {error.json_path}: {error.message[:300]}"


@pytest.mark.parametrize(
    "step",
    [
        "free",
        "{fre: a}",
        "{free: {bufer: a}}",
        "{free: {stream: s}}",
        "{free: a, fill: a}",
        "{expect: leak}",
        "{free: a, expect: leek}",
        "{copy: a}",
        "{alloc: {name: a, size: 4, memory: shared}}",
        "{repeat: {times: 2, steps: [nothing]}}",
    ],
)
def test_the_schema_refuses_what_the_loader_does(validator, step):
    text = f"steps: [{{alloc: {{name: a, size: 4}}}}, {step}]"
    assert load(text).problems
    assert not validator.is_valid(yaml.safe_load(text))


def test_the_schema_includes_plugins_whatever_they_print(tmp_path):
    plugin = write(
        tmp_path,
        """
        from workbench import hookimpl, operation
        print("hello")

        @operation("wave")
        def wave(ctx, times: int): ...

        @hookimpl
        def workbench_operations(): return [wave]
        """,
        "wave.py",
    )
    made = json.loads(cli("schema", "--plugin", plugin).output.removesuffix("hello\n"))
    assert jsonschema.Draft7Validator(made).is_valid({"steps": [{"wave": 3}]})
