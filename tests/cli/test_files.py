"""Every command treats the files that it is given in the same way."""

import itertools
import json
import os
import shutil
import stat

import pytest
from click.testing import CliRunner
from junitparser import JUnitXml

from checking import check, saved
from support import ROOT, write
from workbench.cli import main
from workbench.trace import events as e

RECORDINGS = ROOT / "tests/recordings"
# The file that each command wrote, and the command up to the output's name.
WRITERS = {
    "run.json": "run ok.yaml --backend sim --json",
    "run.xml": "run ok.yaml --backend sim --junit",
    "run.trace": "run ok.yaml --backend sim --trace",
    "run.jsonl": "run ok.yaml --backend sim --save",
    "run.html": "run ok.yaml --backend sim --html",
    "run.prom": "run ok.yaml --backend sim --prometheus",
    "check.json": "check race.rec --json",
    "check.sarif": "check race.rec --sarif",
    "reduced.yaml": "reduce race.rec --backend sim -o",
    "export.cu": "export ok.yaml -o",
    "fuzz.json": "fuzz --backend sim --cases 1 --seed 1 --record",
}
SAME_KIND = {
    "check race.rec --junit": "run.xml",
    "check race.rec --html": "run.html",
    "compare a.json a.json --html": "run.html",
}
THEIRS = {
    "kernel.cu": "// Mine\n__global__ void k() {}",
    "model.pt": "PK\x03\x04",
    "pytest.xml": '<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"/>',
    "config.json": '{"format": 1, "rate": 0.1}',
}


def workbench(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    for name, text in (THEIRS | {"ok.yaml": "steps: [{alloc: {name: a, size: 8}}]"}).items():
        write(folder, text, name)
    shutil.copy(RECORDINGS / "bytes.rec", folder / "race.rec")
    shutil.copy(RECORDINGS / "bytes-fixed.rec", folder / "fixed.rec")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, line in WRITERS.items():
            workbench(f"{line} {name}")
    shutil.copy(folder / "run.json", folder / "a.json")
    return folder


@pytest.fixture
def folder(written, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(written, tmp_path / "files"))
    return tmp_path / "files"


def test_an_output_replaces_no_file_of_another_kind(folder):
    own = {line: name for name, line in WRITERS.items()} | SAME_KIND
    own["record --save"] = "fixed.rec"
    before = contents(folder)
    for line, name in itertools.product(own, [*WRITERS, *THEIRS, "fixed.rec"]):
        # Those that start a worker first meet fewer kinds.
        if name != own[line] and (name in ("model.pt", "check.json") or "--backend" not in line):
            done = workbench(f"{line} {name}" + " -- touch ran" * line.startswith("record"))
            assert (done.exit_code, "is not replaced" in done.output) == (2, True), (line, name)
            assert contents(folder) == before, (line, name)


@pytest.mark.parametrize(
    ("line", "name"), [*((line, name) for name, line in WRITERS.items()), *SAME_KIND.items()]
)
def test_an_output_replaces_its_own_kind_and_keeps_the_mode(line, name, folder):
    (path := folder / name).chmod(0o600)
    os.utime(path, (0, 0))
    names = set(contents(folder))
    assert workbench(f"{line} {name}").exit_code == line.startswith("check")
    assert (stat.S_IMODE(path.stat().st_mode), set(contents(folder))) == (0o600, names)
    assert path.stat().st_mtime


def test_an_empty_file_is_filled_through_its_link(folder):
    (folder / "empty").touch(0o640)
    (folder / "link").symlink_to("empty")
    assert workbench("check fixed.rec --json link").exit_code == 0
    assert json.loads((folder / "empty").read_text())["findings"] == []
    assert (folder / "link").is_symlink() and (folder / "empty").stat().st_mode & 0o777 == 0o640


def test_a_read_only_report_and_an_input_stay(folder):
    (folder / "check.json").chmod(0o444)
    before = contents(folder)
    assert "read-only" in workbench("check fixed.rec --json check.json").output
    assert "is an input" in workbench("record --junit run.xml -- cat --in=run.xml").output
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("check {} missing.rec", 2, "does not exist"),
        ("check {} --no-such-option fixed.rec", 2, "No such option"),
        ("check {} model.pt", 2, "not a recording"),
        ("check {} fixed.rec --suppress ok.yaml", 2, "ok.yaml"),
        ("record {}", 2, "Missing argument"),
        ("record {} --save model.pt -- true", 2, "model.pt"),
        ("record {} --save fixed.rec -- true", 3, "another tool"),
    ],
)
def test_a_green_report_gives_way_to_the_error(line, code, words, folder, monkeypatch):
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "libnsys.so")
    reports = "--json green.json --junit green.xml"
    assert workbench(f"check fixed.rec {reports}").exit_code == 0
    assert workbench(line.format(reports)).exit_code == code
    report = json.loads((folder / "green.json").read_text())
    assert words in report["error"] and "summary" not in report
    assert JUnitXml.fromfile(str(folder / "green.xml")).errors == 1
    assert workbench(f"check fixed.rec {reports}").exit_code == 0


def test_a_comparison_that_fails_leaves_no_earlier_page(folder):
    assert workbench("compare a.json model.pt --html run.html").exit_code == 2
    assert "model.pt is damaged" in (folder / "run.html").read_text()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("run race.rec", "check race.rec"),
        ("accept race.rec", "check race.rec"),
        ("validate run.jsonl", "view run.jsonl"),
        ("list run.json", "compare run.json"),
        ("export race.rec", "check race.rec"),
        ("tui run.json", "compare run.json"),
        ("check race.rec --baseline run.json", "compare run.json"),
        ("compare run.jsonl run.jsonl", "view run.jsonl"),
        ("check run.jsonl", "view run.jsonl"),
        ("check race.rec --suppress fixed.rec", "check fixed.rec"),
        ("reduce run.json", "compare run.json"),
        ("view run.json", "compare run.json"),
    ],
)
def test_a_file_for_another_command_names_that_command(line, named, folder):
    done = workbench(line)
    assert (done.exit_code, f"`workbench {named}`" in done.output) == (2, True), done.output


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("python p.py --hf-token SECRET", "python p.py"),
        ("/env/bin/python3.13t -u -X dev -Wignore serve -m SECRET", "/env/bin/python3.13t serve"),
        ("python -um pytest --token SECRET.py", "python -m pytest"),
        ("python -mpytest SECRET", "python -m pytest"),
        ("python -c login(SECRET) a.py", "python"),
        ("python -Ic SECRET", "python"),
        ("python - SECRET", "python"),
        ("./app SECRET.py", "./app"),
        ("torchrun --standalone train.py SECRET", "torchrun train.py"),
        ("torchrun --rdzv-conf SECRET.py --nproc-per-node=2 train.py", "torchrun train.py"),
        ("env TOKEN=SECRET.py python p.py SECRET", "env python p.py"),
        ("bash -c SECRET.sh", "bash"),
    ],
)
def test_reports_name_only_the_program_and_its_script(command, kept, tmp_path):
    """An earlier release stored the whole command. What is kept must come through unchanged."""
    for words in (command, kept):
        recording = saved([e.Start(words.split(), "cuda", ""), e.End(0)], tmp_path)
        outcome = check(recording, tmp_path, "--junit", str(junit := tmp_path / "r.xml"))
        assert outcome.report["program"] == kept.split()
        assert [suite.name for suite in JUnitXml.fromfile(str(junit))] == [kept]
