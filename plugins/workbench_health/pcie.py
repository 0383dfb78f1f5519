"""What a PCIe link can carry."""

# Bits a second on one lane, and the share of them that is data.
_LANES = {
    1: (2.5e9, 0.8), 2: (5e9, 0.8), 3: (8e9, 128 / 130), 4: (16e9, 128 / 130),
    5: (32e9, 128 / 130), 6: (64e9, 242 / 256),
}  # fmt: skip
_ERROR_RATE = 1e-12  # of bits, which the standard allows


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
