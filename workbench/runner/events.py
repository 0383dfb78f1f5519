"""Events. They are plain dicts, so that they cross processes, hosts and files alike."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, get_args

if TYPE_CHECKING:  # the UI paints, and a worker starts, before NumPy is loaded
    from workbench.findings.finding import Finding
    from workbench.scenario.loader import Case
    from workbench.scenario.steps import Step

Status = Literal["passed", "failed", "skipped", "error"]
RANKS = {"passed": 0, "skipped": 1, "failed": 2, "error": 3}  # higher is worse


class FindingData(TypedDict):
    kind: str
    message: str
    line: int
    related: list[int]
    hint: str | None
    notes: list[list[Any]]  # [line, text], with the finding's own last
    log: NotRequired[str]
    detail: NotRequired[dict[str, Any]]
    devices: NotRequired[list[int]]  # those to blame


class MachineData(TypedDict):
    host: str
    backend: str
    vendor: Literal["nvidia", "amd"] | None  # None until its back end has started
    simulated: bool
    fell_back: bool
    notice: NotRequired[str]  # why it fell back
    versions: dict[str, str]
    devices: list[dict[str, Any]]  # the fields of `DeviceInfo`
    node: NotRequired[str]


class Labels(TypedDict, total=False):
    """What sets apart the rows of a case that runs more than once."""

    round: int
    device: int
    node: str


class RowName(Labels):
    name: str
    file: str
    params: dict[str, Any]
    line: int


class Heading(RowName):
    end_line: int
    description: str
    tags: list[str]


class StepOutline(TypedDict):
    op: str
    line: int
    end_line: int


class Outcome(TypedDict):
    status: Status
    finding: FindingData | None


class Verdict(Outcome):
    reason: str | None  # for a skip


class SeriesData(TypedDict):
    min: float
    max: float
    points: list[list[float]]  # [seconds from the run's start, value]
    unit: NotRequired[str]


class StepResult(Outcome):
    op: str
    line: int
    metrics: dict[str, Any]
    turns: NotRequired[list[dict[str, Any]]]  # the metrics of each turn of a loop
    history: NotRequired[SeriesData]  # its speed over a burn-in
    unjudged: NotRequired[str]
    uncompiled: NotRequired[str]
    label: NotRequired[str]
    driver: NotRequired[str]  # its answer to the hazard, with --unchecked


class CaseResult(RowName, Verdict):
    """A case's entry in the JSON report."""

    host: str | None
    backend: str
    simulated: bool
    seconds: float
    steps: list[StepResult]
    output: NotRequired[str]
    free_memory: NotRequired[dict[str, int]]  # by device, as the process `pid` saw it
    pid: NotRequired[int]
    ran_on: NotRequired[int]
    rounds: NotRequired[int]  # of a burn-in
    failed_rounds: NotRequired[int]


class DeviceTelemetry(TypedDict):
    device: int
    readings: dict[str, Any]
    samples: dict[str, SeriesData]
    node: NotRequired[str]


class GpuVerdict(TypedDict):
    host: str
    device: int | None  # None is the machine itself
    verdict: Literal["good", "bad", "not judged"]
    reasons: list[str]
    # A stored report may lack these two.
    parts: NotRequired[dict[str, int]]  # how many cases ran on the GPU, by their first tag
    next_steps: NotRequired[list[str]]  # what to do about a bad verdict
    node: NotRequired[str]


class RunStarted(TypedDict):
    type: Literal["run_started"]
    machine: MachineData
    machines: NotRequired[list[MachineData]]  # on a cluster, one for each node
    cases: list[Heading]  # the `case` of later events is an index into these


class CaseStarted(TypedDict):
    type: Literal["case_started"]
    case: int
    heading: Heading
    machine: MachineData
    source: str
    outline: list[StepOutline]  # the `step` of later events is an index into these
    changed: list[dict[str, Any]]  # empty without detail


class StepStarted(TypedDict):
    """Sent only where a stepped case pauses, or the UI waits long."""

    type: Literal["step_started"]
    case: int
    step: int
    n: int
    line: int


class StepFinished(Outcome):
    """Without detail, a step in a loop is sent only once, and when it has news."""

    type: Literal["step"]
    case: NotRequired[int]  # added once it has left the worker
    step: int
    n: int  # how many steps have run
    op: str
    line: int
    metrics: dict[str, Any]
    unjudged: str | None
    label: str | None
    uncompiled: NotRequired[str]
    # With detail. `gpu.journal` describes the first three, and the times are the host's.
    changed: NotRequired[list[dict[str, Any]]]
    gone: NotRequired[list[int]]
    work: NotRequired[list[dict[str, Any]]]
    at: NotRequired[float]
    seconds: NotRequired[float]
    counters: NotRequired[dict[str, int]]
    driver_used: NotRequired[tuple[int | None, ...]]  # only the UI adds it


class CaseFinished(TypedDict):
    type: Literal["case_finished"]
    case: int
    result: CaseResult


class TelemetryTaken(TypedDict):
    """All that one machine has so far. Listeners get only the last, in `run_finished`."""

    type: Literal["telemetry"]
    devices: list[DeviceTelemetry]


class Progress(TypedDict):
    """A row of a burn-in has ended one more round. The row itself is sent when the run ends."""

    type: Literal["progress"]
    round: int
    first_failure: CaseResult | None


class RunFinished(TypedDict):
    type: Literal["run_finished"]
    summary: dict[str, int]
    seconds: float
    interrupted: bool
    telemetry: NotRequired[list[DeviceTelemetry]]
    verdicts: NotRequired[list[GpuVerdict]]


CaseEvent = CaseStarted | StepStarted | StepFinished | CaseFinished
Event = RunStarted | CaseEvent | TelemetryTaken | Progress | RunFinished
Listener = Callable[[Event], None]
CaseListener = Callable[[CaseEvent], None]


def finding_data(finding: "Finding", line: int) -> FindingData:
    sites = [site for site in dict.fromkeys(finding.related) if site.line != line or finding.detail]
    data: FindingData = {
        "kind": finding.kind,
        "message": finding.message,
        "line": line,
        "related": sorted({site.line for site in sites}),
        "hint": finding.hint,
        "notes": [*map(list, sorted(sites)), [line, finding.note]],
    }
    if finding.log:
        data["log"] = finding.log
    if finding.detail:
        data["detail"] = finding.detail
    if finding.devices is not None:
        data["devices"] = finding.devices
    return data


def heading(case: "Case") -> Heading:
    return {
        "name": case.name,
        "file": case.file,
        "params": case.params,
        "line": case.line,
        "end_line": case.end_line,
        "description": case.description,
        "tags": list(case.tags),
    }


def outline(steps: "Iterable[Step]") -> list[StepOutline]:
    return [{"op": step.op, "line": step.line, "end_line": step.end_line} for step in steps]


def summarize(results: Iterable[CaseResult]) -> dict[str, int]:
    summary = dict.fromkeys((*get_args(Status), "unjudged"), 0)
    for result in results:
        summary[result["status"]] += 1
        summary["unjudged"] += sum("unjudged" in step for step in result["steps"])
        if uncompiled := sum("uncompiled" in step for step in result["steps"]):
            summary["uncompiled"] = summary.get("uncompiled", 0) + uncompiled
    return summary
