"""Judging a program while it runs: each record is saved, decoded and judged as it comes."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from workbench.findings import report
from workbench.findings.finding import Finding
from workbench.findings.verdict import Verdict
from workbench.record.receiver import Aside, Question, Received
from workbench.trace.file import Writer
from workbench.trace.reader import Reader

_PATIENCE = 10 * 10**9  # nanoseconds that an answer waits for kernels that still run


class Live:
    def __init__(self, verdict: Verdict) -> None:
        self._verdict, self._reader = verdict, Reader()
        (self.recording,) = self._reader.recordings
        self._questions: list[Question] = []
        # By process and finding: the first occurrence that nobody has asked for, and their count.
        self._untold: dict[int, dict[Finding, tuple[Finding, int]]] = defaultdict(dict)
        verdict.listeners.append(self._note)

    def follow(self, received: Iterable[Received], writer: Writer | None) -> None:
        for each in received:
            if isinstance(each, Question):
                self._questions.append(each)
            elif each is None:
                self._questions = [q for q in self._questions if not self._answer(q)]
            elif not isinstance(each, Aside):
                if writer:
                    writer.write(each)
                self._verdict.judge(self._reader.read(each, self.recording))
        self._verdict.conclude([self.recording])

    def _note(self, finding: Finding, occurrence: Finding) -> None:
        untold = self._untold[occurrence.sites[-1].call.process_index]
        first, count = untold.get(finding, (occurrence, 0))
        untold[finding] = first, count + 1

    def _answer(self, question: Question) -> bool:
        """Once all is judged that its processes had done when it was asked."""
        indexes = self.recording.indexes
        processes = [indexes[number] for number in question.processes if number in indexes]
        behind = any(self._reader.is_behind(process, question.time) for process in processes)
        if behind and time.monotonic_ns() < question.time + _PATIENCE:
            return False
        firsts: dict[Finding, Finding] = {}
        counts: dict[Finding, int] = defaultdict(int)
        for process in processes:
            self._verdict.settle(process)
            for finding, (first, count) in self._untold.pop(process, {}).items():
                counts[firsts.setdefault(finding, first)] += count
        with question.asker, suppress(OSError):  # it has died meanwhile
            question.asker.sendall("\n".join(report.findings_lines(counts)).encode())
        return True
