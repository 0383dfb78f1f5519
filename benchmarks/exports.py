"""Export, build and run every bundled case on this machine's GPU, and count the outcomes.

    python benchmarks/exports.py [--to cuda|hip] [SCENARIOS...]

Each program is built by the command at its top. It exits 1 if one fails, or if none passes.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workbench.backends.cpp.dialects import DIALECTS
from workbench.backends.cpp.listing import NotExportable
from workbench.export.program import export
from workbench.runner.plugins import Registry
from workbench.runner.suite import load_suite
from workbench.scenario.loader import Case

OUTCOMES = REFUSED, NEEDS_MORE, PASSED, FAILED = "Refused", "Need more GPUs", "Passed", "Failed"
TIMEOUT = 600


def build(source: Path) -> subprocess.CompletedProcess[str]:
    (command,) = re.findall(r"^//   (.*) && \./repro$", source.read_text(), re.MULTILINE)
    return subprocess.run(shlex.split(command), cwd=source.parent, capture_output=True, text=True)


def run(binary: Path) -> tuple[str, str]:
    """The outcome, and what the program said."""
    try:
        done = subprocess.run([binary], capture_output=True, text=True, timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        return FAILED, f"still running after {TIMEOUT} s"
    if (done.returncode, done.stdout) == (0, "PASS\n"):
        return PASSED, ""
    if done.returncode == 3 and done.stderr.endswith(" GPUs\n"):
        return NEEDS_MORE, done.stderr
    return FAILED, f"exit {done.returncode}: {done.stderr}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", type=Path)
    parser.add_argument("--to", choices=DIALECTS, default="cuda")
    args = parser.parse_args()
    dialect, registry = DIALECTS[args.to], Registry(())
    if not shutil.which(dialect.compiler[0]):
        sys.exit(f"this needs {dialect.compiler[0]} on the PATH")
    files = load_suite(args.scenarios, registry)
    if any(file.problems for file in files):
        sys.exit("a scenario is invalid: workbench validate says why")
    rows = {"scenarios": Counter[str](), "benchmarks": Counter[str]()}

    def count(case: Case, outcome: str, detail: str) -> None:
        rows["benchmarks" if "bench" in case.tags else "scenarios"][outcome] += 1
        print(f"{outcome:14}  {case.title}  {detail}".rstrip(), file=sys.stderr)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = []
        for number, case in enumerate(case for file in files for case in file.cases):
            try:
                program = export(case, registry, dialect)
            except NotExportable as reason:
                count(case, REFUSED, str(reason))
                continue
            source = Path(folder, str(number), f"repro{dialect.suffix}")
            source.parent.mkdir()
            source.write_text(program)
            builds.append((case, source.with_suffix(""), pool.submit(build, source)))
        # One at a time, since a program may need most of the GPU's memory.
        for case, binary, building in builds:
            built = building.result()
            count(case, *((FAILED, built.stderr) if built.returncode else run(binary)))

    print(f"| Cases | In all | {' | '.join(OUTCOMES)} |\n{'|---' * (len(OUTCOMES) + 2)}|")
    for name, row in rows.items():
        print(f"| {name} | {row.total()} | {' | '.join(str(row[each]) for each in OUTCOMES)} |")
    total = sum(rows.values(), Counter[str]())
    sys.exit(1 if total[FAILED] or not total[PASSED] else 0)


if __name__ == "__main__":
    main()
