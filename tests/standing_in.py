"""Programs for the stand-in driver."""

import sys
import textwrap

from support import write


def script(folder, text, name="program.py"):
    """The text begins on line 3."""
    start = (
        "from stand_in import *; import os, signal, sys\n"
        "host, s, t, a, b = pinned(8192), stream(), stream(), allocate(4096), allocate(4096)\n"
    )
    write(folder, start + textwrap.dedent(text).lstrip("\n"), name)
    return [sys.executable, name]


def lines(outcome):
    return [[site["line"] for site in each["sites"]] for each in outcome.report["findings"]]


def verdict(report):
    """Each finding as its kind and its lines, and then what is unjudged."""
    found = [
        " ".join([finding["kind"], *(str(site["line"]) for site in finding["sites"])])
        for finding in report["findings"]
    ]
    return sorted(found) + sorted(f"unjudged {each['reason']}" for each in report["unjudged"])
