"""`workbench record` with the real shim, over a stand-in driver."""

import gzip
import json
import platform
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from checking import check
from standing_in import lines, script, verdict
from support import COMMAND, cli, write
from workbench.record import build

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


EARLY_READ = "download(host[:64], s)\nhost[5]\n"


def test_a_saved_recording_gives_the_same_report(record, tmp_path):
    outcome = record(EARLY_READ, "--save", "new/r.rec", name="größe 日本.py")
    assert (outcome.code, lines(outcome)) == (1, [[3, 4]])
    assert "größe 日本.py:4   host[5]" in outcome.output
    again = cli("check", "new/r.rec", "--json", "again.json", cwd=tmp_path)
    assert (again.code, again.output) == (1, outcome.output)
    assert json.loads((tmp_path / "again.json").read_text()) == outcome.report


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("upload(host, s)\nhost[5]", []),
        ("upload(host, s)\nhost[5] = 1", [[3, 4]]),
        ("download(host, s); wait(s)\nhost[5] = 1", []),
        ("download(host, s); wait(stream())\nhost[5000]", [[3, 4]]),
        ("download(host[:64], s)\nhost[64] = host[65]\nhost[63]", [[3, 5]]),
        ("download(host[:64], s)\nos.write(os.pipe()[1], host[64:])\nhost[63]", [[3, 5]]),
        ("download(host[:64], s)\nassert os.write(os.pipe()[1], host) == 8192", [[3, 4]]),
        ("upload(host, s)\nassert open('/dev/zero', 'rb', 0).readinto(host) == 8192", [[3, 4]]),
        ("download(host, s)\nif not os.fork(): host[1]; os._exit(0)\nassert not os.wait()[1]", []),
        ("download(host, s)\nsignal.pthread_sigmask(0, range(1, 32)); host[1]", [[3, 4]]),
        ("download(host, s)\nimport faulthandler; faulthandler.enable(); host[1]", [[3, 4]]),
    ],
)
def test_the_cpu_races_only_on_pending_bytes(text, found, record):
    outcome = record(text + "\nwait(s)")
    assert (lines(outcome), outcome.report["exit"]) == (found, 0), outcome.output
    assert (outcome.code, outcome.report["unjudged"]) == (bool(found), [])


@pytest.mark.parametrize(("other", "found"), [("s", []), ("stream()", [[6, 3]])])
def test_a_host_function_runs_in_its_streams_order(other, found, record):
    outcome = record(f"""
        download(host, s)

        @HostFunction
        def look(_): host[0]
        launch_host_function({other}, look); wait(s)
    """)
    assert [sorted(pair, reverse=True) for pair in lines(outcome)] == found, outcome.output


def test_a_neighbour_that_is_touched_too_often_is_unjudged(record):
    outcome = record("download(host[:64], s)\nfor _ in range(10**6): host[99]", "--strict")
    assert (outcome.code, lines(outcome)) == (1, [])
    assert "unjudged (1, first at program.py:3): the CPU's accesses" in outcome.output


def test_a_launch_that_nothing_is_known_of_is_no_pass(record):
    outcome = record("any_call('cuLaunchKernel')")
    assert [each["reason"] for each in outcome.report["unjudged"]] == ["not announced"]


@pytest.mark.parametrize("before", [[], ["CUDA_LAUNCH_BLOCKING=1"]])
def test_a_fault_is_a_finding_though_the_program_exits_with_0(before, record, tmp_path):
    program = script(tmp_path, "launch(s, reads(a))\nlaunch(s, writes(b + 64 * MIB))")
    outcome = record(["env", *before, *program])
    (finding,) = outcome.report["findings"]
    assert (outcome.code, outcome.report["exit"], lines(outcome)) == (1, 0, [[4]])
    fault = {"error": 700, "name": "CUDA_ERROR_ILLEGAL_ADDRESS", "address": 0x5000_0400_1000}
    assert (finding["fault"], finding["sites"][0]["kernel"]) == (fault, "plain")
    assert "past the end of the 4 KiB allocated at program.py:2" in outcome.output


def test_a_run_in_which_no_kernel_could_be_measured_is_no_pass(record):
    outcome = record("launch(s, writes(a))", env={"STAND_IN_NO_PATCH": "1"})
    assert (outcome.code, "no kernel could be measured" in outcome.output) == (5, True)


def test_a_profiler_is_turned_away_and_the_report_says_so(record):
    outcome = record("assert ctypes.CDLL(None).cuptiSubscribe() == 39\n" + EARLY_READ)
    assert (outcome.code, outcome.report["exit"], lines(outcome)) == (1, 0, [[4, 5]])
    assert "profiler got no GPU activity" in outcome.output


def test_a_program_that_cannot_be_recorded_is_stopped_at_once(record, tmp_path):
    python = " ".join(script(tmp_path, "signal.pause()"))
    outcome = record(["sh", "-c", f"{python}; sleep 999"], env={"STAND_IN_TAKEN": "1"})
    assert outcome.code == 3


def test_one_process_with_another_tool_costs_only_that_process(record, tmp_path):
    python = " ".join(script(tmp_path, EARLY_READ + "import time; time.sleep(0.2)"))
    outcome = record(["sh", "-c", f"{python}; STAND_IN_TAKEN=1 {python}"])
    assert verdict(outcome.report) == ["stream-race 3 4", "unjudged other tool"]


@pytest.mark.parametrize(("asked", "given"), [("1", 8), ("16", 16)])
def test_the_driver_keeps_enough_hardware_queues(asked, given, record):
    text = """
        libc = ctypes.CDLL(None)
        libc.getenv.restype = ctypes.c_char_p
        print(driver.connections(), libc.getenv(b"CUDA_DEVICE_MAX_CONNECTIONS").decode())
    """
    outcome = record(text, env={"CUDA_DEVICE_MAX_CONNECTIONS": asked})
    assert outcome.output.startswith(f"{given} {asked}\n")


def test_a_suppressed_access_by_the_cpu_hides_no_later_one(record, tmp_path):
    known = write(tmp_path, "- {kind: stream-race, at: 'program.py:4', reason: a}", "known.yaml")
    outcome = record(EARLY_READ + "host[6]", "--suppress", known)
    assert verdict(outcome.report) == ["stream-race 3 5"]
    outcome = record("download(host, s)\nbytes(host[::2])\nhost[6]", "--suppress", known)
    assert verdict(outcome.report) == ["unjudged cpu unwatched"]


def test_the_programs_own_crash_handler_still_runs(record):
    outcome = record(EARLY_READ + "import faulthandler; faulthandler.enable(); ctypes.string_at(8)")
    assert (outcome.code, outcome.report["exit"], lines(outcome)) == (1, -11, [[3, 4]])
    # The finding may be printed in the middle of the handler's line.
    assert "Fatal Python error: " in outcome.output and "Segmentation fault" in outcome.output
    assert "the program was killed by SIGSEGV" in outcome.output


def test_processes_are_checked_apart_and_their_findings_are_counted_together(record, tmp_path):
    python = " ".join(script(tmp_path, EARLY_READ + "os.kill(os.getpid(), 9)"))
    outcome = record(["sh", "-c", f"{python} & {python}; wait"])
    assert [each["count"] for each in outcome.report["findings"]] == [2]


def test_the_program_keeps_its_input_output_and_arguments(environment, tmp_path):
    program = script(tmp_path, "print(sys.stdin.read(), sys.argv[1:]); sys.exit(7)")
    command = [*COMMAND, "record", *program, "--json", "-h"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, input=b"in", capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"in ['--json', '-h']\n")
    assert done.stderr == b"0 findings in 0 launches; the program exited with 7\n"


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 1)])
def test_a_signal_reaches_the_program_and_what_it_did_is_checked(
    number, code, environment, tmp_path
):
    handler = f"signal.signal({number}, lambda *_: sys.exit(print('handled')))"
    program = script(tmp_path, f"{EARLY_READ}{handler}; print(flush=True)\nwhile True: pass")
    with subprocess.Popen(
        [*COMMAND, "record", "--", *program],
        env=environment,
        cwd=tmp_path,
        start_new_session=True,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as running:
        running.stdout.readline()
        running.send_signal(number)
        output, report = running.communicate(timeout=60)
    assert (running.returncode, output) == (code, "handled\n")
    assert report.endswith("1 finding in 0 launches\n")


def test_a_full_disk_is_an_error_after_the_report(record):
    outcome = record("wait(s)", "--save", "/dev/full")
    assert outcome.code == 1
    assert outcome.output.endswith(
        "launches\nError: cannot write /dev/full: No space left on device\n"
    )


def test_a_file_that_the_program_writes_is_not_replaced(record, tmp_path):
    outcome = record(EARLY_READ + "open('model.pt', 'w').write('weights')", "--save", "model.pt")
    (kept,) = tmp_path.glob("model.pt.*")
    assert (tmp_path / "model.pt").read_text() == "weights"
    assert outcome.code == 1 and outcome.output.endswith(f"so the output is in {kept}\n")
    assert lines(check(kept, tmp_path)) == [[3, 4]]


def test_no_file_holds_an_argument(record, tmp_path):
    program = script(tmp_path, EARLY_READ)
    files = "--save", "x.rec", "--junit", "x.xml"
    outcome = record([*program, "--hf-token", "SECRET"], *files)
    assert outcome.report["program"] == program
    recording = gzip.decompress((tmp_path / "x.rec").read_bytes().partition(b"\n")[2])
    for content in (recording, (tmp_path / "x.xml").read_bytes()):
        assert b"program.py" in content and b"SECRET" not in content


@pytest.mark.parametrize("word", ["python p.py --hf-token SECRET", "HF_TOKEN=SECRET"])
def test_nor_does_the_error_for_a_command_that_cannot_start(word, record):
    error = record([word, "python"]).report["error"]
    assert "cannot run" in error and "SECRET" not in error


def test_a_green_report_does_not_outlive_a_kill(record, tmp_path):
    assert record("wait(s)", "--junit", "x.xml").code == 0
    outcome = record(["sh", "-c", "kill -9 $PPID"], "--junit", "x.xml")
    assert (outcome.code, list(outcome.report)) == (-9, ["format", "program", "error"])
    assert ElementTree.parse(tmp_path / "x.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(
    ("program", "code", "words"),
    [(["true"], 5, "made no CUDA call"), (["no-such-program"], 2, "cannot run no-such-program")],
)
def test_nothing_recorded_is_no_pass(program, code, words, record):
    outcome = record(program)
    assert (outcome.code, words in outcome.output) == (code, True)


@pytest.mark.parametrize(
    ("env", "fix"),
    [
        ({"STAND_IN_OLD": "1"}, "install 580 or later"),
        ({"STAND_IN_NO_GPU": "1"}, "check nvidia-smi"),
        ({"STAND_IN_TAKEN": "1"}, "if the program uses a profiler, run it without"),
        ({"CUDA_INJECTION64_PATH": "libnsys.so"}, "unset CUDA_INJECTION64_PATH"),
        ({"XDG_CACHE_HOME": "{}", "CXX": "no-such-compiler"}, "install g++"),
        ({"XDG_CACHE_HOME": "/dev/null"}, "set XDG_CACHE_HOME"),
    ],
)
def test_what_is_missing_gives_3_and_the_fix(env, fix, record, tmp_path):
    env = {name: value.format(tmp_path) for name, value in env.items()}
    outcome = record("wait(s)", "--save", "r.rec", env=env)
    assert (outcome.code, fix in outcome.output) == (3, True), outcome.output
    assert not list(tmp_path.glob("*.rec*")) and fix in outcome.report["error"]


def test_a_tool_that_takes_the_shims_place_gives_3(record):
    outcome = record(["env", "CUDA_INJECTION64_PATH=libnsys.so", "true"])
    assert (outcome.code, "(libnsys.so)" in outcome.output) == (3, True)


def test_the_patch_compiles_for_old_and_new_gpus(environment, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = build.patches(["sm_75", "sm_120"])
    for name in (b"on_access", b"on_tensor_load", b"on_malloc"):
        assert name in (folder / "patch-sm_75.cubin").read_bytes()
    assert b"workbench_drain" in (folder / "drain-sm_120.cubin").read_bytes()


def test_several_processes_give_one_report(record, tmp_path):
    rank = " ".join(script(tmp_path, EARLY_READ))
    outcome = record(["sh", "-c", f"{rank} & {rank} & {rank}; wait"], "--junit", "r.xml")
    assert (lines(outcome), outcome.report["findings"][0]["count"]) == ([[3, 4]], 3)
    assert len(ElementTree.parse(tmp_path / "r.xml").findall(".//failure")) == 1


def test_a_bad_suppression_file_stops_the_program_from_starting(record, tmp_path):
    bad = write(tmp_path, "- {kind: stream-race, at: '*'}", "known.yaml")
    outcome = record("open('ran', 'w')", "--suppress", bad)
    assert outcome.code == 2 and not (tmp_path / "ran").exists()


def test_a_race_is_still_found_when_no_more_lines_are_kept(record):
    """Each call comes through 40 new frames, which fills the table quickly."""
    endless = """
        code = compile("next(fresh)() if next(depth) % 40 else wait(s)", "made", "eval")
        depth = iter(range(1, 300_000))
        fresh = (type(upload)(code.replace(co_firstlineno=n), globals()) for n in range(280_000))
        for function in fresh:
            function()
        download(host[:64], s)
        host[5]
    """
    outcome = record(endless)
    assert outcome.code == 1, outcome.output
    assert lines(outcome) == [[None, None]]


def test_an_unmeasured_launch_still_orders_other_work(record):
    text = """
        fill(a, 64, s); launch(s, attribute=(START_EVENT, e := event())); wait_event(t, e)
        copy(b, a, 64, t)
        fill(b, 64, s)
    """
    assert verdict(record(text, "--calls-only").report) == [
        "stream-race 4 5",
        "unjudged calls only",
    ]
