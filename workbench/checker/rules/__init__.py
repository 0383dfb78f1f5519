"""A file for each family of rules. A rule reads the state and one call, and changes nothing."""

from workbench.checker.rules import (
    access,
    arguments,
    blocks,
    bounds,
    capture,
    contents,
    lifetime,
    races,
)

__all__ = ["access", "arguments", "blocks", "bounds", "capture", "contents", "lifetime", "races"]
