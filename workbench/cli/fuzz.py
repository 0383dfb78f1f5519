"""`workbench fuzz`."""

import itertools
import json
import os
import secrets
import signal
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.base.files import Output
from workbench.base.formats import Format
from workbench.base.text import counted
from workbench.cli import common
from workbench.cli.common import Exit, say

if TYPE_CHECKING:
    from workbench.fuzz.campaign import Outcome
    from workbench.fuzz.target import Target

_POSITIVE = click.IntRange(min=1)


@click.command("fuzz", context_settings={"show_default": True})
@common.backend_option
@common.plugin_option
@click.option("--seed", type=int, help="The same seed gives the same cases.  [default: random]")
@click.option("--cases", type=_POSITIVE, default=100, help="How many scenarios to run.")
@click.option("--first", type=click.IntRange(min=0), default=0, help="The first case's number.")
@click.option("--jobs", type=_POSITIVE, default=1, help="How many cases to run at once.")
@click.option("--max-failures", type=_POSITIVE, default=1, help="Stop at so many disagreements.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder for the scenarios that disagree.",
)
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every scenario, with the digests that the back end gave, as JSON.",
)
def command(
    backend: str,
    plugins: tuple[Path, ...],
    seed: int | None,
    cases: int,
    first: int,
    jobs: int,
    max_failures: int,
    out: Path,
    record: Path | None,
) -> None:
    """Compare a back end with the simulator on random scenarios.

    Their final bytes and facts must agree. A case that does not is shrunk and saved.
    """
    from workbench.fuzz import campaign, report
    from workbench.fuzz.target import Target

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    tally, kept, saved = campaign.Tally(), [], []
    with common.exit_codes(), Target(backend, plugins) as target:
        Output(_unused(out, "fuzz")).check()
        if record:
            Output(record, Format.FUZZ_RECORD).check(plugins)
        say(f"fuzzing {target.title} against the simulator, with --seed {seed}")
        if target.machine["simulated"]:
            reason = target.machine.get("notice", "both are simulated")
            say(f"{reason}: this tests the workbench, and says nothing of any GPU")
        progress, numbers = report.Progress(cases), range(first, first + cases)
        try:
            with closing(campaign.outcomes(target, seed, numbers, min(jobs, cases))) as outcomes:
                for outcome in outcomes:
                    tally.add(outcome)
                    progress.show(tally)
                    if record:
                        kept.append(outcome)
                    if len(tally.failures) == max_failures:
                        break
        finally:
            progress.clear()
            say(report.summary(tally, progress.seconds))
            # As they are, at once: shrinking takes a while, and may be interrupted.
            for outcome in tally.failures:
                saved.append(_unused(out, f"fuzz-{seed}-{outcome.number}"))
                _save(target, seed, outcome, saved[-1])
                say(f"saved {saved[-1]}")
        if record:
            text = json.dumps(report.record(target, seed, kept), indent=1)
            Output(record, Format.FUZZ_RECORD).write(f"{text}\n")
        for outcome, path in zip(tally.failures, saved, strict=True):
            _shrink(target, seed, outcome, path)
    common.leave(Exit.FAILED if tally.failures else Exit.OK)


def _unused(folder: Path, stem: str) -> Path:
    """An earlier run's scenario may have been edited since."""
    paths = (folder / f"{stem}{f'-{n}' * (n > 1)}.yaml" for n in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def _save(target: "Target", seed: int, outcome: "Outcome", path: Path) -> None:
    from workbench.fuzz.report import reproducer

    Output(path, Format.FUZZED).write(reproducer(target, seed, outcome))


def _shrink(target: "Target", seed: int, outcome: "Outcome", path: Path) -> None:
    from workbench.fuzz.shrink import Failure, Shrinker

    assert outcome.disagreement
    kind, message, _, _ = outcome.disagreement
    say(f"\nFAIL  case {outcome.number}  {kind}: {message}")
    if not (short := Shrinker(target, Failure(outcome.steps, outcome.disagreement)).shrink()):
        say("it does not disagree every time, so it is left as it is")
        return
    _save(target, seed, outcome._replace(**short._asdict()), path)
    say(f"shrunk from {len(outcome.steps)} to {counted(len(short.steps), 'step')} in {path}:")
    say("".join(f"  - {step}\n" for step in short.steps) + f"  {short.disagreement.message}")
