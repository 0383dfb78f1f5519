"""One address range over several devices."""

from workbench import hookimpl
from workbench_vmm import steps, stripes
from workbench_vmm.vector_add import vector_add


@hookimpl
def workbench_operations() -> list[object]:
    by_hand = [steps.reserve, steps.create, steps.map_, steps.unmap, steps.access, steps.release]
    return [stripes.alloc, *by_hand, vector_add]
