"""A recording on disk: a line with its version, then records in gzip, each behind its length."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from workbench.trace.events import Damaged, End, Record, Sources, Start
from workbench.trace.upgrade import upgraded

VERSION = 2
LENGTH_BYTES = 4
_NAME = b"gpu-workbench recording"
_LARGEST_RECORD = 1 << 29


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

    def close(self) -> None:
        self._packed.close()
        if self._error:
            raise self._error


def records(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        yield from read(file)


def read(file: BinaryIO) -> Iterator[Record]:
    line = file.readline(64)
    if not (header := re.fullmatch(_NAME + rb" (\d+)(\r?)\n", line)):
        raise Damaged("it is not a recording" if line else "it is empty")
    if header[2]:
        raise Damaged("its line endings were converted, as for text: copy it again as binary")
    if not 1 <= (version := int(header[1])) <= VERSION:
        raise Damaged(f"it has format {version}, and this release reads up to {VERSION}: upgrade")
    if version == VERSION:
        yield from _unpacked(file)
        return
    data = file.read()  # the upgrade needs the stacks first, and they come last
    sources = [each for each in _unpacked(io.BytesIO(data)) if isinstance(each, Sources)]
    yield from upgraded(_unpacked(io.BytesIO(data)), {each.process: each for each in sources})


def _unpacked(file: BinaryIO) -> Iterator[Record]:
    try:
        with gzip.GzipFile(fileobj=file) as packed:
            yield from _records(packed)
    except EOFError:
        raise Damaged("it is cut short") from None
    except (gzip.BadGzipFile, zlib.error, msgspec.DecodeError, UnicodeError) as error:
        raise Damaged(f"it is damaged ({error})") from None


def _records(packed: gzip.GzipFile) -> Iterator[Record]:
    decoder = msgspec.msgpack.Decoder(Record)
    record = None
    while not isinstance(record, End):
        first = record is None
        size = int.from_bytes(packed.read(LENGTH_BYTES), "little")
        if size > _LARGEST_RECORD:
            raise Damaged("it is damaged (a record is too long)")
        if not (data := packed.read(size)):
            raise EOFError
        record = decoder.decode(data)
        if first != isinstance(record, Start):
            raise Damaged("it is damaged (its records are out of order)")
        yield record
    if packed.read(1):  # this also checks the checksum
        raise Damaged("it is damaged (something follows its end)")
