"""The one writer of all outputs: no reader sees half a report, and no user's file is lost."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, TextIO, cast

from workbench.base.errors import UsageError
from workbench.base.formats import Format, format_of

_STREAMS = re.compile(r"/dev/(std\w+|fd/\d+)|/proc/\w+/fd/\d+")


class ReportError(OSError):
    """An output that could be written when the command began can no longer be."""


class Output(NamedTuple):
    path: Path
    format: Format | None = None  # without one, it is always a new file

    @property
    def is_stream(self) -> bool:
        """Such as /dev/stdout, which must not be replaced even where it leads to a file."""
        special = os.path.exists(self.path) and not os.path.isfile(self.path)  # noqa: PTH110, PTH113 - they never raise
        return special or bool(_STREAMS.fullmatch(str(self.path)))

    @property
    def holds_earlier(self) -> bool:
        """Whether the file is there, from an earlier command."""
        return bool(self.format) and not self.is_stream and format_of(self.target) is self.format

    @property
    def target(self) -> Path:
        return Path(os.path.realpath(self.path))  # a link stays a link

    def _obstacle(self) -> str | None:
        """Why the file that is there must stay."""
        if not self.target.exists():
            return None
        status = self.target.stat()
        # An empty file is a name from mktemp, but an empty __init__.py matters.
        if not (self.holds_earlier or (not status.st_size and self.target.suffix != ".py")):
            found = format_of(self.target)
            what = f"is {found.title}" if found else "exists"
            return f"{what}, and is not {self.format.title}" if self.format else what
        if not (status.st_mode & 0o222 and os.access(self.target, os.W_OK)):
            return "is read-only"
        return None

    def check(self, inputs: Iterable[Path] = ()) -> None:
        """Before any work. `inputs` is read only if there is a file to replace."""
        try:
            if self.target.is_dir():
                raise UsageError(f"cannot write {self.path}: it is a folder")
            if self.is_stream:
                return
            existing = filter(os.path.exists, inputs) if self.target.exists() else ()
            is_input = any(map(self.target.samefile, existing))
            if why := "is an input of this command" if is_input else self._obstacle():
                raise UsageError(f"{self.path} {why}, so it is not replaced: name another file")
            self.target.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.target.parent).close()
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None

    def write(self, text: str) -> None:
        with self.open() as file:
            file.write(text)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self.open_bytes() as raw, io.TextIOWrapper(raw, "utf-8", "backslashreplace") as file:
            yield file

    @contextmanager
    def open_bytes(self, obstacle: str = "") -> Iterator[BinaryIO]:
        """A draft, which takes the file's place on leaving."""
        if self.is_stream:
            with self.naming_errors(), self.path.open("ab") as file:
                yield file
            return
        target, draft = self.target, self._hidden_name()
        try:
            with self.naming_errors():
                with _created(draft, like=target) as file:
                    yield file
                if why := self._obstacle() or obstacle:  # the recorded program may have written it
                    kept = draft.rename(draft.with_name(draft.name[1:]))
                    raise ReportError(f"{self.path} now {why}, so the output is in {kept}")
                draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()

    @contextmanager
    def open_growing(self, worth_keeping: Callable[[], bool]) -> Iterator[BinaryIO]:
        """The file has its name from the start, so that it is there after a SIGKILL.

        The earlier file comes back if an error comes before the new one is worth keeping.
        """
        if self.is_stream:
            with self.open_bytes() as stream:
                yield stream
            return
        target, draft, earlier = self.target, self._hidden_name(), self._hidden_name()

        def drop_earlier() -> None:
            if worth_keeping() and earlier in kept:
                kept.pop().unlink(missing_ok=True)

        with (
            self.naming_errors(),
            tempfile.TemporaryFile(dir=target.parent) as spare,
            _created(draft, like=target) as named,
        ):
            kept = [target.replace(earlier)] if target.exists() else []
            draft.replace(target)
            file = _Mirrored(named, spare, drop_earlier)
            try:
                yield cast(BinaryIO, file)
            except BaseException:
                if not worth_keeping() and file.is_at(target):
                    kept.pop().replace(target) if kept else target.unlink()
                raise
            earlier.unlink(missing_ok=True)
            if not file.is_at(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                with self.open_bytes("has another writer" * file.shared) as copy:
                    spare.seek(0)
                    shutil.copyfileobj(spare, copy)

    def _hidden_name(self) -> Path:
        name = os.fsdecode(os.fsencode(self.target.name)[:200])
        return self.target.with_name(f".{name}.{os.urandom(4).hex()}")

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except ReportError:
            raise
        except OSError as error:
            raise ReportError(f"cannot write {self.path}: {error.strerror}") from None


class _Mirrored:
    """A file with a nameless spare, since the recorded program may write to the same name."""

    def __init__(self, named: BinaryIO, spare: IO[bytes], on_flush: Callable[[], None]) -> None:
        self._named, self._spare, self._on_flush = named, spare, on_flush
        self._shared = False

    @property
    def shared(self) -> bool:
        """Whether something else has written to it. It then gets no more from us."""
        self._shared |= os.fstat(self._named.fileno()).st_size != self._spare.tell()
        return self._shared

    def is_at(self, path: Path) -> bool:
        own = os.fstat(self._named.fileno())
        return not self.shared and path.exists() and os.path.samestat(own, path.stat())

    def write(self, data: bytes) -> None:
        if not self.shared:
            self._named.write(data)
            self._named.flush()
        self._spare.write(data)

    def flush(self) -> None:
        self._on_flush()


def _created(path: Path, *, like: Path) -> BinaryIO:
    path.touch(0o600 if like.exists() else 0o666, exist_ok=False)
    file = path.open("wb")
    _inherit_permissions(like, path)
    return file


def _inherit_permissions(old: Path, new: Path) -> None:
    """As far as the file system and our privileges allow."""
    with suppress(OSError):
        status = old.stat()
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
        shutil.copystat(old, new)  # with its access control list
        if new.stat().st_gid != status.st_gid:  # our own group gets only what everyone has
            new.chmod(status.st_mode & 0o707 | (status.st_mode & 0o007) << 3)
        os.chown(new, status.st_uid, -1)
