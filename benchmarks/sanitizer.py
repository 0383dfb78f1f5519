"""What compute-sanitizer says of the mistakes that the workbench refuses, as a Markdown table.

    python benchmarks/sanitizer.py [--logs FILE] [SCENARIOS]

Each case is exported twice: with its first hazard made for real, and with the hazard left out.
The second is the control: a report on it would be a false alarm, or a fault of the export.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workbench.backends.cpp.dialects import CUDA
from workbench.export.program import export
from workbench.runner.plugins import Registry
from workbench.runner.suite import bundled_folder, load_suite

TOOLS = {
    "memcheck": ["--leak-check=full", "--padding=128", "--track-stream-ordered-races=all"],
    "racecheck": [],
    "initcheck": [],
}
REPORTED = 99


def tool(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if not found:
        raise SystemExit(f"this needs {name}, from the CUDA toolkit")
    return found


def output(*command: str | Path) -> tuple[int, str]:
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout + done.stderr


def trial(program: str) -> tuple[list[str], str]:
    """What became of a program alone and under each tool, and all that was printed."""
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "repro.cu"), Path(folder, "repro")
        source.write_text(program)
        build = [tool("nvcc"), *CUDA.compiler[1:], "-lineinfo", source, "-o", binary]
        subprocess.run(build, check=True)
        code, log = output(binary)
        cells = [f"exit {code}"]
        for name, options in TOOLS.items():
            sanitizer = [tool("compute-sanitizer"), f"--tool={name}", *options]
            code, said = output(*sanitizer, f"--error-exitcode={REPORTED}", binary)
            if "SUMMARY" not in said or "not supported" in said:
                raise SystemExit(f"compute-sanitizer did not check the program:\n{said}")
            first = re.search(r"^=+ (?!COMPUTE-SANITIZER|\w+ SUMMARY)(\S.*)", said, re.MULTILINE)
            cells.append(first[1] if first else "nothing" if code != REPORTED else "an error")
            log += f"--- {name}\n{said}"
    return cells, log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    planted = bundled_folder() / "hazards" / "planted.yaml"
    parser.add_argument("scenarios", nargs="?", type=Path, default=planted)
    parser.add_argument("--logs", type=Path, help="keep all that the tools print in this file")
    args = parser.parse_args()
    registry = Registry(())
    cases = [case for file in load_suite([args.scenarios], registry) for case in file.cases]
    mistakes = [export(case, registry, CUDA, mistake="first") for case in cases]
    fixes = [export(case, registry, CUDA) for case in cases]
    with ThreadPoolExecutor(12) as pool:
        trials = list(pool.map(trial, mistakes + fixes))

    query = "--query-gpu=name,driver_version", "--format=csv,noheader"
    print(output("nvidia-smi", *query)[1].strip())
    print(output(tool("compute-sanitizer"), "--version")[1].strip().splitlines()[-1], end="\n\n")
    columns = ["Mistake", "Workbench", "The program alone", *TOOLS, "The fixed program"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for at, case in enumerate(cases):
        (kind,) = re.findall(r"on purpose: the (\S+)", mistakes[at])
        control = trials[len(cases) + at][0]
        clean = control == ["exit 0", *["nothing"] * len(TOOLS)]
        row = [case.title, f"`{kind}`", *trials[at][0], "clean" if clean else "; ".join(control)]
        print(f"| {' | '.join(row)} |")
    if args.logs:
        titles = [f"{case.title}: {form}" for form in ("mistake", "fixed") for case in cases]
        logs = (f"### {title}\n{log}" for title, (_, log) in zip(titles, trials, strict=True))
        args.logs.write_text("\n".join(logs))


if __name__ == "__main__":
    main()
