import gzip
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remcmpi.errors import InputError
from remcmpi.formats import records
from remcmpi.formats.records import Karplus, Text, read_text
from remcmpi.formats.xplor import read_xplor
from remcmpi.formats.xplor_syntax import MAX_NESTING, _any_statement, _common_statement
from remcmpi.molecule.selection import And, Match, Not, Or, Range
from remcmpi.molecule.sequence import Site

A, B = "(resid 1 and name HA)", "(resid 2 and name HN)"
NOE = f"assign {A} {B} 3.0 1.2 0.5"
PROSE = ("lines", "prose or program settings")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)


def read(content):
    return read_xplor(Text(Path("t.tbl"), content))


def restraints(contents):
    return [restraint for each in contents.lists for restraint in each.restraints]


def selection(source):
    return restraints(read(f"assign ({source}) {B} 3 1 1"))[0].alternatives[0][0]


def atom(number, name):
    return And((Range(number, number), Match("name", name)))


@pytest.mark.parametrize(
    "content",
    [
        NOE,
        NOE.upper(),
        NOE.replace(" ", "\t"),
        NOE.replace(" ", "\n"),
        "ASSI(resi 1 and name ha)(Residue 2 AND name hn)3 .12e1 5.0D-1",
        f"assign {{* 7 {{nested}} *}} {A} ! why ( not {{\n {B} 3.0 {{ weak! }} 1.2 0.5 ! done",
        f"noe nres=100 class all {NOE} end",
        f"set echo=off end\nnoe\n  class near\n{NOE}\nend",
        f"assign (({A})) {B} 3.0 1.2 0.5 peak 7 spectrum 1\n weight=1E+0 volume 2e5 ppm1 4.2 ppm2 8.1 CV 1",
        f"{NOE} # strong",
    ],
)
def test_spellings_of_one_restraint(content):
    (restraint,) = restraints(read(content))
    assert restraint.alternatives == ((atom(1, "HA"), atom(2, "HN")),)
    assert (restraint.lower, restraint.value, restraint.upper, restraint.weight) == (1.8, 3.0, 3.5, 1.0)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("name A or not name B and resid 3", Or((Match("name", "A"), And((Not(Match("name", "B")), Range(3, 3)))))),
        ("resid -2 : 7", Range(-2, 7)),
        ("resid 2:7", Range(2, 7)),
        ("resid 1#", Match("resid", "1#")),
        ('segid "   a"', Match("segid", "A")),
        ("resname ala", Match("resname", "ALA")),
        ("atom A 5 HB%", And((Match("segid", "A"), Range(5, 5), Match("name", "HB%")))),
        ("not " * 5001 + "name H", Not(Match("name", "H"))),
    ],
    ids=range(8),
)
def test_selection_trees(source, expected):
    assert selection(source) == expected


def test_or_continues_a_restraint():
    (restraint,) = restraints(read(f"{NOE} weight 0.5 ppm1 3.0\n  OR {{ 1}} {B} {A}\n or {A} {A}"))
    assert len(restraint.alternatives) == 3
    assert restraint.alternatives[1] == (atom(2, "HN"), atom(1, "HA"))
    assert restraint.weight == 0.5


@pytest.mark.parametrize(
    ("selections", "numbers", "kind", "size", "values"),
    [
        (4, "2 -170 30 2", "dihedral", 4, (-170, -200, -140, 1)),
        (4, "0 60 20 2", "dihedral", 4, (60, 40, 80, 0)),
        (4, "7 0.5", "jcoupling", 4, (7, 6.5, 7.5, 1)),
        (6, "-8", "rdc", 2, (-8, None, None, 1)),
        (6, "-8 0.1", "rdc", 2, (-8, -8.1, -7.9, 1)),
        (6, "-8 100 0", "rdc", 2, (-8, -108, -8, 1)),
    ],
)
def test_kind_and_numbers_follow_from_shape(selections, numbers, kind, size, values):
    (found,) = read(f"assign {A * (selections - 1)} {B} {numbers}").lists
    (restraint,) = found.restraints
    assert (found.kind, restraint[2:]) == (kind, values)
    assert restraint.alternatives == ((*[atom(1, "HA")] * (size - 1), atom(2, "HN")),)


@pytest.mark.parametrize(
    ("block", "selections", "numbers", "what"),
    [
        ("", 5, "55 30", "shifts"),
        ("", 8, "7 1 3 1", "J couplings"),
        ("", 3, "", "hydrogen-bond"),
        ("", 2, "20 2", "PREs"),
        ("pmag", 2, "20 2 2", "PREs"),
        ("dani class t1t2", 6, "9 1", "relaxation"),
        ("vean", 4, "30 10 150 10", "angles"),
    ],
)
def test_kinds_without_a_likelihood_are_counted(block, selections, numbers, what):
    statement = f"assign {A * selections} {numbers}"
    contents = read(f"{block}\n{statement}\n{statement}\nend\n{NOE}")
    assert [(each.kind, each.name, len(each.restraints)) for each in contents.lists] == [("distance", "", 1)]
    assert [count for (name, _), count in contents.skipped.items() if what in name] == [2]


def test_classes_make_lists_of_their_own_kind():
    dihedral = f"assign {A * 4} 1 60 20 2"
    contents = read(f"noe nres=9 class Near\n{NOE}\nCLAS=far\n{NOE}\nclass near {NOE} end\n{dihedral}")
    found = [(each.kind, each.name, len(each.restraints)) for each in contents.lists]
    assert found == [("distance", "near", 2), ("distance", "far", 1), ("dihedral", "", 1)]


def test_coefficients_start_a_list():
    j, curve = f"assign {A * 4} 7 1", "7.1 -1.4 1.6 -60"
    contents = read(f"{j}\ncoefficients {curve}\n{j}\n! coef 1 2 3 4\n{j}\nCOEF {curve}\n{j}\nclass other\n{j}")
    karplus = Karplus(7.1, -1.4, 1.6, -60)
    found = [(each.karplus, len(each.restraints)) for each in contents.lists]
    assert found == [(None, 1), (karplus, 2), (karplus, 1), (None, 1)]


def test_the_axis_residue_names_the_medium():
    axes = ["resid 500", "resid 501", "segid AX and resid 500", "resname ANI and resid 500"]
    contents = read("\n".join(f"assign {f'({axis} and name OO)' * 4} {A} {B} 5 1" for axis in axes))
    assert [(each.medium, len(each.restraints)) for each in contents.lists] == [("500", 2), ("501", 1), ("AX 500", 1)]


def test_patches():
    disulfide = "patch DISU\n reference=1=(segid A and resid 3)\n reference=2=( resid 20 )\nend"
    contents = read(f"{disulfide}\npatch cisp reference=nil=(resid 7) end\n{NOE}")
    assert contents.links == ((Site("A", 3, "", "SG"), Site("", 20, "", "SG")),)
    assert contents.cis == (Site("", 7, "", "C"),)
    assert "LTOD patches" in [what for what, _ in read(f"patch LTOD reference=nil=(resid 7) end\n{NOE}").skipped]
    assert restraints(contents)[0].line == 6


def test_cyana_tables_among_the_statements_are_read():
    contents = read(f"{NOE}\n5 ALA HA 9 GLY H 4.5\nAngles\n5 ALA PHI -80 -40\n{NOE}")
    found = [(each.kind, [restraint.line for restraint in each.restraints]) for each in contents.lists]
    assert found == [("distance", [1, 2, 5]), ("dihedral", [4])]


def test_ubiquitin_has_six_curves_and_two_media(nmr):
    lists = read_xplor(read_text(nmr / "1d3z/1D3Z.mr")).lists
    assert [each.karplus.phase for each in lists if each.kind == "jcoupling"] == [240, 0, 120, 60, 180, -60]
    assert {each.medium: len(each.restraints) for each in lists if each.kind == "rdc"} == {"500": 489, "501": 456}


@pytest.mark.parametrize(
    "line",
    [
        "Stereospecific assignment (see the paper)",
        "Assigned (residues 1-70) by the authors' own program",
        "assign the peaks first",
        "We assign (tentatively) two peaks",
        "2. Hydrogen bonds",
        "b) long range :-(",
        "(stray",
        'a 5" tube { never closed',
        "stray }",
        "or else",
        "peak lists follow",
        "-----",
        "Class I restraints",
        "Anisotropy",
        "1 set of 63 PHI angle restraints",
        "Coefficients are from 3 papers",
        "3 NOE lists 2 of them 15N edited",
    ],
)
def test_prose_is_counted(line):
    file = read(f"{line}\n{NOE}\n{line}\n\n{NOE} ! note\n{line}")
    assert [(each.line, each.upper) for each in restraints(file)] == [(2, 3.5), (5, 3.5)]
    assert file.skipped == {PROSE: 3}


def test_comments_and_includes_are_counted():
    file = read(f"!{NOE}\n{{ {NOE}\n{NOE} }}\nremark {NOE}\n@more.tbl\n{NOE}")
    assert [each.line for each in restraints(file)] == [6]
    assert {what: count for (what, _), count in file.skipped.items()} == {"restraints": 4, "included files": 1}


@pytest.mark.parametrize(
    "broken",
    [
        "assign",
        f"assign {A}",
        f"assign {A} {B}",
        f"assign {A} {B} 3.0 1.2",
        f"assign {A} {B} 3.0 1.2 0.5 7",
        f"assign {A} {B} 3,0 1,2 0,5",
        f"assign {A} {B} 3.0 1.2 0.5x",
        f"assign {A} {B} nan 1.2 0.5",
        f"assign {A} {B} 1e999 1.2 0.5",
        f"assign {A} {B} 3.0 -1.2 0.5",
        f"assign {A} {B} 3.0 1.2 0.5 weight -1",
        "coefficients 7,1 -1,4 1,6 -60",
        "&rst iat=1,5, r1=0.",
        "VARS RESID RESNAME PHI",
        "1:ALA_2:HA 1:GLY_9:HN 1.8 5.0",
        "A 5 HA A 9 HN 4.0",
        "ALA 5 PHI -80 -40",
        f"assign {A} 3.0 1.2 0.5",
        f"assign {A[:-1]} {B} 3.0 1.2 0.5",
        f"assign {A[1:]} {B} 3.0 1.2 0.5",
        f"assign {A}) {B} 3.0 1.2 0.5",
        f"assign (resid 1 and nmae HA) {B} 3.0 1.2 0.5",
        f"assign (resid 1 name HA) {B} 3.0 1.2 0.5",
        f"assign (resid and name HA) {B} 3.0 1.2 0.5",
        f"assign (resid a:b) {B} 3.0 1.2 0.5",
        f"assign () {B} 3.0 1.2 0.5",
        f"asign {A} {B} 3.0 1.2 0.5",
        f"{A} {B} 3.0 1.2 0.5",
        f"or {A}",
        f"assign {'(' * MAX_NESTING}{A}{')' * MAX_NESTING} {B} 3.0 1.2 0.5",
    ],
)
@pytest.mark.parametrize("after", ["", f"\n{NOE}"])
def test_a_broken_statement_is_an_error_at_its_line(broken, after):
    line = 2 if broken.startswith("or") else 3  # `or` belongs to the statement before it
    with pytest.raises(InputError, match=rf"^t\.tbl:{line}: [^\n]+$"):
        read(f"title\n{NOE}\n{broken}{after}")


leaves = st.one_of(
    st.builds(Match, st.sampled_from(["name", "segid", "resname"]), st.sampled_from(["HA", "HB#", "H%*", "A"])),
    st.builds(Range, st.integers(-9, 999), st.integers(-9, 999)),
)
trees = st.recursive(
    leaves,
    lambda terms: st.one_of(
        st.builds(And, st.lists(terms, min_size=2, max_size=3).map(tuple)),
        st.builds(Or, st.lists(terms, min_size=2, max_size=3).map(tuple)),
        st.builds(Not, terms.filter(lambda term: not isinstance(term, Not))),
    ),
    max_leaves=8,
)


def written(tree, outer=0):
    """A tree as text, with only the brackets that precedence demands."""
    match tree:
        case Match(field, pattern):
            return f"{field} {pattern}"
        case Range(first, last):
            return f"resid {first}:{last}"
        case Not(term):
            return f"not {written(term, 2)}"
    word, level = (" or ", 1) if isinstance(tree, Or) else (" and ", 2)
    text = word.join(written(term, level) for term in tree.terms)
    return f"({text})" if outer >= level else text


@seeded
@given(trees)
def test_a_written_tree_reads_back(tree):
    assert selection(written(tree)) == tree


@seeded
@given(st.integers(0, len(NOE) - 1), st.integers(0, 6), st.text("()\"' .:$*a1\n", max_size=3))
def test_a_damaged_statement_is_never_lost(start, length, inserted):
    damaged = NOE[:start] + inserted + NOE[start + length :]
    try:
        outcome = len(restraints(read(f"{NOE}\n{damaged}\n{NOE}")))
    except InputError as error:
        outcome = str(error).split(":")[0]
    assert outcome in (3, "t.tbl")


@pytest.mark.parametrize("filler", ["{", "(", " ", "\n", "assign ", "name a ", "1 "])
@pytest.mark.timeout(20)
def test_long_runs_take_linear_time(filler):
    with pytest.raises(InputError):
        read(f"{NOE}\n{filler * 100_000}\nassign (")


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("latin-1"),
    ],
)
@pytest.mark.parametrize("name", ["t.tbl", "t.tbl.gz"])
def test_files_as_saved(tmp_path, encode, name):
    content = f"{NOE} ! 3 Å\n{NOE}\n"
    (tmp_path / name).write_bytes(gzip.compress(encode(content)) if name.endswith("gz") else encode(content))
    assert restraints(read_xplor(read_text(tmp_path / name))) == restraints(read(content))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.tbl", NOE.encode("utf-16"), "UTF-16"),
        ("t.gz", NOE.encode(), "gzip"),
        ("t.gz", gzip.compress(NOE.encode(), mtime=0)[:-9], "cannot be read"),
        ("t.tbl", b" " * 201, "limit"),
    ],
    ids=range(4),
)
def test_unreadable_files(tmp_path, monkeypatch, name, data, cause):
    monkeypatch.setattr(records, "MAX_CHARACTERS", 200)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("1d3z/1D3Z.mr", {"distance": 2754, "dihedral": 98, "rdc": 945, "jcoupling": 362}),
        ("1pqx/1pqx.mr.gz", {"distance": 1544, "dihedral": 179}),
        ("1pqx/1pqx_ARIA_distances.tbl", {"distance": 1544}),
        ("1pqx/1pqx_ARIA_dihedrals.tbl", {"dihedral": 178}),
        ("1brv/1brv_noe.tbl", {"distance": 261}),
        ("1brv/1brv_dih.tbl", {"dihedral": 29}),
        ("2fwu/2fwu_noe.tbl", {"distance": 2667}),
        ("2fwu/2fwu_dih.tbl", {"dihedral": 163}),
        ("2jr2/2jr2_ARIA_distances.tbl", {"distance": 1508}),
        ("2jr2/2jr2_ARIA_dihedrals.tbl", {"dihedral": 212}),
        ("gb1/gb1_sum_3_noe.tbl", {"distance": 735}),
        ("gb1/gb1_dihe.tbl", {"dihedral": 146}),
    ],
)
def test_real_files_are_read_whole(nmr, name, counts):
    assert Counter(each.kind for each in read_xplor(read_text(nmr / name)).lists for _ in each.restraints) == counts


@settings(seeded, max_examples=500)
@given(
    st.lists(st.sampled_from([A, B, f"({A} or\n{B})", f"(not {A})", f"(({A}))", '(segid ")")', "(name)"]), max_size=3),
    st.lists(st.sampled_from(["3", "-1.5d0", ".5", "\n", "peak=2", "WEIGHT 0.5", "ppm1 4", "or", A, "#"]), max_size=5),
    st.sampled_from([" ", "", "\n"]),
)
def test_the_quick_way_agrees_with_the_grammar(groups, rest, gap):
    source = gap.join(["assign", *groups, "2.5", *rest])
    if quick := _common_statement(source):
        assert quick == _any_statement(source)


def test_a_common_statement_takes_the_quick_way():
    source = f"ASSI ({A} or {B}) {B} 3.0 1.2 0.5 peak 7 weight 0.5\n"
    assert _common_statement(source) == _any_statement(source)
