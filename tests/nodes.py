"""Running the command line on a stand-in for a GPU node; see health/stand_in."""

import json
import os
import re
from pathlib import Path

from click.testing import CliRunner

from support import Outcome, cli
from workbench.cli import main

STAND_IN = Path(__file__).parent / "health" / "stand_in"
SMALL = ["transfer=256 KiB", "size=[16 KiB, 64 KiB, 256 KiB]", "side=16", "load=0.05"]
SMALL += ["memory_share=0.05", "seeds=1"]
SMALL = [word for setting in SMALL for word in ("--set", setting)]


def node(folder, vendor="nvidia", gpus=1, now=None, later=None, **every):
    """Its environment. `now` and `later` say, by GPU, how it differs from a healthy one."""
    home = folder / f"node-{len(list(folder.glob('node-*')))}"
    home.mkdir()
    given = {"vendor": vendor, "gpus": gpus, "all": every, "now": now or {}, "later": later or {}}
    (home / "node.json").write_text(json.dumps(given))
    path = os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("PYTHONPATH")]))
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_VISIBLE_DEVICES")}
    own = {"STAND_IN_NODE": str(home), "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    return inherited | own


def accept(env, *args):
    """The outcome, with the line that it ends with for each GPU; None is the node's own."""
    report = Path(env["STAND_IN_NODE"], "report.json")
    outcome = cli("accept", *SMALL, "--json", report, *args, env=env)
    outcome.report, outcome.path = json.loads(report.read_text()), report
    outcome.said = said(outcome.output)
    outcome.verdicts = {each["device"]: each for each in outcome.report["verdicts"]}
    return outcome


def in_process(*args):
    """The command line, for what needs no node and no worker."""
    done = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    return Outcome(done.exit_code, done.output)


def said(output):
    lines = output.rstrip().rpartition("\n\n")[2].splitlines()
    found = (re.fullmatch(r"\S+(?: GPU (\d+) \(.*?\))?: (.*)", line) for line in lines)
    return {match[1] and int(match[1]): match[2] for match in found if match}
