"""The kinds of finding that are built in."""

# In order of precedence: where several apply, the first is reported.
KINDS = (
    "use-after-free",
    "double-free",
    "dangling-stream",
    "capture-violation",
    "unsupported",
    "out-of-bounds",
    "misaligned",
    "invalid-argument",
    "overlap",
    "wrong-device",
    "unmapped",
    "no-access",
    "unrecorded-event",
    "stream-race",
    "uninitialized",
    "key-collision",
    "out-of-memory",
    "compile-error",
    "leak",
    "mismatch",
    "weak-check",
    "check-failed",
    "too-slow",
    "unhealthy",
    "missed",
    "driver-error",
    "plugin-error",
    "crash",
    "timeout",
)
ERRORS = frozenset(KINDS[KINDS.index("driver-error") :])
HAZARDS = frozenset(KINDS[: KINDS.index("out-of-memory")]) - {"unsupported"}

FAULT = "kernel-fault"  # only a recording has it. Where the address is known, its kind comes first
PRECEDENCE = (*KINDS[: KINDS.index("stream-race")], FAULT, *KINDS[KINDS.index("stream-race") :])
