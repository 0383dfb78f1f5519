"""Following a verdict as it forms, and answering the UI."""

import socket
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile

import msgspec

from workbench.base.command_line import names
from workbench.base.errors import describe
from workbench.checker import calls
from workbench.findings import fixes, places, report, story, words
from workbench.findings.finding import Finding
from workbench.findings.reasons import INCOMPLETE
from workbench.findings.sites import block_of
from workbench.findings.verdict import Verdict
from workbench.tables import Panel, Table
from workbench.trace.calls import Call
from workbench.trace.reader import Recording, Recordings
from workbench.tui.feed import messages
from workbench.tui.feed.log import Log, Numbered
from workbench.tui.feed.messages import Access, Found, Line, Status, Update

_SHARE = 0.1  # of the checker's time, which is the most that updates may take


class Feed:
    def __init__(
        self,
        connection: socket.socket,
        verdict: Verdict,
        recordings: Sequence[Recording],
        *,
        live: bool = False,
    ) -> None:
        self.is_open = True
        self.commands: Mapping[bytes, Callable[[], None]] = {}
        self.window_wanted: bool | None = None
        self._connection, self._verdict, self._recordings = connection, verdict, recordings
        self._live, self._panels = live, list(verdict.panels)
        self._failures: dict[str, list[Table]] = {}  # of plugins' panels
        self._numbered, self._logs = Numbered(), dict[int, Log]()
        self._changed: set[int] = set()  # processes
        self._arisen: dict[Finding, Finding] = {}  # with the latest occurrence of each
        self._processes: dict[Finding, set[int]] = defaultdict(set)
        self._told = self._index = 0
        self._began = self._not_before = 0.0
        self._asked = False
        verdict.followers.append(self._follow)
        verdict.listeners.append(self._note)

    def _follow(self, decoded: Sequence[calls.Call]) -> None:
        logs = self._logs
        for call in decoded:
            site = call.site
            if not (log := logs.get(site.process_index)):
                if not site.index:
                    continue
                log = logs[site.process_index] = Log(site, self._numbered)
                self._began = self._began or site.time or 0
            log.add(call)
            self._changed.add(site.process_index)
            if site.index > self._index:
                self._index = site.index
                self._give(site)
        self.answer()

    def _give(self, call: Call) -> None:
        for panel in self._panels:
            try:
                panel.add(call)
            except (Exception, SystemExit) as error:
                self._drop(panel, error)

    def _drop(self, panel: Panel, error: BaseException) -> None:
        self._panels = [each for each in self._panels if each is not panel]
        note = f"This panel's plugin failed, and saw no later call: {describe(error)}"
        self._failures[panel.title] = [Table("", {}, [], [note])]

    def _note(self, finding: Finding, occurrence: Finding) -> None:
        self._arisen[finding] = occurrence
        self._processes[finding].update(site.call.process_index for site in occurrence.sites)

    def answer(self) -> None:
        """It needs to be called often, and never waits for the UI to ask."""
        try:
            asked = self._connection.recv(64, socket.MSG_DONTWAIT) if self.is_open else b""
        except BlockingIOError:
            asked = None
        except OSError:
            asked = b""
        if asked == b"":
            self._close()
            return
        for command in (bytes([each]) for each in asked or b""):
            self._asked |= command == messages.MORE
            self.commands.get(command, lambda: None)()
        if self._asked and (began := time.monotonic()) >= self._not_before:
            self._asked = False
            self._verdict.conclude(self._recordings)
            self._send(ended=False)
            self._not_before = began + (time.monotonic() - began) / _SHARE

    def finish(self) -> None:
        """Once the verdict is concluded."""
        if self.is_open:
            self._send(ended=True)

    def _close(self) -> None:
        if self.is_open:
            self.is_open = False
            verdict = self._verdict
            verdict.followers = [each for each in verdict.followers if each != self._follow]
            verdict.listeners = [each for each in verdict.listeners if each != self._note]

    def _send(self, *, ended: bool) -> None:
        recorded = self._numbered.all[self._told :]
        found = {
            at: _found(finding, self._arisen[finding], self._processes[finding])
            for at, finding in enumerate(self._verdict.findings)
            if finding in self._arisen
        }
        processes = {index: self._process(index) for index in sorted(self._changed)}
        self._told, self._arisen, self._changed = len(self._numbered.all), {}, set()
        data = msgspec.msgpack.encode(Update(self._status(ended), recorded, found, processes))
        with suppress(OSError):  # the next read shows that the UI has gone
            self._connection.sendall(len(data).to_bytes(messages.LENGTH_BYTES, "little") + data)

    def _process(self, index: int) -> messages.Process:
        process = self._logs[index].take()
        for panel in self._panels:
            try:
                tables = _checked(panel.tables(index, process.ended))
                process.tables.setdefault(panel.title, []).extend(tables)
            except (Exception, SystemExit) as error:
                self._drop(panel, error)
        process.tables |= self._failures
        return process

    def _status(self, ended: bool) -> Status:
        verdict, start = self._verdict, self._recordings[0].start
        remarks = report.remarks(verdict) if ended else report.unjudged_lines(verdict)
        doubt = INCOMPLETE.get(verdict.incomplete, "")
        return Status(
            "ended" if ended else "running" if self._live else "reading",
            " ".join(names(start.program)),
            report.summary(verdict) if ended else report.so_far(verdict),
            remarks,
            list(verdict.unjudged),
            ended and not (verdict.findings or verdict.unjudged or doubt),
            doubt,
            (start.epoch + start.time) / 1e9 if start.time else self._began,
            bool(start.window),
            self.window_wanted,
        )


def check_for_ui(connection: int, verdict: Verdict, recordings: Recordings) -> None:
    feed = Feed(socket.socket(fileno=connection), verdict, recordings.recordings)
    for decoded in takewhile(lambda _: feed.is_open, recordings):
        verdict.judge(decoded)
    verdict.conclude(recordings.recordings)
    feed.finish()


def _checked(tables: Sequence[Table]) -> list[Table]:
    """A plugin's wrong value must not reach the UI, which could not decode its update."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(list(tables)), type=list[Table])


def _found(finding: Finding, latest: Finding, processes: set[int]) -> Found:
    block = block_of(finding)
    made = block and block.allocated
    return Found(
        finding.keys,
        finding.kind,
        words.title(finding),
        finding.count,
        list(map(_line, story.rows(finding))),
        words.causes(finding),
        "".join(fixes.advice(finding)),
        [_access(site.call) for site in finding.sites],
        [_access(site.call) for site in latest.sites],
        sorted(processes),
        _access(made) if made else None,
    )


def _access(call: Call) -> Access:
    return Access(call.process_index, call.index)


def _line(row: story.Row) -> Line:
    origin = row.origin
    others = dict.fromkeys((places.in_library(origin), places.on_stream(origin)))
    sources = [f"{places.place(f)}  {f.text}" for f in others if f and f != origin.own]
    text = f"{row.verb} {row.detail}".rstrip()
    return Line(row.site, origin.place, text, [*filter(None, [origin.text]), *sources])
