"""`workbench memory` and `out-of-memory`, on real recordings and on some that are written here."""

import json
import random
import sys
from itertools import count

import pytest

from checking import check, memory, saved
from marked import JOBS, MEMORY_RUNS, RECORDINGS, assert_memory_as_marked, recording_of
from pages import Page
from recorded import START, lines
from standing_in import verdict
from support import cli, write
from workbench.trace import events as e

MIB = 1 << 20
MODULE = "site-packages/torch/nn/modules/module.py"


class Run:
    """A program of a.py. An event's stack is its line, plus 100 if that calls a model."""

    def __init__(self, *, text="", **process):
        self.events = [
            e.StartProcess(1, process.pop("rank", None), True, **process),
            *lines("a.py", text),
            e.Frame(100, MODULE, 1, "_call_impl"),
            *(e.Stack(100 + line, "", [100, line], []) for line in range(1, 99)),
            *(e.Frame(200 + n, "site-packages/layers.py", n, "forward") for n in (1, 2)),
            *(e.Stack(200 + n, "", [200 + n, 100, 50], []) for n in (1, 2)),
            e.Frame(300, "libcublas.so.13", 0, "cublasCreate_v2"),
            e.Stack(300, "cuMemAlloc", [300, 1], []),
            e.CreateStream(1, 0, "legacy"),
            e.Caller(1, 0, 0, 0),
        ]
        self._addresses = count(1 << 40, 1 << 32)

    def add(self, *events):
        self.events += events

    def malloc(self, line, size=MIB):
        self.add(e.Allocate(line, "device", address := next(self._addresses), size, 0))
        return address

    def free(self, address):
        self.add(e.Free(0, address, 0))

    def block(self, line, address, size=MIB, **more):
        self.add(e.AllocateBlock(line, "torch", address, size, **more))
        return address

    def drop(self, address):
        self.add(e.FreeBlock(0, "torch", address))

    def launch(self, *groups, line=90, times=1):
        """A group is an address, for its first MiB, or else (address, size, rows, pitch)."""
        whole = tuple((each, MIB, 1, 0) if isinstance(each, int) else each for each in groups)
        accesses = [e.Access("write", whole or ((64, 4, 1, 0),))]
        self.add(*(e.Work(line, 1, "kernel", 0, accesses, 0) for _ in range(times)))

    def step(self):
        self.launch(temporary := self.malloc(80), times=3)
        self.free(temporary)

    def saved(self, folder, *others):
        processes = (
            e.Events(n, [*r.events, e.EndProcess()]) for n, r in enumerate((self, *others))
        )
        return saved([START, *processes, e.End(0)], folder)

    def report(self, folder, *options):
        return memory(self.saved(folder), folder, *options).report


def rows(found, *keys):
    return [tuple(row[key] for key in ("line", "bytes", *keys)) for row in found]


@pytest.mark.parametrize("run", MEMORY_RUNS)
def test_a_recorded_program_leaks_and_fails_as_marked(run, tmp_path):
    reports = (command(recording_of(run), tmp_path).report for command in (check, memory))
    assert_memory_as_marked(run, *reports)


@pytest.mark.parametrize(
    "name", [*JOBS, "sound_graphs", "sound_models", "sound_cupy", "sound_jax", "sound_pool"]
)
def test_nothing_grows_in_other_real_programs(name, tmp_path):
    outcome = memory(RECORDINGS / f"{name}.rec", tmp_path, "--max-growth", 0)
    assert (outcome.code, outcome.report["growth"]) == (0, [])
    assert len(outcome.output.splitlines()) <= 24


def test_format_1_has_the_drivers_allocations(tmp_path):
    outcome = memory(RECORDINGS / "sound_training.rec", tmp_path)
    peak = outcome.report["peak"]
    assert rows(peak["held"])[:2] == [(19, 2082 * MIB), (8, 678 * MIB)]
    assert [row["library"] for row in peak["libraries"]] == ["libcublas", "libcudnn"]
    assert "PyTorch's blocks were not recorded" in outcome.output


def test_acting_on_real_waste_saves_what_was_said(tmp_path):
    before, after = (
        memory(recording_of(f"sound_waste{n}"), tmp_path).report for n in ("", "-fixed")
    )
    assert rows(before["untouched"], "saves") == [(7, 32 * MIB, 32 * MIB)]
    assert rows(before["idle"], "saves", "when")[:2] == [
        (10, 48 * MIB, 48 * MIB, "after its last use"),
        (9, 16 * MIB, 16 * MIB, "before its first use"),
    ]
    assert before["peak"]["bytes"] - after["peak"]["bytes"] == (32 + 48 + 16) * MIB


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("torch_kept_graph", "store .item() or .detach()"),
        ("torch_fragments", "expandable_segments:True"),
        ("torch_fragments", "the largest free block is 62 MiB"),
        ("negative_size", "more than the whole GPU has"),
        ("cupy_cached_results", "8 MiB a round"),
    ],
)
def test_the_words_of_a_failed_allocation(run, words, tmp_path):
    assert words in check(recording_of(run), tmp_path).output
    assert words in memory(recording_of(run), tmp_path).output


def test_the_parts_of_the_peak(tmp_path):
    run = Run(padding=512)
    run.malloc(300, 3 * MIB)
    run.malloc(2, 5 * MIB)
    shared = run.malloc(3, 20 * MIB)
    run.block(3, shared, 4 * MIB - 100, padded=4 * MIB + 512)
    for more in ({}, {"stream": 2}, {"in_pool": True}):
        run.drop(run.block(4, run.malloc(4, 7 * MIB), MIB, **more))
    run.add(e.Allocate(5, "device", 1 << 30, MIB, 1), e.PoolSize(77, 32 * MIB, 0))
    run.block(6, shared + 8 * MIB, 2 * MIB, padded=2 * MIB + 512)
    peak = run.report(tmp_path)["peak"]
    assert rows(peak["held"]) == [(2, 5 * MIB), (3, 4 * MIB), (6, 2 * MIB), (5, MIB)]
    assert {row["reason"]: row["bytes"] for row in peak["kept"]} == {
        "driver pool": 31 * MIB,
        "fragments": 14 * MIB - 1024,
        **dict.fromkeys(("cached", "other stream", "graph pool"), 7 * MIB),
        "padding": 1024,
    }
    assert rows(peak["libraries"], "library") == [(1, 3 * MIB, "libcublas")]
    assert (peak["bytes"], peak["reserved"]) == (12 * MIB, (3 + 5 + 20 + 21 + 32) * MIB)


def test_memory_that_is_mapped_twice_counts_once_until_it_is_released(tmp_path):
    run, base = Run(), 1 << 30
    run.add(e.Allocate(1, "mapped", base, 64 * MIB, 0), e.CreateHandle(7, 2, 8 * MIB, 0))
    run.add(*(e.Map(3, base + at * MIB, 8 * MIB, 7) for at in (0, 8)), e.Unmap(4, base, 16 * MIB))
    run.free(run.malloc(5))
    run.add(e.ReleaseHandle(7, 6))
    run.malloc(7, 8 * MIB)
    assert rows(run.report(tmp_path)["peak"]["held"]) == [(2, 8 * MIB), (5, MIB)]


@pytest.mark.parametrize("seed", range(5))
def test_the_peak_and_what_is_untouched_agree_with_a_plain_count(seed, tmp_path):
    rng, run, live, peak, untouched = random.Random(seed), Run(), {}, {}, {}
    for line in range(1, 80):
        size = 512 * rng.randint(1, 64)
        live[line] = (address := run.malloc(line, size)), size
        width, pitch = sorted(rng.randint(1, size // 4) for _ in range(2))
        start, times = rng.randrange(size // 4), rng.randint(1, size // 2 // pitch)
        run.launch((address + start, width, times, pitch))
        touched = {(start + n * pitch + at) // 512 for n in range(times) for at in range(width)}
        untouched[line] = size - 512 * len(touched)
        peak = max(peak, dict(live), key=lambda each: sum(size for _, size in each.values()))
        for old in rng.sample(sorted(live), rng.randint(0, min(2, len(live)))):
            run.free(live.pop(old)[0])
    report = run.report(tmp_path)
    assert dict(rows(report["peak"]["held"])) == {line: size for line, (_, size) in peak.items()}
    assert dict(rows(report["untouched"])) == {line: n for line, n in untouched.items() if n}


def leak(run, rounds, every=1, keep=None, size=lambda _: MIB, line=1):
    kept = []
    for number in range(rounds):
        run.step()
        run.launch(made := run.malloc(line, size(number)))
        kept.append(made) if number % every == 0 else run.free(made)
        if keep and len(kept) > keep:
            run.free(kept.pop(0))
    return kept


def each_epoch(run):
    for _ in range(3):
        for each in leak(run, 20):
            run.free(each)


def tables_first(run):
    for _ in range(16):
        run.launch(run.malloc(1))
    leak(run, 6, keep=1, line=2)


def one_forward(run):
    segment = run.malloc(201, 100 * MIB)
    for layer in range(25):
        run.launch(run.block(201 + bool(layer), segment + layer * MIB))


def forwards(run):
    segment = run.malloc(201, 100 * MIB)
    for at in range(40):
        run.launch(run.block(201 + bool(at % 4), segment + at * MIB))


def freed_at_the_end(run):
    for each in leak(run, 20):
        run.free(each)
    run.launch()


GROWTH = {
    "each round": (lambda run: leak(run, 20), [(1, 20 * MIB, MIB)]),
    "five rounds": (lambda run: leak(run, 5), [(1, 5 * MIB, MIB)]),
    "a long run": (lambda run: leak(run, 1000), [(1, 1000 * MIB, MIB)]),
    "each tenth round": (lambda run: leak(run, 100, every=10), [(1, 10 * MIB, MIB // 10)]),
    "one block that gets larger": (
        lambda run: leak(run, 20, keep=1, size=lambda n: (n + 1) * MIB),
        [(1, 20 * MIB, MIB)],
    ),
    "freed once the loop is over": (freed_at_the_end, [(1, 20 * MIB, MIB)]),
    "an evaluation follows": (
        lambda run: (leak(run, 20), run.launch(times=40)),
        [(1, 20 * MIB, MIB)],
    ),
    "ten calls of a model": (forwards, [(50, 40 * MIB, 4 * MIB)]),
    "the last eight are kept": (lambda run: leak(run, 20, keep=8), []),
    "the last 700 are kept": (lambda run: leak(run, 1000, keep=700), []),
    "cleared in each epoch": (each_epoch, []),
    "tables that are made once": (tables_first, []),
    "the layers of one call of a model": (one_forward, []),
}


@pytest.mark.parametrize("name", GROWTH)
def test_what_grows(name, tmp_path):
    program, wanted = GROWTH[name]
    program(run := Run())
    found = rows(run.report(tmp_path)["growth"], "bytes_per_round")
    assert found == [pytest.approx(each, rel=0.1) for each in wanted]


def test_sizes_that_vary_at_random_are_no_growth(tmp_path):
    rng, run = random.Random(0), Run()
    for rounds in (8, 12, 40, 300):
        held = {}
        for _ in range(rounds):
            for line in range(1, 70):
                made = run.malloc(line, rng.randint(1, 999) << 10)
                run.free(held.get(line, 0))
                held[line] = made
        assert run.report(tmp_path)["growth"] == []
        run = Run()


@pytest.mark.parametrize("frees", [True, False])
def test_the_drivers_pool_grows_where_it_keeps_what_is_freed(frees, tmp_path):
    run = Run()
    for number in range(1, 13):
        run.add(e.Allocate(1, "device", at := number << 30, MIB, 1), e.PoolSize(9, number * MIB, 0))
        run.launch(at)
        run.add(*[e.Free(2, at, 1)] * frees)
    assert rows(run.report(tmp_path)["growth"], "kept") == [(1, 12 * MIB, 12 * MIB * frees)]


def test_a_pool_that_creeps_up_under_a_large_program_is_no_growth(tmp_path):
    (run := Run()).malloc(3, 3200 * MIB)
    for number in range(1, 9):
        run.add(e.Allocate(1, "device", 1 << 30, MIB, 1), e.PoolSize(9, number * 32 * MIB, 0))
        run.launch(1 << 30)
        run.add(e.Free(2, 1 << 30, 1))
    assert run.report(tmp_path)["growth"] == []


def test_a_list_that_one_line_builds_is_no_growth(tmp_path):
    run = Run(text="tables = [make() for _ in range(20)]")
    for _ in range(20):
        run.launch(run.malloc(1))
    assert run.report(tmp_path)["growth"] == []


@pytest.mark.parametrize(("limit", "code"), [("0", 1), ("19 MiB", 1), ("20MiB", 0), ("1.5G", 0)])
def test_the_gate_holds_for_each_rank(limit, code, tmp_path):
    first, second = Run(rank=0), Run(rank=1)
    first.malloc(2, 99 * MIB)
    leak(second, 20)
    outcome = memory(first.saved(tmp_path, second), tmp_path, "--max-growth", limit)
    assert (outcome.code, "over the limit" in outcome.output) == (code, bool(code))
    assert (outcome.report["peak"]["rank"], outcome.report["growth"][0]["rank"]) == (0, 1)
    assert "for 20 rounds on GPU 0 of rank 1" in outcome.output


def idle_across_two_peaks(run, *between):
    run.launch(early := run.malloc(1, 8 * MIB), (early + MIB, 7 * MIB, 1, 0), line=2)
    run.launch(times=10)
    run.add(*between)
    run.free(run.malloc(3, 10 * MIB))
    run.free(early)
    run.free(run.malloc(4, 15 * MIB))


def test_what_is_saved_stops_at_the_next_highest_peak(tmp_path):
    idle_across_two_peaks(run := Run())
    report = run.report(tmp_path)
    assert rows(report["idle"], "saves", "used_at") == [
        (1, 8 * MIB, 3 * MIB, {"file": "a.py", "line": 2})
    ]
    assert rows(report["untouched"], "saves") == [(4, 15 * MIB, 0), (3, 10 * MIB, 3 * MIB)]


@pytest.mark.parametrize(
    "between",
    [e.Unjudged(5, "not patched"), e.Written(1 << 40, 8 * MIB, True), e.Window(False)],
    ids=["a kernel that was not measured", "an export", "the end of a window"],
)
def test_what_may_have_been_touched_unseen_is_no_waste(between, tmp_path):
    idle_across_two_peaks(run := Run(), between)
    outcome = memory(run.saved(tmp_path), tmp_path)
    assert outcome.report["idle"] == [] and outcome.report["peak"]["unjudged"] >= 8 * MIB
    assert "is unjudged" in outcome.output


def test_rows_that_lie_on_both_sides_of_a_block_are_no_use_of_it(tmp_path):
    run = Run()
    first, between, last = (run.malloc(line) for line in (1, 2, 3))
    run.launch(between)
    run.launch(times=10)
    run.free(run.malloc(4))
    run.launch((first, MIB, 2, last - first))
    idle = [(row["line"], row["when"].split()[0]) for row in run.report(tmp_path)["idle"]]
    assert sorted(idle) == [(1, "before"), (2, "after"), (3, "before")]


def test_a_graphs_allocation_has_its_own_line_after_one_launch(tmp_path):
    run, at = Run(), 1 << 30
    announced, own = (e.Allocate(line, "device", at, MIB, 1, of_graph=True) for line in (9, 2))
    run.add(
        e.CreateGraph(1, [[], [0]]), e.LaunchGraph(1, 1, 9), announced, e.Node(0), own, e.Node(1)
    )
    run.launch(at)
    run.add(e.EndGraph(), e.Work(5, 1, "kernel", 0, [e.Access("read", ((at, 8, 1, 0),))], 0))
    assert rows(run.report(tmp_path)["peak"]["held"]) == [(2, MIB)]
    assert verdict(check(run.saved(tmp_path), tmp_path).report) == []


def test_users_text_stays_text_and_the_page_loads_nothing(tmp_path):
    text = '"><img src=x onerror=alert(1)>\x1b[2J'
    leak(run := Run(text=text), 20)
    outcome = memory(run.saved(tmp_path), tmp_path, "--html", tmp_path / "page.html", "--stacks")
    page = Page(tmp_path / "page.html")
    assert text in page.text and "a.py:1 main" in page.text and "\x1b" not in outcome.output
    assert "polygon" in page.tags and not {"src", "href", "onerror"} & page.attributes


def test_outputs_replace_only_earlier_reports_and_never_stay_stale(tmp_path):
    leak(run := Run(), 5)
    good, notes = run.saved(tmp_path), write(tmp_path, "mine", "notes.html")
    files = "--json", "m.json", "--html", "m.html"
    assert [cli("memory", good, *files, cwd=tmp_path).code for _ in range(2)] == [0, 0]
    assert cli("memory", good, "--html", notes).code == 2 and notes.read_text() == "mine"
    outcome = cli("memory", notes, *files, cwd=tmp_path)
    assert outcome.code == 2 and "it is not a recording" in outcome.output
    assert set(json.loads((tmp_path / "m.json").read_text())) == {"format", "command", "error"}
    assert "not a recording" in (tmp_path / "m.html").read_text()


@pytest.mark.parametrize("limit", ["much", "-1", "5s", ""])
def test_a_bad_limit_is_refused(limit, tmp_path):
    outcome = memory(Run().saved(tmp_path), tmp_path, "--max-growth", limit)
    assert outcome.code == 2 and "write a size" in outcome.output


def test_a_recording_with_no_allocation_is_no_pass(tmp_path):
    outcome = memory(Run().saved(tmp_path), tmp_path, "--max-growth", 0, "--html", tmp_path / "p")
    assert (outcome.code, outcome.output) == (5, "the recording has no allocation\n")


def test_a_cut_recording_is_read_up_to_the_cut(tmp_path):
    leak(run := Run(), 20)
    outcome = memory(saved([START, e.Events(0, run.events)], tmp_path), tmp_path)
    assert outcome.report["cut"] and outcome.report["growth"] and "cut short" in outcome.output


ENDS = {
    "an error code": ("sys.exit(1)", True),
    "an abort": ("os.abort()", True),
    "its exception, after a checkpoint": ("launch(s); raise RuntimeError('out of memory')", True),
    "a library's error": ("raise RuntimeError('CUDNN_STATUS_INTERNAL_ERROR')", True),
    "success": ("pass", False),
    "an error after more work": ("empty(64); launch(s); sys.exit(1)", False),
    "another exception": ("raise ValueError", False),
    "a signal": ("os.kill(os.getpid(), signal.SIGTERM)", False),
}


@pytest.mark.parametrize("name", ENDS)
def test_a_failed_allocation_is_a_finding_if_the_process_ends_with_it(name, record):
    end, found = ENDS[name]
    outcome = record(f"empty(900 * MIB)\nfail_to_allocate(200 * MIB)\n{end}")
    assert verdict(outcome.report) == ["out-of-memory 4"] * found
    if found:
        (finding,) = outcome.report["findings"]
        assert finding["message"].startswith("a request for 200 MiB on GPU 0 failed, with 900 MiB")
        assert finding["message"].endswith("the GPU has 3 MiB of 1 GiB free")
        assert (finding["related"][0]["role"], finding["related"][0]["line"]) == ("holds", 3)


def test_an_allocation_that_fails_outside_a_window_is_found(record):
    text = "empty(900 * MIB)\nfail_to_allocate(200 * MIB); sys.exit(1)"
    outcome = record(text, "--capture-range", "profiler")
    assert (
        verdict(outcome.report) == ["out-of-memory 4"] and "holds   program.py:3" in outcome.output
    )


def test_a_gpu_with_no_room_for_a_context(tmp_path):
    run = Run()
    run.add(e.Caller(1, 0, 0), e.OutOfMemory(1, "", 0, 0, False, 0, 0), e.Exit(""))
    made = run.saved(tmp_path)
    (finding,) = check(made, tmp_path).report["findings"]
    assert "nvidia-smi" in finding["hint"] and "GPU 0" not in finding["message"]
    assert finding["hint"] in memory(made, tmp_path, "--html", tmp_path / "page.html").output


def test_a_leak_after_the_only_window_is_said_to_be_unwatched(environment, tmp_path):
    text = """
        from stand_in import *
        any_call("cuProfilerStart"); s = stream()
        for _ in range(9): launch(s, writes(a := empty(64))); release(a)
        any_call("cuProfilerStop")
        for _ in range(20): launch(s); empty(MIB)
    """
    options = "--capture-range", "profiler", "--save", "r.rec"
    program = sys.executable, write(tmp_path, text, "program.py")
    cli("record", *options, "--", *program, env=environment, cwd=tmp_path)
    assert "only the windows were watched" in memory(tmp_path / "r.rec", tmp_path).output
