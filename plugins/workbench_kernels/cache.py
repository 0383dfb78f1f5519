"""The cache, its entries, and the references that scenarios hold on them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from workbench import Context, Finding, Kernel, Released, Resource, operation
from workbench_kernels.permute import Permute

NAME = "kernel_cache"


@dataclass(eq=False)
class Entry:
    kernel: Kernel
    inputs: dict[str, Any]
    permute: Permute | None  # None for a user's kernel
    title: str
    line: int = 0
    refs: int = 0


class KernelRef(Resource):
    kind = "kernel"
    states = ("live", "released")

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    def facts(self) -> dict[str, Any]:
        entry = self.entry
        return super().facts() | {
            "refs": entry.refs,
            "device": entry.kernel.device,
            "entry": entry.title,
        }


class Cache(Resource):
    kind = "cache"
    name_reserved = True

    def __init__(self) -> None:
        self.entries: dict[object, Entry] = {}
        self.hits = 0
        self.misses = 0

    def facts(self) -> dict[str, Any]:
        loaded = [f"{entry.title}: {entry.refs} refs" for entry in self.entries.values()]
        return {
            "entries": len(self.entries),
            "hits": self.hits,
            "misses": self.misses,
            "loaded": loaded,
        }

    def take(
        self,
        ctx: Context,
        name: str,
        inputs: dict[str, Any],
        omit: Collection[str],
        build: Callable[[], Entry],
    ) -> None:
        """Take a reference on the entry for these inputs. A `tile` of None is never shared."""
        shared = inputs.get("tile", 0) is not None
        key = tuple(item for item in inputs.items() if item[0] not in omit) if shared else object()
        entry = self.entries.get(key)
        if entry and entry.inputs != inputs:
            differing = [
                part
                for part in {**inputs, **entry.inputs}
                if entry.inputs.get(part) != inputs.get(part)
            ]
            parts = " and ".join(differing)
            finding = Finding(
                "key-collision",
                f"the cache would hand {name} a kernel that was built with another {parts}",
                related=[(entry.line, f"builds {entry.title} under the same key")],
                hint=f"keep {parts} in the key",
            )
            raise finding
        fresh = entry is None
        entry = self.entries[key] = entry or build()
        reference = ctx.register(name, KernelRef(entry))
        entry.line = entry.line or reference.line
        entry.refs += 1
        self.hits += not fresh
        self.misses += fresh


@operation("kernel.release")
def release(ctx: Context, kernel: Released[KernelRef]) -> None:
    """Release a reference from `kernel.get`. The kernel stays in the cache."""
    kernel.entry.refs -= 1
    ctx.retire(kernel)


@operation("kernel.cleanup")
def cleanup(ctx: Context) -> None:
    """Unload every cached kernel that has no references.

    The host first waits for the launches of those kernels.
    """
    cache = ctx.lookup(NAME, Cache)
    for key, entry in list(cache.entries.items()):
        if not entry.refs:
            ctx.kernels.unload(entry.kernel)
            del cache.entries[key]
