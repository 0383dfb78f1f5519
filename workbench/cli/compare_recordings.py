"""`workbench compare`, for two recordings or their JSON reports."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.base.text import one_line
from workbench.cli import check
from workbench.cli.common import Exit, say
from workbench.findings.baseline import tally
from workbench.findings.reasons import AS_ASKED, INCOMPLETE


def compare(earlier: Path, later: Path, given: Mapping[str, Any]) -> Exit:
    with check.reading("compare"):
        before, after = (check.saved_report(path, given) for path in (earlier, later))
    baseline = before.baseline(by_lines=after.lacks_keys)
    doubt = INCOMPLETE.get(after.incomplete or "") or baseline.doubt(after.reasons)
    changes = baseline.changes(after.failures(by_lines=baseline.by_lines), lambda _: doubt)
    for change in changes:
        counts = " -> ".join(str(e.times if e else 0) for e in (change.before, change.after))
        notes = [change.because, change.after and change.after.fix and f"fix: {change.after.fix}"]
        say(one_line(f"{change.state:<10} {change.failure.title} ({counts} times)"))
        for note in filter(None, notes):
            say(one_line(f"{'':<10} {note}"))
    say(one_line(tally(changes) + f"; {doubt}" * bool(doubt)))
    is_broken = (after.incomplete or "") not in AS_ASKED
    return Exit.FAILED if is_broken or any(each.state == "new" for each in changes) else Exit.OK
