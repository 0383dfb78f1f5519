"""What an acceptance run says of each GPU: good, bad or not judged, why, and what to do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.base.text import counted
from workbench.runner.events import (
    CaseResult,
    DeviceTelemetry,
    FindingData,
    GpuVerdict,
    MachineData,
    RunStarted,
)
from workbench.scenario.loader import title

_RESET = "read the kernel's log (dmesg), reset the GPU or reboot, and test again"
# The findings that make a GPU bad, and what to do about each. Any other finding is a scenario's or
# a plugin's mistake, and says nothing about the GPU.
FAULTS = {
    "mismatch": "take the GPU out of service, and send its vendor the report that --html writes",
    "check-failed": "give the GPU what the failed check asks for, or correct the check",
    "too-slow": "check the GPU's clocks, power limit and cooling, and test it again",
    "unhealthy": _RESET,
    "driver-error": _RESET,
    "crash": _RESET,
    "timeout": _RESET,
}
LEAST_ROUNDS = 4  # of a burn-in, to show a sag
_BUSY = 10  # per cent
_HELD = 10  # per cent of the memory


class _Reason(NamedTuple):
    text: str
    next_steps: Sequence[str] = ()  # a fault has some, and a doubt has none


def verdicts(
    started: RunStarted,
    results: Sequence[CaseResult],
    telemetry: Sequence[DeviceTelemetry],
    *,
    interrupted: bool,
) -> Iterator[GpuVerdict]:
    """A machine gets one of its own for what names no GPU."""
    planned = Counter(heading.get("node") for heading in started["cases"])
    part_of = {(h["file"], h["line"]): (h["tags"] or ["other"])[0] for h in started["cases"]}
    for machine in started.get("machines", [started["machine"]]):
        node = machine.get("node")
        rows = [row for row in results if row.get("node") == node]
        read = {t["device"]: t["readings"] for t in telemetry if t.get("node") == node}
        devices = [] if machine["simulated"] else machine["devices"]
        reasons = [reason for row in rows if not devices or _unplaced(row) for reason in _of(row)]
        if machine["simulated"]:
            reasons = [each for each in reasons if each.next_steps]
            reasons.append(_Reason("the run was on the simulator, so no real GPU was tested"))
        if reasons or not devices:
            yield _verdict(machine, None, reasons or [_Reason("it did not start")], {})
        for device in range(len(devices)):
            own = [row for row in rows if row["line"] and row.get("device", device) == device]
            ran = [row for row in own if row["steps"] and row["status"] != "skipped"]
            parts = Counter(part_of[row["file"], row["line"]] for row in ran)
            readings = read.get(device, {})
            reasons = [r for row in _distinct(own) for r in _of_device(row, device, readings)]
            reasons[:0] = _causes(readings, reasons)
            if parts.keys() - {"health"}:
                reasons += _shared(readings)
            passed = _passed(own)
            if interrupted or len(rows) < planned[node]:
                after = f", after it {passed}" if passed else ""
                reasons.append(_Reason(f"the run was cut short{after}"))
            elif not (passed or reasons):
                reasons.append(_Reason("no case passed"))
            yield _verdict(machine, device, reasons, parts, passed)


def _distinct(rows: Sequence[CaseResult]) -> Iterator[CaseResult]:
    """The checks of health before and after the tests both see a fault that lasts."""
    seen = set()
    for row in rows:
        finding = row["finding"]
        if finding and finding["kind"] == "unhealthy":
            if finding["message"] in seen:
                continue
            seen.add(finding["message"])
        yield row


def _unplaced(row: CaseResult) -> bool:
    """Whether it failed and names no GPU, or could not be run at all."""
    finding = row["finding"] if row["status"] in ("failed", "error") else None
    return bool(finding and not (row["steps"] and ("device" in row or finding.get("devices"))))


def _of(row: CaseResult) -> Iterator[_Reason]:
    name = title(row["name"], row["params"])
    # A case that is skipped with no finding is for another kind of machine.
    if finding := row["finding"]:
        when = f" in round {row['round']}" if "round" in row else ""
        case = f"{name}{when}: " * bool(row["steps"])
        yield _Reason(f"{case}{finding['message']}{_flipped(finding)}", _next_steps(row, finding))
    else:
        yield from (_Reason(step["unjudged"]) for step in row["steps"] if "unjudged" in step)


def _next_steps(row: CaseResult, finding: FindingData) -> list[str]:
    if finding["kind"] not in FAULTS:
        return []
    # The hints of other findings are about how to write a scenario.
    about_the_gpu = finding["kind"] in ("unhealthy", "too-slow") or not row["steps"]
    return ((about_the_gpu and finding["hint"]) or FAULTS[finding["kind"]]).split("; ")


def _of_device(row: CaseResult, device: int, readings: Mapping[str, Any]) -> Iterator[_Reason]:
    finding = row["finding"]
    if finding and not row["steps"]:
        yield _Reason(finding["message"])
        return
    if "device" not in row and (not finding or row["status"] != "skipped"):
        yield from _doubts(row, device)
        if finding and "devices" not in finding:
            yield _Reason(f"{title(row['name'], row['params'])}: it failed, and names no GPU")
        if not finding or device not in finding.get("devices", ()):
            return
    busy = readings.get("utilization_before") or 0
    for reason in _of(row):
        if finding and finding["kind"] == "too-slow" and busy >= _BUSY:
            yield _Reason(f"{reason.text}, but another program kept it {busy}% busy before the run")
        else:
            yield reason


def _doubts(row: CaseResult, device: int) -> Iterator[_Reason]:
    """A step on all GPUs is unjudged for each of them, unless it names those that it means."""
    for step in row["steps"]:
        named = step["metrics"].get("unjudged_devices")
        if text := named.get(str(device)) if isinstance(named, dict) else step.get("unjudged"):
            yield _Reason(text)


def _causes(readings: Mapping[str, Any], reasons: Sequence[_Reason]) -> list[_Reason]:
    """A GPU that takes its worker down may leave no case able to read its health."""
    faults = " ".join(reason.text for reason in reasons if reason.next_steps)
    causes = [f"it is lost: {readings['lost']}"] if readings.get("lost") else []
    if faults or causes:
        causes += [f"Xid {c}" if isinstance(c, int) else c for c in readings.get("xid_codes") or ()]
    return [_Reason(text, [_RESET]) for text in causes if text not in faults]


def _shared(readings: Mapping[str, Any]) -> list[_Reason]:
    """The tests reach only the memory that is free."""
    if (held := readings.get("memory_used_before")) is None:
        return [_Reason("whether another program held some of its memory is not known")]
    text = f"another program held {held:g}% of its memory, which could not be tested"
    return [_Reason(text)] * (held > _HELD)


def _flipped(finding: FindingData) -> str:
    with suppress(KeyError, ValueError):  # it is no mismatch, or not of integers
        detail = finding["detail"]
        at = detail["first"] - detail["window"]["start"]
        got, expected = (int(detail["window"][side][at], 0) for side in ("got", "expected"))
        if (bits := got ^ expected) > 0 and bits.bit_count() == 1:
            return f"; bit {bits.bit_length() - 1} is flipped"
    return ""


def _verdict(
    machine: MachineData,
    device: int | None,
    reasons: Sequence[_Reason],
    parts: Mapping[str, int],
    passed: str = "",
) -> GpuVerdict:
    faults = [reason for reason in reasons if reason.next_steps]
    verdict: GpuVerdict = {
        "host": machine["host"],
        "device": device,
        "verdict": "bad" if faults else "not judged" if reasons else "good",
        "reasons": list(dict.fromkeys(reason.text for reason in faults or reasons)) or [passed],
        "parts": dict(parts),
        "next_steps": list(dict.fromkeys(step for fault in faults for step in fault.next_steps)),
    }
    return verdict | {"node": machine["node"]} if "node" in machine else verdict


def _passed(rows: Sequence[CaseResult]) -> str:
    if not (passed := [row for row in rows if row["status"] == "passed"]):
        return ""
    text = f"passed {counted(len(passed), 'case')}"
    if rounds := min(row.get("rounds", 0) for row in passed):
        text += f" in {counted(rounds, 'round')}"
        text += ", too few to show a sag" * (rounds < LEAST_ROUNDS)
    skipped = sum(row["status"] == "skipped" for row in rows)
    return text + f"; {skipped} did not apply" * bool(skipped)
