"""What the real shim and the real patch make of each of the driver's calls.

A program begins on line 3. It has the streams `s` and `t`, the device buffers `a` and `b`, and the
pinned buffer `host`.
"""

import shlex

import pytest

from checking import check, saved
from standing_in import script, verdict
from support import cli
from workbench.trace import events, file

RACE = ["stream-race 3 4"]
WRITE, READ = "launch(s, writes(a))", "launch(t, reads(a))"
FLAGS, UNWATCHED = ["unjudged flags"], ["unjudged cpu unwatched"]
UNFINISHED = "unjudged unfinished"

WORK = {
    "two kernels": (f"{WRITE}\n{READ}", RACE),
    "two readers": (f"launch(s, reads(a))\n{READ}", []),
    "neighbouring bytes": (f"{WRITE}\nlaunch(t, writes(a + 64))", []),
    "the last word of a long run": (
        "launch(s, writes(a, 4096))\nlaunch(t, reads(a + 4092, 4))",
        RACE,
    ),
    "an event": (f"{WRITE}; order(s, t)\n{READ}", []),
    "an early event": (f"order(s, t); {WRITE}\n{READ}", RACE),
    "a stream sync": (f"{WRITE}; wait(s)\n{READ}", []),
    "an event sync": (f"{WRITE}; record(e := event(), s); wait_for_event(e)\n{READ}", []),
    "a device sync": (f"{WRITE}; wait_for_device()\n{READ}", []),
    "a blocking stream": ("launch(0, writes(a))\nlaunch(stream(True), reads(a))", []),
    "a fill": (f"fill(a, 4, s)\n{READ}", RACE),
    "a discard": (f"discard(a, 4, s)\n{READ}", RACE),
    "two atomics": ("launch(s, adds(a))\nlaunch(t, adds(a))", []),
    "atomics of a block": ("launch(s, adds_in_block(a))\nlaunch(t, adds_in_block(a))", RACE),
    "a kernel in pinned memory": (
        "launch(s, writes(host), given=tensor_map(address(host), 4))\nhost[0]",
        RACE,
    ),
    "green contexts": (
        "launch(0, writes(a)); driver.enter_green_context()\nlaunch(0, reads(a))",
        RACE,
    ),
    "one green context": (
        "driver.enter_green_context(); launch(0, writes(a))\nlaunch(0, reads(a))",
        [],
    ),
    "an unknown call": ("any_call('cuGraphAddNode_v9')", ["unjudged unknown call"]),
    "an unknown attribute": ("launch(s, attribute=(99, 0))", ["unjudged unknown attribute"]),
    "a late sync": (
        f"""import threading; held, go = hold_next_sync()
            (waiter := threading.Thread(target=wait, args=[s])).start(); held()
            launch(s, writes(a)); go(); waiter.join()
            {READ}""",
        ["stream-race 5 6"],
    ),
    "a sync that is under way": (
        f"""import threading; held, go = hold_next_sync(); {WRITE}
            (waiter := threading.Thread(target=wait, args=[s])).start(); held()
            launch(s, writes(b)); go(); waiter.join()
            {READ}""",
        [],
    ),
}

FLAGGED = {
    "a flag": (f"launch(s, writes(a), signals(b))\nlaunch(t, polls(b)); {READ}", FLAGS),
    "a flag that is set too early": (
        f"launch(s, signals(b)); {WRITE}\nlaunch(t, polls(b)); {READ}",
        RACE + FLAGS,
    ),
    "an atomic that is waited for": (
        f"launch(s, writes(a), adds(b))\nlaunch(t, adds(b), kernel='spins'); {READ}",
        FLAGS,
    ),
    "an atomic whose result is not used": (
        f"launch(s, writes(a), adds(b))\nlaunch(t, adds(b), kernel='counts'); {READ}",
        RACE,
    ),
    "a sum that is read": (
        f"launch(s, adds(a), kernel='spins')\nlaunch(t, adds(a), kernel='spins'); {READ}",
        RACE,
    ),
    "a mark that nobody reads": (
        f"launch(s, writes(a), signals(host), given=tensor_map(address(host), 4))\n{READ}",
        RACE,
    ),
}

EARLY = "launch(s, reads(a), attribute=(EARLY, 1), kernel='{}')"
RECORDS = "e = event(); launch(s, writes(a), attribute=({}, e)); wait_event(t, e)"
PROGRAMMATIC = {
    "no grid wait": (f"{WRITE}\n{EARLY.format('plain')}", RACE),
    "a grid wait": (f"{WRITE}\n{EARLY.format('waits_first')}", []),
    "a late grid wait": (
        f"{WRITE}\n{EARLY.format('waits_later')}",
        ["unjudged programmatic launch"],
    ),
    "an event at the start": (
        f"{RECORDS.format('START_EVENT')}\nlaunch(t, reads(a), kernel='waits_first')",
        RACE,
    ),
    "an event at the trigger": (f"{RECORDS.format('TRIGGER_EVENT')}\n{READ}", RACE),
    "an event at the trigger and a grid wait": (
        f"{RECORDS.format('TRIGGER_EVENT')}\nlaunch(t, reads(a), kernel='waits_first')",
        [],
    ),
}

COPIES = {
    "a batch has no order": ("batch(s, (b, a, 8), (a + 64, b, 8))", ["stream-race 3 3"]),
    "two batches": ("batch(s, (b, a, 8))\nbatch(s, (a + 64, b, 8))", []),
    "a batch does not wait": (
        "batch(s, (memoryview(bytearray(8)), a, 8))\nlaunch(t, writes(a))",
        RACE,
    ),
    "a copy to pageable memory waits": (
        "copy(memoryview(bytearray(8)), a, 8, s)\nlaunch(t, writes(a))",
        [],
    ),
    "a source that is read later": ("batch(s, (a, host, 8))\nhost[0] = 1", RACE),
    "a source that is read at once": ("batch(s, (a, host, 8), order=DURING_CALL)\nhost[0] = 1", []),
    "a copy within the device": (f"copy(a, b, 8, blocking=True)\n{READ}", RACE),
    "SYNC_MEMOPS": (f"sync_memops(a); copy(a, b, 8, blocking=True)\n{READ}", []),
}

BESIDE_MAP = ["unjudged tensor map", "unjudged tensor map race"]
MEMORY = {
    "a free before the module loads": (f"release(a)\n{READ}", ["use-after-free 3 4"]),
    "a free long ago": (
        f"release(a); [release(allocate(8)) for _ in range(5000)]\n{READ}",
        ["use-after-free 3 4"],
    ),
    "a copy from freed pinned memory": (
        "release(host)\ncopy(a, host, 8, s)",
        ["use-after-free 3 4"],
    ),
    "past the end": ("launch(s, reads(b + 4096))", ["out-of-bounds 3"]),
    "a module's variable": ("launch(s, writes(VARIABLE))\nlaunch(t, reads(VARIABLE))", RACE),
    "mapped host memory": ("upload(m := view(mapped(1, True), 64), s)\nm[0] = 1", RACE),
    "a tensor over two mappings": (
        """m = mapped(2); fill(m, 4 * MIB, s); order(s, t)
           launch(s, loads_tile, given=tensor_map(m, 4 * MIB))
           launch(t, writes(m + 3 * MIB))""",
        ["stream-race 4 5"],
    ),
    "a store through a tensor map": (
        f"launch(s, kernel='stores_tile', given=tensor_map(a, 64))\n{READ}",
        RACE,
    ),
    "a map that is no argument": ("launch(s, kernel='stores_tile')", ["unjudged tensor map"]),
    "work after such a store": (f"launch(s, kernel='stores_tile')\n{READ}", BESIDE_MAP),
    "work before such a store": (f"{READ}\nlaunch(s, kernel='stores_tile')", BESIDE_MAP),
    "work that waits for such a store": (
        f"launch(s, kernel='stores_tile'); order(s, t); {READ}",
        BESIDE_MAP[:1],
    ),
    "a map of an unknown type": (
        "launch(s, loads_tile, given=tensor_map(a, 64, element=11))",
        ["unjudged tensor map"],
    ),
}

FAULTS = {
    "a wild pointer": (f"{WRITE}\nlaunch(s, writes(8))\n{WRITE}", ["kernel-fault 4", UNFINISHED]),
    "an assert": (
        f"{WRITE}\nlaunch(s, reads(a), error=710)\n{WRITE}",
        ["kernel-fault 4", UNFINISHED],
    ),
    "a misaligned address": (f"{WRITE}\nlaunch(s, reads(a + 2))", ["kernel-fault 4", UNFINISHED]),
    "a large buffer that is freed": (
        "release(large := allocate(4 * MIB))\nlaunch(s, reads(large))",
        ["use-after-free 3 4", UNFINISHED],
    ),
    "far past the end": (
        "large = allocate(4 * MIB); launch(s, reads(large + 4 * MIB))",
        ["out-of-bounds 3", UNFINISHED],
    ),
    "a race before a fault": (
        f"{WRITE}\n{READ}\nlaunch(t, error=719); wait(t)",
        ["kernel-fault 5", *RACE, UNFINISHED],
    ),
}

FIRST, RUN = "g = graph(); n = add_kernel(g, writes(a))", "launch_graph(instantiate(g), s)"
SECOND = "add_kernel(g, reads(a), after=n, {})"
GRAPHS = {
    "no edge": (f"{FIRST}\nadd_kernel(g, reads(a)); {RUN}", RACE),
    "an edge": (f"{FIRST}\n{SECOND.format('')}; {RUN}", []),
    "the launch-order port": (f"{FIRST}\n{SECOND.format('port=2')}; {RUN}", RACE),
    "a programmatic edge": (f"{FIRST}\n{SECOND.format('port=1, programmatic=True')}; {RUN}", RACE),
    "a programmatic edge and a grid wait": (
        FIRST
        + "\n"
        + SECOND.format("port=1, programmatic=True, kernel='waits_first'")
        + f"; {RUN}",
        [],
    ),
    "an unknown port": (
        f"{FIRST}\n{SECOND.format('port=7')}; {RUN}",
        ["unjudged unknown attribute"],
    ),
    "work beside a graph": (f"{FIRST}; {RUN}\n{READ}", RACE),
    "a destroyed source": (
        f"{FIRST}\nadd_kernel(g, reads(a)); x = instantiate(g); destroy(g); launch_graph(x, s)",
        RACE,
    ),
    "a body that runs": (
        f"""g = graph(); add_kernel(body := add_conditional(g), reads(b)); add_copy(body, a, b, 8)
            {RUN}; {READ}""",
        RACE,
    ),
    "a body that may not run": (
        f"g = graph(); add_copy(add_conditional(g, 'cuGraphAddNode_v3'), a, b, 8)\n{RUN}; {READ}",
        ["unjudged conditional node"],
    ),
    "an update in another order": (
        """g = graph(); add_edge(add_copy(g, a, b, 8), add_copy(g, b + 64, a, 8))
            h = graph(); then = add_copy(h, b + 128, a + 64, 8)
            add_edge(add_copy(h, a + 64, b, 8), then)
            update(x := instantiate(g), h); launch_graph(x, s); launch(t, reads(b + 128))""",
        ["stream-race 4 6"],
    ),
    "a host node": (
        f"""g = graph(); add_copy(g, host, a, 8)
            add_host(g, f := HostFunction(lambda _: host[0]))
            {RUN}; wait(s)""",
        RACE,
    ),
    "a host node that signals": (
        f"""import threading; g, landed = graph(), threading.Event()
            f = HostFunction(lambda _: landed.set())
            add_edge(add_copy(g, host, a, 8), add_host(g, f))
            {RUN}; landed.wait(); host[0]; wait(s)""",
        [],
    ),
}

BESIDE = "download(host[:64], s); libc = ctypes.CDLL(None); n = ctypes.c_size_t"
ZERO = "os.open('/dev/zero', 0)"
CPU = {
    "a read that starts before the range": (
        "upload(host[16:], s)\nopen('/dev/zero', 'rb', 0).readinto(host)",
        RACE,
    ),
    "a short read": (
        """upload(host[16:], s); r, w = os.pipe(); os.write(w, b'x')
           open(r, 'rb', 0).readinto(host)""",
        [],
    ),
    "an optimised pread": (
        f"{BESIDE}\nassert libc.__pread_chk({ZERO}, n(address(host[64:])), 8, 0, 8) == 8",
        [],
    ),
    "preadv2": (f"{BESIDE}\nassert os.preadv({ZERO}, [host[:8]], 0, os.RWF_HIPRI) == 8", RACE),
    "getrandom": (f"{BESIDE}\nassert libc.getrandom(n(address(host[64:])), 8, 0) == 8", []),
    "a raw system call": (
        f"{BESIDE}\nassert libc.syscall(0, {ZERO}, n(address(host[64:])), 8) == 8",
        UNWATCHED,
    ),
    "a semaphore": (
        f"""{BESIDE}; at = n(address(host[64:])); libc.sem_init(at, 0, 0)
            import threading; threading.Timer(0.05, libc.sem_post, [at]).start()
            assert libc.sem_wait(at) == 0""",
        UNWATCHED,
    ),
    "a mapping that is read-only": (
        """import mmap; m = view(address(memoryview(kept := mmap.mmap(-1, 8192))), 8192)
           ctypes.CDLL(None).mprotect(ctypes.c_size_t(address(m)), 8192, mmap.PROT_READ)
           host_register(m, 8192); upload(m, s); wait(s)
           assert f"{address(m) + 8192:x} r--" in open('/proc/self/maps').read()""",
        [],
    ),
    "a second line": (
        "download(host[:64], s)\nhost[0]\ndownload(host[:64], t)\nhost[1]",
        ["stream-race 3 4", "stream-race 3 5", "stream-race 5 6"],
    ),
}

ENDS = {
    ending: (f"{WRITE}\n{READ}; {ending}", RACE)
    for ending in (
        "os._exit(0)",
        "ctypes.CDLL(None)._Exit(0)",
        "ctypes.CDLL(None).quick_exit(0)",
        "os.execvp('true', ['true'])",
        "ctypes.CDLL(None).execlp(b'true', b'true', None)",
    )
}
CASES = WORK | FLAGGED | PROGRAMMATIC | COPIES | MEMORY | FAULTS | GRAPHS | CPU | ENDS


@pytest.fixture(scope="module")
def recordings(environment, tmp_path_factory):
    """One for each case. They are the processes of one run, since each run takes a second."""
    folder, commands = tmp_path_factory.mktemp("cases"), []
    for number, (text, _) in enumerate(CASES.values()):
        program = script(folder, "\n".join(map(str.strip, text.splitlines())), f"{number}.py")
        commands.append(f"timeout 60 {shlex.join(program)} || echo $? >{number}.failed")
    command = "record", "--save", "all.rec", "--", "sh", "-c", "\n".join(commands)
    outcome = cli(*command, env=environment, cwd=folder)
    assert not [path.name for path in folder.glob("*.failed")], outcome.output
    start, *middle, end = file.records(folder / "all.rec")
    middle = [each for each in middle if isinstance(each, events.Events)]
    assert len({each.process for each in middle}) == len(CASES)
    return {
        case: [start, *(each for each in middle if each.process == number), end]
        for number, case in enumerate(CASES)
    }


@pytest.mark.parametrize("case", CASES)
def test_the_verdict(case, recordings, tmp_path):
    outcome = check(saved(recordings[case], tmp_path), tmp_path)
    assert verdict(outcome.report) == CASES[case][1], outcome.output


def test_a_node_that_cannot_be_patched_does_not_hide_the_others(record):
    outcome = record("""
        load(); driver.load_unpatchable()
        with capture(s) as go: launch(s, writes(a)); launch(s, kernel="unpatched")
        go(); fill(a, 4, t)
    """)
    assert verdict(outcome.report) == ["stream-race 4 5", "unjudged not patched"]
