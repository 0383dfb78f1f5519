"""ctx.native, adopt, order and on_cleanup. On the simulator the pointers are the host's."""

import pytest

from support import assert_passes, results

STREAMS = """
        steps:
          - stream.create: {name: p, nonblocking: true}
          - stream.create: {name: q, nonblocking: true}"""


def test_native_work_moves_real_bytes_and_is_judged_first(worker):
    assert_passes(
        worker,
        f"""{STREAMS}
          - alloc: {{name: a, count: 64, dtype: int32}}
          - lib.alloc: b
          - {{lib.copy: {{from: a, to: b}}, expect: uninitialized}}
          - write: {{buffer: a, value: i, stream: p}}
          - {{lib.copy: {{from: a, to: b, stream: q}}, expect: stream-race}}
          - lib.copy: {{from: a, to: b, stream: p}}
          - {{verify: {{buffer: b, equals: i, stream: q}}, expect: stream-race}}
          - verify: {{buffer: b, equals: i, stream: p}}
        """,
    )


def test_reuse_races_until_the_wait_is_declared(worker):
    assert_passes(
        worker,
        f"""{STREAMS}
          - lib.alloc: {{name: a, stream: p}}
          - fill: {{buffer: a, stream: p}}
          - free: a
          - {{lib.alloc: {{name: b, at: 128, stream: q}}, expect: stream-race}}
          - lib.alloc: {{name: beside, at: 512, stream: q}}
          - lib.wait: {{first: q, then: p}}
          - {{lib.alloc: {{name: b, stream: q}}, expect: stream-race}}
          - lib.wait: {{first: p, then: q}}
          - lib.alloc: {{name: b, stream: q}}
          - {{verify: {{buffer: b, equals: 0, stream: q}}, expect: uninitialized}}
          - {{fill: a, expect: use-after-free}}
        """,
    )


def test_a_declared_wait_covers_only_the_work_so_far(worker):
    assert_passes(
        worker,
        f"""{STREAMS}
          - lib.alloc: a
          - lib.wait: {{first: p, then: q}}
          - fill: {{buffer: a, stream: p}}
          - {{fill: {{buffer: a, stream: q}}, expect: stream-race}}
        """,
    )


def test_default_in_a_declared_wait_is_that_of_the_other_streams_device(worker):
    assert_passes(
        worker,
        """
        steps:
          - stream.create: {name: s, device: 1, nonblocking: true}
          - alloc: {name: a, size: 4, device: 1}
          - fill: a
          - lib.wait: {first: default, then: s}
          - fill: {buffer: a, stream: s}
        """,
    )


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        ("lib.alloc: {name: b, at: 252}", "overlap"),
        ("lib.alias: {name: b, of: own}", "overlap"),
        ("lib.alloc: {name: b, at: null}", "invalid-argument"),
        ("lib.alloc: {name: a, at: 1024}", "invalid-argument"),
        ("realloc: {buffer: a, size: 512}", "invalid-argument"),
    ],
)
def test_what_cannot_be_adopted_or_done_to_it(worker, step, kind):
    (case,) = results(worker, f"steps: [alloc: {{name: own, size: 8}}, lib.alloc: a, {step}]")
    assert [step["status"] for step in case["steps"]] == ["passed", "passed", "failed"]
    assert case["finding"]["kind"] == kind


def test_each_pointer_goes_back_once_and_before_the_clean_ups(worker):
    (case,) = results(
        worker,
        f"""{STREAMS}
          - lib.defer: last
          - lib.defer: first
          - ticket.take: {{name: t, seat: 1}}
          - lib.alloc: {{name: a, stream: p}}
          - free: a
          - {{free: a, expect: double-free}}
          - {{lib.alloc: {{name: refused, at: 4, stream: q}}, expect: stream-race}}
          - lib.alloc: {{name: left, at: 512}}
          - {{check.leaks: , expect: leak}}
        """,
    )
    assert case["status"] == "passed"
    freed = ["free 0 ordered", "free 4 ordered", "free 512 at once"]
    assert case["output"].splitlines() == [*freed, "close t", "first", "last"]
