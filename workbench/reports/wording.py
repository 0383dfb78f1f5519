"""Findings, figures and machines as text. The console, JUnit and the UI say them alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from workbench.base.text import counted, one_line, printable, rough_size, time_text
from workbench.runner.events import FindingData, MachineData, StepResult

if TYPE_CHECKING:  # the UI paints before it loads NumPy
    from workbench.scenario.loader import ScenarioFile

_WIDEST = 160
_MOST_PROBLEMS = 100
_MOST_TURNS = 16
_TIMING = (
    "bytes",
    "seconds",
    "gb_per_s",
    "tflop_per_s",
    "timer",
    "runs",
    "spread",
    "share_of_peak",
    "overlap",
    "note",
)


def machine_text(machine: MachineData) -> str:
    kinds = Counter(f"{d['name']} ({rough_size(d['memory'])})" for d in machine["devices"])
    devices = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    reason = f", as {fallback_text(machine)}" if machine["fell_back"] else ""
    name = f"SIMULATED{reason}" if machine["simulated"] else machine["backend"]
    return f"{name}: {devices}"


def fallback_text(machine: MachineData) -> str:
    return machine.get("notice", "no GPU was found")


def summary_text(summary: Mapping[str, int]) -> str:
    parts = [f"{summary['passed']} passed", f"{summary['failed']} failed"]
    parts += [counted(summary["error"], "error")] * bool(summary["error"])
    parts += [f"{summary['skipped']} skipped"] * bool(summary["skipped"])
    parts += [f"{counted(summary['unjudged'], 'step')} unjudged"] * bool(summary["unjudged"])
    if uncompiled := summary.get("uncompiled"):
        parts.append(f"{counted(uncompiled, 'kernel')} not compiled")
    return ", ".join(parts)


def uncompiled_text(kernel: str) -> str:
    return f"kernel {kernel} was not compiled: that takes a GPU, or for NVIDIA the nvrtc extra"


def turns(step: StepResult) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """A step's metrics, each with a heading. Of many turns of a loop, those of the slowest."""
    every = step.get("turns")
    if not every:
        yield "", step["metrics"]
        return

    def speed(at: int) -> float:
        return float(every[at].get("gb_per_s") or -every[at].get("seconds", 0))

    shown = sorted(sorted(range(len(every)), key=speed)[:_MOST_TURNS])
    for at in shown:
        yield f"turn {at + 1} of {len(every)}: ", every[at]


def step_remarks(step: StepResult) -> list[str]:
    """What a step's entry has to say, other than a finding."""
    remarks = [turn + text for turn, metrics in turns(step) if (text := metrics_text(metrics))]
    if (more := len(step.get("turns", ())) - _MOST_TURNS) > 0:
        remarks.append(f"and {counted(more, 'more turn')}, none slower")
    if "unjudged" in step:
        remarks.append(f"unjudged: {step['unjudged']}")
    if "uncompiled" in step:
        remarks.append(uncompiled_text(step["uncompiled"]))
    if "driver" in step and step["finding"]:
        remarks.append(f"{step['finding']['kind']}; the driver: {step['driver']}")
    name = f"line {step['line']} {step.get('label') or step['op']}"
    return [one_line(f"{name}: {remark}") for remark in remarks]


def quoted(lines: Sequence[str], number: int) -> str:
    text = lines[number - 1].rstrip() if 0 < number <= len(lines) else ""
    return f"{number:>4} | {text if len(text) <= _WIDEST else text[:_WIDEST] + '...'}"


def finding_lines(finding: FindingData, source: str) -> list[tuple[str, str]]:
    """Each line of a finding's display, with its role: source, note, cause, log or fix."""
    lines, shown = source.split("\n"), []
    notes = finding["notes"]
    for at, (number, note) in enumerate(notes):
        if not at or notes[at - 1][0] != number:
            shown.append(("source", quoted(lines, number)))
        role = "cause" if at == len(notes) - 1 else "note"
        shown += [(role, f"     |     {row}") for row in note.split("\n")]
    if window := finding.get("detail", {}).get("window"):
        shown += [
            ("log", f"     |     {row}") for row in window_rows(window, finding["detail"]["first"])
        ]
    shown += [("log", f"     |     {row}") for row in finding.get("log", "").splitlines()[-60:]]
    if finding["hint"]:
        shown.append(("fix", f"  fix: {finding['hint']}"))
    return [(role, one_line(text)) for role, text in shown]


def window_rows(window: Mapping[str, Any], first: int) -> list[str]:
    """Got and expected around the first wrong element."""
    rows = [("index", "got", "expected")]
    rows += [
        (f"{'> ' * (index == first)}{index}", got, expected)
        for index, (got, expected) in enumerate(
            zip(window["got"], window["expected"], strict=True), window["start"]
        )
        if abs(index - first) <= 2
    ]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def metrics_text(metrics: Mapping[str, Any]) -> str:
    parts = []
    if "timer" in metrics:
        if metrics["bytes"]:
            peak = (
                f" ({metrics['share_of_peak']:.0%} of peak)" if "share_of_peak" in metrics else ""
            )
            parts.append(f"{metrics['gb_per_s']:,.1f} GB/s{peak}")
        elif "tflop_per_s" in metrics:
            parts.append(f"{metrics['tflop_per_s']:.4g} TFLOP/s")
        runs = metrics.get("runs", 1)
        how = f"median of {runs}, spread {metrics['spread']:.1%}" if runs > 1 else "once"
        parts.append(f"{time_text(metrics['seconds'])} ({metrics['timer']} timer, {how})")
        parts += [f"overlap {metrics['overlap']:.2f}"] if "overlap" in metrics else []
        parts += [metrics["note"]] if "note" in metrics else []
    own = _TIMING if "timer" in metrics else ()
    parts += [
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in metrics.items()
        if name not in own and not isinstance(value, list | dict)
    ]
    return printable(", ".join(parts))


def problems_text(file: "ScenarioFile") -> str:
    lines, shown = file.source.split("\n"), []
    for problem in file.problems[:_MOST_PROBLEMS]:
        place = f":{problem.line}:{problem.column}" if problem.line else ""
        shown.append(f"{file.file}{place}: {problem.message[:400]}")
        if problem.line:
            shown.append(quoted(lines, problem.line).replace("\t", " "))
            shown += [f"     | {'^':>{problem.column}}"] * (0 < problem.column <= _WIDEST)
        shown += [f"  fix: {problem.hint}"] * bool(problem.hint)
    if (more := len(file.problems) - _MOST_PROBLEMS) > 0:
        shown.append(f"{file.file}: and {more} more")
    return "\n".join(map(one_line, shown))


def failure_lines(finding: FindingData, source: str) -> list[tuple[str, str]]:
    """A finding about the machine has no source to quote."""
    return [line for line in finding_lines(finding, source) if source or line[0] != "source"]
