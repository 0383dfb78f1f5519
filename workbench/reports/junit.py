"""A run as JUnit's suites: one for each machine."""

import re

from workbench.base.junit import Outcome, TestCase, TestSuite, junit_text
from workbench.reports import wording
from workbench.reports.json_report import FileReport
from workbench.runner.events import CaseResult, MachineData
from workbench.runner.rows import row_title


class JunitReport(FileReport):
    def text(self) -> str:
        first, *others = map(self._suite, self.data["machines"])
        if self.data["interrupted"]:  # or the part that ran would show as a green run
            message = f"the run was interrupted with {self.data['not_run']} not run"
            case = TestCase(
                "workbench", "runs to its end", Outcome("error", message, "interrupted", message)
            )
            first = first._replace(cases=[*first.cases, case])
        return junit_text([first, *others], self.data["seconds"])

    def _suite(self, machine: MachineData) -> TestSuite:
        results = [r for r in self.data["cases"] if r.get("node") == machine.get("node")]
        where = "simulated" if machine["simulated"] else machine["backend"]
        facts = {
            "backend": machine["backend"],
            "simulated": machine["simulated"],
            **machine["versions"],
        }
        for index, device in enumerate(machine["devices"]):
            facts[f"device{index}"] = f"{device['name']} {device['bus_id']}".strip()
        run = {
            "hostname": machine["host"],
            "timestamp": self.data["started"].removesuffix("+00:00"),
        }
        name = f"{machine.get('node', 'gpu-workbench')} ({where})"
        return TestSuite(name, list(map(self._case, results)), run, facts)

    def _case(self, result: CaseResult) -> TestCase:
        file, status, outcome = result["file"], result["status"], None
        if status == "skipped":
            outcome = Outcome("skipped", result["reason"])
        elif status != "passed" and (finding := result["finding"]):
            lines = wording.failure_lines(finding, self.sources.get(file, ""))
            place = f"{file}:{finding['line']}: {finding['kind']}: {finding['message']}"
            body = "\n".join([place, *(text for _, text in lines)])
            outcome = Outcome(
                "error" if status == "error" else "failure",
                finding["message"],
                finding["kind"],
                body,
            )
        remarks = [remark for step in result["steps"] for remark in wording.step_remarks(step)]
        output = "\n".join([*remarks, result.get("output", "")]).strip()
        # Jenkins takes the dots of a class name for packages.
        group = re.sub(r"\.ya?ml$", "", file).replace("/", ".").lstrip(".")
        return TestCase(group, row_title(result), outcome, output, result["seconds"], file)
