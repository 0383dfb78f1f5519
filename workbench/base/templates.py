"""HTML from a package's templates. Autoescaping keeps users' text as text."""

from collections.abc import Mapping
from typing import Any

import jinja2

from workbench.base.text import counted, printable


def template(package: str, name: str, filters: Mapping[str, Any]) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"counted": counted, **filters}
    return environment.get_template(name)
