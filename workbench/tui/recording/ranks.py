"""The table of a recording's processes."""

from workbench.tables import Row, Table
from workbench.tui.recording.state import State

_COLUMNS = {
    "process": "text", "state": "text", "findings": "count", "launches": "count",
    "tensors": "bytes", "device memory": "bytes", "at peak": "bytes", "last call": "seconds",
    "at": "text",
}  # fmt: skip


def ranks(state: State) -> Table:
    """The last call shows which rank a job is waiting for."""
    rows = []
    for index, process in sorted(state.processes.items()):
        latest, timeline = process.latest, process.timeline
        findings = sum(index in each.processes for each in state.findings)
        now = {name: amount.now for name, amount in timeline.amounts.items()}
        peak = timeline.amounts["device"].peak if "device" in now else 0
        time, place = (timeline.time(-1), timeline.place(-1)) if len(timeline.calls) else (0, "")
        word = "ended" if latest.ended else "in a window" if latest.in_window else "running"
        cells = (
            latest.name, word, findings, latest.launches, now.get("tensor", now.get("array", 0)),
            now.get("device", 0), peak, time, place,
        )  # fmt: skip
        rows.append(Row(cells, str(index), bad=bool(findings)))
    return Table("", _COLUMNS, rows)
