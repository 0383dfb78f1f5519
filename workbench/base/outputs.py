"""The files that one command was asked to write. None is left with an earlier verdict."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from workbench.base.errors import UsageError
from workbench.base.files import Output


class Outputs(ABC):
    def __init__(self, outputs: Mapping[str, Output]) -> None:
        self.by_option = dict(outputs)
        self._unwritten = dict(outputs)

    @abstractmethod
    def write_error(self, option: str, kind: str, message: str) -> None:
        """Write a report that has only this error."""

    def claim(self, inputs: Iterable[Path]) -> None:
        """Refuse to replace what must stay. `inputs` is read only if there is a file to replace."""
        files = {name: o for name, o in self.by_option.items() if not o.path.is_char_device()}
        for (one, first), (other, second) in combinations(files.items(), 2):
            if first.target == second.target:
                raise UsageError(f"--{one} and --{other} name the same file, {first.path}")
        known = list(inputs) if any(os.path.exists(o.target) for o in files.values()) else []  # noqa: PTH110
        refusals = []
        for option, output in self.by_option.items():
            try:
                output.check(known)
            except UsageError as error:
                refusals.append(error)
                self.settle(option)
        if refusals:
            raise refusals[0]
        # Now, since nothing can be written after SIGKILL.
        for option, output in self.by_option.items():
            if output.holds_earlier:
                self._try_error(option, "crash", "the run did not get to write this report")

    def settle(self, *options: str) -> None:
        """These have what became of the command."""
        for option in options:
            self._unwritten.pop(option, None)

    def fail(self, kind: str, message: str) -> None:
        """Say in each of the others why it has no verdict."""
        for option, output in self._unwritten.items():
            if not output.is_stream:
                self._try_error(option, kind, message)

    def _try_error(self, option: str, kind: str, message: str) -> None:
        output = self.by_option[option]
        try:
            output.check()
            self.write_error(option, kind, message)
        except UsageError:
            pass
        except OSError:
            with suppress(OSError):  # on a full disk, no report is better than an old one
                if output.holds_earlier:
                    output.target.unlink()
