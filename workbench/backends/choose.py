"""From a back end's name to a back end."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.backends.protocol import Backend

NAMES = ("auto", "sim", "sim:nvidia", "sim:amd", "cuda", "hip")


def gpu_present() -> str | None:
    """The back end for this machine's GPU, whether or not its driver works."""
    cards = set()
    for device in Path("/sys/bus/pci/devices").glob("*"):
        try:
            cards.add(((device / "vendor").read_text().strip(), (device / "class").read_text()[:6]))
        except OSError:
            continue
    nodes = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")
    if any(Path(node).exists() for node in nodes):
        return "cuda"
    # Plain AMD display controllers are left out: most laptops have one, and ROCm serves few.
    if Path("/dev/kfd").exists() or cards & {("0x1002", "0x1200"), ("0x1002", "0x0380")}:
        return "hip"
    return "cuda" if cards & {("0x10de", "0x0300"), ("0x10de", "0x0302")} else None


def open_backend(name: str) -> "Backend":
    """Open a back end other than `auto`, or raise Unavailable."""
    if name == "cuda":
        from workbench.backends.cuda import Cuda

        return Cuda()
    if name == "hip":
        from workbench.backends.hip import Hip

        return Hip()
    from workbench.backends.sim import Simulator

    return Simulator("amd" if name == "sim:amd" else "nvidia")
