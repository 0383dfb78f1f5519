"""`pytest --workbench PATH`. Every pytest run imports this, so the rest waits for the flag."""

import pytest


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


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("workbench"):
        from workbench.pytest_plugin.collect import Scenarios

        config.pluginmanager.register(Scenarios(config), "workbench-scenarios")
