"""How the driver's free memory moved over a run of several rounds."""

from collections.abc import Iterable, Mapping
from typing import Any

from workbench.base.text import counted, size_text
from workbench.runner.events import CaseResult
from workbench.runner.rows import place_text


def drift(results: Iterable[CaseResult]) -> list[dict[str, Any]]:
    """For each device: what was free after the first round, and after the last case."""
    readings: dict[tuple[str | None, str], list[CaseResult]] = {}
    for result in results:
        for device in result.get("free_memory", ()):
            readings.setdefault((result.get("node"), device), []).append(result)
    found = []
    for (node, device), rows in readings.items():
        first = [row for row in rows if row["round"] == 1]
        if not first or len(first) == len(rows):
            continue
        before, after = (row["free_memory"][device] for row in (first[-1], rows[-1]))
        found.append({
            "node": node,
            "device": int(device),
            "rounds": rows[-1]["round"],
            "after_first": before,
            "after_last": after,
            "lost": before - after,
            # A new process starts clean, which hides what the one before it had leaked.
            "restarts": len({row["pid"] for row in rows} - {row["pid"] for row in first}),
        })  # fmt: skip
    return found


def drift_text(entry: Mapping[str, Any]) -> str:
    lost = entry["lost"]
    moved = (
        f"{size_text(abs(lost))} {'less' if lost > 0 else 'more'} than" if lost else "the same as"
    )
    text = (
        f"{place_text(entry)}: free memory after round {entry['rounds']} is {moved} after round 1"
    )
    if entry["restarts"]:
        text += f"; {counted(entry['restarts'], 'worker restart')} since then may hide a leak"
    return text
