"""The writer of JUnit XML, as Jenkins and GitLab read it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

# XML 1.0 has no way to write these, not even as references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Outcome(NamedTuple):
    tag: Literal["failure", "error", "skipped"]
    message: str | None
    kind: str | None = None
    text: str | None = None


class TestCase(NamedTuple):
    group: str
    name: str
    outcome: Outcome | None = None  # unless it passed
    output: str = ""
    seconds: float = 0
    file: str | None = None
    line: int | None = None


class TestSuite(NamedTuple):
    name: str
    cases: Sequence[TestCase]
    attributes: Mapping[str, object] = {}
    properties: Mapping[str, object] = {}


def junit_text(suites: Sequence[TestSuite], seconds: float = 0) -> str:
    root = Element("testsuites", name="gpu-workbench", time=f"{seconds:.3f}")
    taken: Counter[tuple[str, str]] = Counter()
    for suite in suites:
        time = f"{sum(case.seconds for case in suite.cases):.3f}"
        parent = _add(root, "testsuite", name=suite.name, **suite.attributes, time=time)
        properties = _add(parent, "properties") if suite.properties else parent
        for name, value in suite.properties.items():
            _add(properties, "property", name=name, value=value)
        for case in suite.cases:
            name, time = _unique(case.group, case.name, taken), f"{case.seconds:.3f}"
            place = {"file": case.file, "line": case.line}
            element = _add(parent, "testcase", classname=case.group, name=name, **place, time=time)
            if outcome := case.outcome:
                _add(element, outcome.tag, outcome.text, type=outcome.kind, message=outcome.message)
            if case.output:
                _add(element, "system-out", case.output)
        parent.set("skipped", str(len(parent.findall(".//skipped"))))
    for element in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _unique(group: str, name: str, taken: Counter[tuple[str, str]]) -> str:
    """GitLab keeps only one of the cases that share a name, and could drop the failure."""
    taken[group, name] += 1
    while (count := taken[group, name]) > 1:
        name = f"{name} #{count}"
        taken[group, name] += 1
    return name


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    given = {key: _clean(value) for key, value in attributes.items() if value is not None}
    element = SubElement(parent, tag, given)
    element.text = text and _clean(text)
    return element


def _clean(value: object) -> str:
    return _FORBIDDEN.sub(lambda match: ascii(match[0])[1:-1], str(value))
