"""Changing the value under test makes a step fail, and formulas give what Python's integers do."""

import json
import operator

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import assert_passes, results
from workbench.formula.terms import DTYPES, ML_FLOATS
from workbench.fuzz.reference import PROBE
from workbench.runner.worker import Worker


def scenario(*steps):
    return json.dumps({"steps": steps})


def verdict(worker, *steps):
    (case,) = results(worker, scenario(*steps))
    return case["finding"] and (case["finding"]["kind"], case["steps"][-1]["status"])


def values(dtype):
    if dtype.kind == "b":
        return st.integers(0, 1)
    if dtype.kind in "iu":
        return st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
    if dtype.name in ML_FLOATS:
        every = np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
        return st.sampled_from(every[np.isfinite(every.astype("f"))].astype(float).tolist())
    return st.floats(allow_nan=False, allow_infinity=False, width=np.finfo(dtype).bits)


@pytest.mark.parametrize("name", DTYPES)
@settings(max_examples=15)
@given(data=st.data())
def test_verify_sees_any_changed_bit(sim, name, data):
    dtype, count = np.dtype(name), data.draw(st.integers(1, 40))
    value = repr(data.draw(values(dtype)))
    equals = data.draw(st.sampled_from([value, [value] * count, f"where(i < 0, 0, {value})"]))
    at, bit = data.draw(st.integers(0, count * dtype.itemsize - 1)), data.draw(st.integers(0, 7))
    memory = data.draw(st.sampled_from(["device", "pageable"]))
    verify = {"verify": {"buffer": "a", "equals": equals}}
    flipped = f"raw + {1 << bit} * (1 - raw // {1 << bit} % 2 * 2)"
    assert verdict(
        sim,
        {"alloc": {"name": "a", "count": count, "dtype": name, "memory": memory}},
        {"write": {"buffer": "a", "value": value}},
        verify,
        {"view": {"name": "raw", "of": "a", "dtype": "uint8"}},
        {"write": {"buffer": "raw", "value": flipped, "index": at}},
        verify,
    ) == ("mismatch", "failed")


@pytest.mark.parametrize("name", DTYPES)
@settings(max_examples=15)
@given(data=st.data())
def test_verify_passes_no_constant_that_only_becomes_the_value(sim, name, data):
    dtype = np.dtype(name)
    if dtype.kind not in "iub":
        limits, power = ml_dtypes.finfo(dtype), data.draw(st.integers(2, 60))
        tiny, huge = float(limits.smallest_subnormal), float(limits.max)
        pairs = [(0, f"{tiny!r} / {2**power}"), ("inf", f"{huge!r} * {2**power}")]
        value, other = data.draw(st.sampled_from(pairs))
    else:
        value = 1 if dtype.kind == "b" else data.draw(values(dtype))
        turns = data.draw(st.integers(2, 99) | st.integers(-99, -2))
        other = f"{value} + {turns} * 2 ** {8 * dtype.itemsize}"
    kind = "invalid-argument" if name.endswith("int64") else "weak-check"
    assert not verdict(
        sim,
        {"alloc": {"name": "a", "count": 3, "dtype": name}},
        {"write": {"buffer": "a", "value": value}},
        {"verify": {"buffer": "a", "equals": other}, "expect": kind},
    )


EVERY_KIND = (
    {"stream.create": "s"},
    {"stream.use": "s"},
    {"event.create": "e"},
    {"peer.enable": {"from": 0, "to": 2}},
    {"alloc": {"name": "a", "shape": [2, 3], "dtype": "float32", "stream": "s"}},
    {"alloc": {"name": "h", "size": 8, "memory": "pinned"}},
    {"vmm.alloc": {"name": "m", "size": "2 * $granule", "resident": [0, "host"]}},
    {"vmm.create": {"name": "p", "size": "$granule", "location": "host"}},
    {"zone.create": {"name": "z", "size": 4096}},
    {"kernel.get": {"name": "k", "kind": "unpack"}},
)


@pytest.fixture(scope="module")
def facts():
    with Worker("sim", [PROBE]) as worker:
        (case,) = results(worker, scenario(*EVERY_KIND, "fuzz.state"))
    state = case["steps"][-1]["metrics"]["state"]
    found = [("device0", "driver_used", 24 + 4096 + (2 << 20))]
    found += [(name, *fact) for name, known in state.items() for fact in known.items()]
    return [fact for fact in found if fact[1] != "bytes"]


def changed(value):
    if isinstance(value, bool):
        return st.just(not value)
    if isinstance(value, int):
        return st.integers(-(2**70), 2**70).filter(bool).map(lambda by: value + by)
    if isinstance(value, str):
        return st.sampled_from([f"{value}x", value[1:] or "x", None])
    if value is None:
        return st.sampled_from([0, "s"])
    options = [st.just([*value, *(value[-1:] or [1])])]
    if value:
        options += [st.just(value[1:]), changed(value[-1]).map(lambda last: [*value[:-1], last])]
    return st.one_of(options)


def after_a_sign(value):
    return value if isinstance(value, str) else json.dumps(value)


@settings(max_examples=10)
@given(data=st.data())
def test_check_sees_any_changed_fact(sim, facts, data):
    assert {"shape", "stripes", "peers", "recorded", "refs", "hits"} <= {f[1] for f in facts}
    steps = []
    for of, fact, value in facts:
        other = data.draw(changed(value))
        for sound in (value, f"== {after_a_sign(value)}"):
            steps.append({"check": {"of": of, fact: sound}})
        for wrong in (other, f"== {after_a_sign(other)}", f"!= {after_a_sign(value)}"):
            steps.append({"check": {"of": of, fact: wrong}, "expect": "check-failed"})
    assert_passes(sim, scenario(*EVERY_KIND, *steps))


OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv,
    "%": operator.mod, "<": operator.lt, ">=": operator.ge, "==": operator.eq, "min": min,
    "max": max,
}  # fmt: skip
NEAR_THE_EDGES = st.builds(operator.add, st.sampled_from([3, 2**63, 2**64 - 4]), st.integers(-3, 3))
UNSIGNED = NEAR_THE_EDGES | st.integers(0, 2**64 - 1)


@settings(max_examples=120)
@given(
    st.lists(
        st.tuples(UNSIGNED, st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 9)), min_size=8
    ),
    st.lists(
        st.tuples(st.sampled_from([*OPERATORS]), st.sampled_from("ab"), st.booleans()), max_size=3
    ),
)
def test_arithmetic_on_uint64_is_exact(sim, pairs, chain):
    text, rows = "a", [(a, b, a) for a, b in pairs]
    for op, name, swap in chain:
        left, right = (name, text) if swap else (text, name)
        text = f"{op}({left}, {right})" if op.isalpha() else f"({left} {op} {right})"
        before, rows = rows, []
        for a, b, value in before:
            x, y = [value, {"a": a, "b": b}[name]][:: -1 if swap else 1]
            if (y or op not in "//%") and abs(result := int(OPERATORS[op](x, y))) < 2**64:
                rows.append((a, b, result))
    a, b, wanted = map(list, zip(*rows, strict=True)) if rows else ([], [], [])
    for name, dtype, expected in (
        (text, "float64", map(float, wanted)),
        (f"abs({text})", "uint64", map(abs, wanted)),
    ):
        assert not rows or not verdict(
            sim,
            {"alloc": {"name": "a", "count": len(rows), "dtype": "uint64"}},
            {"alloc": {"name": "b", "count": len(rows), "dtype": "int64"}},
            {"alloc": {"name": "c", "count": len(rows), "dtype": dtype}},
            {"write": {"buffer": "a", "value": a}},
            {"write": {"buffer": "b", "value": b}},
            {"write": {"buffer": "c", "value": name}},
            {"verify": {"buffer": "c", "equals": list(expected)}},
        )
