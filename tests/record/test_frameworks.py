"""How the real shim learns of blocks: from PyTorch, CuPy, NVTX and the two calls from Python.

A program begins on line 3, as in test_shim.py.
"""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from checking import check, memory
from standing_in import script, verdict
from support import write
from workbench.record import build

LOAD = """import ctypes; load()
    torch = ctypes.CDLL("{}/lib/libc10_cuda.so"); torch.tensor.restype = n = ctypes.c_size_t
    def tensor(size, on_host=False): return torch.tensor(n(size), on_host)
    def drop(x): torch.drop(n(x))
    def record_stream(x, on, on_host=False): torch.record_stream(n(x), n(on), on_host)
""".replace("\n    ", "\n")


@pytest.fixture(scope="module")
def pytorch(environment, tmp_path_factory):
    """A function that gives a module's text for a release. Release 0 lacks what the shim needs."""
    made = {}

    def release(number):
        if number not in made:
            made[number] = folder = tmp_path_factory.mktemp("site-packages-") / "torch"
            shutil.copytree(Path(__file__).with_name("stand_in_torch"), folder)
            write(folder, f"#define RELEASE {number}", "include/c10/cuda/release.h")
            (folder / "lib").mkdir()
            headers = build._folder_with("nvidia-cuda-runtime", "cuda.h")
            includes = (
                f"-I{each}" for each in (folder / "include", headers, build._PYTORCH.parent)
            )
            arguments = "-O0", *includes, folder / "allocators.cpp"
            # It answers to the name of the library that has the pinned allocator too.
            library = folder / "lib/libc10_cuda.so"
            assert not build._compile(*arguments, "-Wl,-soname,libtorch_cpu.so", "-o", library)
            (folder / "lib/libc10.so").symlink_to(library)
        return "from stand_in import *; " + LOAD.format(made[number])

    return release


@pytest.fixture
def with_torch(record, pytorch, tmp_path):
    def run(text, *options, release=1, env=None):
        write(tmp_path, pytorch(release), "site-packages/small_torch.py")
        first = "sys.path.append('site-packages'); from small_torch import *; "
        return record(first + textwrap.dedent(text).lstrip("\n"), *options, env=env)

    (tmp_path / "site-packages").mkdir()
    return run


BUGS = """
    x, y = tensor(1024), tensor(1024); launch(s, writes(y, 1024))
    launch(s, writes(x, 2048))
    z = tensor(64)
    launch(s, reads(z))
    drop(y)
    launch(s, reads(y))
    drop(p := tensor(4096, True))
    copy(x, p, 64, s)
"""


@pytest.mark.parametrize("release", [1, 2])
def test_each_release_of_pytorch_is_followed_by_its_own_headers(release, with_torch):
    assert verdict(with_torch(BUGS, release=release).report) == [
        "out-of-bounds 4",
        "uninitialized 5 6",
        "use-after-free 7 8",
        "use-after-free 9 10",
    ]


@pytest.mark.parametrize("how", [{"release": 0}, {"env": {"STAND_IN_BACKEND": "pluggable"}}])
def test_a_pytorch_that_cannot_be_followed_runs_untouched_and_is_unjudged(how, with_torch):
    outcome = with_torch("x, y = tensor(1024), tensor(1024); print(y - x)", **how)
    assert (outcome.output.split()[0], verdict(outcome.report)) == ("1024", ["unjudged allocator"])


@pytest.mark.parametrize(
    ("options", "apart"), [([], 1536), (["--padding", "0"], 1024), (["--calls-only"], 1024)]
)
def test_padding_can_be_left_out(options, apart, with_torch):
    outcome = with_torch("x, y = tensor(1024), tensor(1024); print(y - x)", *options)
    assert (outcome.code, outcome.output.split()[0]) == (0, str(apart))


@pytest.mark.parametrize("options", [[], ["--calls-only"]])
def test_a_block_counts_with_the_remainder_that_it_gets(options, with_torch, tmp_path):
    text = "x = tensor(1000); tensor(3 * MIB)\ntensor(9 * MIB)"
    outcome = with_torch(text, "--save", "r.rec", *options)
    assert "out-of-memory 4" in verdict(outcome.report)
    peak = memory(tmp_path / "r.rec", tmp_path).report["peak"]
    padding = 1024 * (not options)
    assert (peak["held"][0]["line"], peak["held"][0]["bytes"]) == (3, (4 << 20) - padding)


POLLS = {
    "a block that record_stream guards": (
        "x = tensor(64); launch(s, writes(x)); record_stream(x, s); drop(x)\n"
        "launch(0, writes(tensor(64)))",
        [],
    ),
    "a block that nothing guards": (
        "x = tensor(64); launch(s, writes(x)); drop(x)\nlaunch(0, writes(tensor(64)))",
        ["stream-race 3 4"],
    ),
    "a block beside a guarded one": (
        "x, y = tensor(64), tensor(64); launch(s, writes(x), writes(y)); record_stream(y, s)\n"
        "drop(y); tensor(64); drop(x)\nlaunch(0, writes(tensor(64)))",
        ["stream-race 3 5"],
    ),
    "an upload whose source is used again": (
        "x, p = tensor(64), tensor(4096, True); copy(x, p, 64, s); record_stream(p, s, True)\n"
        "drop(p); view(tensor(4096, True), 8)[0] = 1\nlaunch(t, reads(x))",
        ["stream-race 3 5"],
    ),
    "a download that the CPU reads": (
        "p = tensor(4096, True); copy(host, a, 64, s); record_stream(p, s, True); drop(p)\n"
        "tensor(4096, True); host[0]",
        ["stream-race 3 4"],
    ),
    "the program's own query": (
        "x = tensor(64); launch(s, writes(x)); record(e := event(), s); query(e)\n"
        "launch(t, reads(x))",
        [],
    ),
}


@pytest.mark.parametrize("name", POLLS)
def test_an_allocators_poll_orders_only_the_block_that_it_guards(name, with_torch):
    text, wanted = POLLS[name]
    assert verdict(with_torch(text).report) == wanted


def test_explain_says_that_a_poll_came_near(with_torch, record, tmp_path):
    with_torch(POLLS["an upload whose source is used again"][0], "--save", "r.rec")
    output = check(tmp_path / "r.rec", tmp_path, "--explain", 1).output
    assert "program.py:4: an allocator polls" in output and "no wait of the program's" in output


def test_a_captured_node_keeps_the_blocks_that_it_was_given(with_torch):
    outcome = with_torch("""
        x = tensor(64); launch(s, writes(x))
        with capture(s) as replay:
            launch(s, reads(x))
        replay(); drop(x)
        launch(s, writes(tensor(64))); replay()
    """)
    assert verdict(outcome.report) == ["use-after-free 6 5"]
    assert "reused     program.py:7" in outcome.output


def test_blocks_and_graphs_from_before_a_window_are_known_in_it(with_torch):
    text = """
        x, y = tensor(64), tensor(64)
        with capture(s) as replay:
            launch(s, reads(x), reads(y))
        replay(); drop(x)
        for _ in range(9): drop(tensor(64))
        x = tensor(64); any_call("cuProfilerStart"); replay()
        launch(s, writes(y, 68))
    """
    outcome = with_torch(text, "--capture-range", "profiler")
    assert verdict(outcome.report) == ["out-of-bounds 9", "use-after-free 6 5"]
    assert "allocated  program.py:3" in outcome.output


def test_work_that_escapes_a_capture_is_one_finding(record):
    outcome = record("""
        import workbench
        with capture(s) as replay:
            workbench.block_allocated(a, 64)
            launch(t, writes(a))
            launch(s, reads(a))
        wait(t); replay()
    """)
    assert verdict(outcome.report) == ["capture-violation 6"]


OWN = {
    "a page that is written": ("launch(s, writes(a)); launch(s, reads(a))", []),
    "a page that is not": ("launch(s, reads(a))", ["uninitialized 3 4"]),
    "one that is said to be": ("take(a, 256, written=True); launch(s, reads(a))", []),
    "past its end": ("launch(s, writes(a, 260))", ["out-of-bounds 4"]),
    "two neighbours": ("take(a + 256, 256); launch(s, writes(a, 512))", []),
    "a freed page": ("give(a)\nlaunch(s, writes(a))", ["use-after-free 4 5"]),
    "bytes that were never declared": ("launch(s, reads(a + 1024))", []),
    "the whole cache": ("give(a); launch(s, writes(a, 4096)); launch(s, reads(a, 4096))", []),
    "a graph that finds its pages by number": (
        "with capture(s) as replay: launch(s, writes(a))\ngive(a); take(a, 256); replay()",
        [],
    ),
}


@pytest.mark.parametrize("name", OWN)
def test_a_programs_own_allocator_declares_its_blocks(name, record):
    first = "from workbench import block_allocated as take, block_freed as give; take(a, 256)\n"
    assert verdict(record(first + OWN[name][0]).report) == OWN[name][1]


def test_declaring_a_block_does_nothing_with_no_recorder():
    code = "import workbench as w, sys; w.block_allocated(8, 8); w.block_freed(8); "
    subprocess.run([sys.executable, "-c", code + "assert 'numpy' not in sys.modules"], check=True)


def test_a_bad_block_is_refused(record):
    outcome = record("import workbench; workbench.block_allocated(a, -1)")
    assert "ValueError: -1 is no size of a block" in outcome.output


NVTX = """
#include <nvtx3/nvToolsExtMemCudaRt.h>
#define HEAD(type) NVTX_EXT_COMPATID_MEM, sizeof(type)
#define RANGE nvtxMemVirtualRangeDesc_t range = {size, at}
constexpr auto ADDRESS = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
static nvtxMemHeapHandle_t made;
extern "C" {
void heap(void* at, size_t size) {
  RANGE;
  nvtxMemHeapDesc_t given = {HEAD(given), 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR, ADDRESS,
                             sizeof range, &range};
  made = nvtxMemHeapRegister(nullptr, &given);
}
void take(void* at, size_t size) {
  RANGE;
  nvtxMemRegionsRegisterBatch_t given = {HEAD(given), ADDRESS, made, 1, sizeof range, &range};
  nvtxMemRegionsRegister(nullptr, &given);
}
void resize(void* at, size_t size) {
  RANGE;
  nvtxMemRegionsResizeBatch_t given = {HEAD(given), ADDRESS, 1, sizeof range, &range};
  nvtxMemRegionsResize(nullptr, &given);
}
void mark(void* at, size_t size) {
  RANGE;
  nvtxMemMarkInitializedBatch_t given = {HEAD(given), ADDRESS, 1, sizeof range, &range};
  nvtxMemCudaMarkInitialized(nullptr, nullptr, 0, &given);
}
void give(void* at) {
  nvtxMemRegionRef_t region = {at};
  nvtxMemRegionsUnregisterBatch_t given = {HEAD(given), NVTX_MEM_REGION_REF_TYPE_POINTER, 1,
                                           sizeof region, &region};
  nvtxMemRegionsUnregister(nullptr, &given);
}
void reset() { nvtxMemHeapReset(nullptr, made); }
void end() { nvtxMemHeapUnregister(nullptr, made); }
}
"""


def test_nvtx_declares_heaps_and_regions(record, tmp_path):
    nvtx = build._folder_with("nvidia-nvtx", "nvToolsExtMem.h").parent
    runtime = build._folder_with("nvidia-cuda-runtime", "cuda.h")
    includes = (f"-isystem{each}" for each in (nvtx, runtime, build._PYTORCH.parent))
    (tmp_path / "site-packages").mkdir()
    source, library = write(tmp_path, NVTX, "arena.cpp"), tmp_path / "site-packages/arena.so"
    build._compile("-w", *includes, source, "-o", library)
    outcome = record(f"""
        import ctypes; arena = ctypes.CDLL("{library}")
        def do(name, *given): getattr(arena, name)(*map(ctypes.c_size_t, given))
        do("heap", a, 4096); do("take", a, 256); do("take", a + 1024, 256); do("take", a + 2048, 64)
        launch(s, writes(a, 260))
        do("resize", a, 512); launch(s, writes(a, 512))
        launch(s, reads(a + 1024))
        do("mark", a + 2048, 64); launch(s, reads(a + 2048)); do("give", a + 2048)
        launch(s, reads(a + 2048))
        do("reset")
        launch(s, reads(a))
        do("end"); launch(s, reads(a, 4000))
    """)
    assert verdict(outcome.report) == [
        "out-of-bounds 6",
        "uninitialized 4 8",
        "use-after-free 4 10",
        "use-after-free 4 12",
    ]


CUPY = """
import types
import stand_in
class PooledMemory:
    def __init__(self, size): self.ptr, self.size = stand_in.empty(size), size
class MemoryPool:
    def malloc(self, size): return types.SimpleNamespace(mem=PooledMemory(size))
PinnedMemoryPool, memory = MemoryPool, types.SimpleNamespace(PooledMemory=PooledMemory)
def get_current_stream(): return types.SimpleNamespace(ptr=0)
"""


def test_cupys_pools_are_followed_in_every_thread(record, tmp_path):
    (tmp_path / "site-packages/cupy").mkdir(parents=True)
    write(tmp_path, CUPY, "site-packages/cupy/cuda.py")
    outcome = record("""
        sys.path.append("site-packages"); from cupy import cuda; from threading import Thread
        held = [cuda.MemoryPool().malloc(512)]; x = held[0].mem.ptr
        launch(s, writes(x, 516))
        (other := Thread(target=lambda: held.clear())).start(); other.join()
        launch(s, writes(x))
    """)
    assert verdict(outcome.report) == ["out-of-bounds 5", "use-after-free 6 7"]
    assert "the array is used after it was freed" in outcome.output


def test_the_programs_own_sitecustomize_and_path_are_kept(record, environment, tmp_path):
    (tmp_path / "own").mkdir()
    write(tmp_path, "NAME = 'mine'", "own/sitecustomize.py")
    text = "import sitecustomize; print(sitecustomize.NAME, any('startup' in p for p in sys.path))"
    outcome = record(text, env={"PYTHONPATH": f"{environment['PYTHONPATH']}:{tmp_path}/own"})
    assert outcome.output.startswith("mine False\n")


def test_a_notebooks_cell_shows_its_source(record, tmp_path):
    cells = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell(user_ns=globals())
        for cell in ("launch(s, writes(a))  # é", "pass\\nlaunch(t, reads(a))"):
            shell.run_cell(cell, store_history=True)
    """
    outcome = record(script(tmp_path, cells), env={"IPYTHONDIR": str(tmp_path)})
    assert "cell 1:1 launch(s, writes(a)) # é" in re.sub(" +", " ", outcome.output)
    assert "before cell 2:2" in outcome.output


@pytest.mark.parametrize(
    ("launch", "wanted"),
    [
        ("reads(x), writes(x)", ["uninitialized 3 4"]),
        ("reads(x), writes(x), kernel='loops'", ["unjudged unwritten"]),
        ("reads(x), writes(x, 32), kernel='loops'", ["uninitialized 3 4"]),
        ("adds(x), kernel='counts'", ["uninitialized 3 4"]),
        ("adds(x), kernel='exchanges'", []),
    ],
)
def test_a_kernels_code_says_whether_it_reads_before_it_writes(launch, wanted, record):
    assert verdict(record(f"x = empty(64)\nlaunch(s, {launch})").report) == wanted


def test_mapped_memory_starts_unwritten(record):
    outcome = record("""
        x = mapped(2); launch(s, writes(x + 2 * MIB - 32)); launch(s, reads(x + 2 * MIB - 32))
        launch(s, reads(x + 2 * MIB))
    """)
    assert verdict(outcome.report) == ["uninitialized 3 4"]


@pytest.mark.parametrize("unseen", ["sync_memops(x)", "export(x)", "any_call('cuSomethingNew')"])
def test_bytes_that_something_unseen_may_write_count_as_written(unseen, record):
    assert not record(f"x = empty(64); {unseen}; launch(s, reads(x))").report["findings"]
