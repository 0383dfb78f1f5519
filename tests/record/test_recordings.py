"""Recordings that were made on an H100."""

import json
import re

import pytest

from checking import check
from marked import JOBS, RECORDINGS, RUNS, assert_as_marked, assert_job
from support import ROOT, cli
from workbench.trace import events, file


@pytest.mark.parametrize("run", RUNS)
def test_a_bug_is_found_at_its_lines_and_sound_code_passes(run, tmp_path):
    outcome = check(RECORDINGS / f"{run}.rec", tmp_path)
    assert_as_marked(run, outcome.code, outcome.report)


@pytest.mark.parametrize("run", JOBS)
def test_a_job_has_one_finding_for_each_bug(run, tmp_path):
    outcome = check(RECORDINGS / f"{run}.rec", tmp_path)
    assert_job(run, outcome.code, outcome.report)
    keys = [finding["key"] for finding in outcome.report["findings"]]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    ("run", "titles"),
    [
        (
            "two_bugs",
            ["two_bugs.py:10 and two_bugs.py:12", "two_bugs.py:15 and two_bugs.py:17"],
        ),
        ("in_a_library", ["somelib.py:4 and somelib.py:6", "somelib.py:7 and somelib.py:8"]),
    ],
)
def test_findings_at_one_line_get_titles_that_tell_them_apart(run, titles, tmp_path):
    check(RECORDINGS / f"{run}.rec", tmp_path, "--junit", tmp_path / "report.xml")
    report = (tmp_path / "report.xml").read_text()
    assert re.findall('name="stream-race at (.*?)"', report) == titles


def test_explain_shows_whole_stacks_and_the_waits_that_came_near(tmp_path):
    outcome = check(RECORDINGS / "train-snap.rec", tmp_path, "--explain", 1)
    assert outcome.code == 1 and len(outcome.report["findings"]) == 1
    for words in ("read at stack/util.py:8, call", " in start ", " in main ", "in step 3"):
        assert words in outcome.output
    late = check(RECORDINGS / "torch_capture_fork.rec", tmp_path, "--explain", 2)
    assert late.code == 2 and "there is no finding 2: the report has 1 finding" in late.output


def test_older_recordings_give_the_findings_that_they_gave(tmp_path):
    def outline(name):
        """The exit code, the summary's four counts, each finding, and what is unjudged."""
        outcome = check(RECORDINGS / name, tmp_path)
        report = outcome.report
        found = (f"{f['kind']}, {f['count']}: {f['message']}" for f in report["findings"])
        unjudged = (f"{each['reason']}, {each['count']}" for each in report["unjudged"])
        counts = map(report["summary"].get, ("findings", "suppressed", "launches", "unjudged"))
        return [outcome.code, *counts, *found, *unjudged]

    before = json.loads((RECORDINGS / "findings.json").read_text())
    assert {name: outline(name) for name in before} == before


def test_no_recording_has_an_absolute_path():
    for run in (*RUNS, *JOBS):
        start, *records = file.records(RECORDINGS / f"{run}.rec")
        recorded = (each for record in records for each in getattr(record, "events", ()))
        frames = [each for each in recorded if isinstance(each, events.Frame)]
        names = [*start.program, *(f"{frame.file} {frame.function}" for frame in frames)]
        assert frames and not [name for name in names if re.search(r"(^|\s)/\w", name)]


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("torch_record_stream", "if the tensor was freed in between, call record_stream on it"),
        ("torch_early_read", "(Stream.synchronize or Event.synchronize)"),
        ("torch_gemm", "the kernel uses a tensor map, so only the whole tensor is known"),
        ("cupy_halves", "wait for stream 1 before cupy_halves.py:13 (Stream.wait_event)"),
        ("handoff", "256 KiB of it on stream 3, made at common.cuh:10 (consume)"),
        ("graph_fork", "stream-race, 3 times"),
        ("graph_fork", "add an edge between the nodes"),
        ("graph_update", "make stream 1 wait for stream 2 before graph_update.cu:"),
        ("staging", "4 bytes of it on the CPU"),
        ("pageable", "cudaMemcpy from pageable memory may return before the data reaches"),
        ("overrun", "at least 4 bytes past the end of the 400 bytes allocated at overrun.cu:5"),
        ("device_assert", "failed an assert, which the driver reports as CUDA_ERROR_ASSERT (710)"),
        ("triton_int32_offset", "1.999 GiB before the start of the 2050 MiB allocated at triton"),
        ("block_atomics", "use device-scope atomics"),
        ("batch_chain", "a batch's copies run in any order"),
        ("nccl_watchdog", "on NCCL's stream"),
        ("nccl_watchdog", "call work.wait() before nccl_watchdog.py:"),
        ("torch_prefetcher", "on the stream made at torch_prefetcher.py:8"),
        ("torch_capture_fork", "in the capture, add a wait before torch_capture_fork.py:13"),
        ("torch_graph_grown_buffer", "a graph uses a tensor that was freed after its capture"),
        ("torch_graph_outputs", "a graph overwrote a tensor through an earlier block"),
        ("torch_empty_sum", "allocate it with torch.zeros at torch_empty_sum.py:8"),
        ("in_a_library", "somelib.py:6"),
        ("green_default", "on the default stream of green context 2"),
    ],
)
def test_the_report_speaks_in_the_programs_terms(run, words, tmp_path):
    assert words in check(RECORDINGS / f"{run}.rec", tmp_path).output


def test_strict_fails_only_what_is_unjudged(tmp_path):
    assert check(RECORDINGS / "handoff-fixed.rec", tmp_path, "--strict").code == 0
    assert check(RECORDINGS / "sound_flags.rec", tmp_path, "--strict").code == 1
    assert check(RECORDINGS / "sound_ddp.rec", tmp_path, "--strict").code == 0


@pytest.mark.parametrize(
    "run",
    [
        *("torch_counter_hides", "progress_flag", "nccl_no_wait", "nccl_no_wait-fixed"),
        *("sound_value_chain", "freed_then_loaded", "pinned_freed", "past_the_end"),
        *("batch_download", "sound_peer", "sound_vendor_libraries"),
    ],
)
def test_format_1_gets_the_same_verdict(run, tmp_path):
    outcome = check(RECORDINGS / f"format-1/{run}.rec", tmp_path)
    assert_as_marked(run, outcome.code, outcome.report)


@pytest.mark.parametrize(
    ("run", "reasons"),
    [
        ("launch_event", {"programmatic launch"}),
        ("torch_expandable", {"tensor map"}),
        ("sound_graph_signal", {"flags", "host node"}),
    ],
)
def test_what_format_1_cannot_tell_is_unjudged(run, reasons, tmp_path):
    outcome = check(RECORDINGS / f"format-1/{run}.rec", tmp_path)
    assert (outcome.code, {each["reason"] for each in outcome.report["unjudged"]}) == (0, reasons)


def test_the_manual_shows_a_real_fault():
    page = (ROOT / "docs/recording.md").read_text()
    shown = re.search(r"```text\n(kernel-fault.*?)```", page, re.DOTALL)
    assert cli("check", RECORDINGS / "triton_int32_offset.rec").output.startswith(shown[1])


def test_the_readme_shows_a_real_report():
    shown = re.search(r"```text\n(stream-race.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert cli("check", RECORDINGS / "train-act.rec").output == shown[1]
