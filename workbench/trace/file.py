"""A recording on disk: a line with its version, then records in gzip, each behind its length."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, get_args

import msgspec

from workbench.trace import upgrade
from workbench.trace.events import Access, Damaged, End, Event, Record, Start, Unjudged, Until

VERSION = 2
LENGTH_BYTES = 4
_NAME = b"gpu-workbench recording"
_LARGEST_RECORD = 1 << 29
_KNOWN = {each.__struct_config__.tag for each in (*get_args(Event), *get_args(Record))}
_DECODER, _ACCESSES = msgspec.msgpack.Decoder(Record), msgspec.msgpack.Decoder(list[Access])
_SHORT = 4096  # bytes


class Writer:
    """An error waits for `close`: the program is running, and can still be checked."""

    def __init__(self, file: BinaryIO) -> None:
        self._error: OSError | None = None
        file.write(b"%s %d\n" % (_NAME, VERSION))
        self._packed = gzip.GzipFile("", "wb", compresslevel=2, fileobj=file, mtime=0)

    def write(self, record: Record) -> None:
        if not self._error:
            data = msgspec.msgpack.encode(record)
            try:
                self._packed.write(len(data).to_bytes(LENGTH_BYTES, "little") + data)
            except OSError as error:
                self._error = error
        if isinstance(record, Start | Until):
            self.flush()

    def flush(self) -> None:
        """So that a SIGKILL loses nothing that has been written."""
        try:
            self._packed.flush()
        except OSError as error:
            self._error = error

    def close(self) -> None:
        self._packed.close()
        if self._error:
            raise self._error


def records(path: Path) -> Iterator[Record]:
    """In today's format. If the file was cut, they have no End."""
    with path.open("rb") as file:
        line = file.readline(64)
        if not (header := re.fullmatch(_NAME + rb" (\d+)(\r?)\n", line)):
            raise Damaged("it is not a recording" if line else "it is empty")
        if header[2]:
            raise Damaged("its line endings were converted, as for text: copy it again as binary")
        if not 1 <= (version := int(header[1])) <= VERSION:
            raise Damaged(
                f"it has format {version}, and this release reads up to {VERSION}: upgrade"
            )
        rest = file if file.seekable() else io.BytesIO(file.read())
        body = rest.tell()

        def read(decode: Callable[[bytes], Any]) -> Iterator[Any]:
            rest.seek(body)
            return _unpacked(rest, decode)

        try:
            if next(read(upgrade.decode)).boot is None:
                yield from upgrade.upgraded(lambda: read(upgrade.decode), version)
            else:
                with suppress(EOFError):
                    yield from read(_decode)
        except EOFError:
            raise Damaged("it is cut short") from None


def _decode(data: bytes) -> Record:
    """A later release may add records and events. What they mean is unjudged."""
    try:
        record: Record = _DECODER.decode(data)
    except msgspec.ValidationError:
        record = _with_unknown(msgspec.msgpack.decode(data))
    return record


def accesses(raw: msgspec.Raw) -> list[Access]:
    """A loop repeats them, so short lists are decoded once."""
    return (_accesses if len(raw) < _SHORT else _accesses.__wrapped__)(bytes(raw))


@lru_cache(1 << 12)
def _accesses(data: bytes) -> list[Access]:
    try:
        return _ACCESSES.decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Damaged(f"it is damaged ({error})") from None


def _with_unknown(record: Any) -> Record:
    unknown = msgspec.to_builtins(Unjudged(0, "unknown event"))
    match record:
        case [str(name), *_] if name not in _KNOWN:
            record = ["events", -1, [unknown, ["end process"]]]
        case ["events", _, list(events), *_]:
            record[2] = [unknown if _is_unknown(each) else each for each in events]
    known: Record = _DECODER.decode(msgspec.msgpack.encode(record))
    return known


def _is_unknown(event: Any) -> bool:
    return (
        isinstance(event, list)
        and isinstance(name := next(iter(event), 0), str)
        and name not in _KNOWN
    )


def _unpacked(file: BinaryIO, decode: Callable[[bytes], Any]) -> Iterator[Any]:
    """It raises EOFError where the file was cut."""
    record = None
    try:
        with gzip.GzipFile(fileobj=file) as packed:
            while not isinstance(record, End):
                first = record is None
                size = int.from_bytes(packed.read(LENGTH_BYTES), "little")
                if size > _LARGEST_RECORD:
                    raise Damaged("it is damaged (a record is too long)")
                if not size or len(data := packed.read(size)) < size:
                    raise EOFError
                if first != isinstance(record := decode(data), Start):
                    raise Damaged("it is damaged (its records are out of order)")
                if isinstance(record, End) and packed.read(1):  # this also checks the checksum
                    raise Damaged("it is damaged (something follows its end)")
                yield record
    except (gzip.BadGzipFile, zlib.error, msgspec.DecodeError, UnicodeError) as error:
        raise Damaged(f"it is damaged ({error})") from None
