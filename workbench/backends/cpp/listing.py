"""The program as it grows: the statements of `main`, its variables, and what goes above it."""

import re
from collections import Counter
from dataclasses import dataclass

from workbench.backends.cpp import spelling
from workbench.backends.cpp.dialects import Dialect

MOST_CALLS = 10_000
# Each variable has this much address space to itself, for good. So a stale or out-of-bounds
# pointer still tells which variable it came from.
_SPACE = 1 << 128


class NotExportable(BaseException):
    """Not an Exception, so that neither an operation nor an `expect` takes it for a finding."""


@dataclass
class _Variable:
    kind: str
    name: str = ""


class Listing:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines: list[str] = []
        self.calls = 0
        self.devices = 1  # how many the program needs
        self.headers: dict[str, None] = {}
        self.flags: dict[str, None] = {}  # for the compiler
        self.kernels: list[str] = []  # the scenario's own
        self.definitions: list[str] = []
        self._defined: dict[str, str] = {}
        self._variables: list[_Variable] = []
        self._device = 0

    def variable(self, kind: str) -> int:
        """A new variable, as the number that stands for its pointer or handle."""
        self._variables.append(_Variable(kind))
        return len(self._variables) * _SPACE

    def name(self, value: int, name: str) -> None:
        """Driver calls carry no names, so a variable gets its own after the step."""
        variable = self._variables[_locate(value)[0] - 1]
        variable.name = variable.name or spelling.identifier(name)

    def kind(self, value: int) -> str:
        return self._variables[_locate(value)[0] - 1].kind

    def of(self, value: int, cast: str = "") -> str:
        """The expression for a pointer or a handle."""
        number, offset = _locate(value)
        if not number and value:
            raise NotExportable("it uses memory that the workbench did not allocate")
        text = f"@{number}@" if number else "nullptr"
        if offset:
            text += f" + {offset}" if offset > 0 else f" - {-offset}"
        return f"({cast}){f'({text})' if offset else text}" if cast else text

    def define(self, kind: str, template: str) -> str:
        """Put a definition above `main`, once, and give the name that replaces its NAME."""
        if template not in self._defined:
            self._defined[template] = name = f"{kind}{len(self._defined) + 1}"
            self.definitions.append(template.replace("NAME", name))
        return self._defined[template]

    def note(self, text: str) -> None:
        self.lines.append(spelling.comment(text))

    def call(self, code: str, device: int | None = None) -> None:
        self.calls += 1
        if self.calls > MOST_CALLS:
            raise NotExportable(f"it takes the program over {MOST_CALLS:,} calls")
        if device is not None and device != self._device:
            self.needs(device)
            self._device = device
            self.lines.append(self.dialect.spelled(f"CHECK(gpuSetDevice({device}));"))
        self.lines.append(f"{self.dialect.spelled(code)};")

    def check(self, call: str, device: int | None = None, *, declares: str = "") -> None:
        macro = "CHECK_DRIVER" if call.startswith("DRIVER") else "CHECK"
        self.call(f"{declares and declares + '; '}{macro}({call})", device)

    def needs(self, device: int) -> None:
        self.devices = max(self.devices, device + 1)

    def body(self) -> list[str]:
        names, taken = [""], Counter[str]()
        for variable in self._variables:
            name = wanted = "_".join(filter(None, (variable.kind, variable.name)))
            while taken[name]:
                taken[wanted] += 1
                name = f"{wanted}_{taken[wanted]}"
            taken[name] += 1
            names.append(name)
        return [
            line if line.startswith("//") else re.sub(r"@(\d+)@", lambda m: names[int(m[1])], line)
            for line in self.lines
        ]


def _locate(value: int) -> tuple[int, int]:
    number = (value + _SPACE // 2) // _SPACE
    return number, value - number * _SPACE
