import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remcmpi.errors import InputError
from remcmpi.formats.alignment_media import atoms_of
from remcmpi.formats.nef import holds_nef, read_nef
from remcmpi.formats.nmrstar import holds_nmrstar, read_nmrstar
from remcmpi.formats.records import Text, read_text
from remcmpi.molecule.sequence import Residue, Site

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=40)
LABEL = "Entity_assembly_ID Comp_index_ID Comp_ID Atom_ID"
PDB = "PDB_strand_ID PDB_residue_no PDB_atom_name"


def atoms(count, tags=LABEL):
    return " ".join(f"{tag}_{n}" for n in range(1, count + 1) for tag in tags.split())


def loop(category, tags, *rows):
    return "\n".join(["loop_", *(f"_{category}.{tag}" for tag in tags.split()), *rows, "stop_", ""])


def frame(category, *loops, **tags):
    tags = {"ID": 1, **tags}
    lines = [f"_{category}.{tag} {value}" for tag, value in tags.items()]
    return "\n".join([f"save_{category}_{tags['ID']}", *lines, *loops, "save_", ""])


def listed(category, tags, *rows, **frame_tags):
    return frame(f"{category}_list", loop(category, tags, *rows), **frame_tags)


def assembly(*loops, copies=("1 1 A",)):
    return frame("Assembly", loop("Entity_assembly", "ID Entity_ID Asym_ID", *copies), *loops)


def distances(*rows, more=""):
    tags = f"ID Member_logic_code {atoms(2)} Distance_upper_bound_val {more}"
    return listed("Gen_dist_constraint", tags, *rows, Constraint_type="NOE")


def text(*frames):
    return Text(Path("a.str"), "data_test\n" + "".join(frames))


def read(*frames):
    return read_nmrstar(text(*frames))


def numbered(contents):
    return " ".join(residue.chain + residue.code for residue in contents.chemistry.residues)


def alternatives(contents):
    return [
        [tuple(site.number for site in sites) for sites in one.alternatives] for one in contents.lists[0].restraints
    ]


ENTITY = frame("Entity", loop("Entity_comp_index", "ID Comp_ID", "1 ALA", "2 CYS", "3 GLY", "4 LEU"))
MOLECULE = assembly() + ENTITY
ZINC = frame("Entity", ID=2, Type="non-polymer", Nonpolymer_comp_ID="ZN")
BONDS = loop("Bond", f"Type {atoms(2)}", "disulfide 1 2 CYS SG 2 2 CYS SG", "'metal coordination' 1 2 CYS SG 3 1 ZN ZN")
COMPLEX = assembly(BONDS, copies=["1 1 A", "2 1 B", "3 2 C"]) + ENTITY + ZINC
TREES = frame(
    "Distance_constraint_list",
    loop("Dist_constraint_tree", "Constraint_ID Node_ID Logic_operation", "1 1 OR", "1 2 .", "1 3 .", "2 1 ."),
    loop(
        "Dist_constraint",
        f"Tree_node_member_constraint_ID Tree_node_member_node_ID Constraint_tree_node_member_ID {LABEL}",
        *("1 2 1 1 1 ALA H", "1 2 2 1 3 GLY H", "1 3 1 1 2 CYS H", "1 3 2 1 4 LEU H"),
        *("2 1 1 1 1 ALA MB", "2 1 2 1 3 GLY H", "2 1 2 1 4 LEU H"),
    ),
    loop("Dist_constraint_value", "Constraint_ID Tree_node_ID Distance_upper_bound_val", "1 2 4", "1 3 4", "2 1 5"),
    Constraint_type="'hydrogen bond'",
)
RDCS = frame(
    "RDC_list",
    loop("RDC_experiment", "Sample_label", "$phage"),
    loop("RDC", f"ID {atoms(2)} Val Val_err", "1 1 3 GLY N 1 3 GLY H -7.5 1"),
    Sample_condition_list_label="$cold",
)
COUPLINGS = listed(
    "Coupling_constant",
    f"ID Code {atoms(2)} Val",
    *("1 3JHNHA 1 4 LEU H 1 4 LEU HA 8", "2 3JHAHB 1 4 LEU HA 1 4 LEU HB2 4", "3 1JNH 1 4 LEU N 1 4 LEU H 93"),
)
VOLUMES = listed("Homonucl_NOE", f"ID {atoms(2)} Val", "1 1 1 ALA H 1 3 GLY H 2e6")
RESTRAINED = "".join(
    [
        distances("1 . 1 1 ALA H 1 3 GLY H 5 A 11 H A 13 H", more=atoms(2, PDB)),
        listed("RDC_constraint", f"ID {atoms(2)} RDC_val RDC_val_scale_factor", "1 1 3 GLY H 1 3 GLY N 7.5 2"),
        listed(
            "J_three_bond_constraint",
            f"ID {atoms(4)} Coupling_constant_val",
            "1 1 3 GLY C 1 4 LEU N 1 4 LEU CA 1 4 LEU C 8",
        ),
    ]
)


@pytest.mark.parametrize(
    ("name", "residues", "counts"),
    [
        ("1pqx/1pqx_mr.str.gz", 91, [1490, 54, 97, 82]),
        ("2kzn/2kzn_mr.str.gz", 151, [645, 645, 235, 235, 85, 85]),
        ("2loj/2loj.str.gz", 63, [1072, 36, 70]),
        ("1d3z/1D3Z_mr.str.gz", 76, [2727, 27, 98, 61, 63, 54, 39, 60, 150, 63, 58, 63, 141, 66, 61, 66]),
    ],
)
def test_real_files_are_read_whole(nmr, name, residues, counts):
    source = read_text(nmr / name)
    contents = read_nmrstar(source)
    assert holds_nmrstar(source) and not holds_nef(source)
    assert numbered(contents) == " ".join(f"A{number}" for number in range(1, residues + 1))
    assert [len(found.restraints) for found in contents.lists] == counts
    lines = source.content.upper().split("\n")
    for restraint in (restraint for found in contents.lists for restraint in found.restraints):
        words = lines[restraint.line - 1].split()
        assert all(site.atom.upper() in words and str(site.number) in words for site in restraint.alternatives[0])


def test_a_file_converted_from_nef_agrees_with_it(nmr):
    def essence(contents):
        return [
            (found.name, found.origin, one[2:], {site for site in atoms_of(one) if not site.atom.isupper()})
            for found in contents.lists
            for one in found.restraints
        ]

    converted, original = (
        read_nmrstar(read_text(nmr / "2loj/2loj.str.gz")),
        read_nef(read_text(nmr / "2loj/2loj_docr.nef")),
    )
    assert converted.chemistry == original.chemistry
    assert essence(converted) == essence(original)


def test_copies_ions_and_bonds():
    contents = read(COMPLEX)
    assert numbered(contents) == "A1 A2 A3 A4 B1 B2 B3 B4 C1"
    sulfur = Site("A", 2, "CYS", "SG")
    assert contents.chemistry.links == ((sulfur, sulfur._replace(chain="B")), (sulfur, Site("C", 1, "ZN", "ZN")))


def test_variants_cis_peptides_and_insertion_codes():
    tags = "Entity_assembly_ID Comp_index_ID Comp_ID Auth_asym_ID Auth_seq_ID Auth_variant_ID Cis_residue"
    residues = loop("Chem_comp_assembly", tags, "1 1 ASP H 52 +HD2 .", "1 2 PRO H 52A . yes", "1 3 CYS H 53 . no")
    assert read(frame("Assembly", residues, loop("Entity_deleted_atom", LABEL, "1 3 CYS HG"))).chemistry.residues == (
        Residue("H", 52, "ASP", variant="+HD2"),
        Residue("H", 52, "PRO", "A", cis=True),
        Residue("H", 53, "CYS", variant="-HG"),
    )


def test_a_sequence_given_only_in_letters():
    entity = frame("Entity", Polymer_type="polypeptide(L)", Polymer_seq_one_letter_code="\n;\nA(MSE)\nGX\n;")
    assert [residue.name for residue in read(entity).chemistry.residues] == ["ALA", "MSE", "GLY", "UNK"]


@QUICK
@given(st.integers(-50, 900), st.sampled_from("ABX"), st.booleans())
def test_pdb_numbers_extend_to_unrestrained_residues(shift, chain, swapped):
    columns = [f"{chain} {2 + shift} HA", f"{chain} {3 + shift} H"]
    row = "1 2 CYS HA 1 3 GLY H 5"
    rows = f"1 . {row} {' '.join(columns)}", f"2 . {row} {' '.join(columns[::-1] if swapped else columns)}"
    contents = read(MOLECULE, distances(*rows, more=atoms(2, PDB)))
    assert numbered(contents) == " ".join(f"{chain}{number + shift}" for number in range(1, 5))
    assert alternatives(contents) == [[(2 + shift, 3 + shift)]] * 2


@pytest.mark.parametrize("numbers", [["7 7"], ["12 13", "22 23"]])
def test_inconsistent_author_numbers_give_way_to_the_files_own(numbers):
    rows = [f"{key} . 1 2 CYS HA 1 3 GLY H 5 {pair}" for key, pair in enumerate(numbers)]
    assert numbered(read(MOLECULE, distances(*rows, more=atoms(2, "Auth_seq_ID")))) == "A1 A2 A3 A4"


def test_the_pdbs_own_scheme_comes_first():
    tags = "Entity_assembly_ID Comp_index_ID PDB_chain_ID PDB_seq_num PDB_ins_code"
    scheme = loop("PDBX_poly_seq_scheme", tags, "1 1 L 5 .", "1 2 L 5 A", "1 3 L 6 .", "1 4 L 9 .")
    assert numbered(read(assembly(scheme), ENTITY, RESTRAINED)) == "L5 L5A L6 L9"


def test_a_list_with_only_the_authors_columns():
    tags = f"ID {atoms(2, 'Auth_seq_ID Auth_atom_ID')} Distance_val"
    contents = read(listed("Gen_dist_constraint", tags, "1 501 HN 502 HB# 3"))
    assert contents.chemistry is None
    assert contents.lists[0].restraints[0].alternatives == ((Site("", 501, "", "HN"), Site("", 502, "", "HB#")),)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [("OR .", [[(1, 3), (1, 4)]]), (". .", [[(1, 3), (1, 4)]]), ("AND and", [[(1, 3)], [(1, 4)]]), ("AND OR", None)],
)
def test_member_logic(codes, expected):
    first, second = codes.split()
    contents = read(MOLECULE, distances(f"1 {first} 1 1 ALA H 1 3 GLY H 5", f"1 {second} 1 1 ALA H 1 4 LEU H 5"))
    assert (alternatives(contents) if contents.lists else None) == expected
    assert bool(contents.skipped) == (expected is None)


def test_the_older_constraint_trees():
    contents = read(MOLECULE, TREES)
    assert alternatives(contents) == [[(1, 3), (2, 4)], [(1, 3), (1, 4)]]
    assert [one.upper for one in contents.lists[0].restraints] == [4, 5] and contents.lists[0].origin == "hbond"
    assert alternatives(read(MOLECULE, TREES.replace("1 1 OR", "1 1 AND")))[:2] == [[(1, 3)], [(2, 4)]]


def test_an_intensity_counts_only_where_there_is_no_distance():
    rows = "1 . 1 1 ALA H 1 3 GLY H 5 100", "2 . 1 1 ALA H 1 4 LEU H . 200"
    lists = read(MOLECULE, distances(*rows, more="Intensity_val")).lists
    assert [(found.kind, [one.value for one in found.restraints]) for found in lists] == [
        ("distance", [None]),
        ("volume", [200]),
    ]


def test_plain_measurements_are_read():
    contents = read(MOLECULE, RDCS, COUPLINGS, VOLUMES)
    assert [(found.kind, found.restraints[0][2:5], found.medium) for found in contents.lists] == [
        ("rdc", (-7.5, None, None), "phage cold"),
        ("jcoupling", (8, None, None), ""),
        ("jcoupling", (4, None, None), ""),
        ("volume", (2e6, None, None), ""),
    ]
    assert contents.skipped == {("1JNH couplings", "not over three bonds"): 1}


def test_measurements_that_are_also_restraints_count_once():
    contents = read(MOLECULE, RDCS, COUPLINGS, VOLUMES, RESTRAINED)
    assert [(found.kind, found.restraints[0].value) for found in contents.lists] == [
        ("distance", None),
        ("rdc", 15),
        ("jcoupling", 8),
    ]
    assert sum(count for (what, _), count in contents.skipped.items() if "measurements" in what) == 4


def test_a_quoted_table_is_counted():
    source = text(frame("Gen_dist_constraint_list", Text_data="\n;\nassign (resid 1) (resid 2) 3 1 1\n;"))
    assert holds_nmrstar(source) and sum(read_nmrstar(source).skipped.values()) == 1


WHOLE = text(COMPLEX, TREES, RDCS, COUPLINGS, VOLUMES, RESTRAINED)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("H -7.5", "H NaN", "val is 'NaN'"),
        ("2 1 5\n", "2 1 5A\n", "distance_upper_bound_val is '5A'"),
        ("1 3 GLY H 2e6", "1 9 GLY H 2e6", "residue 9 of entity assembly 1 is not in the sequence"),
        ("1 . 1 1 ALA", "1 XOR 1 1 ALA", "logic code"),
        ("3 2 C\n", "3 7 C\n", "no sequence"),
    ],
)
def test_errors_name_their_line(old, new, cause):
    line = WHOLE.content[: WHOLE.content.index(old)].count("\n") + 1
    with pytest.raises(InputError, match=rf"^a.str:{line}: .*{cause}"):
        read_nmrstar(WHOLE._replace(content=WHOLE.content.replace(old, new)))


WORDS = WHOLE.content.replace("\n", " \n ").split(" ")
JUNK = st.sampled_from([*WORDS, *"..??'", "", "\n;", "9" * 30, "-1", "\u00b2"])


@settings(QUICK, max_examples=200)
@given(st.dictionaries(st.integers(0, len(WORDS) - 1), JUNK, min_size=1, max_size=3))
def test_a_damaged_file_gives_a_result_or_an_input_error(changes):
    with contextlib.suppress(InputError):
        read_nmrstar(Text(Path("a.str"), " ".join(changes.get(i, word) for i, word in enumerate(WORDS))))
