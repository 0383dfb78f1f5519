"""`workbench check`, in this process, since the tests have many files."""

import json

from click.testing import CliRunner

from support import Outcome
from workbench.cli.check import command
from workbench.record.file import Writer


def check(recording, folder, *options):
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    arguments = [str(recording), "--json", str(report), *options]
    done = CliRunner().invoke(command, arguments, catch_exceptions=False)
    return Outcome(
        done.exit_code, done.output, json.loads(report.read_text()) if report.exists() else None
    )


def saved(records, folder):
    with (path := folder / "made.rec").open("wb") as file:
        writer = Writer(file)
        for record in records:
            writer.write(record)
        writer.close()
    return path
