"""Everything that waits for the worker. One thread calls it, and the UI's thread never does."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.base.errors import BackendUnavailable
from workbench.base.nodes import Problem
from workbench.runner.events import CaseEvent
from workbench.runner.plugins import Registry
from workbench.runner.session import Session
from workbench.runner.suite import find_files
from workbench.runner.worker import Worker, WorkerLost
from workbench.scenario.loader import Case
from workbench.scenario.steps import Step
from workbench.tui.catalog import Catalog, Entry
from workbench.tui.library import Library
from workbench.tui.plugin_files import PluginFiles
from workbench.tui.transcript import Transcript

_LONG = 5000  # steps written out, past which their report entries slow the garbage collector


class Refused(Exception):
    """What was asked for cannot be done, for a reason that the user should read."""


class _Steps(list[Step]):
    """Pickled through a generator. A plain list of 100,000 would hold the GIL for seconds."""

    def __init__(self, steps: list[Step], give_way: Callable[[], None]) -> None:
        super().__init__(steps)
        self._give_way = give_way

    def __iter__(self) -> Iterator[Step]:
        for step in super().__iter__():
            self._give_way()
            yield step

    def __reduce__(self) -> tuple[object, ...]:
        return list, (), None, iter(self)


class Controller:
    """Events are folded as they are read, so a worker that is ahead waits on its socket."""

    def __init__(
        self,
        catalog: Catalog,
        backend: str,
        paths: Sequence[Path],
        plugins: Sequence[Path],
        variables: Mapping[str, str],
        recent: Sequence[Path],
        cancelled: Callable[[], bool],
        give_way: Callable[[], None],
    ) -> None:
        self.catalog = catalog
        self._plugins = PluginFiles(plugins)
        self._library = Library(paths, self.registry, variables, recent)
        self._transcript = Transcript(self.registry.operations)
        self._cancelled = cancelled
        self._give_way = give_way
        self._session: Session | None = None
        self._entry: Entry | None = None  # the session's
        self._scan()
        catalog.loaded = True
        catalog.touch()
        self.worker = Worker(backend, plugins)

    @property
    def registry(self) -> Registry:
        return self._plugins.registry

    @property
    def unsaved(self) -> bool:
        return self._transcript.unsaved

    def attempt(self, job: Callable[["Controller"], str | None]) -> tuple[str, bool]:
        """What a job has to say, and whether it went wrong."""
        try:
            return job(self) or "", False
        except Refused as refusal:
            return str(refusal), True
        except Exception as error:  # the UI must outlive it
            return f"{type(error).__name__}: {error}", True

    def rescan(self) -> None:
        if reloaded := self._plugins.reload():
            self._close()
            self.worker.stop()
            self._library.use(self.registry)
            self._transcript.operations = self.registry.operations
        self._scan()
        if reloaded and self.registry.broken:
            raise Refused("\n".join(self.registry.complaints))

    def _fresh(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries as their files are now: a key may come sooner than the next rescan."""
        self.rescan()
        if {*entries} <= {*self.catalog.entries, self.catalog.console}:
            return list(entries)
        names = {(entry.file, entry.title) for entry in entries}
        return [entry for entry in self.catalog.entries if (entry.file, entry.title) in names]

    def _scan(self) -> None:
        if (entries := self._library.scan()) is not None:
            if self._entry not in (*entries, self.catalog.console):
                self._close()
            self.catalog.entries = entries
            self.catalog.touch()
            gc.freeze()  # a long file is millions of objects, and scanning them would stall keys

    def connect(self) -> None:
        try:
            self.catalog.machine = self.worker.ready()
        except BackendUnavailable as error:
            if not self._cancelled():
                self.catalog.machine = None
                self.catalog.notice = f"{self.worker.backend} is unavailable"
                raise Refused(f"{error}\nPress B to choose another back end.") from None

    def switch(self, backend: str) -> None:
        """Results go too: one back end's must not stand under another's name."""
        self._close()
        for entry in (*self.catalog.entries, self.catalog.console):
            if entry and not entry.problems:
                entry.status, entry.result, entry.history = "new", None, None
        self.catalog.machine, self.catalog.notice = None, f"starting {backend}"
        self.catalog.touch()
        self.worker.stop()
        self.worker.backend = backend
        self.connect()

    def recover(self) -> None:
        """After a cancel, which has killed the worker."""
        self._close()
        self.worker.stop()

    def run(self, entries: Sequence[Entry]) -> None:
        for entry in self._fresh(entries):
            self._advance(entry)

    def advance(
        self, entry: Entry, count: int | None = None, line: int | None = None, keep: bool = False
    ) -> None:
        """Go on with a case that is paused, or start it. To `keep` it is to pause at its end."""
        for fresh in self._fresh([entry])[:1]:
            self._advance(fresh, count, line, keep)

    def _advance(
        self, entry: Entry, count: int | None = None, line: int | None = None, keep: bool = False
    ) -> None:
        entry.queued = False
        if not entry.case or self._cancelled():
            return
        fresh = entry is not self._entry or bool(entry.result)
        session = self._session if self._session and not fresh else self._open(entry, entry.case)
        first = session.outline[0]
        there = fresh and line is not None and line <= first["line"]
        if not (there or self._cancelled()):
            entry.status = "running"
            self.catalog.touch()
            session.advance(count, line)
        usable = session.alive and not self._cancelled()
        if usable and session.status == "failed":  # which cleaning up cannot change
            entry.apply({"type": "case_finished", "case": 0, "result": session.result()})
        elif session.next_step is not None or (usable and keep and session.status != "error"):
            entry.status = "paused"
        else:
            self._close()

    def look(self) -> None:
        """At what is wanted by now, which may be later than what this job was asked for."""
        wanted, session, entry = self.catalog.wanted, self._session, self._entry
        if not (wanted and session and entry and entry.history) or self._cancelled():
            return
        if wanted.moment == entry.history.moment and wanted not in (self.catalog.page or ()):
            try:
                self.catalog.page = wanted, session.inspect(*wanted[1:])
            except WorkerLost as lost:
                self._close(lost=True)
                if not self._cancelled():
                    raise Refused(f"reading {wanted.buffer} failed: the worker {lost}") from None

    def open(self, paths: Sequence[Path]) -> None:
        self._library.recent = list(paths)
        self._scan()
        if paths and not any(find_files(paths, self.registry)):
            raise Refused(f"{paths[0]} has no .yaml file")

    def step(self, entry: Entry) -> None:
        """Keys that were pressed ahead must not start a case again once it has ended."""
        if not entry.result:
            self.advance(entry, 1)

    def execute(self, typed: str) -> None:
        entry = self.catalog.console
        if not entry or self._cancelled():
            return
        self.rescan()
        session = self._session if entry is self._entry else None
        if not session:
            session = self._open(entry, Case("console", Path("console.yaml").absolute()))
            steps = self._transcript.restart()
            entry.source = self._transcript.source
            for step in steps:
                session.execute(step)
        try:
            step = self._transcript.add(typed, len(session.outline))
            entry.source, entry.status = self._transcript.source, "running"
            assert entry.history
            before = entry.history.last
            session.execute(step)
            event = entry.history.at(None).event if entry.history.last > before else None
            self._transcript.judge(event)
            if event and event["status"] == "error":
                self.worker.stop()  # its driver may be spoiled
                session.alive = False
        except Problem as problem:
            raise Refused(problem.message + f"\nfix: {problem.hint}" * bool(problem.hint)) from None
        finally:
            entry.status = "paused"
            if not session.alive:
                self._close()

    def clear(self) -> None:
        self._transcript = Transcript(self.registry.operations)
        if entry := self.catalog.console:
            if entry is self._entry:
                self._close()
            entry.source, entry.history = "", None

    def save(self, path: Path) -> str:
        machine = self.catalog.machine
        text = self._transcript.scenario(machine["vendor"] if machine else None)
        if not text:
            raise Refused("there is nothing to save yet")
        path = path if path.suffix else path.with_name(f"{path.name}.yaml")
        try:
            with path.open("w" if path in self._library.extra else "x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise Refused(f"cannot write {path}: {error.strerror}") from None
        self._library.extra.append(path)
        self._transcript.unsaved = False
        self._scan()
        return f"saved {path}"

    def _open(self, entry: Entry, case: Case) -> Session:
        self._close()
        self.connect()
        self._entry = entry
        entry.status, entry.result = "running", None  # now: a long case takes seconds to send
        self.catalog.touch()
        case = replace(case, steps=_Steps(case.steps, self._give_way))
        gc.disable()  # sending a long case makes millions of objects, none of them in a cycle
        try:
            session = Session(self.worker, case, self._on_event, detail=True, watched=True)
            self._session = session
            session.open()
            if len(session.outline) > _LONG:
                gc.freeze()
        finally:
            gc.enable()
        self.catalog.active, entry.held = entry, session.alive
        return session

    def _on_event(self, event: CaseEvent) -> None:
        self._give_way()
        if self._cancelled():
            self.worker.kill()  # it may have been started since the cancel
            if event["type"] == "step" and self._entry and self._entry.history:
                self._entry.history.next_line = event["line"]  # the last is where it was killed
        elif self._entry:
            if event["type"] == "step" and self.catalog.driver_used:
                event["driver_used"] = self.catalog.driver_used
            self._entry.apply(event)
            self.catalog.touch()

    def release(self) -> None:
        """Clean up after the case that is held, as its plugins expect."""
        self._close()

    def _close(self, lost: bool = False) -> None:
        session, entry = self._session, self._entry
        if not session or not entry:
            return
        unfinished = session.next_step is not None
        result = session.close()
        self._session = self._entry = None
        entry.held = False
        if entry.history:
            entry.history.finish()
        if entry is self.catalog.console:
            entry.status = "new"
        elif not entry.result and (unfinished or lost or self._cancelled()):
            entry.status = "cancelled"
        elif not entry.result:
            entry.apply({"type": "case_finished", "case": 0, "result": result})
        self.catalog.touch()
