"""The reports that others read without the workbench: `--sarif` and `--html`."""

import json
import shutil

import pytest

from checking import check
from marked import PROGRAMS, RECORDINGS
from pages import Page
from recorded import recording, work

ACT, SNAP = RECORDINGS / "train-act.rec", RECORDINGS / "train-snap.rec"
RACE = [work(1, 1, "write"), work(2, 2, "read")]
HOSTILE = '</pre><script>x</script><img src=x onerror=y> [a](b) {0} "'


def sarif(path, folder, *options):
    check(path, folder, "--sarif", folder / "r.sarif", *options)
    log = json.loads((folder / "r.sarif").read_text())
    assert log["version"] == "2.1.0"
    return log["runs"][0]


def place(location):
    found = location["physicalLocation"]
    return found["artifactLocation"]["uri"], found["region"]["startLine"]


def page(path, folder, *options):
    check(path, folder, "--html", folder / "r.html", *options)
    found = Page(folder / "r.html")
    assert found.is_inert()
    return " ".join(found.text.split())


def test_sarif_has_both_sites_and_their_stacks_from_the_repositorys_root(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(shutil.copytree(PROGRAMS / "jobs", tmp_path / "my job"))
    new, known = sarif(SNAP, tmp_path, ACT, "--baseline", ACT)["results"]
    assert [(each["level"], each["baselineState"]) for each in (new, known)] == [
        ("error", "new"),
        ("note", "unchanged"),
    ]
    assert list(map(place, new["locations"])) == [("my%20job/train.py", 47)]
    assert ("my%20job/stack/util.py", 8) in map(place, new["relatedLocations"])
    frames = [each["location"] for each in new["stacks"][1]["frames"] if "module" not in each]
    assert list(map(place, frames))[1] == ("my%20job/stack/offload.py", 49)
    assert "wait_stream(self.stream)" in new["message"]["text"]


def test_sarif_tells_a_clean_run_from_one_that_failed_or_gave_no_verdict(tmp_path):
    def outcome(*given):
        run = sarif(*given)
        return run["invocations"][0]["executionSuccessful"], run.get("results")

    assert outcome(RECORDINGS / "train.rec", tmp_path) == (True, [])
    assert outcome(RECORDINGS / "train.rec", tmp_path, "--suppress", "none.yaml") == (False, None)
    assert not outcome(RECORDINGS / "torch_index.rec", tmp_path)[0]


def test_the_page_has_source_stacks_tensor_and_timeline(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROGRAMS / "jobs", tmp_path / "job"))
    text = page(ACT, tmp_path)
    for part in (
        "a tensor was freed while another stream still read it",
        "fix: call record_stream(self.stream)",
        "Size: 128 KiB. At fault: 128 KiB, from byte 0 on",
        'stall("offload")',  # beside a recorded line
        "at::native::copy_",
        "the stream made at stack/offload.py:10 waitoffload.py:16 readutil.py:8",
    ):
        assert part in text
    (tmp_path / "job/stack/offload.py").write_text("a secret\n" * 50)
    assert "copy_async(host, t)" in (text := page(ACT, tmp_path)) and "secret" not in text


def test_a_page_never_outlives_its_verdict(tmp_path):
    assert "0 findings" in page(RECORDINGS / "train.rec", tmp_path)
    assert "No verdict" in page(RECORDINGS / "train.rec", tmp_path, "--suppress", "none.yaml")


def test_users_text_stays_text(tmp_path):
    made = recording(RACE, tmp_path, HOSTILE, HOSTILE)
    assert page(made, tmp_path).count(HOSTILE) > 4
    (result,) = sarif(made, tmp_path)["results"]
    assert r"[a\](b) {{0}}" in result["message"]["text"]


@pytest.mark.parametrize(
    "name",
    [
        "device_assert",
        "graph_fork",
        "ipc_handoff",
        "staging",
        "triton_no_mask",
        "freed_large",
        "torch_graph_outputs",
        "escapes_capture",
        "memory/torch_kept_graph",
        "format-1/pinned_freed",
    ],
)
def test_each_kind_of_finding_has_both_reports(name, tmp_path):
    path = RECORDINGS / f"{name}.rec"
    (finding,) = check(path, tmp_path).report["findings"]
    assert finding["hint"] in page(path, tmp_path)
    (result,) = sarif(path, tmp_path)["results"]
    assert result["ruleId"] == finding["kind"] and result["stacks"]
    assert place(result["locations"][0])[1] in [site["line"] for site in finding["sites"]]
