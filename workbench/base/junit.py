"""The XML of a JUnit report, as Jenkins and GitLab read it."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

# XML 1.0 has no way to write these, not even as references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def unique_name(name: str, taken: Counter[str]) -> str:
    """GitLab keeps only one of the cases that share a name, and could drop the failure."""
    taken[name] += 1
    while (count := taken[name]) > 1:
        name = f"{name} #{count}"
        taken[name] += 1
    return name


def document_text(root: Element) -> str:
    """With the counts filled in."""
    for element in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    for suite in root:
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def add_element(
    parent: Element, tag: str, text: str | None = None, /, **attributes: object
) -> Element:
    element = SubElement(parent, tag, {key: _clean(value) for key, value in attributes.items()})
    element.text = text and _clean(text)
    return element


def _clean(value: object) -> str:
    return _FORBIDDEN.sub(lambda match: ascii(match[0])[1:-1], str(value))
