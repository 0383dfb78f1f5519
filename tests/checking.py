"""`workbench check`, `memory` and `reduce`, in this process, since the tests have many files."""

import json

from click.testing import CliRunner

from support import Outcome
from workbench.cli.check import command
from workbench.findings.verdict import Verdict
from workbench.reduce.file import pair_for, text_of
from workbench.trace.file import Writer
from workbench.trace.reader import Recordings
from workbench_usage import command as usage


def memory(recording, folder, *options):
    return check(recording, folder, *options, command=usage.memory)


def check(recording, folder, *options, command=command):
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    arguments = [str(recording), "--json", str(report), *map(str, options)]
    done = CliRunner().invoke(command, arguments, catch_exceptions=False)
    return Outcome(
        done.exit_code, done.output, json.loads(report.read_text()) if report.exists() else None
    )


def saved(made, folder, name="made.rec"):
    with (path := folder / name).open("wb") as file:
        writer = Writer(file)
        for record in made:
            writer.write(record)
        writer.close()
    return path


def reduced(recording):
    """The text for each finding, untried."""
    findings = Verdict().check(Recordings([recording])).findings
    return [text_of(finding, pair_for(recording, finding)) for finding in findings]
