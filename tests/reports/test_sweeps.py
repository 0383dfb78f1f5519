from workbench.reports.sweeps import Sweep, sweep_lines, sweeps, transfer_lines


def case(rate, *, size=8, kind=None, line=1, **params):
    timed = {"seconds": 1 / rate, "gb_per_s": rate, "timer": "event"} if rate else {}
    return {
        "name": "Copy",
        "file": "a.yaml",
        "line": line,
        "params": params,
        "status": "failed" if kind else "passed",
        "finding": kind and {"kind": kind},
        "steps": [{"op": "copy", "line": 5, "metrics": {"bytes": size, **timed}}],
    }


def test_two_axes_are_a_grid_with_the_longer_one_down_the_side():
    cases = [case(10, pad=0, tile=8), case(2000, pad=0, tile=16), case(30, pad=0, tile=32)]
    cases.append(case(1.5, pad=1, tile=16))
    series = {"pad=0": [10, 2000, 30], "pad=1": [None, 1.5, None]}
    assert sweeps(cases) == [Sweep("Copy: copy, line 5", "tile", ["8", "16", "32"], series, "GB/s")]
    assert sweep_lines(cases)[1:] == [
        "Copy: copy, line 5 (GB/s)",
        "  tile    pad=0  pad=1",
        "  8        10.0      -",
        "  16    2,000.0    1.5",
        "  32       30.0      -",
    ]


def test_a_sweep_is_in_seconds_unless_every_case_moves_bytes():
    (sweep,) = sweeps([case(4, how="copy"), case(8, size=0, how="remap")])
    assert (sweep.unit, sweep.series) == ("seconds", {"copy": [0.25, 0.125]})


def test_a_slow_case_counts_and_a_wrong_one_does_not():
    (sweep,) = sweeps([case(1, n=1), case(2, n=2, kind="too-slow"), case(3, n=3, kind="mismatch")])
    assert sweep.labels == ["1", "2"]


def test_no_sweep_comes_of_untimed_cases_or_of_separate_scenarios():
    assert not sweeps([case(None, n=1), case(None, n=2)])
    assert not sweeps([case(1, n=1), case(2, line=20, n=2)])


def test_transfers_show_their_rates_totals_and_skips():
    def entry(line, name, size, **rest):
        return {"line": line, "name": name, "bytes": size, **rest}

    timed, skipped = {"seconds": 1e-3, "gb_per_s": 50}, {"skipped": "no device 1"}
    metrics = {
        "transfers": [
            entry(1, "up", 1024, **timed),
            entry(1, "down", 1024, **timed, timer="wall"),
            entry(2, "far", 1024, **skipped),
        ],
        "totals": [entry(1, "", 2048, **timed), entry(2, "", 1024, **skipped)],
    }
    assert [" ".join(line.split()) for line in transfer_lines(metrics)] == [
        "1 up 1 KiB 50.0 GB/s 1 ms",
        "1 down 1 KiB 50.0 GB/s 1 ms wall timer",
        "1 total 2 KiB 50.0 GB/s 1 ms",
        "2 far 1 KiB skipped: no device 1",
    ]
    assert transfer_lines({"transfers": 3}) == []
