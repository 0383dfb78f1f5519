"""Shapes of damage that give away their cause."""


def damage_shape(first: int, last: int, wrong: int, count: int, itemsize: int) -> str | None:
    """Describe `wrong` bad elements from `first` to `last`, of `count`, if they form a pattern."""
    if wrong == count:
        return None
    to_the_end = last == count - 1 and wrong == count - first
    if to_the_end:
        for bits, integer in ((31, "signed"), (32, "unsigned")):
            if 1 << bits in (first, first * itemsize):
                unit = "element" if first == 1 << bits else "byte"
                return (
                    f"everything from {unit} 2^{bits} on, "
                    f"as if an index or size were a 32-bit {integer} integer"
                )
        if wrong == 1:
            return "only the last element, as after an off-by-one bound"
        for parts, name in ((2, "half"), (4, "quarter"), (8, "eighth"), (16, "sixteenth")):
            if first * parts == count:
                cause = f"as if a count of {parts}-byte elements were passed as a byte count"
                return f"everything after the first {name}, {cause}"
        if wrong < 1024 and first % (block := 1 << wrong.bit_length()) == 0:
            return f"only the tail after the last whole block of {block}, as if a size rounded down"
    if wrong == 1 and first == 0:
        return "only the first element"
    return None
