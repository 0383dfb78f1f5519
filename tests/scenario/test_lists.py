"""A variable that is a list can be indexed."""

import pytest

from support import assert_passes, load, results

VARS = """
vars:
  pages: [3, 9, 2 + 2]
  table: [[0, 1], [2, $pages]]
  names: [a, b]
  n: 5
steps:
  - alloc: {name: a, size: 64}
"""


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${pages[1]}", 9),
        ("${pages[-1]} * 2", 8),
        ("${2 * pages[2] + pages[0]}", 11),
        ("${ $pages[n % 2] }", 9),
        ("${pages[table[0][1]]}", 9),
        ("${table[1][table[0][1]][0]}", 3),
        ("${len(pages)}", 3),
        ("${pages[len(pages) - 3]}", 3),
    ],
)
def test_an_item_is_a_number(sim, text, value):
    steps = f'  - alloc: {{name: b, size: "{text}"}}\n  - check: {{of: b, size: {value}}}'
    assert_passes(sim, VARS + steps)


def test_an_item_can_be_a_name_or_a_list(sim):
    steps = """
  - alloc: {name: "${names[1]}", shape: "${table[1][1]}", dtype: uint8}
  - view: {name: "of_${names[0]}", of: "${names[0]}"}
  - check: {of: b, shape: [3, 9, 4]}
  - check: {of: of_a, size: 64}
    """
    assert_passes(sim, VARS + steps)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("${pages[3]}", "$pages has 3 items, so no index 3"),
        ("${pages[0.5]}", "so no index 0.5"),
        ("${n[0]}", "$n is not a list"),
        ("${len(n)}", "$n is not a list"),
        ("${pages[0][0]}", "$pages[0] is not a list"),
        ("${table[0] + 1}", "table[0] is not a number"),
        ("1 + ${table[0]}", "cannot be a part of a value"),
        ("${page[0]}", "there is no variable $page"),
    ],
)
def test_a_bad_index_is_named(text, words):
    (problem,) = load(VARS + f'  - fill: {{buffer: a, size: "{text}"}}').problems
    assert words in problem.message


def test_a_loop_that_runs_past_the_list_fails_in_that_turn(sim):
    steps = '  - repeat: {times: 4, as: k, steps: [fill: {buffer: a, size: "${pages[k]}"}]}'
    (result,) = results(sim, VARS + steps)
    assert result["finding"]["kind"] == "invalid-argument"
    assert "no index 3" in result["finding"]["message"]
