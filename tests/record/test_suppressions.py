"""`--suppress` and `--junit`."""

from xml.etree import ElementTree

import pytest

from checking import check, saved
from marked import RECORDINGS
from recorded import START, A, recording, work
from support import write
from workbench.trace import events as e

GEMM = RECORDINGS / "torch_gemm.rec"


def entry(at, kind="stream-race"):
    return f"- {{kind: {kind}, at: '{at}', reason: both store the same}}\n"


def suppressed(text, folder, path=GEMM, *options):
    return check(path, folder, "--suppress", write(folder, text, "known.yaml"), *options)


@pytest.mark.parametrize(
    "at",
    [
        "torch_gemm.py:14",
        "*/torch_gemm.py:*",
        "nvjet_*",
        "vectorized_elementwise_kernel",
        "<module>",
    ],
)
def test_an_entry_silences_a_finding_and_it_is_counted(at, tmp_path):
    outcome = suppressed(entry(at), tmp_path, GEMM, "--strict")
    assert outcome.code == 0 and outcome.output.endswith(
        "\n0 findings in 5 launches; 1 suppressed\n"
    )
    assert outcome.report["summary"]["suppressed"] == 1
    assert outcome.report["suppressed"][0]["reason"] == "both store the same"


@pytest.mark.parametrize(
    "text", [entry("torch_gemm.py:1"), entry("gemm.py:*"), entry("nvjet"), entry("*", "overlap")]
)
def test_an_entry_that_matches_nothing_is_reported(text, tmp_path):
    outcome = suppressed("# ours\n" + text, tmp_path)
    assert outcome.code == 1 and "known.yaml:2: this suppression matched nothing" in outcome.output
    assert len(outcome.report["unmatched"]) == 1


def test_two_entries_for_one_finding_have_both_matched(tmp_path):
    assert suppressed(entry("*:10") + entry("*:14"), tmp_path).report["unmatched"] == []


def test_another_kernel_from_the_same_line_is_still_found(tmp_path):
    reads = [work(2, 2, "read"), work(2, 2, "read")]
    reads[0].kernel, reads[1].kernel = 1, 2
    path = recording([work(1, 1, "write"), *reads], tmp_path, kernels={1: "benign", 2: "other"})
    outcome = suppressed(entry("benign"), tmp_path, path)
    assert outcome.code == 1 and "(other)" in outcome.output and "1 suppressed" in outcome.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(encoding, tmp_path):
    text = "- Kind: Stream-Race\r\n  at: nvjet_*\r\n  reason: größer\r\n"
    (path := tmp_path / "known.yaml").write_bytes(text.encode(encoding))
    assert check(GEMM, tmp_path, "--suppress", path).report["suppressed"][0]["reason"] == "größer"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- {kind: stream-race, at: a}", "known.yaml:1: this entry has no reason"),
        ("- {kind: stream-race, at: a, reason: ' '}", "has no reason"),
        (entry("a") + entry("a", "stream-rase"), ":2: a recording has no findings of kind"),
        ("- {kind: overlap, at: a, reasn: b}", "did you mean reason?"),
        ("- {kind: overlap, at: a, reason: this, and that}", "in quotes"),
        ("- {kind: overlap, at: [a, b], reason: c}", "at is a list"),
        ("- {kind: unjudged, at: a, with: b, reason: c}", "leave out with"),
        ("- {kind: unjudged, at: a, only: flgs, reason: c}", "did you mean flags?"),
        ("kind: overlap", "begin each entry with -"),
        ("- overlap", "an entry is a mapping"),
        ("- kind: overlap\n  at: */a.py:*\n  reason: b", "quotes"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(text, words, tmp_path):
    outcome = suppressed(text, tmp_path)
    assert outcome.code == 2 and words in outcome.output, outcome.output


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ("at: flags", 0),
        ("at: 'sound_value_chain.cu:*'", 0),
        ("at: 'sound_value_chain.cu:*', only: flags", 0),
        ("at: 'sound_value_chain.cu:*', only: texture", 1),
        ("at: texture", 1),
    ],
)
def test_what_is_unjudged_can_be_suppressed_for_strict(keys, code, tmp_path):
    text = f"- {{kind: unjudged, {keys}, reason: on purpose}}"
    outcome = suppressed(text, tmp_path, RECORDINGS / "sound_value_chain.rec", "--strict")
    assert (outcome.code, outcome.report["summary"]["suppressed"]) == (code, 1 - code)


@pytest.mark.parametrize(("other", "code"), [("nvjet_*", 0), ("*:14", 1), ("other", 1)])
def test_with_must_match_the_other_site(other, code, tmp_path):
    text = f"- {{kind: stream-race, at: '*:14', with: '{other}', reason: on purpose}}"
    assert suppressed(text, tmp_path).code == code


def test_vendors_races_are_suppressed_unless_that_is_switched_off(tmp_path):
    path = RECORDINGS / "sound_vendor_libraries.rec"
    assert (
        "\n0 findings in 109 launches; 2 suppressed\n" in check(path, tmp_path, "--strict").output
    )
    assert len(check(path, tmp_path, "--no-default-suppressions").report["findings"]) == 2


def test_an_empty_file_silences_nothing(tmp_path):
    assert suppressed("# none yet\n", tmp_path).code == 1


@pytest.mark.parametrize(("options", "failures", "skipped"), [([], 1, 2), (["--strict"], 2, 1)])
def test_junit_has_findings_suppressions_and_what_is_unjudged(options, failures, skipped, tmp_path):
    events = [work(1, 1, "write"), work(2, 2, "read"), work(3, 1, "read", A + 1000)]
    path = recording([*events, e.Unjudged(4, "texture")], tmp_path, "<a&>.cu", "]]>\x01")
    xml = tmp_path / "r.xml"
    suppressed(entry("*", "out-of-bounds"), tmp_path, path, "--junit", xml, *options)
    (suite,) = ElementTree.parse(xml).getroot()
    counts = [int(suite.get(key)) for key in ("tests", "failures", "skipped", "errors")]
    assert counts == [4, failures, skipped, 0]
    race = suite.find("testcase[failure]")
    assert race.get("name") == "stream-race at <a&>.cu:1 and <a&>.cu:2"
    assert (race.get("file"), race.get("line")) == ("<a&>.cu", "2")
    assert "fix: make stream 2 wait" in race.find("failure").text


@pytest.mark.parametrize(("events", "code"), [([], 0), ([e.CreateStream(1, 0, "legacy")], 3)])
def test_junit_is_not_green_if_the_program_failed_or_used_no_gpu(events, code, tmp_path):
    path = saved([START, e.Events(0, [*events, e.EndProcess()]), e.End(code)], tmp_path)
    assert check(path, tmp_path, "--junit", tmp_path / "r.xml").code
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == "1"
