"""`workbench accept`."""

from functools import partial
from typing import Any

import click

from workbench.cli import common, run
from workbench.cli.common import Exit


@click.command("accept", cls=common.Reporting, outputs=partial(run.outputs_of, accept=True))
@run.options
def command(**given: Any) -> None:
    """Test each GPU of this node, and say whether it is good, bad or not judged.

    The suite tests memory, bandwidth, matrix products and health, on all GPUs at once unless -j
    says otherwise. Scenarios in PATHS run too, and health is checked whatever -k and --tag select.
    The exit code is 0 only if every GPU is good: 1 if any is bad, and else 5 if any is not judged.
    """
    done = run.start(given | {"each_device": True, "jobs": given["jobs"] or 0}, accept=True)
    verdicts = {each["verdict"] for each in done.verdicts}
    if "bad" in verdicts or (given["strict"] and "not judged" in verdicts):
        common.leave(Exit.FAILED)
    common.leave(Exit.OK if verdicts == {"good"} else Exit.NOTHING)
