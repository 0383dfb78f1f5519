"""A verdict as JUnit XML: a case for the program, and one for each finding or unjudged reason."""

from collections import Counter
from xml.etree.ElementTree import Element

from workbench.base.command_line import names
from workbench.base.junit import add_element, document_text, unique_name
from workbench.findings import report
from workbench.findings.verdict import Finding, Verdict

_PROGRAM = "the program runs to its end"


def error_junit(kind: str, message: str) -> str:
    root = Element("testsuites", name="gpu-workbench")
    suite = add_element(root, "testsuite", name="gpu-workbench")
    case = add_element(suite, "testcase", classname="record", name=_PROGRAM, time=0)
    add_element(case, "error", message, type=kind, message=message)
    return document_text(root)


def as_junit(verdict: Verdict, *, strict: bool, interrupted: bool) -> str:
    root = Element("testsuites", name="gpu-workbench")
    suite = add_element(root, "testsuite", name=" ".join(names(verdict.program)))
    taken: Counter[str] = Counter()

    def case(name: str, finding: Finding | None = None) -> Element:
        name = unique_name(name, taken)
        own = finding and finding.sites[-1].origin.own
        place = {"file": own.file, "line": own.line} if own and own.line else {}
        return add_element(suite, "testcase", classname="record", name=name, time=0, **place)

    program, summary = case(_PROGRAM), report.summary(verdict)
    if interrupted:
        add_element(program, "error", summary, type="interrupted", message="it was interrupted")
    elif verdict.exit or verdict.blind or not verdict.recorded:
        add_element(program, "error", summary, type="program", message=summary)
    add_element(program, "system-out", "\n".join([*report.unmatched_lines(verdict), summary]))
    for finding in (*verdict.findings.values(), *verdict.suppressed.values()):
        element = case(report.title(finding), finding)
        if finding.suppression:
            add_element(element, "skipped", message=f"suppressed: {finding.suppression.reason}")
        else:
            text, message = "\n".join(report.finding_lines(finding)), report.message(finding)
            add_element(element, "failure", text, type=finding.kind, message=message)
    for reason in verdict.unjudged:
        tag, line = "failure" if strict else "skipped", report.unjudged_line(verdict, reason)
        add_element(case(f"unjudged: {reason}"), tag, message=line)
    for reason, excused in verdict.excused.items():
        message = f"suppressed: {excused.suppression.reason}"
        add_element(case(f"unjudged: {reason}"), "skipped", message=message)
    return document_text(root)
