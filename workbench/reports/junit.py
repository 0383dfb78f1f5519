"""A run as JUnit XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from workbench.base.files import Output
from workbench.base.junit import add_element, document_text, unique_name
from workbench.reports import wording
from workbench.reports.json_report import FileReport
from workbench.reports.wording import failure_lines
from workbench.runner.events import CaseResult, MachineData, StepResult
from workbench.runner.rows import row_title

_ELEMENTS = {"failed": "failure", "error": "error", "skipped": "skipped"}


class JunitReport(FileReport):
    """One suite for each machine."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._names: dict[str, Counter[str]] = defaultdict(Counter)  # by class

    def text(self) -> str:
        root = Element("testsuites", name="gpu-workbench")
        suites = [self._suite(root, machine) for machine in self.data["machines"]]
        if self.data["interrupted"]:  # or the part that ran would show as a green run
            case = add_element(
                suites[0], "testcase", classname="workbench", name="runs to its end", time=0
            )
            message = f"the run was interrupted with {self.data['not_run']} not run"
            add_element(case, "error", message, type="interrupted", message=message)
        root.set("time", f"{self.data['seconds']:.3f}")
        return document_text(root)

    def _suite(self, root: Element, machine: MachineData) -> Element:
        results = [r for r in self.data["cases"] if r.get("node") == machine.get("node")]
        where = "simulated" if machine["simulated"] else machine["backend"]
        suite = add_element(
            root,
            "testsuite",
            name=f"{machine.get('node', 'gpu-workbench')} ({where})",
            hostname=machine["host"],
            timestamp=self.data["started"].removesuffix("+00:00"),
            time=f"{sum(result['seconds'] for result in results):.3f}",
        )
        properties = add_element(suite, "properties")
        facts = {
            "backend": machine["backend"],
            "simulated": machine["simulated"],
            **machine["versions"],
        }
        for index, device in enumerate(machine["devices"]):
            facts[f"device{index}"] = f"{device['name']} {device['bus_id']}".strip()
        for name, value in facts.items():
            add_element(properties, "property", name=name, value=value)
        for result in results:
            self._case(suite, result)
        return suite

    def _case(self, suite: Element, result: CaseResult) -> None:
        # Jenkins takes the dots of a class name for packages.
        group = re.sub(r"\.ya?ml$", "", result["file"]).replace("/", ".").lstrip(".")
        name = unique_name(row_title(result), self._names[group])
        time = f"{result['seconds']:.3f}"
        case = add_element(
            suite, "testcase", classname=group, name=name, file=result["file"], time=time
        )
        if result["status"] == "skipped":
            add_element(case, "skipped", message=result["reason"])
        elif result["status"] != "passed" and (finding := result["finding"]):
            lines = failure_lines(finding, self.sources.get(result["file"], ""))
            place = f"{result['file']}:{finding['line']}: {finding['kind']}: {finding['message']}"
            body = "\n".join([place, *(text for _, text in lines)])
            tag = _ELEMENTS[result["status"]]
            add_element(case, tag, body, type=finding["kind"], message=finding["message"])
        if output := _output(result["steps"], result.get("output", "")):
            add_element(case, "system-out", output)


def _output(steps: Sequence[StepResult], printed: str) -> str:
    lines = [remark for step in steps for remark in wording.step_remarks(step)]
    return "\n".join([*lines, printed]).strip()
