"""Scenario files as pytest's collectors, and cases as its items."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from workbench.api import check_backend
from workbench.base.errors import BackendUnavailable, UsageError
from workbench.reports import wording
from workbench.runner.batch import Options, run_case
from workbench.runner.events import CaseResult
from workbench.runner.plugins import Registry
from workbench.runner.suite import check_paths, find_files
from workbench.runner.worker import Worker
from workbench.scenario.loader import Case, load_file


class Scenarios:
    """The plugin proper. All cases share one worker, which starts with the first."""

    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        paths = [here / path for path in config.getoption("workbench")]
        self.registry = Registry([here / f for f in config.getoption("workbench_plugin") or ()])
        try:
            self._backend = check_backend(config.getoption("workbench_backend"))
            check_paths(paths)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        for path in paths:
            if not path.exists():
                raise pytest.UsageError(f"--workbench: there is no scenario at {path}")
        self._files = {path.resolve(): None for path, _ in find_files(paths, self.registry)}
        self._options = Options(strict=config.getoption("workbench_strict"))
        self._worker: Worker | None = None
        self._ran_on = ""
        self._uncompiled: dict[str, None] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        # A file that is named already may be narrowed to one case, as in `file.yaml::name`.
        config = session.config
        named = {(config.invocation_params.dir / a.split("::")[0]).resolve() for a in config.args}
        config.args = [*config.args, *(str(path) for path in self._files if path not in named)]

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "CaseFile | None":
        if file_path.resolve() not in self._files:
            return None
        return CaseFile.from_parent(parent, path=file_path, scenarios=self)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for plugin in self.registry.broken:
            terminalreporter.line(f"workbench plugin {plugin.name} did not load: {plugin.error}")
        if self._ran_on:
            terminalreporter.line(f"workbench ran on {self._ran_on}")
        for kernel in self._uncompiled:
            terminalreporter.line(wording.uncompiled_text(kernel))

    def pytest_unconfigure(self) -> None:
        if self._worker:
            self._worker.close()

    def run(self, case: Case) -> CaseResult:
        self._worker = self._worker or Worker(self._backend, self.registry.files)
        try:
            self._ran_on = wording.machine_text(self._worker.ready())
            result = run_case(self._worker, case, 0, self._options, lambda event: None)
        except BaseException:
            self._worker.stop()  # it may be in the middle of a case, if a time limit struck
            raise
        self._uncompiled |= {s["uncompiled"]: None for s in result["steps"] if "uncompiled" in s}
        return result


class CaseFile(pytest.File):
    def __init__(self, *, scenarios: Scenarios, **rest: Any) -> None:
        super().__init__(**rest)
        self.scenarios = scenarios

    def collect(self) -> Iterator["CaseItem"]:
        registry = self.scenarios.registry
        file = load_file(self.path, registry.operations, registry.resources, file=self.nodeid)
        if file.problems:
            raise self.CollectError(wording.problems_text(file))
        seen: Counter[str] = Counter()
        for case in file.cases:
            seen[case.title] += 1
            name = case.title + f" #{seen[case.title]}" * (seen[case.title] > 1)
            yield CaseItem.from_parent(self, name=name, case=case, scenarios=self.scenarios)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, scenarios: Scenarios, **rest: Any) -> None:
        super().__init__(**rest)
        self.case, self.scenarios = case, scenarios
        self.extra_keyword_matches.update(case.tags)

    def runtest(self) -> None:
        try:
            result = self.scenarios.run(self.case)
        except BackendUnavailable as error:
            raise pytest.fail.Exception(f"the back end is unavailable: {error}", False) from None
        self.user_properties.append(("simulated", result["simulated"]))
        self.add_report_section("call", "stdout", result.get("output", ""))
        if result["status"] == "skipped":
            pytest.skip(result["reason"] or "")
        if result["status"] != "passed":
            finding = result["finding"]
            assert finding
            lines = [text for _, text in wording.finding_lines(finding, self.case.source)]
            head = f"{finding['kind']} at {self.case.file}:{finding['line']}"
            pytest.fail("\n".join([head, *lines]), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.line - 1, self.name
