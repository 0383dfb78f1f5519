from pathlib import Path

import pytest

from workbench.runner.worker import Worker


@pytest.fixture(scope="package")
def worker():
    with Worker("sim", [Path(__file__).with_name("sample_plugin.py")]) as worker:
        yield worker
