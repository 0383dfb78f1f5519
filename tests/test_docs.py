"""The manual's examples work, its links lead somewhere, and it names all that is public.

A YAML block with top-level steps is a scenario. It must pass, unless the next block shows it
failing. A Python block that imports workbench is a plugin of its page, or else a program.
"""

import inspect
import json
import re
import shutil
import subprocess
import sys

import pytest

import workbench
from checking import reduced
from support import ROOT, cli, load, registry, results, write
from workbench import hooks
from workbench.backends.sim.driver import Simulator
from workbench.context.core import Core
from workbench.reports.wording import problems_text

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return FENCED.findall(page.read_text())


def scenarios():
    for page in PAGES:
        found = blocks(page)
        for at, (language, text) in enumerate(found):
            if language == "yaml" and re.search(r"^steps:", text, re.MULTILINE):
                after = (block for kind, block in found[at + 1 :] if kind != "sh")
                yield pytest.param(page, text, next(after, ""), id=f"{page.stem}-{at}")


def python(page, *, plugins):
    whole = re.compile(r"^(from|import) workbench\b", re.MULTILINE)
    found = [text for language, text in blocks(page) if language == "python" and whole.search(text)]
    return [text for text in found if ("@hookimpl" in text) == plugins]


@pytest.mark.parametrize(("page", "text", "after"), list(scenarios()))
def test_a_scenario_does_what_its_page_says(page, text, after, sim, tmp_path):
    sources = enumerate(python(page, plugins=True))
    plugins = tuple(write(tmp_path, source, f"plugin{n}.py") for n, source in sources)
    file = load(text, tmp_path, plugins)
    assert not file.problems, problems_text(file)
    failing = re.search(r"^FAIL +(\S+)(.|\n)*?(?=\n\n|\Z)", after, re.MULTILINE)
    write(tmp_path, "1 4 (G0->G0->G1)", "links.cfg")  # the reader's own file
    if failing or plugins:
        name = failing[1] if failing else "example.yaml"
        write(tmp_path, text, name)
        options = [word for plugin in plugins for word in ("--plugin", plugin)]
        outcome = cli("run", name, "--backend", "sim", "--json", "r.json", *options, cwd=tmp_path)
        assert outcome.code == bool(failing), outcome.output
        assert not failing or failing[0] in outcome.output
        cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    else:
        cases = results(sim, text, tmp_path)
    for case in cases:
        assert case["status"] == "passed" or (failing and case["status"] == "failed"), case
        assert failing or all(step["status"] == "passed" for step in case["steps"]), case


@pytest.mark.parametrize(
    "text",
    [pytest.param(text, id=page.stem) for page in PAGES for text in python(page, plugins=False)],
)
def test_a_program_runs(text, tmp_path):
    for name in re.findall(r'run\("(.+?)"', text):  # the reader's own file or folder
        write(tmp_path, "steps: [device.sync]", name if "." in name else f"{name}/own.yaml")
    shutil.copy(ROOT / "examples/prefetch/train.rec", tmp_path)
    done = subprocess.run(
        [sys.executable, "-c", text], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        name, _, section = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if section:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], link


def reference_entries():
    """The code in the first column of the reference's tables, where a name is explained."""
    reference = (ROOT / "docs" / "plugins.md").read_text().partition("## Reference")[2]
    cells = re.findall(r"^\| (.*?) \| ", reference, re.MULTILINE)
    return [code for cell in cells for code in re.findall(r"`([^`]+)`", cell)]


def public_members(thing, path):
    """Each method's parameters, and None for any other attribute, also in groups like `memory`."""
    for name in (name for name in dir(thing) if not name.startswith("_")):
        member = getattr(thing, name)
        if callable(member):
            yield f"{path}.{name}", list(inspect.signature(member).parameters)
        elif type(member).__module__.startswith("workbench."):
            yield from public_members(member, f"{path}.{name}")
        else:
            yield f"{path}.{name}", None


def test_the_reference_names_all_that_is_public():
    """Ruff keeps plugins from private members, so the built-in ones use only what is documented."""
    entries = reference_entries()
    hook_names = [name for name in vars(hooks) if name.startswith("workbench_")]
    assert {*workbench.__all__, *hook_names} - {re.match(r"\w*", e)[0] for e in entries} == set()

    found = (re.fullmatch(r"(?:with )?(ctx[\w.]+)(\(.*\))?(?: as \w+)?", e) for e in entries)
    documented = {
        each[1]: each[2] and re.findall(r"(?:^\(|, )\*?(\w+)", each[2]) for each in found if each
    }
    assert documented == dict(public_members(workbench.Context(Core(Simulator())), "ctx"))


def test_every_built_in_operation_has_its_driver_calls():
    page = (ROOT / "docs" / "driver-calls.md").read_text()
    rows = re.findall(r"^\| `([\w.]+)` \|", page, re.MULTILINE)
    assert sorted(rows) == sorted(op.name for op in registry().operations.values() if op.built_in)


def test_the_back_ends_make_the_driver_calls_that_are_named():
    page = (ROOT / "docs" / "driver-calls.md").read_text()
    source = "".join(file.read_text() for file in (ROOT / "workbench/backends").rglob("*.py"))
    names = set(re.findall(r"`((?:(?:cu|hip|nvrtc|hiprtc)[A-Z]|hsa_\w)[\w*]*)`", page))
    assert names
    # A star stands for the width of a memset, which the source fills in.
    assert {n for n in names if not re.search(rf"\b{n.replace('*', '.+')}\b", source)} == set()


def test_the_tutorial_shows_its_example_as_it_is():
    example, shown = ROOT / "examples/prefetch", blocks(ROOT / "docs/tutorial.md")
    script, report = (next(t for k, t in shown if k == kind) for kind in ("python", "text"))
    assert script == (example / "train.py").read_text()
    assert report in cli("check", example / "train.rec").output
    bug = next(text for kind, text in blocks(ROOT / "docs/reduce.md") if kind == "yaml")
    assert bug in reduced(example / "train.rec")[0]


def test_the_page_on_memory_shows_real_reports():
    shown = [text for kind, text in blocks(ROOT / "docs/memory.md") if kind == "text"]
    runs = ("memory", "sound_waste"), ("check", "torch_kept_graph")
    for text, (command, name) in zip(shown, runs, strict=True):
        assert text in cli(command, ROOT / f"tests/recordings/memory/{name}.rec").output
