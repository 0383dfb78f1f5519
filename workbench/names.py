"""What a scenario may call its resources."""

import re

RESERVED = re.compile(r"default|host|i|nan|inf|kernel_cache|device\d+")


def check_name(name: str) -> str | None:
    """Why a new resource cannot have this name, if it cannot."""
    if not name.isidentifier():
        return f"{name!r} is not a name: use letters, digits and _, and no digit first"
    if RESERVED.fullmatch(name):
        return f"the name {name} is reserved"
    return None
