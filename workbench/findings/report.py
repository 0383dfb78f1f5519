"""A verdict as text."""

from workbench.base.text import counted, listed, one_line, shortened, signal_name
from workbench.findings import fixes, story, words
from workbench.findings.finding import Finding
from workbench.findings.reasons import REASONS
from workbench.findings.verdict import Doubt, Verdict
from workbench.findings.windows import asked_in
from workbench.trace.reader import Recording

_WIDEST_TEXT = 56
_PROFILER = "the program's profiler got no GPU activity, since CUDA allows only one tool at a time"


_OLD = "an earlier release made the recording, so tensors and unwritten bytes are not checked"


def heading(finding: Finding, count: int) -> str:
    where = f", {words.on_ranks(finding.ranks)}" * bool(finding.ranks)
    return finding.kind + f", {count} times" * (count > 1) + where


def finding_lines(finding: Finding, count: int, number: int = 0) -> list[str]:
    table = [
        (verb, one_line(place), shortened(one_line(text), _WIDEST_TEXT), detail)
        for verb, place, text, detail in story.lines(finding)
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    body = [*rows, *words.remarks(finding), *fixes.advice(finding)]
    first = f"{number}. " * bool(number) + heading(finding, count)
    first = ": ".join(filter(None, [first, words.headline(finding)]))
    return [one_line(first), *(f"  {one_line(line)}" for line in body)]


def findings_lines(counts: dict[Finding, int]) -> list[str]:
    """If there are several, each has the number that `--finding` takes."""
    lines = []
    for number, (finding, count) in enumerate(counts.items(), 1):
        lines += [*finding_lines(finding, count, number * (len(counts) > 1)), ""]
    return lines


def unknown(reason: str, doubt: Doubt) -> str:
    call = f" ({doubt.first.origin.call})" if reason == "unknown call" else ""
    return REASONS.get(reason, reason) + call


def unjudged_line(reason: str, doubt: Doubt) -> str:
    """It ends with the reason's name, which the manual and suppressions use."""
    origin = doubt.first.origin
    first = f", first {'at ' * (not origin.approximate)}{origin.place}" if origin.frames else ""
    return one_line(f"unjudged ({doubt.count}{first}): {unknown(reason, doubt)} [{reason}]")


def unjudged_lines(verdict: Verdict) -> list[str]:
    return [unjudged_line(*each) for each in verdict.unjudged.items()]


def unmatched_lines(verdict: Verdict) -> list[str]:
    return [
        one_line(f"{each.place}: this suppression matched nothing: {each.kind} at {each.at}")
        for each in verdict.suppressions.unmatched
    ]


def notes(verdict: Verdict) -> list[str]:
    profiled = any(each.end and each.end.profiler for each in verdict.recordings)
    old = any(each.lacks_blocks for each in verdict.recordings)
    watched = map(one_line, verdict.windows.notes(verdict.recordings))
    return [*watched, *[_PROFILER] * profiled, *[_OLD] * old]


def _found(verdict: Verdict) -> str:
    launches = f"{verdict.launches} launch{'es' * (verdict.launches != 1)}"
    new, known = len(verdict.findings), len(verdict.known)
    found = f"{counted(new + known, 'finding')} in {launches}"
    return f"{found}: {new} new, {known} known" if verdict.baseline else found


def _gone(verdict: Verdict) -> str:
    fixed = sum(not each.because for each in verdict.gone)
    unsure = len(verdict.gone) - fixed
    return f", {fixed} fixed" * bool(verdict.baseline) + f", {unsure} not seen" * bool(unsure)


def gone_lines(verdict: Verdict) -> list[str]:
    return [
        one_line(f"not seen: {each.failure.title}, but {each.because}")
        if each.because
        else one_line(f"fixed: {each.failure.title}")
        for each in verdict.gone
    ]


def _left_out(verdict: Verdict) -> list[str]:
    counts = {
        "suppressed": len(verdict.suppressed) + len(verdict.excused),
        "unjudged": sum(doubt.count for doubt in verdict.unjudged.values()),
    }
    return [f"{count} {what}" for what, count in counts.items() if count]


def so_far(verdict: Verdict) -> str:
    return "; ".join([f"{_found(verdict)} so far", *_left_out(verdict)])


def summary(verdict: Verdict) -> str:
    def which(recordings: list[Recording]) -> str:
        return f" ({listed(each.name for each in recordings)})" * (len(verdict.recordings) > 1)

    parts = [_found(verdict) + _gone(verdict)]
    if len(verdict.empty) == len(verdict.recordings):
        parts.clear()
    if verdict.empty:
        why = "" if verdict.cut else ": the program made no CUDA call that uses a GPU"
        if asked := asked_in(verdict.empty):
            opened = verdict.windows.all and len(verdict.recordings) == 1
            why = f": the window {'had no work in it' if opened else 'never opened'} ({asked})"
        parts.append(f"nothing was recorded{which(verdict.empty)}{why}")
    if verdict.blind and not verdict.findings:
        parts.append("no kernel could be measured")
    parts += _left_out(verdict)
    if any(each.end and each.end.stopped for each in verdict.recordings):
        parts.append("the program was stopped at its first finding")
    elif verdict.exit > 0:
        parts.append(f"the program exited with {verdict.exit}")
    elif verdict.exit:
        parts.append(f"the program was killed by {signal_name(-verdict.exit)}")
    if verdict.cut:
        parts.append(f"the recording is cut short{which(verdict.cut)}, so later calls are unjudged")
    return one_line("; ".join(parts))


def remarks(verdict: Verdict) -> list[str]:
    return [*unjudged_lines(verdict), *unmatched_lines(verdict), *notes(verdict)]


def text(verdict: Verdict, *, printed: bool = False) -> str:
    """Findings that were `printed` as they arose get one line each, with their final counts."""
    findings = verdict.findings
    if not printed:
        lines = findings_lines({finding: finding.count for finding in findings})
    elif sum(finding.count for finding in findings) < 2:
        lines = []
    else:
        lines = [
            one_line(f"{number}. {heading(finding, finding.count)}: {words.places(finding)}")
            for number, finding in enumerate(findings, 1)
        ]
    lines += [f"known: {words.title(each)}" for each in verdict.known]
    return "\n".join([*lines, *gone_lines(verdict), *remarks(verdict), summary(verdict)])
