"""The two scenarios as YAML."""

import math
import re
import zlib
from typing import Any

import yaml

from workbench.base.text import one_line
from workbench.findings import words
from workbench.findings.finding import Finding
from workbench.reduce.steps import Pair, Step


def text_of(finding: Finding, pair: Pair) -> str:
    title = words.title(finding)
    documents = [
        (f"Bug: {title}", finding.message, pair.bug),
        (f"Fix: {title}", words.hint(finding), pair.fixed),
    ]
    text = "---\n".join(
        f"name: {_text(name.replace('$', '$$'))}\ndescription: {_text(description)}\n"
        f"steps:\n{''.join(map(_step, steps))}"
        for name, description, steps in documents
    )
    return _signed(text)


def _step(step: Step) -> str:
    arguments = _given(step.arguments)
    if len(arguments) == 1:
        (arguments,) = arguments.values()
    text = f"  - {step.operation}{f': {_yaml(arguments)}' if arguments else ':'}\n"
    text += f"    label: {_text(step.label.replace('$', '$$'))}\n"
    return text + f"    expect: {step.expect}\n" * bool(step.expect)


def _given(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _given(each) for key, each in value.items() if each is not None}
    return list(map(_given, value)) if isinstance(value, list) else value


def _yaml(value: object, style: str | None = None) -> str:
    options: dict[str, Any] = {"default_flow_style": True, "width": math.inf, "sort_keys": False}
    text: str = yaml.safe_dump(value, default_style=style, allow_unicode=True, **options)
    return text.removesuffix("...\n").strip()


def _text(text: str) -> str:
    quote = "'" if '"' in text else '"'
    return _yaml(re.sub("[\ufffd-\uffff]", "?", one_line(text)), quote)


def _signed(text: str) -> str:
    """By the checksum, a later run knows that replacing the file loses no edits."""
    return f"# Written by workbench reduce ({zlib.crc32(text.encode()):08x})\n{text}"


def is_unedited(text: str) -> bool:
    return text == _signed(text.partition("\n")[2])
