"""Workers that are forked from the command's process, and so import nothing a second time.

`accept` starts a worker for each GPU, and their imports would be most of these tests' time. The
forks are made at the start, while the process has one thread. Any further worker starts as usual.
"""

import importlib
import json
import multiprocessing
import os
import socket
import subprocess
import sys
from importlib import metadata

from workbench.runner import service

SPARES = []


class Spare:
    """A process that waits to be a worker, with as much of `Popen` as a `Worker` uses."""

    def __init__(self):
        self.socket, theirs = socket.socketpair()
        SPARES.append(self)
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=serve, args=[theirs], daemon=True)
        with theirs:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout):
        self._process.join(timeout)


def serve(orders):
    os.setsid()
    for spare in SPARES:
        spare.socket.close()
    environment, files, *_ = socket.recv_fds(orders, 1 << 20, 3)
    if files:
        os.environ.update(json.loads(environment))
        os.dup2(files[0], 1)
        os.dup2(files[0], 2)
        sys.argv[1:] = map(str, files[1:])
        service.main()


def install(count):
    for plugin in metadata.entry_points(group="gpu_workbench"):
        importlib.import_module(plugin.module)
    for _ in range(count):
        Spare()

    class Popen(subprocess.Popen):
        def __new__(cls, command, *args, **given):
            if service.__name__ not in command or not SPARES:
                return super().__new__(cls)
            spare = SPARES.pop()
            own = {k: v for k, v in given["env"].items() if os.environ.get(k) != v}
            files = [given["stdout"].fileno(), *given["pass_fds"]]
            socket.send_fds(spare.socket, [json.dumps(own).encode()], files)
            return spare

    subprocess.Popen = Popen
