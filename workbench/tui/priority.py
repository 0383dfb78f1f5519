"""Keys and frames come before a thread that computes, and before the garbage collector."""

import asyncio
import gc
import sys
import time

KEY_TIME, FRAME_TIME = 0.09, 0.06
_LEAST_TURN = 0.01  # so that a key that is held down does not stop the thread
_SWITCH_INTERVAL = 0.0005  # the UI waits this long for the GIL after each of its system calls
_THRESHOLD = gc.get_threshold()[0]


class Priority:
    def __init__(self) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        self._held_until = self._turn_until = 0.0
        self._holds = 0

    def hold(self, seconds: float) -> None:
        """Leave the interpreter to the UI, while it answers a key or draws."""
        self._held_until = max(self._held_until, time.monotonic() + seconds)
        self._holds += 1
        gc.set_threshold(0)  # painting makes cycles, and a collection takes some 30 ms
        asyncio.get_running_loop().call_later(seconds, self._release)

    def _release(self) -> None:
        self._holds -= 1
        if not self._holds:
            self.close()

    def close(self) -> None:
        gc.set_threshold(_THRESHOLD)

    def give_way(self) -> None:
        """The thread calls it often."""
        now = time.monotonic()
        if self._turn_until < now < self._held_until:
            time.sleep(self._held_until - now)
            self._turn_until = time.monotonic() + _LEAST_TURN
