"""What cannot be read for certain gets a message that names the cause."""

import pytest

from support import cli, load, write

START = "steps:\n  - alloc: {name: a, count: 4, dtype: int32}\n"

# The steps that follow START, and words of the problem on the last of their lines.
STEPS = [
    ("\t- free: a", "indented with a tab"),
    ("  -\tfree: a", "a tab follows"),
    ("  -free: a", "no space after"),
    ("  - free:a", "a colon and a space"),
    ("  - fill: {buffer:a}", "a space after the colon"),
    ("  - free: a\n    free: a", "given twice"),
    ("  - free: {buffer: a, Buffer: a}", "given twice"),
    ("  - free: a\n    fill: a", "its own -"),
    ("  - fill: {buffer: a, size: 1,024}", "the comma in 1,024"),
    ("  - fill: {buffer: a, size: 1,5 KiB}", "the comma in 1,5"),
    ("  - fill:\n      buffer: a\n      size: 1,024", "a comma is ambiguous"),
    ("  - write: {buffer: a, value: [1,500, 2,500]}", "1,500 may be one number or two"),
    ("  - fill: {buffer: a, size: 1.000}", "may mean thousands"),
    ("  - fill: {buffer: a, size: 1 024}", "group digits"),
    ("  - fill: {buffer: a, size: 010}", "leading zero"),
    ("  - fill: {buffer: a, size: 2.5}", "whole number"),
    ("  - fill: {buffer: a, size: 4 ms}", "measures a time"),
    ("  - fill: {buffer: a, size: 2^4}", "write **"),
    ("  - fill: {buffer: a, size: ${n}}", "needs quotes"),
    ("  - write: {buffer: a, value: max(a, 0)}", "in quotes"),
    ("  - check: {of: a, stream}", "no colon and no value"),
    ("  - check: {of: a, size: > 4}", "comparison goes in quotes"),
    ("  - check:\n      of: a\n      size: >4", "comparison goes in quotes"),
    ("  - check:\n      of: a\n      size: != 4", "comparison goes in quotes"),
    ("  - check:\n      of: a\n      size: ! 16", "comparison goes in quotes"),
    ("  - free: a\n  expect: leak", "expect is not indented"),
    ("  - free: a\n      expect: leak", "expect is not indented"),
    ("  - check.leaks\n    expect: leak", "give the operation a colon"),
    ("  - free: a\n  - expect: leak", "no operation beside it"),
    ("  - free:\n      buffer: a\n      expect: leak", "belongs to the step"),
    ("expect: leak", "indent it under its step"),
    ("  - free: !!python/name:os.system a", "has no meaning"),
    ("  - free: *a", "no complete anchor"),
    ("<<<<<<< HEAD", "merge conflict"),
    ("  - fill: a\n      size: 4", "already has its value"),
    ('  - check: {of: a, size: "!="}', "nothing to compare"),
    ("  - fill: {buffer: a, size: (4 KiB) KiB}", "has a unit already"),
    ('  - transfer: {file: "a\\0"}', "not text"),
    ("  - fre: a", "did you mean free?"),
    ("  - free: {bufer: a}", "did you mean buffer?"),
    ("  - free: A", "did you mean a?"),
    ("  - fill: {buffer: a, size: 4 KiBB}", "did you mean KiB?"),
    ("  - fill: {buffer: a, size: $granul}", "did you mean $granule?"),
    ("  - write: {buffer: a, value: sqr(i)}", "did you mean sqrt?"),
    ("  - free: a\n    expect: use_after_free", "did you mean use-after-free?"),
    ("  - fill: a\n    measure: {min_rate: 5 Gb/s}", "reads as bits"),
    ("  - fill: a\n    measure: {min_rate: 5}", "needs its unit"),
    ("  - stream.create: kernel_cache", "name: the name kernel_cache is reserved"),
    ("version: 2", "format version 2"),
    ("name: a: b", "put the text in quotes"),
    ("timout: 1 s", "did you mean timeout?"),
    ("requires: {memory: 4 * $granule}", "not known until a device is chosen"),
    ("matrix: {n: [1, 2], exclude: [{n: 1}]}", "put exclude at the top"),
    ("matrix: {n: []}", "no case"),
    ("matrix: {n: [1, 2]}\nexclude: [{n: 3}]", "excludes nothing"),
]


@pytest.mark.parametrize(("text", "words"), STEPS, ids=[text.strip() for text, _ in STEPS])
def test_the_cause_is_named_at_its_line(text, words):
    file = load(f"{START}{text}\n")
    (problem,) = file.problems
    assert words in f"{problem.message} {problem.hint}"
    assert problem.line == 3 + text.count("\n")
    assert not file.cases


@pytest.mark.parametrize("text", ["", "# nothing", "name: x", "steps:", "steps: []"])
def test_no_steps(text):
    (problem,) = load(text).problems
    assert "no steps" in problem.message


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("steps:\n\xa0\xa0- device.sync\n", 2, "no-break"),
        (f"name:\xa0pasted\n\n{START}", 1, "no-break"),
        ('{\n// why\n"steps":\n ["device.sync"]}', 2, "comment"),
    ],
)
def test_a_mistake_is_placed_though_the_parser_stumbles_later(text, line, words):
    (problem,) = load(text).problems
    assert (problem.line, words in problem.message) == (line, True)


@pytest.mark.parametrize("command", ["validate", "run"])
def test_every_error_is_shown_at_once_with_its_place(tmp_path, command):
    write(
        tmp_path,
        """
        requires: {devise: 1, vendr: amd}
        steps:
          - alloc: {name: a, shape: [01, 2.5], dtype: flaot32}
          - fre: a
        """,
        "bad.yaml",
    )
    (tmp_path / "latin.yaml").write_bytes(b"name: caf\xe9\nsteps: [device.sync]\n")
    outcome = cli(command, ".", cwd=tmp_path)
    assert outcome.code == 2
    places = [line.split(" ")[0] for line in outcome.output.split("\n") if ".yaml:" in line]
    expected = ["1:12", "1:23", "3:30", "3:34", "3:47", "4:5"]
    assert places == [*(f"bad.yaml:{place}:" for place in expected), "latin.yaml:1:7:"]
    assert "   4 |   - fre: a\n     |     ^\n  fix: did you mean free?" in outcome.output
    assert outcome.output.endswith("7 errors in 2 files\n")
