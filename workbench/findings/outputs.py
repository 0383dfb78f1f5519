"""The files of `record` and `check`."""

import json
from collections.abc import Mapping
from typing import Any

from workbench.base.files import Output
from workbench.base.formats import Format
from workbench.base.outputs import Outputs
from workbench.findings import json_report, junit
from workbench.findings.verdict import Verdict

_FORMATS = {"save": Format.RECORDING, "json": Format.RECORDING_REPORT, "junit": Format.JUNIT}


class RecordOutputs(Outputs):
    def __init__(self, given: Mapping[str, Any]) -> None:
        asked = filter(given.get, _FORMATS)
        super().__init__({option: Output(given[option], _FORMATS[option]) for option in asked})

    def write(self, verdict: Verdict, *, strict: bool, interrupted: bool) -> None:
        if "json" in self.by_option:
            self._write_json(json_report.as_json(verdict))
            self.settle("json")
        if output := self.by_option.get("junit"):
            output.write(junit.as_junit(verdict, strict=strict, interrupted=interrupted))
            self.settle("junit")

    def write_error(self, option: str, kind: str, message: str) -> None:
        """An earlier recording stays: it holds no verdict, and may have taken hours."""
        if option == "json":
            self._write_json(json_report.error_json(message))
        elif option == "junit":
            self.by_option[option].write(junit.error_junit(kind, message))

    def _write_json(self, data: dict[str, Any]) -> None:
        self.by_option["json"].write(json.dumps(data, indent=1) + "\n")
