"""Exporting cases in this process, and building many programs at the cost of one."""

import re
import subprocess
from pathlib import Path

import support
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
    files = load_suite(paths, support.registry())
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


def build(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[:4000]
    return done.stdout + done.stderr
