"""Kernels compiled at run time, behind a reference-counted cache."""

from workbench import hookimpl
from workbench_kernels import cache, get, launch, touch


@hookimpl
def workbench_operations() -> list[object]:
    return [get.get, launch.launch, touch.touch, cache.release, cache.cleanup]


@hookimpl
def workbench_resources() -> dict[str, object]:
    return {cache.NAME: cache.Cache}
