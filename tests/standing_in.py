"""Programs for the stand-in driver."""

import sys
import textwrap

from support import write


def script(folder, text, name="program.py"):
    """The text begins on line 3."""
    start = "from stand_in import *; import os, signal, sys\nhost, s = pinned(8192), stream()\n"
    write(folder, start + textwrap.dedent(text).lstrip("\n"), name)
    return [sys.executable, name]


def lines(outcome):
    return [[site["line"] for site in each["sites"]] for each in outcome.report["findings"]]
