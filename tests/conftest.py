import pytest
from hypothesis import settings

from workbench.runner.worker import Worker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sim():
    with Worker("sim") as worker:
        yield worker
