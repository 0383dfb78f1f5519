"""`pytest --workbench` and `--gpu-record`. Every run imports this, so the rest waits for a flag."""

from collections.abc import Generator

import pytest

_NO_RUN = ("help", "version", "collectonly")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("workbench", "GPU scenarios")
    group.addoption(
        "--workbench",
        action="append",
        metavar="PATH",
        help="collect each case of this scenario file or folder as a test",
    )
    group.addoption(
        "--workbench-backend",
        default="auto",
        metavar="NAME",
        help="as --backend of workbench run (default: auto)",
    )
    group.addoption(
        "--workbench-plugin",
        action="append",
        metavar="FILE",
        help="also load this Python file as a workbench plugin",
    )
    group.addoption(
        "--workbench-strict", action="store_true", help="fail what is skipped or unjudged"
    )
    group.addoption(
        "--gpu-record",
        action="store_true",
        help="record the tests' CUDA calls, and fail a test in which a finding arises",
    )
    group.addoption(
        "--gpu-suppress",
        action="append",
        default=[],
        metavar="FILE",
        help="with --gpu-record, silence the findings that this file lists",
    )
    group.addoption(
        "--gpu-baseline",
        metavar="FILE",
        help="with --gpu-record, fail only on findings that this JSON report or recording lacks",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)  # before the output is captured
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    given = early_config.known_args_namespace
    if given.gpu_baseline and not given.gpu_record:  # the tests would pass unrecorded
        raise pytest.UsageError("--gpu-baseline needs --gpu-record")
    if given.gpu_record and not any(getattr(given, name) for name in _NO_RUN):
        from workbench.pytest_plugin.record import start_again_recorded

        start_again_recorded(given.gpu_suppress, given.workbench_plugin or [], given.gpu_baseline)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("workbench"):
        from workbench.pytest_plugin.collect import Scenarios

        config.pluginmanager.register(Scenarios(config), "workbench-scenarios")
    if config.getoption("gpu_record") and not any(map(config.getoption, _NO_RUN)):
        from workbench.pytest_plugin.record import Recorded

        config.pluginmanager.register(Recorded(), "workbench-record")
