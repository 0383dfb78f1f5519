"""What a PCIe link can carry, what its slot allows, and whether the link falls short of that."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench_health.library import Values

GENERATIONS = {2500: 1, 5000: 2, 8000: 3, 16000: 4, 32000: 5, 64000: 6}  # by MT/s
ADVICE = "reseat the card and its riser, and check the slot's settings in the BIOS"

# Bits a second on one lane, and the share of them that is data.
_LANES = {
    1: (2.5e9, 0.8), 2: (5e9, 0.8), 3: (8e9, 128 / 130), 4: (16e9, 128 / 130),
    5: (32e9, 128 / 130), 6: (64e9, 242 / 256),
}  # fmt: skip
_ERROR_RATE = 1e-12  # of bits, which the standard allows
_DEVICES = Path("/sys/bus/pci/devices")
# By their PCI vendor ids. AMD's cards have a switch of their own between the GPU and the slot.
_ON_THE_CARD = 0x1002
_EMULATED = (0x1B36, 0x15AD, 0x1414)  # QEMU, VMware and Hyper-V make up their ports' figures


class Shortfall(NamedTuple):
    text: str
    certain: bool  # or else the slot may be built so


def slot(bus_id: str) -> Values:
    """The most that the port above the card can do. A virtual machine seldom shows that port."""
    widths, speeds = [], []
    with suppress(OSError, ValueError):
        for port in (_DEVICES / bus_id.lower()).resolve(strict=True).parents:
            if (vendor := int((port / "vendor").read_text(), 16)) in _EMULATED:
                break
            widths.append(int((port / "max_link_width").read_text()))
            speeds.append(float((port / "max_link_speed").read_text().partition(" ")[0]))
            if vendor != _ON_THE_CARD:
                generation = GENERATIONS.get(round(1000 * min(speeds)))
                return {"pcie_slot_width": min(widths) or None, "pcie_slot_generation": generation}
    return {"pcie_slot_width": None, "pcie_slot_generation": None}


def _expected(readings: Values, what: str, given: int | None) -> tuple[int | None, bool]:
    """The width or the generation that the link should have, and whether that is certain."""
    now, card, port = (readings.get(f"pcie_{of}{what}") for of in ("", "max_", "slot_"))
    if given:
        return given, True
    if card and port and port >= (now or 0):  # a port that the link outdoes is an emulated one
        return min(card, port), True
    return card, False


def narrowed(readings: Values, given: int | None) -> Shortfall | None:
    width, (least, certain) = readings.get("pcie_width"), _expected(readings, "width", given)
    if width is None or not least or width >= least:
        return None
    if certain or (readings.get("pcie_width_before") or 0) > width:
        return Shortfall(f"the PCIe link is narrowed: pcie_width is {width}, not {least}", True)
    return _unknown_slot("width", width, least)


def slowed(readings: Values, given: int | None, vendor: str) -> Shortfall | None:
    now = readings.get("pcie_generation")
    least, certain = _expected(readings, "generation", given)
    if not (now and least) or now >= least:
        return None
    if certain or vendor == "nvidia":  # NVML's top generation allows for the slot
        return Shortfall(f"the PCIe link is slowed: pcie_generation is {now}, not {least}", True)
    return _unknown_slot("generation", now, least)


def _unknown_slot(what: str, now: int, card: int) -> Shortfall:
    text = f"pcie_{what} is {now} of the card's {card}, and what the slot can do is not known"
    return Shortfall(f"{text} (if it is built so, set pcie_{what}={now})", False)


def capacity(generation: int | None, width: int | None) -> float | None:
    """Bytes a second, one way."""
    if not width or generation not in _LANES:
        return None
    bits, data = _LANES[generation]
    return bits * data * width / 8


def most_replays(generation: int | None, width: int | None, seconds: float) -> int:
    """Those of a link at the allowed error rate. They come in bursts, so for at least a minute."""
    bits = _LANES.get(generation or 0, _LANES[6])[0] * (width or 16)
    return round(bits * max(seconds, 60) * _ERROR_RATE) + 1
