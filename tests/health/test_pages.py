"""`--html`, `--prometheus`, and the odd node out."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nodes import accept, in_process, node
from pages import Page
from support import ROOT, cli, cli_run, write

NAME = '<script>alert(1)</script>"} 1\nworkbench_fake 1 \\ &amp; {{ 7 * 7 }} é'
SHOWN = NAME.replace("\n", "\\n")


def metrics(path):
    families = text_string_to_metric_families(path.read_text())
    return [sample for family in families for sample in family.samples]


def values(path, name, **labels):
    found = (each for each in metrics(path) if each.name == f"workbench_{name}")
    return [each.value for each in found if labels.items() <= each.labels.items()]


def test_users_text_stays_text(tmp_path):
    steps = [{"alloc": {"name": "a", "size": 4096}}, {"fill": "a", "measure": True, "label": NAME}]
    steps.append({"check": {"of": "a", "dtype": "$v"}})
    scenario = {"name": NAME, "matrix": {"v": ["uint8", "<img src=x onerror=y>"]}, "steps": steps}
    path = write(tmp_path, json.dumps(scenario), "<a href='x'>.yaml")
    page, text = tmp_path / "page.html", tmp_path / "node.prom"
    args = ["--html", page, "--prometheus", text]
    assert cli_run(path, *args, backend="auto", env=node(tmp_path)).code == 1
    assert Page(page).is_inert() and "svg" in Page(page).tags
    assert f"{SHOWN} [v=<img src=x onerror=y>]" in Page(page).text
    assert "workbench_fake" not in {sample.name for sample in metrics(text)}
    assert values(text, "case_status", case=f"{SHOWN} [v=uint8]", file=str(path)) == [1]
    assert len(values(text, "step_seconds", step=NAME)) == 2
    report = tmp_path / "report.json"
    assert in_process("compare", report, report, "--html", page).code == 0
    assert Page(page).is_inert() and SHOWN in Page(page).text


def test_both_hold_the_verdicts_and_invent_no_reading(tmp_path):
    env = node(tmp_path, gpus=2, now={0: {"errors": {"Ecc": 999}}}, later={1: {"xid": 48}})
    page, text = tmp_path / "page.html", tmp_path / "node.prom"
    assert accept(env, "--html", page, "--prometheus", text, "--tag", "bandwidth").code == 1
    for part in ("1 GPU bad", "1 GPU not judged", "Xid 48", "Temperature", "by size", "latency"):
        assert part in Page(page).text
    for part in (
        "Next: look up the event",
        "Ran: health (3 cases), bandwidth (6 cases)",
        "failed: Unk",
    ):
        assert part in Page(page).text
    assert [values(text, "verdict", device=device) for device in "01"] == [[0, 0, 1], [0, 1, 0]]
    assert values(text, "gpu_errors", counter="xids") == [0, 1]
    assert values(text, "gpu_errors", counter="ecc_corrected", device="0") == []
    assert values(text, "step_bytes_per_second", transfer="0 to 1") == [pytest.approx(186e9, 0.01)]


def test_a_run_that_cannot_start_leaves_no_old_verdict(tmp_path):
    page, text = tmp_path / "page.html", tmp_path / "node.prom"
    args = ["--html", page, "--prometheus", text, "--tag", "health"]
    assert accept(node(tmp_path), *args).code == 0 and values(text, "verdict", verdict="good") == [
        1
    ]
    with text.open() as reader:  # one that has the file open goes on seeing all of the old one
        assert cli("accept", *args, "--set", "no_such=1").code == 2
        assert 'verdict="good"} 1.0' in reader.read()
    assert values(text, "verdict") == [0, 0, 1] and "no_such" in Page(page).text


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Makes the reports of three nodes, of which the last is as given."""

    def report(folder, **given):
        options = ["--tag", "bandwidth", "--set", "ignore=pcie", "--set", "pcie_width=8"]
        return accept(node(folder, gpus=2, **given), *options).path.read_text()

    usual = report(tmp_path_factory.mktemp("usual"))
    host = json.loads(usual)["machines"][0]["host"]

    def make(folder, **odd):
        texts = {"alpha": usual, "beta": usual, "gamma": report(folder, **odd)}
        return [
            write(folder, text.replace(f'"{host}"', f'"{name}"'), f"{name}.json")
            for name, text in texts.items()
        ]

    return make


def test_compare_names_the_odd_node_out(fleet, tmp_path):
    paths, page = fleet(tmp_path, driver="570.9", now={1: {"vbios": "95.0"}}), tmp_path / "c.html"
    outcome = in_process("compare", *paths, "--html", page)
    assert outcome.code == 0 and "0 regressions, 2 odd" in outcome.output
    assert (
        "ODD        driver (node gamma)\n           570.9, against 580.95.05 on 4" in outcome.output
    )
    assert "ODD        vbios (node gamma, device 1)\n           95.0, against" in outcome.output
    assert "570.9, against 580.95.05 on 4 other GPUs" in Page(page).text
    assert "2 odd" not in in_process("compare", *paths[:2]).output


def test_a_fleet_of_reports_shows_its_slow_node_wherever_it_stands(fleet, tmp_path):
    paths = fleet(tmp_path, speed=0.85, link_speed=0.8)[::-1]
    outcome = in_process("compare", "--fleet", *paths)
    assert outcome.code == 1 and "Memory bandwidth (node gamma, device 0)" in outcome.output
    # The link may vary by more, and the sizes are only plotted, unless a tolerance is given.
    assert not [name for name in ("node alpha", "Host link", "by size") if name in outcome.output]
    assert "Host link" in in_process("compare", "--fleet", *paths, "--tolerance", "5%").output
    assert in_process("compare", "--fleet", *paths, paths[0]).code == 2


def test_a_narrower_link_is_a_regression(fleet, tmp_path):
    outcome = in_process("compare", *fleet(tmp_path, now={0: {"width": 8}}))
    assert outcome.code == 1 and "REGRESSED  pcie_width (node gamma, device 0)" in outcome.output


@pytest.mark.parametrize(
    "sample", sorted((ROOT / "tests/samples").glob("report-*.json")), ids=lambda p: p.stem
)
def test_stored_reports_make_a_page(sample, tmp_path):
    outcome = in_process("compare", sample, sample, "--html", tmp_path / "page.html")
    assert outcome.code in (0, 1), outcome.output
    assert json.loads(sample.read_text())["cases"][0]["name"] in Page(tmp_path / "page.html").text


def test_a_stored_burn_in_keeps_its_verdict_and_plots(tmp_path):
    sample = ROOT / "tests/samples/report-format-1-burn-in.json"
    assert in_process("compare", sample, sample, "--html", tmp_path / "page.html").code == 0
    for part in ("good", "passed 16 cases in", "Power", "Speed over the rounds", "pcie_width"):
        assert part in Page(tmp_path / "page.html").text


def test_compare_spares_its_input_and_names_damage(tmp_path):
    path = write(tmp_path, (ROOT / "tests/samples/report-format-1.json").read_text(), "report.json")
    report = json.loads(path.read_text())
    assert in_process("compare", path, path, "--html", path).code == 2
    assert json.loads(path.read_text()) == report
    path.write_text(json.dumps(report | {"telemetry": [3]}))
    outcome = in_process("compare", path, path)
    assert outcome.code == 2 and "is damaged" in outcome.output
