"""Files as people and their editors write them read the same as a clean one."""

import codecs
import json

import pytest
import yaml

from support import assert_passes, load, registry, results
from workbench.base.errors import UsageError
from workbench.runner.suite import load_suite
from workbench.scenario.scope import Scope
from workbench.scenario.steps import read_values

CLEAN = """\
name: Größe 試験 🙂
tags: [one, two]
steps:
  - alloc: {name: Ä, size: 4096, dtype: int32}
  - alloc: {name: b, size: 4096, dtype: int32}
  - stream.create: {name: s, nonblocking: true}
  - check.leaks:
    expect: leak
"""
DATA = yaml.safe_load(CLEAN)
SHOUTED = """\
NAME: Größe 試験 🙂
Tags: one, two
Steps:
- ALLOC: {Name: Ä, Size: 4 kib, DType: INT32}
- Alloc: {name: b, size: "4096", dtype: 'Int32'}
- Stream.Create: {name: s, NonBlocking: Yes}
- Check.Leaks:
  Expect: LEAK
"""
MERGED = CLEAN.replace("Ä, size: 4096, dtype: int32", "Ä, <<: &all {size: 4096, dtype: int32}")
VARIANTS = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "comments and blank lines": CLEAN.replace("\n", "  # why\n\n").encode(),
    "a bad byte in a comment": b"# caf\xe9 \x00\x85\n" + CLEAN.encode(),
    "markers": f"%YAML 1.2\n---\n{CLEAN}...\n---\n".encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "merge keys": MERGED.replace("b, size: 4096, dtype: int32", "b, <<: *all").encode(),
    "json": json.dumps(DATA).encode(),
    "json with tabs": json.dumps(DATA, indent="\t", ensure_ascii=False).encode(),
    "letter case and quotes": SHOUTED.encode(),
}


def meaning(folder, data, name):
    path = folder / "my files" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    (file,) = load_suite([path], registry())
    assert not file.problems
    (case,) = file.cases
    scope, operations = Scope({}, {}, folder), registry().operations
    return case.name, case.tags, [(s.op, read_values(s, operations, scope, [])) for s in case.steps]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(tmp_path, variant):
    clean = meaning(tmp_path, CLEAN.encode(), "clean.yaml")
    assert clean[2][0][1].arguments == {"name": "Ä", "size": 4096, "dtype": "int32"}
    assert meaning(tmp_path, VARIANTS[variant], "other one.yml") == clean


@pytest.mark.parametrize(
    "size",
    ["4K", "4 KB", "4KiB", "0x1000", "4_096", "4.096e3", "2 ** 12", "(1 + 1) * 2 K", "$n * 2"],
)
def test_ways_to_write_a_size(sim, size):
    assert_passes(
        sim,
        f"""
        vars: {{n: 2047 + 1}}
        steps:
          - alloc: {{name: a, size: {size}}}
          - check: {{of: a, size: 4096}}
        """,
    )


def test_users_names_keep_their_case_and_are_not_booleans(sim):
    assert_passes(
        sim,
        """
        steps:
          - stream.create: no
          - stream.create: No
          - alloc: {name: on, size: 1, stream: no}
          - check: {of: no, buffers: [on]}
          - check: {of: No, buffers: []}
        """,
    )


def test_a_list_needs_no_spaces(sim):
    assert_passes(
        sim,
        """
        steps:
          - alloc: {name: a, shape: [4,128], dtype: int8}
          - check: {of: a, count: 512}
        """,
    )


@pytest.mark.parametrize(
    ("fact", "kind"),
    [
        ('of: a, size: "!= sixteen"', "invalid-argument"),
        ('of: s, nonblocking: "!= flase"', "invalid-argument"),
        ('of: a, stream: "!= null"', "check-failed"),
        ('of: a, stream: "== null"', None),
        ('of: s, buffers: "!= a"', None),
        ('of: a, size: "> 15"', None),
    ],
)
def test_a_misspelled_comparison_never_passes(sim, fact, kind):
    steps = f"{{alloc: {{name: a, size: 16}}}}, {{stream.create: s}}, {{check: {{{fact}}}}}"
    (case,) = results(sim, f"steps: [{steps}]")
    assert (case["finding"] and case["finding"]["kind"]) == kind


def test_exclude_compares_values_not_spellings():
    file = load("matrix: {n: [1 KiB, 1, true]}\nexclude: [{n: 1024}, {n: 1}]\nsteps: [device.sync]")
    assert [case.params for case in file.cases] == [{"n": True}]


def test_folders_are_searched_for_both_suffixes_but_not_where_hidden(tmp_path):
    for name in ("a.yaml", "deep/b.YML", "c.txt", ".hidden/d.yaml", ".e.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("steps: [device.sync]")
    (tmp_path / "loop").symlink_to(tmp_path)
    files = load_suite([tmp_path, tmp_path / "a.yaml"], registry())
    assert [file.path.name for file in files] == ["a.yaml", "b.YML"]


def test_set_replaces_variables_and_axes_and_refuses_a_typo(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text("matrix: {size: [1, 2, 3]}\nsteps: [{alloc: {name: a, size: $size}}]")
    (file,) = load_suite([path], registry(), {"size": "[8, 9]"})
    assert [case.params["size"] for case in file.cases] == [8, 9]
    with pytest.raises(UsageError, match="did you mean size"):
        load_suite([path], registry(), {"sise": "8"})
