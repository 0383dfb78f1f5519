"""A plugin that appends each launch's program, entry and arguments to the file $LAUNCHES."""

import os
import pickle
from pathlib import Path

from workbench import hookimpl
from workbench.backends.hip.driver import Hip

launch = Hip.launch


def record(self, what, stream):
    with Path(os.environ["LAUNCHES"]).open("ab") as file:
        pickle.dump((what.module.program, what.entry, what.args), file)
    launch(self, what, stream)


Hip.launch = record


@hookimpl
def workbench_operations():
    return []
