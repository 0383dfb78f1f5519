"""`workbench provoke` on a real GPU."""

import re
import shutil
from importlib.util import find_spec

import pytest

from marked import BUGS, JOBS, SOURCES, provoke, record
from workbench.backends.choose import gpu_present
from workbench.provoke.plan import KINDS

pytestmark = [
    pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU"),
    pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc"),
]
PROVOKED = [run for run in BUGS if re.match(rf"\W*({'|'.join(KINDS)})", SOURCES[run].read_text())]
# Both accesses are on one stream, or in one graph that was built by hand.
REFUSED = {"batch_chain", "pdl_plain", "graph_launch_port", "graph_nodes", "host_node_set"}
# Only their output can tell.
UNWATCHED = {"managed", "managed_variable", "prefetch", "zero_copy"}

# The second call can wait out the hold, though nothing orders it after the first.
LATE = {
    "pageable", "launch_event", "torch_histogram", "torch_embedding_rows", "torch_paged_cache",
    "torch_product",
}  # fmt: skip


def assert_exit(done, *codes):
    print(done.stdout)
    assert done.returncode in codes and "Traceback" not in done.stderr, done.stderr


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize("run", [run for run, (bug, *_) in JOBS.items() if bug])
def test_a_jobs_race_happens_and_without_the_bug_the_order_holds(run, tmp_path):
    assert record(run, tmp_path, "--save", "r.rec").returncode == 1
    assert_exit(provoke(run, tmp_path, fixed=False), 1)
    assert_exit(provoke(run, tmp_path, fixed=True), 0)


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_only_the_calls_in_a_window_are_held(tmp_path):
    window = "--capture-range", "nvtx:step [45]"
    assert record("train-act", tmp_path, "--save", "r.rec", *window).returncode == 1
    for fixed, code in ((False, 1), (True, 0)):
        done = provoke("train-act", tmp_path, *window, fixed=fixed)
        assert_exit(done, code)
        assert " 12 held calls" in done.stdout  # six in a step


@pytest.mark.parametrize("run", PROVOKED)
def test_a_bug_happens(run, tmp_path):
    for library in ("torch", "cupy", "jax", "triton"):
        if f" {library}" in SOURCES[run].read_text() and not find_spec(library):
            pytest.skip(f"needs {library}")
    assert record(run, tmp_path, "--save", "r.rec").returncode == 1
    done = provoke(run, tmp_path, fixed=False)
    if run in REFUSED:
        assert_exit(done, 2)
    elif run in UNWATCHED:
        assert_exit(done, 1 if "the output changed" in done.stdout else 5)
    elif run in LATE:
        assert_exit(done, 5 if "nothing orders the two" in done.stdout else 1)
    else:
        if "nothing orders the two" in done.stdout:  # other tests may be keeping the GPU busy
            done = provoke(run, tmp_path, "--hold", "2s", fixed=False)
        assert_exit(done, 1)
        if SOURCES[run].suffix == ".cu":  # the frameworks take long to load all their kernels
            assert_exit(provoke(run, tmp_path, fixed=True), 0)
