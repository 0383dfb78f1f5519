"""A slip in choosing cases cannot leave a test out unseen."""

import pytest
from click.testing import CliRunner

import workbench
from nodes import accept, node
from support import write
from workbench.cli import main


def test_a_misspelled_tag_does_not_pass_bad_memory(tmp_path):
    outcome = accept(node(tmp_path, flips="memory"), "--tag", "health", "--tag", "memroy")
    assert outcome.code == 2 and "did you mean memory?" in outcome.output
    assert "good" not in [each["verdict"] for each in outcome.report["verdicts"]]


def test_nor_missing_gpus(tmp_path):
    outcome = accept(node(tmp_path, gpus=4), "--tag", "helth", "--expect-devices", 8)
    assert outcome.code == 2 and "did you mean health?" in outcome.output


def test_health_is_judged_whatever_is_selected(tmp_path):
    outcome = accept(node(tmp_path, later={0: {"xid": 48, "uncorrected": 3}}), "-k", "Walking")
    assert outcome.code == 1 and outcome.said[0].startswith("bad: "), outcome.output
    assert "Xid 48" in outcome.output and "ecc_uncorrected" in outcome.output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "a.yaml", "--tag", "quick", "--tag", "memroy"], "did you mean memory?"),
        (["list", "a.yaml", "--tag", ""], "use memory or quick"),
        (["list", "a.yaml", "-k", "walknig"], "did you mean walking?"),
        (["export", "a.yaml", "-k", "walknig"], "did you mean walking?"),
        (["list", "a.yaml", "-k", "walking", "--tag", "quick"], "has the tag quick"),
        (["list", "-k", "bench/sizes"], "add the tag bench"),
        (["run", "a.yaml", "empty"], "there is no scenario in empty"),
        (["accept", "empty"], "there is no scenario in empty"),
        (["validate", "empty"], "there is no scenario in empty"),
    ],
)
def test_what_matches_nothing_is_a_usage_error(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    case = "name: {}\ntags: [{}]\nsteps: [device.sync]\n".format
    write(tmp_path, f"{case('Walking ones', 'Memory')}---\n{case('other', 'quick')}", "a.yaml")
    done = CliRunner().invoke(main, arguments)
    assert (done.exit_code, words in done.output) == (2, True), done.output


def test_also_from_python():
    with pytest.raises(ValueError, match="no case has the tag 'grpahs'"):
        workbench.run(tags=["grpahs"])
