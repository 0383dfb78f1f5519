"""What a file that people pass on may hold of a command line. Any argument may be a secret."""

import re
from collections.abc import Sequence
from itertools import pairwise

_PYTHON = re.compile(r"(\S*/)?(python|pypy)[\d.]*[dt]?")
_LAUNCHER = re.compile(
    r"(\S*/)?(torchrun|accelerate|deepspeed|pytest|mpirun|mpiexec|srun|env|uv|timeout|(ba|z)?sh)"
)
_SCRIPT = re.compile(r"[^\s=:]+\.(py|sh)")
_TAKE_NO_VALUE = ("--", "--standalone")
_PYTHON_OPTION = re.compile(r"-\w*?([cmWX])(.*)", re.DOTALL)  # the first that takes a value


def names(command: Sequence[str]) -> list[str]:
    """The program, and the script or module that it runs."""
    if not command:
        return []
    program = command[0]
    if _PYTHON.fullmatch(program.rpartition("/")[2]):
        return [program, *_run_by_python(command[1:])]
    for at, (before, word) in enumerate(pairwise(command) if _LAUNCHER.fullmatch(program) else ()):
        if before.startswith("-") and "=" not in before and before not in _TAKE_NO_VALUE:
            continue  # it may be that option's value
        if _PYTHON.fullmatch(word):
            return [program, *names(command[at + 1 :])]
        if _SCRIPT.fullmatch(word):
            return [program, word]
    return [program]


def _run_by_python(arguments: Sequence[str]) -> list[str]:
    words = iter(arguments)
    for word in words:
        if word == "-":
            break
        if not word.startswith("-"):
            return [word]
        if option := _PYTHON_OPTION.fullmatch(word):
            value = option[2] or next(words, "")
            if option[1] in "cm":
                return ["-m", value] * (option[1] == "m")
    return []
