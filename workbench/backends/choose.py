"""From a back end's name to a back end."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.backends.driver import Driver

NAMES = ("auto", "sim", "sim:nvidia", "sim:amd", "cuda", "hip")


def gpu_present(root: Path = Path("/")) -> str | None:
    """The back end for this machine's GPU, whether or not its driver works."""
    cards = set()
    for device in root.glob("sys/bus/pci/devices/*"):
        try:
            card = (device / "vendor").read_text().strip(), (device / "class").read_text()[:6]
        except OSError:
            continue
        # A laptop's AMD graphics can have the class of an Instinct card, which has no display.
        if card != ("0x1002", "0x0380") or not any(device.glob("drm/card*/card*-*")):
            cards.add(card)
    if any((root / node).exists() for node in ("dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1")):
        return "cuda"
    if cards & {("0x1002", "0x1200"), ("0x1002", "0x0380")}:
        return "hip"
    if (root / "dev/kfd").exists() and _has_rocm(root):
        return "hip"
    return "cuda" if cards & {("0x10de", "0x0300"), ("0x10de", "0x0302")} else None


def _has_rocm(root: Path) -> bool:
    from ctypes.util import find_library

    return bool(
        os.environ.get("ROCM_PATH") or any(root.glob("opt/rocm*")) or find_library("amdhip64")
    )


def fallback_notice(root: Path = Path("/")) -> str:
    """Why `auto` takes the simulator. Linux makes /dev/kfd for nearly all AMD graphics."""
    if (root / "dev/kfd").exists():
        return "this machine has AMD graphics but no ROCm"
    return "no GPU was found"


def open_backend(name: str) -> "Driver":
    """Open a back end other than `auto`, or raise Unavailable."""
    if name == "cuda":
        from workbench.backends.cuda.driver import Cuda

        return Cuda()
    if name == "hip":
        from workbench.backends.hip.driver import Hip

        return Hip()
    from workbench.backends.sim.driver import Simulator

    return Simulator(None if name == "sim" else "amd" if name == "sim:amd" else "nvidia")
