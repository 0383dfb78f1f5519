from hypothesis import given
from hypothesis import strategies as st

from workbench.checker.ranges import RangeMap

bounds = st.tuples(st.integers(0, 24), st.integers(0, 24)).map(sorted)


@given(st.lists(st.tuples(bounds, st.sampled_from([None, "a", "b"]))), bounds)
def test_a_range_map_is_an_array_of_bytes(assignments, window):
    ranges, cells = RangeMap(), [None] * 24
    for (start, end), value in assignments:
        ranges.assign(start, end, value)
        cells[start:end] = [value] * (end - start)
    runs = ranges.cover(*window)
    assert [value for start, end, value in runs for _ in range(start, end)] == cells[slice(*window)]
    assert all(a[2] != b[2] for a, b in zip(runs, runs[1:], strict=False))  # noqa: RUF007
