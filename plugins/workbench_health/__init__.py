"""The health of real GPUs, and the suite of `workbench accept`."""

from pathlib import Path

from workbench import hookimpl
from workbench_health.gemm import gemm
from workbench_health.health import health
from workbench_health.link import link
from workbench_health.monitor import HealthMonitor
from workbench_health.pairs import pairs


@hookimpl
def workbench_operations() -> list[object]:
    return [health, link, pairs, gemm]


@hookimpl
def workbench_monitors() -> list[object]:
    return [HealthMonitor]


@hookimpl
def workbench_acceptance() -> list[Path]:
    return [Path(__file__).with_name("accept")]
