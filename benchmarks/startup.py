"""How soon the small commands finish, beside a Python that only imports NumPy. It needs no GPU.

Bytecode is cached first, as after `pip install`. benchmarks/ui.py has the first paint of the UI.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from table import Table

ROOT = Path(__file__).parents[1]
WORKBENCH = [sys.executable, "-m", "workbench"]
RUNS = 11
SCENARIO = """
steps:
  - alloc: {name: a, count: 1000, dtype: float32}
  - fill: {buffer: a, value: 1}
  - verify: {buffer: a, equals: 1}
"""


def timed(*command: str | Path, code: int = 0) -> tuple[float, float]:
    """The medians of the wall time and of the CPU time, with that of child processes."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    walls, cpus = [], []
    for _ in range(1 + RUNS):
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True)
        walls.append(time.perf_counter() - began)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpus.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        assert done.returncode == code, done.stderr
    return statistics.median(walls[1:]), statistics.median(cpus[1:])


def main() -> int:
    table = Table()
    wall, cpu = timed(sys.executable, "-c", "import numpy")
    with tempfile.TemporaryDirectory() as folder:
        (scenario := Path(folder, "small.yaml")).write_text(SCENARIO)
        junit, recording = Path(folder, "r.xml"), ROOT / "tests/recordings/torch_record_stream.rec"
        _, check = timed(*WORKBENCH, "check", recording, "--junit", junit, code=1)
        run, _ = timed(*WORKBENCH, "run", scenario, "--backend=sim", "--junit", junit)
    name = "`check --junit` of a small recording, CPU time"
    table.add(name, check, "s", "`import numpy`", cpu, None, round(0.5 / cpu, 2))
    name = "`run --junit` of a small scenario on the simulator, wall time"
    table.add(name, run, "s", "`import numpy`", wall, None, round(1.2 / wall, 2))
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
