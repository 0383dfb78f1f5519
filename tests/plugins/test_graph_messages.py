"""What findings say of loops, launches and lost memory."""

import pytest

from support import results

CAPTURED = """
- alloc: {name: a, size: 64}
- alloc: {name: h, size: 64, memory: pinned}
- stream.create: {name: s, nonblocking: true}
- graph.begin: s
- copy: {from: h, to: a, stream: s}
- graph.end: g
"""
CASES = {
    "each side of a race": (
        CAPTURED
        + """- repeat:
    times: 3
    as: k
    steps:
      - write: {buffer: h, value: $k}
      - graph.launch: {graph: g, stream: s}
""",
        "stream-race",
        {6: "is captured into g", 13: "in launch 1 of g", 12: "this step is in turn 2 (k = 1)"},
    ),
    "nested loops": (
        """
- alloc: {name: a, size: 64}
- repeat: {times: 2, as: k, steps: [stream.create: s$k]}
- repeat:
    times: 2
    as: k
    steps: [repeat: {times: 3, steps: [fill: {buffer: a, stream: s$k}]}]
""",
        "stream-race",
        {7: "on s0 in turn 1.3 (k = 0)"},
    ),
    "memory that has moved": (
        CAPTURED
        + "- fill: h\n- graph.launch: g\n- realloc: {buffer: a, size: 8}\n- graph.launch: g",
        "use-after-free",
        {6: "is captured into g", 10: "moves a", 11: "launch 2 of g replays line 6"},
    ),
    "a result before the launch": (
        CAPTURED + "- verify: {buffer: a, equals: 0}",
        "uninitialized",
        {6: "is only captured", 8: "never written"},
    ),
    "a failed replace": (
        """
- alloc: {name: tile, size: 32 KiB}
- memory.fail
- realloc: {buffer: tile, size: 64 KiB, strategy: replace}
""",
        "out-of-memory",
        {3: "asks for that failure", 4: "tile is now dead, and its 32 KiB are lost"},
    ),
}


@pytest.mark.parametrize(("steps", "kind", "said"), CASES.values(), ids=CASES)
def test_a_finding_speaks_at_each_line(sim, steps, kind, said):
    (result,) = results(sim, f"steps:{steps}")
    assert result["finding"]["kind"] == kind
    notes = result["finding"]["notes"]
    for line, words in said.items():
        assert any(at == line and words in note for at, note in notes), (line, notes)
