"""What a scenario may call its resources."""

import re
from collections.abc import Mapping

PREDEFINED = re.compile(r"default|device\d+")
_KEYWORDS = ("host", "i", "nan", "inf")


def check_name(name: str, standing: Mapping[str, object] | None = None) -> str | None:
    """Why a new resource cannot have this name, if it cannot.

    `standing` has the resources that plugins start a case with, or their factories.
    """
    if not name.isidentifier():
        return f"{name!r} is not a name: use letters, digits and _, and no digit first"
    by_plugin = standing and getattr(standing.get(name), "name_reserved", False)
    if by_plugin or name in _KEYWORDS or PREDEFINED.fullmatch(name):
        return f"the name {name} is reserved"
    return None
