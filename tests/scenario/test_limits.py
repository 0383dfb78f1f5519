"""No text makes the loader or a parser raise anything but a message."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import ROOT, load, registry
from workbench import Formula
from workbench.base.nodes import MAX_PROBLEMS
from workbench.formula import numbers
from workbench.formula.syntax import FormulaError
from workbench.reports.wording import problems_text
from workbench.runner.suite import load_suite

STEPS = "steps:\n  - device.sync:\n"
SAMPLE = (ROOT / "tests" / "samples" / "format-1.yaml").read_text()


def ninefold(line):
    return "vars:\n  a0: &a0 x\n" + "".join(f"  a{n}: {line(n)}\n" for n in range(1, 12))


def axes(count):
    return "matrix:\n" + "".join(f"  m{n}: {list(range(10))}\n" for n in range(count))


def sized(size):
    return f"steps: [{{alloc: {{name: a, size: {size}}}}}]"


# Each would take minutes or gigabytes if it were not refused early.
BEYOND = {
    "file": (lambda: STEPS + "#" * (16 << 20), "16 MiB"),
    "nesting": (lambda: "vars: " + "[" * 65 + "]" * 65, "limit of 64"),
    "flow nesting": (lambda: "steps: " + "[" * 1_000_000, "limit of 64"),
    "block nesting": (lambda: "steps:\n" + "- " * 500_000, "limit of 64"),
    "aliases": (lambda: ninefold(lambda n: f"&a{n} [{f'*a{n - 1}, ' * 9}]"), "a million nodes"),
    "variables": (
        lambda: ninefold(lambda n: f"$a{n - 1} " * 9) + STEPS + "    label: $a11",
        "expands too far",
    ),
    "a circle": (lambda: "vars: {a: $b, b: $a}\n" + sized("$a"), "through itself"),
    "a list in itself": (
        lambda: "vars: {a: [$a]}\nsteps: [check: {of: device0, peers: $a}]",
        "through itself",
    ),
    "matrix": (lambda: axes(30) + STEPS, "10,000 cases"),
    "documents": (lambda: "--- {}\n" * 10_001, "10,000 cases"),
    "repeats": (
        lambda: (
            "steps: [repeat: {times: 1e5, steps: [repeat: {times: 1e5, steps: [check.leaks]}]}]"
        ),
        "100 million steps",
    ),
    "cases of many steps": (
        lambda: axes(4) + STEPS + "  - device.sync\n" * 10_000,
        "100 million steps",
    ),
    "a tower": (lambda: sized("9 ** 9 ** 9"), "usable size"),
    "an exponent": (lambda: sized("1e999999999"), "too large"),
    "digits": (lambda: sized("9" * 2_000_000), "20,000 characters"),
    "brackets": (lambda: sized("(" * 100 + "1" + ")" * 100), "64 deep"),
    "a long bad line": (lambda: "a: b: " + "{" * 500_000, "not valid YAML"),
    "carriage returns": (lambda: "\r" * 500_000, "empty"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_a_limit_is_named(tmp_path, name):
    make, words = BEYOND[name]
    (tmp_path / "a.yaml").write_text(make(), newline="")
    (file,) = load_suite([tmp_path], registry())
    assert words in file.problems[0].message


def test_reading_stops_after_many_problems():
    assert len(load("steps:\n" + "- 0\n" * 5000).problems) <= MAX_PROBLEMS + 1


def test_what_is_just_inside_the_limits_loads():
    assert len(load(axes(4) + STEPS).cases) == 10_000
    assert load("vars: {a: " + "[" * 62 + "]" * 62 + "}\n" + STEPS).cases
    assert load("steps: [repeat: {times: 1e8, steps: [check.leaks]}]").cases


PARTS = (
    "0 1 -1 0.5 1e308 0x7f 2j 9**9 i a nan inf K s GB/s + - * / // % ** < == ( ) , ' 'x.npy' "
    "min( int( abs( where( sum( transpose( matmul( load( random( sqrt( exp("
)
ARITHMETIC = st.lists(st.sampled_from(PARTS.split()), max_size=9).map(" ".join) | st.text(
    max_size=20
)
YAML = st.sampled_from(
    [*"[]{}:,&*!|>#'\"$~?%\t\n ", "", "- ", ": ", "$n", "${", "$bytes", "*typed", "<<", "---", "[]"]
)


@st.composite
def damaged(draw):
    text = SAMPLE
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.randoms(use_true_random=False)).randrange(len(text))
        text = text[:at] + draw(YAML | ARITHMETIC) + text[at + draw(st.integers(0, 12)) :]
    return text


@settings(max_examples=300)
@given(damaged() | st.text() | st.lists(YAML).map("".join))
def test_any_text_gives_cases_or_problems(text):
    file = load(text)
    assert bool(file.cases) != bool(problems_text(file))


@settings(max_examples=500)
@given(ARITHMETIC)
def test_any_text_gives_a_value_or_a_formula_error(text):
    with suppress(FormulaError):
        assert isinstance(numbers.whole(text), int)
    with suppress(FormulaError):
        formula = Formula(text)
        formula.try_out()
        assert str(formula) == text
