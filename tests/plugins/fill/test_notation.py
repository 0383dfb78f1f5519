import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import Finding
from workbench_fill.notation import parse

SIZE = 4096


def read(text):
    """Each transfer of one line, as sources, executor, engine, destinations, SEs and bytes."""
    (line,) = parse(text, SIZE)
    return [
        (join(t.sources), str(t.executor), t.engine, join(t.destinations), t.workers, t.size)
        for t in line.transfers
    ]


def join(places):
    return "".join(map(str, places))


@pytest.mark.parametrize(
    "text",
    [
        "1 0 (G0->G1->C2)",
        "1 g0 g1 c2",
        "g0->G1->c2  # a comment",
        "[G0-G1-C2]",
        "-1 (G0 G1 C2 0 0)\r",
        "\t-1 (G0N0->G1->NC2:0 4K)",
    ],
)
def test_spellings_of_one_transfer(text):
    assert read(text) == [("G0", "G1", None, "C2", 0, SIZE)]


def test_a_positive_count_shares_its_ses():
    assert read("2 4 (N0->D0.2->G0G11) (C0H1->C0->N)") == [
        ("", "D0", 2, "G0G11", 4, SIZE),
        ("C0H1", "C0", None, "", 4, SIZE),
    ]


def test_a_negative_count_gives_each_its_own_ses_and_bytes():
    found = read("-4 (n g0 g0 1 8) (n g0 g0 2 3k) (n g0 g0 3 5M) (n g0 g0 4 2G)")
    assert [each[-2:] for each in found] == [(1, 8), (2, 3 << 10), (3, 5 << 20), (4, 2 << 30)]


def test_lines_keep_their_numbers():
    assert [line.number for line in parse("## title\n\nn g0 g0\n # x\nn g0 g1", SIZE)] == [3, 5]


@pytest.mark.parametrize(
    ("text", "kind", "said"),
    [
        ("1 4 U0 D0 G0", "invalid-argument", "write H"),
        ("1 4 F0 G0 U0", "invalid-argument", "write H"),
        ("1 4 X0 G0 G0", "invalid-argument", "X is not a kind of memory"),
        ("1 4 G G0 G0", "invalid-argument", "does not name memory"),
        ("1 4 G0 H0 G0", "invalid-argument", "does not name an executor"),
        ("1 4 G0 G0G G0", "invalid-argument", "does not name an executor"),
        ("2 4 G0 G0 G1", "invalid-argument", "6 words, but there are 3"),
        ("1 4 G0 G0 G1 G1 G0 G0", "invalid-argument", "3 words, but there are 6"),
        ("0 4", "invalid-argument", "not 0"),
        ("1 -4 G0 G0 G0", "invalid-argument", "not -4"),
        ("1 2000 C0 C0 C0", "invalid-argument", "1 to 1024"),
        ("N G0 N", "invalid-argument", "nothing to do"),
        ("G0G1 D0 G0", "invalid-argument", "cannot sum"),
        ("G0 D0 N", "invalid-argument", "read without writing"),
        ("G0" * 17 + " G0 G0", "invalid-argument", "up to 16"),
        ("-1 G0 G0 G0 4 1.5M", "invalid-argument", "not a number of bytes"),
        ("G[3..1] G0 G0", "invalid-argument", "[3..1] is not a list"),
        ("G[0..999999999] G0 G0", "invalid-argument", "over 4,096"),
        ("G[0..99] G0 G[0..99]", "invalid-argument", "over 4,096"),
        ("-1 G0 G0 G0 4 1001", "misaligned", "such as 1004"),
    ],
)
def test_a_bad_line_is_named_with_its_fix(text, kind, said):
    with pytest.raises(Finding) as caught:
        parse(f"n g0 g0\n{text}", SIZE, "a.cfg")
    finding = caught.value
    assert finding.kind == kind
    assert finding.message.startswith(f"line 2 of a.cfg, `{text}`")
    assert said in f"{finding.message} {finding.hint}"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{letter}0 G0 G0" for letter in "PBDKFM"),
        *(f"G0 {executor} G0" for executor in ("I0.1", "B0", "G0.1", "R1G0")),
        *(f"G0 {executor} G0" for executor in ("N", "R0N", "N0A.1B", "N*[A..C].*", "N[0,1][A,B]")),
        "G0 G0 R1G0",
        "1 4 (S0->F0->G0)",
        "1 1 (N->G0->G1)+1000(N->G1->G0)",
    ],
)
def test_what_only_transferbench_has_is_read_and_marked(text):
    assert parse(text, SIZE)[0].transfers[0].unsupported


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 1 (G0->G0->G*)", "G0 G0 G0, G0 G0 G1"),
        ("[G[0, 2]-D[1..2]-C*]", "G0 D1 C0, G0 D2 C0, G2 D1 C0, G2 D2 C0"),
        ("-2 (n g0 g[3]g[0..1] 0 0) (R*G0 R0D0.[1,5] R[0]G0 0 0)",
         "N G0 G3G0, N G0 G3G1, R0G0 R0D0.1 R0G0, R0G0 R0D0.5 R0G0"),
    ],
)  # fmt: skip
def test_wildcards_make_transfers_of_the_same_line(text, names):
    (line,) = parse(text, SIZE)
    assert ", ".join(each.name.replace("->", " ") for each in line.transfers) == names
    assert not any(each.unsupported for each in line.transfers)


WORDS = st.sampled_from(
    [
        "1",
        "-1",
        "2",
        "0",
        "4",
        "1K",
        "9" * 30,
        "n",
        "G0",
        "g1C0",
        "d0.2",
        "H0",
        "U0",
        "G*",
        "->",
        "(",
    ]
)


@given(st.text() | st.lists(WORDS | st.text("GCDNR01.*[]-#\n²ß", max_size=4)).map(" ".join))
def test_any_text_is_transfers_or_a_finding(text):
    try:
        lines = parse(text, SIZE)
    except Finding as finding:
        assert finding.kind in ("invalid-argument", "misaligned") and finding.hint
    else:
        assert lines and all(line.transfers for line in lines)
        assert all(t.size > 0 and not t.size % 4 for line in lines for t in line.transfers)


PLACES = st.lists(st.from_regex(r"[GCH][1-9][0-9]?", fullmatch=True), min_size=1, max_size=3)


@given(PLACES.map("".join), PLACES.map("".join), st.integers(0, 999), st.integers(1, 1 << 40))
def test_a_written_transfer_reads_back(sources, destinations, blocks, floats):
    text = f"-1 ({sources}->G3->{destinations} {blocks} {4 * floats})"
    assert read(text.lower()) == [(sources, "G3", None, destinations, blocks, 4 * floats)]
