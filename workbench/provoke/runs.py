"""One run of the program. Those with and without the delay differ in as little as they can."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

from workbench.provoke.output import Printed
from workbench.provoke.plan import Plan, Role
from workbench.provoke.trial import Trial
from workbench.record.program import Program
from workbench.record.receiver import Aside, AskRoles, Question
from workbench.record.window import Window
from workbench.trace import events
from workbench.trace.process import Process, ProcessGroup
from workbench.trace.reader import Reader

_LAST_LINES = 10
# A kernel that is loaded at its first launch waits for the whole GPU, and so for the hold.
_NO_LAZY_LOADS = {"CUDA_MODULE_LOADING": "EAGER"}


class Run(NamedTuple):
    exit: int
    printed: Printed
    last_lines: list[str]


class Runs:
    def __init__(
        self, plan: Plan, command: Sequence[str], padding: int, window: Window | None, folder: Path
    ) -> None:
        self._plan, self._command, self._padding, self._window = plan, command, padding, window
        self._kernels = {"WORKBENCH_PROVOKE_KERNELS": str(folder / "kernels")}

    def plain(self) -> Run:
        """It has to come first: it finds the kernels that a hold needs measured."""
        return self._run(None, self._kernels)

    def provoked(self, trial: Trial) -> Run:
        """What a fill needs is an ordinary recording, since any kernel could write the bytes."""
        return self._run(trial, {} if self._plan.fills else self._kernels | _NO_LAZY_LOADS)

    def _run(self, trial: Trial | None, variables: dict[str, str]) -> Run:
        window = self._window and replace(self._window)
        program = Program(self._command, calls_only=False, padding=self._padding, window=window)
        program.variables = variables | {"WORKBENCH_PROVOKE_HOLD": f"{self._plan.hold * 1e9:.0f}"}
        with _text_file() as out, _text_file() as err:
            program.outputs = out.fileno(), err.fileno()
            code = self._follow(program, trial)
            if program.interrupted or program.told_to_end:
                raise KeyboardInterrupt
            printed = Printed(line for file in (out, err) for line in _from_start(file))
            last = deque(_from_start(err), _LAST_LINES) or deque(_from_start(out), _LAST_LINES)
        return Run(code, printed, [line.rstrip() for line in last])

    def _follow(self, program: Program, trial: Trial | None) -> int:
        """The reader keeps its stacks to itself, and a plain run needs no reader."""
        reader, code = Reader(), 0
        (recording,) = reader.recordings
        stacks: dict[int, Process] = defaultdict(lambda: Process(ProcessGroup(), recording.start))
        with closing(program.run()) as received:
            for each in received:
                if isinstance(each, Question):  # of `pytest --gpu-record`
                    each.asker.close()
                elif isinstance(each, Aside):
                    if isinstance(each.news, AskRoles):
                        roles = self._plan.roles(stacks[each.process].origins[each.news.stack])
                        with suppress(OSError):
                            each.socket.sendall(
                                b"%d\0" % (roles if trial else roles & Role.MEASURE)
                            )
                    elif trial:
                        process = recording.indexes[each.process]
                        trial.hear(each.news, process, recording.start.epoch)
                elif each is not None:
                    if isinstance(each, events.Events):
                        for event in each.events:
                            if isinstance(event, events.Frame | events.Stack):
                                stacks[each.process].define(event)
                    code = each.exit if isinstance(each, events.End) else code
                    if trial:
                        trial.verdict.judge(reader.read(each, recording))
        return code


def _text_file() -> IO[str]:
    return tempfile.TemporaryFile("a+", newline="\n", errors="backslashreplace")


def _from_start(file: IO[str]) -> IO[str]:
    file.seek(0)
    return file
