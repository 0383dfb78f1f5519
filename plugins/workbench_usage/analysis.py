"""All that is known of a recording's memory, for each process and GPU."""

from collections.abc import Iterable
from dataclasses import dataclass

from workbench import Call, RuleResult, rough_size
from workbench_usage import stacks
from workbench_usage.growth import LEAST_ROUNDS, Growth
from workbench_usage.history import Changes, History
from workbench_usage.ledger import Ledger
from workbench_usage.out_of_memory import explained
from workbench_usage.snapshot import Snapshot
from workbench_usage.usage import Process, Usage
from workbench_usage.waste import Waste, Wasted
from workbench_usage.words import UNTOUCHED


@dataclass
class Part:
    """One process's share of one GPU, or its pinned memory."""

    ledger: Ledger
    name: str  # which is empty if there is only one
    peak: Snapshot
    most_reserved: Snapshot
    changes: Changes
    growth: list[Growth]
    untouched: list[Wasted]
    idle: list[Wasted]
    unjudged: int  # the bytes at the peak of which it is not known whether they are wasted
    failure: RuleResult | None  # that ended the process


@dataclass
class Analysis:
    parts: list[Part]  # the GPUs' first, the fullest of them first
    began: float | None
    notes: list[str]

    @property
    def on_gpus(self) -> list[Part]:
        return [part for part in self.parts if not part.ledger.on_host]


def analysed(calls: Iterable[Call]) -> Analysis:
    history, waste = History(), Waste()
    usage, began = Usage(history, waste), None
    for call in calls:
        began = began or call.time
        history.add(call)
        waste.add(call)
        usage[call.process_index].add(call)
    waste.finish()
    ledgers = list(usage.ledgers())
    several = len({ledger.first.process_index for _, ledger in ledgers}) > 1
    gpus = sum(not ledger.on_host for _, ledger in ledgers)
    parts = []
    for process, ledger in ledgers:
        changes, peak = history.changes[ledger], Snapshot(ledger.peak)
        wasted = waste.rows(ledger, changes.in_use())
        part = Part(
            ledger,
            _name(ledger, several_processes=several) * (gpus > 1 or ledger.on_host),
            peak,
            Snapshot(ledger.most_reserved),
            changes,
            process.growth(ledger),
            [row for row in wasted if row.when == UNTOUCHED],
            [row for row in wasted if row.when != UNTOUCHED],
            sum(each.memory.rounded for each in peak.allocations if not each.judged),
            explained(process) if process.died and process.failed is ledger else None,
        )
        parts.append(part)
    parts.sort(key=lambda part: (part.ledger.on_host, not part.failure, -part.peak.bytes))
    return Analysis(parts, began, _notes(parts, list(usage.values())))


def _name(ledger: Ledger, *, several_processes: bool) -> str:
    call, what = ledger.first, "pinned memory" if ledger.on_host else f"GPU {ledger.device}"
    if not several_processes:
        return what
    number = call.process_index + 1 if call.process is None else call.process
    return f"{what} of " + (f"process {number}" if call.rank is None else f"rank {call.rank}")


def _notes(parts: list[Part], processes: list[Process]) -> list[str]:
    notes = []
    if any(process.has_windows for process in processes):
        notes.append(
            "only the windows were watched, so the peak may be higher and growth may be missed"
        )
    holders = (holder for part in parts for holder in part.ledger.holders.values())
    if parts and not any(holder.repeats for holder in holders):
        notes.append(
            f"no line allocated in {LEAST_ROUNDS} rounds, which growth needs in order to show"
        )
    for part in parts[:1]:
        plain = [each for each in part.peak.allocations if not (each.pieces or each.memory.pool)]
        if framework := next(filter(None, (stacks.framework_of(e.call.origin) for e in plain)), ""):
            notes.append(
                f"{framework}'s blocks were not recorded, so its whole cache counts as in use"
            )
        if part.unjudged and not part.ledger.on_host:
            share = (
                "the waste"
                if part.unjudged == part.peak.bytes
                else f"the waste in {rough_size(part.unjudged)}"
            )
            calls_only = all(each.call.unseen is None for each in part.peak.allocations)
            why = (
                "accesses were not measured"
                if calls_only
                else "it is a graph's or shared, or some work was not measured"
            )
            notes.append(f"{share} is unjudged: {why}")
    return notes
