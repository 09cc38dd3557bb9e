from datetime import datetime, timedelta
from pathlib import Path

import h5py
import numpy as np
import pytest

from remcmpi.errors import InputError
from remcmpi.formats.traces import MAX_FRAMES, checked_trace, read_trace, write_trace

SMFS = Path(__file__).resolve().parents[3] / "shared" / "data" / "smfs"
N = 2_400
X, F = np.random.default_rng(1).normal([[660], [12]], [[5], [0.3]], (2, N)).round(3)
T = np.arange(N) / 10_000


def rows(form, times=T, values=X):
    return [form.format(i=i, t=t, x=x, f=f) for i, (t, x, f) in enumerate(zip(times, values, F, strict=False))]


def commas(form):
    return [row.replace(".", ",") for row in rows(form)]


def changed(lines, index, *new):
    return [*lines[:index], *new, *lines[index + 1 :]]


ONE = ["Extension", *rows("{x}")]
THREE = ["Time (s),Extension (nm),Force (pN)", *rows("{t:.4f},{x},{f}")]


def stamped(form, start=datetime(2024, 1, 2, 23, 59, 59, 900_000)):
    """With times of day, which pass midnight."""
    return ["Time,x", *(f"{start + timedelta(seconds=t):{form}},{x}" for t, x in zip(T, X, strict=True))]


@pytest.fixture
def read(tmp_path):
    def read(lines, column=None, end="\n"):
        (tmp_path / "a.csv").write_bytes((end.join(lines) + end).encode())
        return read_trace(tmp_path / "a.csv", column)

    return read


FORMS = {
    "bare": (ONE[1:], None, None),
    "three": (THREE, "nm", 1e4),
    "bom": (["\ufeff" + THREE[0], *THREE[1:]], "nm", 1e4),
    "titles": (["Run 4,,", "Rate,10000,", "10000,,", ",,", *THREE, ",,", "Mean,660,12", ""], "nm", 1e4),
    "comments": (["# run 4", *changed(THREE, 9, "# note", THREE[9] + " # a, b"), "# end"], "nm", 1e4),
    "commented header": (["# by numpy", "# t [ms]  x [µm]", *rows("{i} {x:.18e}")], "um", 1e3),
    "units row": (["Time\tDistance\tForce", "us\tÅ\tpN", *rows("{i}\t{x}\t{f}")], "A", 1e6),
    "units twice": (changed(THREE, 0, THREE[0], "s,-,-"), "nm", 1e4),
    "aligned": (["Time (s) Ext (m) Force (pN)", "-----", *rows("  {t:8.4f} {x:9.3f} {f:9.3f}")], "m", 1e4),
    "semicolons": (["sep=;", "time_s;ext_nm;F", *commas("{t:.4f};{x};{f}")], "nm", 1e4),
    "decimal commas": (commas("{x:.3f}"), None, None),
    "decimal commas with a header": (["Extension, nm", *commas("{x:g}")], "nm", None),
    "decimal commas and spaces": (commas("{t:.4f} {x}"), None, None),
    "quoted": (['"t","x"', *rows('"{t}","{x}"')], None, None),
    "quoted decimal commas": ([row.replace("|", ",") for row in commas('"{t}"|"{x}"')], None, None),
    "empty columns": ([f",{row},," for row in THREE], "nm", 1e4),
    "index": ([",0", *rows("{i},{x}")], None, None),
    "labels": (["date,state,signal", *rows("2024-01-02 10:00,open,{x}")], None, None),
    "igor": (["IGOR", "WAVES/D\tf, 'ext (nm)'", "BEGIN", *rows("\t{f}\t{x}"), "END", "X SetScale x 0,1"], "nm", None),
    "blank line with no jump": (changed(THREE, 9, "", THREE[9]), "nm", 1e4),
    "gap in another column": (changed(THREE, 9, f"0.0008,{X[8]},"), "nm", 1e4),
    "times of day": (stamped("%H:%M:%S.%f"), None, 1e4),
    "dates and times": (stamped(""), None, 1e4),
    "minutes and seconds": (stamped("%M:%S.%f"), None, 1e4),
    "times too coarse to tell": (stamped("%H:%M:%S"), None, None),
    "blank line under a comment": (["# run 4", "", *ONE[1:]], None, None),
    "title that starts with a number": (["10 kHz", *ONE[1:]], None, None),
    "extension at a force": (["Length at constant force (nm)", *ONE[1:]], "nm", None),
    "no unit": (["Bead A", *ONE[1:]], None, None),
    "a size is no unit": (["Bead of 2 um", *ONE[1:]], None, None),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(read, form):
    lines, unit, rate = FORMS[form]
    trace = read(lines)
    np.testing.assert_array_equal(trace.values, X)
    assert (trace.unit, trace.rate) == (unit, pytest.approx(rate))


@pytest.mark.parametrize("end", ["\r", "\r\n", "\r\r\n"])
def test_line_ends(read, end):
    trace = read(ONE, end=end)
    assert (trace.values.tolist(), trace.name) == (X.tolist(), "a.csv")


@pytest.mark.parametrize("column", ["3", "force", "Force (pN)"])
def test_choice_of_column(read, column):
    trace = read(THREE, column)
    assert (trace.values.tolist(), *trace[1:3]) == (F.tolist(), "a.csv: Force (pN)", None)


@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_grouped_thousands(read, marks):
    lines = [row.translate(str.maketrans(",.", marks)) for row in rows("{i};{x:,.3f}", values=X + 340)]
    np.testing.assert_allclose(read(lines).values, X + 340)


def test_whole_numbers_are_not_decimal_commas(read):
    whole = X.astype(int)
    np.testing.assert_array_equal(read(rows("{i},{x}", values=whole)).values, whole)
    np.testing.assert_array_equal(read(["x,force", *rows("{x},{f:.0f}", values=whole)]).values, whole)


BAD = {
    "empty": ([], "is empty"),
    "words": (["one", "two"] * N, "no column of numbers"),
    "short": (THREE[:100], "too short: it has 99 frames"),
    "constant": (["5.0"] * N, "constant at 5"),
    "states": (["0", "1"] * N, "only 2 distinct"),
    "one row": ([",".join(ONE[1:])], "one frame in each row"),
    "nan": (changed(ONE, 50, "NaN"), ":51: .*NaN.*no gaps"),
    "nan first": (changed(ONE, 1, "NaN"), ":2: .*NaN"),
    "spreadsheet error": (changed(ONE, 50, "#N/A"), ":51: .*#N/A"),
    "word": (changed(ONE, 50, "lost"), ":51: .*lost.* not a finite number"),
    "blank": (changed(ONE, 50, ""), ":51: a blank line"),
    "blank first value": (changed(ONE, 1, ""), ":2: a blank line"),
    "quoted empty first value": (['""', *ONE[1:]], ":1: a blank line"),
    "garbled first value": (changed(ONE, 1, "660.1.2"), ":2: '660.1.2' is not a finite number"),
    "garbled first line": (["66O.1", *ONE[1:]], ":1: '66O.1'"),
    "unknown first value": (changed(ONE, 1, "?"), r":2: '\?'"),
    "only a force": (["Time (s),Force", *rows("{t:.4f},{f}")], "column 2 'Force' is a force.*--column"),
    "only piconewtons": (["Trap 1 (pN)", *rows("{f}")], "is a force"),
    "lost time of day": (changed(stamped("%H:%M:%S.%f"), 50), ":51: column 1 'Time' goes from"),
    "bad time of day": (changed(stamped(""), 50, "lost,660"), ":51: 'lost'"),
    "empty cell": (changed(THREE, 50, "0.0049,,12"), ":51: an empty cell in column 2"),
    "empty first cell": (changed(THREE, 1, "0,,12"), ":2: an empty cell"),
    "word in the first row": (changed(THREE, 1, "about 0,660.1,12.2"), ":2: 'about 0' in column 1"),
    "word in the first value": (["x (nm)", "about 660.1", *ONE[1:]], ":2: 'about 660.1'"),
    "extra cell": (changed(THREE, 50, "0.0049,660,5,12"), ":51: .*3 cells"),
    "open quote": (changed(THREE, 50, '0.0049,"660,12'), ":51: "),
    "units in cells": (["a,b", *rows("{x} nm,{f}")], "--column: 1 'a', 2 'b'"),
    "lost frame": (changed(THREE, 50), ":51: .*from 0.0048 to 0.005"),
    "lost index": (changed(rows("{i},{x}"), 50), ":51: .*from 49 to 51"),
    "lost often": ([row for i, row in enumerate(THREE) if i % 100 < 95], ":96: "),
    "lost in a burst": ([row for i, row in enumerate(THREE) if not (500 < i < 560 and i % 2)], ":502: "),
    "repeated row": (changed(THREE, 50, THREE[50], THREE[50]), ":52: "),
    "joined": (THREE + THREE[1:], f":{N + 2}: .*to 0;"),
    "reversed": ([THREE[0], *THREE[:0:-1]], ":3: "),
    "dropout": (changed(ONE, 50, *["0"] * 40), ":51: 0 repeats for 40 frames"),
    "count": ([str(N), *ONE[1:]], ":1: 2400 is far"),
    "cut short": ([*ONE, "66"], f":{N + 2}: 66 is far"),
    "two candidates": (["t,x,y", *THREE[1:]], "--column: 1 't', 2 'x', 3 'y'"),
    "one number or two": (rows("{x:.0f},{f:.0f}"), ":1: .*decimal comma, or two"),
    "thousands": (["x", *rows("{x:,.0f}", values=X + 340)], "decimals or thousands"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_text(read, case):
    with pytest.raises(InputError, match=BAD[case][1]):
        read(BAD[case][0])


def test_a_force_is_read_when_chosen(read):
    assert read(["Time (s),Force (pN)", *rows("{t:.4f},{f}")], "force").values.tolist() == F.tolist()


def test_unknown_column(read):
    with pytest.raises(InputError, match=r"no column .*z.*1 'Time \(s\)', 2 "):
        read(THREE, "z")


@pytest.mark.parametrize(
    ("rate", "form", "start"), [(3e3, ".4f", 0), (8e3, ".4f", 0), (1e4, ".3f", 0), (1e4, "g", 99.9)]
)
def test_rounded_times_are_no_gaps(read, rate, form, start):
    lines = ["Time (s),x", *rows(f"{{t:{form}}},{{x}}", start + np.arange(N) / rate)]
    assert read(lines).rate == pytest.approx(rate, rel=0.01)
    with pytest.raises(InputError, match=":1501: "):
        read(lines[:1500] + lines[1540:])


def test_coarse_values_are_no_dropout(read):
    coarse = np.round(10 * np.sin(np.arange(N) / 50) + F)
    np.testing.assert_array_equal(read(rows("{x}", values=coarse)).values, coarse)


@pytest.mark.parametrize(
    ("array", "column"),
    [
        (X, None),
        (X[None], None),
        (np.c_[T, X], None),
        (np.array([F, X]), "2"),
        (np.rec.array([F, X], names="f,x"), None),
    ],
)
def test_npy(tmp_path, array, column):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_trace(tmp_path / "a.npy", column).values, X)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (X.astype(object), "cannot be read as a .npy"),
        (X + 1j, "real numbers"),
        (X.reshape(2, 3, -1), "shape"),
        (np.where(T[7] == T, np.nan, X), "frame 8: .*nan"),
        (np.delete(np.c_[T, X], 7, axis=0), "frame 8: column 1 goes from"),
    ],
)
def test_bad_npy(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_trace(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.txt", "a.xlsx"])
def test_missing_and_damaged_files(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_trace(tmp_path / name)
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=name):
        read_trace(tmp_path / name)


def test_bluelake_layout(tmp_path):
    stamps = 1_700_000_000 * 10**9 + 100_000 * np.arange(N)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["Distance/Distance 1"] = np.rec.array([stamps, X], names="Timestamp,Value")
        file["Distance/Distance 1"].attrs["Unit"] = "µm".encode()
        file["Force HF/Force 1x"] = F
        file["Force HF/Force 1x"].attrs["Sample rate (Hz)"] = 78125
        file["Calibration/kappa"] = 0.3
    for column in (None, "/Distance/Distance 1", "Value"):
        trace = read_trace(path, column)
        assert (trace.values.tolist(), *trace[1:]) == (X.tolist(), "a.h5: Distance/Distance 1/Value", "um", None)
    trace = read_trace(path, "Force 1x")
    assert (trace.values.tolist(), trace.rate) == (F.tolist(), 78125)


def test_hdf5_times_beside_the_trace(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/signal"], file["run/time"] = X, T * 1e3
        file["run/time"].attrs["units"] = "ms"
    assert read_trace(tmp_path / "a.h5").rate == pytest.approx(1e4)


def test_hdf5_leads_to_no_other_file(tmp_path):
    write_trace(tmp_path / "b.h5", X, 1.0)
    X.tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink(tmp_path / "b.h5", "extension")
        file.create_dataset("raw", (N,), "f8", external=tmp_path / "raw")
    with pytest.raises(InputError, match="not followed"):
        read_trace(tmp_path / "a.h5", "linked")


def test_huge_traces_are_refused_unread(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**12,), "f8", chunks=(1000,))
    with pytest.raises(InputError, match="too long"):
        read_trace(tmp_path / "a.h5")
    with pytest.raises(InputError, match="too long"):
        checked_trace(np.broadcast_to(1.0, MAX_FRAMES + 1), "x")


def test_checked_trace():
    assert checked_trace(list(range(N)), "x").dtype == np.float64
    bad = {"shape": X[None], "real": ["1"] * N, "not an array": [[1], []], "inf at frame 1": np.r_[np.inf, X]}
    for cause, values in (bad | {"masked": np.ma.masked_greater(X, 665)}).items():
        with pytest.raises(InputError, match=f"^run 4 .*{cause}"):
            checked_trace(values, "run 4")


@pytest.mark.parametrize(
    ("suffix", "unit", "rate"), [(".txt", "A", None), (".csv", "A", 3e3), (".npy", None, None), (".hdf5", "A", 3e3)]
)
def test_round_trip(tmp_path, suffix, unit, rate):
    write_trace(path := tmp_path / f"a{suffix}", X / 7, 3e3, "A")
    trace = read_trace(path)
    assert (trace.values.tolist(), trace.unit, trace.rate) == ((X / 7).tolist(), unit, pytest.approx(rate))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "rate", "cause"), [("a.png", 1, "end in"), ("a.csv", 0, "rate"), ("b/a.h5", 1, "written")]
)
def test_bad_writes(tmp_path, name, rate, cause):
    with pytest.raises(InputError, match=cause):
        write_trace(tmp_path / name, X, rate)


@pytest.mark.skipif(not SMFS.is_dir(), reason="the real data sets are not in ../shared/data")
@pytest.mark.parametrize(
    ("name", "frames", "ends"),
    [("Mol3_8_Ext_14", 200_000, [668.921, 671.432]), ("Mol3_9_Ext_15", 400_000, [648.785, 631.713])],
)
def test_real_traces(name, frames, ends):
    trace = read_trace(SMFS / f"woodside_{name}.txt")
    assert (len(trace.values), trace.values[[0, -1]].tolist(), trace.unit, trace.rate) == (frames, ends, None, None)
