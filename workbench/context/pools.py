"""`ctx.pools`: the driver's pools of stream-ordered memory."""

from functools import partial

from workbench.base.text import listed
from workbench.context.core import Core
from workbench.findings.finding import Finding
from workbench.resources.memory import Buffer, Pool

_MOST = (1 << 64) - 1  # as a threshold, it keeps everything
_MOST_NAMED = 8


class PoolCalls:
    def __init__(self, core: Core) -> None:
        self._core = core

    def create(self, name: str, device: int = 0, release_threshold: int = 0) -> Pool:
        core, driver = self._core, self._core.driver
        core.check_unsafe("creating a pool")
        core.claim(name)
        if not driver.devices[core.device(device).index].pools:
            raise Finding("unsupported", f"device {device} has no memory pools")
        handle = driver.create_pool(device, _size("release_threshold", release_threshold))
        core.changes_state()
        return core.register(name, Pool(device, handle, partial(driver.held_by_pool, handle)))

    def trim(self, pool: Pool, keep: int = 0) -> None:
        """Memory whose free the host has not waited for stays held."""
        core = self._core
        core.check_unsafe("trimming a pool")
        core.driver.trim_pool(pool.handle, _size("keep", keep))
        core.changes_state()
        core.changed(pool)

    def destroy(self, pool: Pool) -> None:
        core = self._core
        core.check_unsafe("destroying a pool")
        if pool.used:
            buffers = (each for each in core.live if isinstance(each, Buffer) and each.allocator)
            blocks = [buffer for buffer in buffers if buffer.block.region.pool is pool]
            names = listed((block.name for block in blocks), most=_MOST_NAMED)
            related = [(block.line, f"makes {block.name}") for block in blocks[:_MOST_NAMED]]
            message = f"pool {pool.name} still holds {names}"
            raise Finding("leak", message, related=related, hint="free its blocks first")
        # CUDA keeps a dangling pointer to a pool that is destroyed while a free is queued.
        if core.captures:
            core.driver.trim_pool(pool.handle, 0)
            core.cleanups.append(partial(core.driver.destroy_pool, pool.handle))
        else:
            core.drain()
            core.driver.destroy_pool(pool.handle)
        core.changes_state()
        core.retire(pool, f"destroys {pool.name}")


def _size(name: str, size: int) -> int:
    if not 0 <= size <= _MOST:
        raise Finding("invalid-argument", f"{name} is from 0 to 2 ** 64 - 1 bytes, not {size}")
    return size
