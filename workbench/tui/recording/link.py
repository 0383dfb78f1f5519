"""The UI's end of the socket to the process that checks."""

import asyncio
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from workbench.tui.feed.messages import LENGTH_BYTES, MORE, Update

_WORKBENCH = sys.executable, "-Pm", "workbench"
_PAUSE = 0.2  # between updates, in which keys have the UI to themselves
_DECODER = msgspec.msgpack.Decoder(Update)


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        connection.setblocking(False)

    def send(self, command: bytes) -> None:
        with suppress(OSError):  # the checker has ended
            self._connection.send(command)

    async def _receive(self, size: int) -> bytearray:
        data, loop = bytearray(), asyncio.get_running_loop()
        while len(data) < size:
            if not (part := await loop.sock_recv(self._connection, min(size - len(data), 1 << 20))):
                raise EOFError
            data += part
        return data

    async def updates(self) -> AsyncIterator[Update]:
        """Until the other process ends."""
        with suppress(EOFError, OSError):
            while True:
                self.send(MORE)
                size = int.from_bytes(await self._receive(LENGTH_BYTES), "little")
                yield _DECODER.decode(await self._receive(size))
                await asyncio.sleep(_PAUSE)

    async def failure(self) -> str:
        """Why there was no last update."""
        return "the recorder has ended"

    def close(self) -> None:
        self._connection.close()


class Checker(Link):
    """`workbench check` on a saved recording."""

    def __init__(self, recording: Path, options: Sequence[str]) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - until `close`
        with theirs:
            self._process = subprocess.Popen(
                [*_WORKBENCH, "check", f"--feed={theirs.fileno()}", *options, "--", recording],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
            )

    async def failure(self) -> str:
        code = await asyncio.to_thread(self._process.wait)
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip()
        return said.removeprefix("Error: ") or f"the process that checks ended with {code}"

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._errors.close()
        super().close()


async def reduce(
    recording: Path, options: Sequence[str], number: int, output: str
) -> tuple[bool, str]:
    """Whether `workbench reduce` has worked, and what it says."""
    arguments = f"--finding={number}", f"--output={output}", *options, "--", str(recording)
    command = await asyncio.create_subprocess_exec(
        *_WORKBENCH, "reduce", *arguments,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )  # fmt: skip
    try:
        said = (await command.communicate())[0].decode(errors="replace").strip()
    finally:
        if command.returncode is None:
            command.kill()
    last = said.rpartition("\n")[2].removeprefix("Error: ")
    return not command.returncode, last.removeprefix(f"cannot reduce finding {number}: ")
