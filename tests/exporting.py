"""Exporting cases in this process, and building many programs at the cost of one."""

import hashlib
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import support
from amd import CACHE
from workbench.backends.cpp.dialects import DIALECTS
from workbench.backends.cpp.listing import NotExportable
from workbench.export.program import export
from workbench.runner.suite import load_suite

_INCLUDE = re.compile(r"^#include <.*>\n", re.MULTILINE)


def exported(text, to="cuda", folder=Path(), plugins=(), **options):
    file = support.load(text, folder, plugins)
    assert not file.problems, [problem.message for problem in file.problems]
    (case,) = file.cases
    return export(case, support.registry(*plugins), DIALECTS[to], **options)


def cases_of(*paths):
    # The pipeline's own chunks are for its timing, and take seconds on the CPU.
    files = load_suite(paths, support.registry(), {} if paths else {"chunk": "64 KiB"})
    assert not any(file.problems for file in files)
    return [case for file in files for case in file.cases]


def programs(cases, to, **options):
    """By title, the program of each case, and the reason for each that is refused."""
    made, refused = {}, {}
    for case in cases:
        try:
            made[case.title] = export(case, support.registry(), DIALECTS[to], **options)
        except NotExportable as reason:
            refused[case.title] = str(reason)
    return made, refused


def joined(texts):
    """One source with a namespace for each program. Its argument picks the one to run."""
    includes = dict.fromkeys(line for text in texts for line in _INCLUDE.findall(text))
    spaces = [
        f"namespace p{at} {{\n{_INCLUDE.sub('', text)}}}\n#undef CHECK\n#undef DONE\n"
        for at, text in enumerate(texts)
    ]
    table = ", ".join(f"p{at}::main" for at in range(len(texts)))
    main = f"int (*mains[])() = {{{table}}};\n"
    main += "int main(int, char** words) { return mains[atoi(words[1])](); }\n"
    return "".join([*includes, *spaces, main])


def build(name, source, *command, reads=()):
    """Compile a source, and give the output's path. The compiler also `reads` these files.

    The output is kept for later runs, under a hash of all that goes into it.
    """
    compiler = Path(shutil.which(command[0])).resolve()
    version = subprocess.check_output([compiler, "--version"])
    key = repr((source, command, version, [path.read_bytes() for path in (compiler, *reads)]))
    folder = CACHE / "exports"
    output = folder / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    if output.exists():
        output.touch()
        return output
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob(f"{name}-*"):
        if old.stat().st_mtime < time.time() - 24 * 3600:
            old.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, name).write_text(source)
        (made := Path(scratch, "made")).touch()  # a check of the syntax makes no file
        words = [command[0], name, *command[1:], "-o", made]
        done = subprocess.run(words, capture_output=True, text=True, cwd=scratch)
        assert done.returncode == 0, (done.stdout + done.stderr)[:4000]
        return made.replace(output)
