"""One pass over a case on the C++ back end, with its steps as comments."""

import re
import textwrap
from itertools import islice
from typing import Any, NamedTuple, NoReturn

from workbench.backends.cpp.dialects import Dialect
from workbench.backends.cpp.driver import CppDriver
from workbench.backends.cpp.hip import CppHip
from workbench.backends.cpp.listing import Listing, NotExportable
from workbench.backends.sim.driver import Simulator
from workbench.checker.kinds import HAZARDS
from workbench.context.context import Context
from workbench.findings.finding import Finding
from workbench.resources.base import Event, Stream
from workbench.resources.graph import Graph
from workbench.resources.memory import Buffer, Handle, Pool
from workbench.runner import events
from workbench.runner.execution import Execution
from workbench.runner.plugins import Registry
from workbench.scenario.loader import Case
from workbench.scenario.scope import BUILT_IN
from workbench.scenario.steps import Step, Values

_MOST_STEPS = 200_000
_MOST_QUOTED = 8  # lines of one step
_NOT_JUDGED = ("too-slow", "weak-check")


class Mistake(NamedTuple):
    number: int  # of its step, counting every turn of a loop
    line: int
    kind: str
    message: str


class _Context(Context):
    def adopt(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotExportable("it takes memory from a library of its own (ctx.adopt)")

    def order(self, first: Stream, then: Stream) -> NoReturn:
        raise NotExportable("it relies on a wait in a library of its own (ctx.order)")


class Translation(Execution):
    """Expected hazards become comments, except for `mistake`, which is made and ends the case.

    With `guarded`, allocations get the guard bytes that catch a kernel out of bounds.
    """

    def __init__(
        self,
        case: Case,
        registry: Registry,
        simulator: Simulator,
        dialect: Dialect,
        *,
        guarded: bool = False,
        mistake: Mistake | None = None,
    ) -> None:
        self.out = Listing(dialect)
        self.driver = (CppHip if dialect.vendor == "amd" else CppDriver)(simulator, self.out)
        unchecked = mistake.number if mistake else None
        super().__init__(case, registry, self.driver, lambda *event: None, unchecked=unchecked)
        self.context = _Context(self.core)
        self.core.guarded = guarded
        self.mistake = mistake
        self.mistakes: list[Mistake] = []  # those that could be made
        self.wants_guards = False
        self._source = re.split("\r\n|[\n\r\x85\u2028\u2029]", case.source)  # as YAML counts lines
        self._quoted: set[Step] = set()
        self._step = case.steps[0]
        self._first_line = self._first_call = self._first_compare = 0

    def run(self) -> None:
        """Afterwards `ending` tells of a finding that no step expected."""
        try:
            for count, step in enumerate(self):
                self._step = step
                if count > _MOST_STEPS:
                    raise NotExportable(f"it takes the case over {_MOST_STEPS:,} steps")
            self._clean_up()
        except NotExportable as reason:
            step = self._step
            raise NotExportable(f"line {step.line}: cannot export {step.op}: {reason}") from None

    def _clean_up(self) -> None:
        self.out.lines.append("")
        if self.mistake and self.mistake.kind == "leak":
            self.out.note("The mistake is that nothing is released here.")
            self.driver.compute.tidy(fully=True)
        elif self.mistake or not self.ending:
            self.out.note("Release what is left.")
            self.close()

    def _values(self, step: Step) -> Values:
        values = super()._values(step)
        if step.op == "repeat" and values.expect == "mismatch":
            raise NotExportable("where it ends depends on the data; expect the mismatch on a step")
        self.driver.expect = values.expect
        # In a capture it is the measuring that is refused.
        refused = self.core.captures and step.op != "repeat"
        return values if refused else values._replace(measure=None)

    def _begin(self, step: Step) -> float:
        self.driver.line, self.driver.measured_memory = step.line, False
        self._first_line = len(self.out.lines)
        self._first_call, self._first_compare = self.out.calls, self.driver.compute.compares
        if step.op == "repeat":
            self._quote(step)
        return super()._begin(step)

    def _run(self, step: Step) -> events.Outcome | None:
        ending = super()._run(step)
        self._name_variables(self.out.calls - self._first_call)
        self._quote(step)
        return ending

    def _conclude(
        self, step: Step, values: Values, finding: Finding | None, began: float
    ) -> events.Outcome | None:
        out, expect = self.out, values.expect
        if finding and (finding.kind in HAZARDS or finding.kind == "leak"):
            self.mistakes.append(
                Mistake(self.core.site.step, step.line, finding.kind, finding.message)
            )
        if step.op == "repeat":
            self.core.notes.blind_to += _NOT_JUDGED
            return super()._conclude(step, values, finding, began)
        if self.core.notes.unjudged:
            out.note(f"Left out: {self.core.notes.unjudged}")
        about_facts = "check-failed" in (expect, finding and finding.kind)
        if about_facts and self.driver.measured_memory:
            return None  # the figure that this back end gives is no driver's
        if finding:
            out.note(f"Refused by the workbench as {finding.kind}: {finding.message}")
        elif expect == "out-of-bounds" and out.calls > self._first_call and not self.core.guarded:
            self.wants_guards = True
            return None
        elif expect in ("mismatch", "out-of-bounds") and (
            self.driver.compute.compares > self._first_compare
        ):
            out.lines.insert(self._first_line, "expect_mismatch();")
            out.call(f"require_mismatch({step.line})")
            if expect == "out-of-bounds":
                for region in self.core.regions:
                    region.armed = False  # the kernel has spoiled a guard
                message = "the kernel writes outside a buffer"
                self.mistakes.append(Mistake(self.core.site.step, step.line, expect, message))
            return None
        elif expect in _NOT_JUDGED:
            return None
        return super()._conclude(step, values, finding, began)

    def _ask_driver(self, finding: Finding | None) -> str:
        assert self.mistake
        kind, message = self.mistake.kind, self.mistake.message
        if kind != "leak" and self.out.calls == self._first_call:
            raise NotExportable(f"no call of the driver would make this mistake ({kind})")
        made = self.out.lines[self._first_line :]
        del self.out.lines[self._first_line :]
        self.out.note(f"THE MISTAKE, {kind}: {message}")
        self.out.lines += made
        return "not asked"

    def _name_variables(self, calls: int) -> None:
        """Name what these calls can have made: each a resource, and a buffer over it."""
        for region in islice(reversed(self.core.regions), calls):
            self.out.name(region.pointer, region.name)
        for resource in islice(reversed(self.core.live), 2 * calls):
            if isinstance(resource, Stream | Event | Handle | Pool | Graph) and resource.handle:
                self.out.name(resource.handle, resource.name)
            elif isinstance(resource, Buffer):  # a graph's region is listed only once it has run
                self.out.name(resource.block.region.pointer, resource.block.region.name)

    def _quote(self, step: Step) -> None:
        """Put the step's text above its calls. Later turns of a loop show only steps with calls."""
        out = self.out
        made = out.lines[self._first_line :]
        del out.lines[self._first_line :]
        if step in self._quoted and out.calls == self._first_call and not self.core.unchecked:
            return
        self._quoted.add(step)
        end = max(step.line, step.body[0].line - 1 if step.body else step.end_line)
        text = textwrap.dedent("\n".join(self._source[step.line - 1 : end])).rstrip().split("\n")
        if len(text) > _MOST_QUOTED:
            text[_MOST_QUOTED - 1 :] = ["  ..."]
        out.lines.append("")
        for number, line in enumerate(text, step.line):
            out.note(f"{number:>3} | {textwrap.shorten(line, 200) if len(line) > 200 else line}")
        counters = {k: v for k, v in self._scope.counters.items() if k not in BUILT_IN}
        if counters and made:
            out.note(f"      with {', '.join(f'{k} = {v}' for k, v in counters.items())}")
        out.lines += made
