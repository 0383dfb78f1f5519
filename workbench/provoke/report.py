"""What the runs show, in words."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from workbench.base.text import counted, one_line, shortened, signal_name, time_text
from workbench.findings.reasons import REASONS
from workbench.findings.sites import Site
from workbench.provoke.output import difference
from workbench.provoke.plan import Plan
from workbench.provoke.runs import Run
from workbench.provoke.trial import Access, Trial

_WIDEST_LINE = 200


class Result(Enum):
    HAPPENED = 1
    RULED_OUT = 2
    UNDECIDED = 3


class Report(NamedTuple):
    result: Result
    lines: list[str]


def differs(plain: Run, provoked: Run) -> bool:
    return (plain.exit, plain.printed.counts) != (provoked.exit, provoked.printed.counts)


def report(plan: Plan, trial: Trial, plain: Sequence[Run], provoked: Run) -> Report:
    means = "the NaNs" if plan.fills else "the delay"
    changed, effects = _effects(plain, provoked, means)
    result, verdict = _filled(plan, trial) if plan.fills else _held(plan, trial, changed=changed)
    if result is Result.RULED_OUT and (changed or provoked.exit):
        why = f"something else depends on {means}" if changed else "the program failed"
        result, verdict = Result.UNDECIDED, f"undecided: these two calls did no harm, but {why}"
    if not effects:
        effects = ["the output and the exit code did not change"]
        if result is not Result.RULED_OUT:
            effects[0] += ", which clears nothing: the program may not print what went wrong"
    for run in {each.exit: each for each in (provoked, plain[0]) if each.exit}.values():
        which = f"with {means}" if run is provoked else f"without {means}"
        effects += [f"{which}, the program {_end(run)}{':' * bool(run.last_lines)}"]
        effects += [f"  {line}" for line in run.last_lines]
    return Report(
        result, [shortened(one_line(line), 2 * _WIDEST_LINE) for line in (*effects, verdict)]
    )


def _held(plan: Plan, trial: Trial, *, changed: bool) -> tuple[Result, str]:
    held = counted(len(trial.held), "held call")
    if overtaken := trial.overtaken():
        first, second = next(iter(overtaken.values()))
        order = f"{second.origin.place} got to the bytes before {first.origin.place} began"
        return Result.HAPPENED, f"the race happened: {order}, in {len(overtaken)} of {held}"
    if plan.is_unwatched and trial.held:
        why = "the CPU's accesses to these bytes cannot be watched during a delay"
        if changed:
            return Result.HAPPENED, f"the race happened, to judge by the output alone: {why}"
        return Result.UNDECIDED, f"undecided: {why}"
    if why := _unseen(plan, trial):
        return Result.UNDECIDED, f"undecided: {why}"
    if trial.found:
        return Result.UNDECIDED, f"undecided: nothing orders the two, but {_too_late(plan, trial)}"
    sites = plan.finding.sites
    later = _place(trial.seconds, sites[1]) if trial.seconds else "the CPU"
    order = f"{later} never got to the bytes before {_place(trial.firsts, sites[0])}"
    return Result.RULED_OUT, f"the order holds: {order}, in {held}"


def _place(made: Sequence[Access], recorded: Site) -> str:
    """Of a finding's several lines, the one that its report shows."""
    origins = [each.site.origin for each in made]
    return next((each for each in origins if each.text == recorded.origin.text), origins[0]).place


def _too_late(plan: Plan, trial: Trial) -> str:
    if blocked := trial.blocked(*trial.found[0]):
        return f"the driver made the program wait out the hold at {blocked.origin.place}"
    if any((second.time or 0) < trial.released(first) for first, second in trial.found):
        causes = "it was busy (try a longer --hold), or the driver made the second wait"
        return f"the GPU did not finish the second during the hold: {causes}"
    late = f"the program made the second call only after the hold of {time_text(plan.hold)}"
    return f"{late}: try a longer --hold"


def _filled(plan: Plan, trial: Trial) -> tuple[Result, str]:
    what = "unwritten" if plan.finding.kind == "uninitialized" else "freed"
    fills = f"{counted(trial.fills, 'block')} filled with NaNs"
    if trial.found and trial.fills:
        place, times = trial.found[0][1].origin.place, counted(len(trial.found), "time")
        return Result.HAPPENED, f"it happened: {place} used {what} bytes {times}, with {fills}"
    if why := "the bytes could not be filled" if trial.found else _unseen(plan, trial):
        return Result.UNDECIDED, f"undecided: {why}"
    place = _place(trial.seconds, plan.finding.sites[1])
    return Result.RULED_OUT, f"it did not happen: {place} used no {what} bytes, with {fills}"


def _unseen(plan: Plan, trial: Trial) -> str:
    """Why the run proves nothing. An access by the CPU is seen only if it comes too early."""
    first, second = plan.finding.sites
    wanted = [
        (first, plan.fills or trial.firsts),
        (second, second.call.detail == "cpu" or trial.seconds),
    ]
    for site, made in wanted:
        if not made:
            advice = "run the same program with the same arguments, or record it again"
            return f"no call matches the one that was recorded at {site.origin.place}: {advice}"
    if not plan.fills and not (trial.held and trial.is_timed):
        return "the driver did not let the stream be held back"
    doubts = [REASONS.get(reason, reason) for reason in trial.doubts]
    for made in (trial.firsts, trial.seconds):
        if made and all(each.site.kind == "kernel" and not each.site.accesses for each in made):
            doubts = doubts or [f"the kernel at {made[0].site.origin.place} touched nothing"]
    return "; ".join(doubts)


def _effects(plain: Sequence[Run], provoked: Run, means: str) -> tuple[bool, list[str]]:
    """Whether it has changed what the program does, and how the runs differ."""
    changed, varying = difference([each.printed for each in plain], provoked.printed)
    labels, lines = (f"without {means}", f"with {means}"), []
    if changed:
        lines += ["the output changed:", *_rows(labels, changed)]
    elif varying:
        lines += ["the program is not repeatable, so its output shows nothing either way:"]
        lines += _rows((labels[0], "and again", labels[1]), varying)
    codes = [each.exit for each in plain]
    if len(set(codes)) > 1:
        lines += [f"the exit code is not repeatable: it was {codes[0]} and then {codes[1]}"]
    elif fails := provoked.exit != codes[0]:
        return fails, [*lines, f"the exit code changed from {codes[0]} to {provoked.exit}"]
    return bool(changed), lines


def _rows(labels: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for row in rows:
        for label, line in zip(labels, row, strict=True):
            text = shortened(line, _WIDEST_LINE) or "(no such line)"
            yield f"  {label:<{len(labels[0])}}  {text}"


def _end(run: Run) -> str:
    return f"exited with {run.exit}" if run.exit > 0 else f"was killed by {signal_name(-run.exit)}"
