"""A formula bound to a range: what it reads, and the job that a back end runs."""

import math

from workbench.backends.compute import Job, Operand
from workbench.backends.driver import Run
from workbench.base.text import counted
from workbench.checker.addresses import Content, least_certain
from workbench.context.copies import check_apart
from workbench.context.core import Core
from workbench.context.spans import checked_span
from workbench.findings.finding import Finding
from workbench.formula.formula import HINTS, Formula
from workbench.formula.syntax import FormulaError
from workbench.formula.terms import Plan, Term
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer, Span, span_of


class Bound:
    def __init__(self, core: Core, formula: Formula, target: Span) -> None:
        self._core = core
        self.target = target
        buffer = target.buffer
        width = buffer.dtype.itemsize
        self.first, self.count = target.offset // width, target.size // width
        self._buffers = {name: core.lookup(name, Buffer) for name in formula.names}
        self._listed, self.text = formula.listed, str(formula)[:80]
        layouts = {name: (other.dtype, other.shape) for name, other in self._buffers.items()}
        try:
            self._plan = formula.plan(buffer.dtype, layouts)
        except FormulaError as error:
            message = f"{self.text}: {error}"
            raise Finding("invalid-argument", message, hint=error.hint or None) from None
        self._spans = [self._reads(source) for source in self._plan.inputs]
        self.reads = [span for spans in self._spans for span in spans]

    @property
    def constant(self) -> bytes | None:
        """The bytes of one element, if all are the same."""
        term = self._plan.term
        return term.value.tobytes() if term.op == "const" else None

    @property
    def is_nan(self) -> bool:
        return bool(self.constant and self._plan.term.value != self._plan.term.value)

    @property
    def lossy(self) -> bool:
        return self._plan.lossy

    @property
    def known(self) -> bool:
        """Whether it reads nothing that a kernel the simulator cannot run has written."""
        return all(least_certain(span.pieces()) is not Content.UNKNOWN for span in self.reads)

    def _reads(self, source: Term) -> list[Span]:
        if source.op == "buffer":
            other = self._buffers[source.value]
            width = other.dtype.itemsize
            return [checked_span(self._core, other, self.first * width, self.count * width, width)]
        have, whole = math.prod(source.shape), self.target.buffer.count
        if self._listed and have != self.count:
            message = f"the list has {counted(have, 'value')}, and {self.target} {self.count}"
            raise Finding("invalid-argument", message, hint="give one value for each element")
        if source.shape and not self._listed and not self.first + self.count <= have <= whole:
            message = f"{source.op} gives {counted(have, 'value')} for {self.count} elements"
            raise Finding("invalid-argument", message.replace("data", "the file", 1))
        names = dict.fromkeys(term.value for term in source.walk() if term.op == "buffer")
        return [span_of(self._buffers[name]) for name in names]

    def check_not_shifted(self) -> None:
        """An element may be computed from itself, but not from one that is written too."""
        for source, spans in zip(self._plan.inputs, self._spans, strict=True):
            if source.op == "buffer" and not spans[0].same_bytes(self.target):
                check_apart(self._core, spans[0], self.target)

    def check_defined(
        self, stream: Stream | None, via: Stream | None = None, *, later: bool = False
    ) -> None:
        """Refuse a formula that has no value for some element. The wait for that adds no order.

        If it runs `later`, in a graph or a callback, what it reads is not there yet.
        """
        core = self._core
        if core.unchecked or not self.count:
            return
        for fault, plan in self._plan.faults:
            if plan.inputs and later and self.reads:
                core.notes.unjudged = f"{self.text} runs later, so it is not known whether {fault}"
            if plan.inputs and self.reads and (later or not self.known):
                core.notes.blind_to += ("invalid-argument",)
                continue
            at = core.compute.first_nonzero(self.job(stream, via, plan), stream)
            if at is not None:
                message = f"{self.text}: {fault}, first at index {self.first + at}"
                raise Finding("invalid-argument", message, hint=HINTS[fault])

    def write(self, stream: Stream | None) -> Run:
        captured = bool(stream and stream.capturing)
        self.check_defined(None if captured else stream, later=captured)
        if constant := self.constant:
            return self._core.compute.fill(self.target.pointer, self.target.size, constant, stream)
        return self._core.compute.write(self.job(stream), stream)

    def callback(self, stream: Stream) -> Run:
        self.check_defined(None, later=True)
        return self._core.compute.callback(self.job(None, in_order=stream), stream)

    def job(
        self,
        stream: Stream | None,
        via: Stream | None = None,
        plan: Plan | None = None,
        in_order: Stream | None = None,
    ) -> Job:
        """Inputs that the executor cannot reach are staged: device memory by way of `via`.

        In a capture, and `in_order` of a callback's stream, no buffer is read before its turn.
        """
        in_order = stream if stream and stream.capturing else in_order
        core, inputs = self._core, []
        reads = map(self._reads, plan.inputs) if plan else self._spans
        plan = plan or self._plan
        for source, spans in zip(plan.inputs, reads, strict=True):
            if source.op == "buffer":
                pointer = reachable(core, spans[0], stream, via)
            else:
                operands = {
                    s.buffer.name: Operand(
                        reachable(core, s, stream, via), s.buffer.dtype, s.buffer.shape
                    )
                    for s in spans
                }
                if in_order and operands:
                    evaluate, on_host = core.compute.whole_array_in_order, stream is None
                    pointer = evaluate(source, operands, in_order, on_host=on_host)
                else:
                    pointer = core.compute.whole_array(source, operands, stream)
                if source.shape and not self._listed:
                    pointer += self.first * source.dtype.itemsize
            inputs.append(Operand(pointer, source.dtype))
        target = Operand(self.target.pointer, self.target.buffer.dtype)
        return Job(plan.term, target, self.first, self.count, inputs)


def reachable(core: Core, span: Span, stream: Stream | None, via: Stream | None) -> int:
    if stream and span.buffer.memory == "pageable" and not core.unchecked:
        return core.compute.staged(core.transfers.download(span, None), stream)
    if via and not stream and span.buffer.device is not None:
        return core.compute.staged(core.transfers.download(span, via), None)
    return span.pointer
