"""workbench provoke"""

import tempfile
from pathlib import Path
from typing import Any

import click

from workbench.base.errors import BackendUnavailable
from workbench.base.formats import Format
from workbench.base.text import time_text
from workbench.cli import check, record
from workbench.cli.common import Exit, InputFile, leave, say


@click.command("provoke")
@click.argument("recording", type=InputFile(Format.RECORDING))
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
@check.finding_option
@click.option(
    "--hold",
    callback=record.time_in,
    metavar="TIME",
    help="Hold each call back for this long. By default 100ms, or more if the second comes late.",
)
@record.padding_option
@record.window_options
@check.judging_options
def command(
    recording: Path, program: tuple[str, ...], number: int, hold: float, padding: int, **given: Any
) -> None:
    """Run a program again, and make a race from its recording happen.

    The first access is held back, and the result is compared with that of a run with no delay.
    Unwritten or freed bytes are filled with NaNs instead. The program runs two or three times.
    """
    from workbench.findings import report as reports
    from workbench.findings import words
    from workbench.provoke.plan import Occurrences, Plan
    from workbench.provoke.report import Result, differs, report
    from workbench.provoke.runs import Runs
    from workbench.provoke.trial import Trial
    from workbench.record.window import MANUAL
    from workbench.trace.reader import Recordings

    if given["capture_range"] == MANUAL:
        leave(Exit.USAGE, "Error: a window that is opened by hand cannot be the same in each run")
    with check.reading("provoke"), tempfile.TemporaryDirectory() as folder:
        occurrences = Occurrences(verdict := check.new_verdict(given))
        if not verdict.check(Recordings([recording])).findings:
            leave(Exit.NOTHING, f"There is nothing to provoke: {reports.summary(verdict)}")
        plan = Plan(check.numbered(verdict, number), occurrences, hold)
        runs, trial = (
            Runs(plan, program, padding, record.window_of(given), Path(folder)),
            Trial(plan),
        )
        held = f"the first access held back for {time_text(plan.hold)}"
        say(words.title(plan.finding))
        try:
            say("running the program as it is", err=True)
            plain = [runs.plain()]
            say(f"running it with {'the bytes filled with NaNs' if plan.fills else held}", err=True)
            provoked = runs.provoked(trial)
            if differs(plain[0], provoked):
                say("running it as it is again, to see whether it is repeatable", err=True)
                plain.append(runs.plain())
        except BackendUnavailable as error:
            leave(Exit.UNAVAILABLE, f"Provoking is unavailable: {error}")
    result, lines = report(plan, trial, plain, provoked)
    say("\n".join(lines))
    codes = {Result.HAPPENED: Exit.FAILED, Result.RULED_OUT: Exit.OK}
    leave(codes.get(result, Exit.NOTHING))
