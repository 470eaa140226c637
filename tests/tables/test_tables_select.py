import json
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from symgd import Model, SymgdError
from symgd.tables import Request, labels, select

LINE = Request(("x", "y"), (), ("w", "b"), target=("y",))
DOT = Request(("y",), ("x",), ("w", "b"), target=("y",))
GROUPS = Request(("y",), ("g",), ("w", "b"), target=("y",))
NEW_X = Request((), ("x",), ())
Y = [1.0, 2.0, 3.0, 4.0]
HOUSES = {"area": [50, 60, 70, 80], "city": ["Rome", "Oslo", "Rome", "Bern"], "y": Y}


def with_features(features):
    return Request(("y",), ("x",), ("w", "b"), features=features, target=("y",))


@pytest.mark.parametrize(
    "x",
    [
        [1, 0, 1, 0],
        (True, False, True, False),
        np.array([1, 0, 1, 0], dtype=np.uint8),
        np.array([1, 0, 1, 0], dtype=">f8"),
        np.array([[1.0], [0.0], [1.0], [0.0]]),
        np.array([b"1", b"0", b"1", b"0"]),
        np.ma.array([1, 0, 1, 0]),
        ["1", " 0 ", "TRUE", "false"],
        [Decimal(1), 0, True, 0.0],
        pd.Series([1, 0, 1, 0], dtype="Int64"),
        pd.Series([1, 0, 1, 0], dtype="category"),
        pd.DataFrame({"only": [1, 0, 1, 0]}),
        pl.Series([True, False, True, False]),
    ],
)
def test_a_column_of_any_type_becomes_float64(x):
    column = select({"x": x, "y": Y}, LINE).columns["x"]
    assert column.dtype == np.float64
    assert column.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "store",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda d: pd.DataFrame(d).to_records(False),
    ],
)
def test_every_container_gives_the_same_matrix(store):
    chosen = select(store(HOUSES), DOT)
    assert labels(chosen.layout, "x") == ["area", "city=Oslo", "city=Rome"]
    assert chosen.matrices["x"].tolist() == [[50, 0, 1], [60, 1, 0], [70, 0, 1], [80, 0, 0]]
    assert (chosen.columns["y"].tolist(), chosen.rows, chosen.dropped) == (Y, 4, 0)


@pytest.mark.parametrize(
    "x",
    [
        [1, None, 3, 4],
        np.array([1, np.nan, 3, 4]),
        np.ma.array([1, 2, 3, 4], mask=[0, 1, 0, 0]),
        ["1", "n/a", "3", "4"],
        pd.Series([1, None, 3, 4], dtype="Int64"),
        pd.Series([1, pd.NA, 3, 4], dtype=object),
        pl.Series([1, None, 3, 4]),
    ],
)
def test_missing_values_are_refused_or_dropped(x):
    with pytest.raises(SymgdError, match=r"'x' has a missing value at row 2 .*drop"):
        select({"x": x, "y": Y}, LINE)
    chosen = select({"x": x, "y": Y}, LINE, missing="drop")
    assert (chosen.columns["x"].tolist(), chosen.columns["y"].tolist()) == ([1, 3, 4], [1, 3, 4])
    assert (chosen.rows, chosen.dropped, chosen.place(1)) == (3, 1, "row 3 (index 2)")


def test_levels_come_from_the_rows_that_remain():
    data = {"g": ["A", "B", "B", "C", "C", None], "y": [None, 1, 2, 3, 4, 5]}
    chosen = select(data, GROUPS, missing="drop")
    assert labels(chosen.layout, "g") == ["g=C"]
    assert chosen.matrices["g"].tolist() == [[0], [0], [1], [1]]


@pytest.mark.parametrize(
    ("data", "wanted", "message"),
    [
        ({"xs": Y, "y": Y}, LINE, r"no column 'x'.*Did you mean 'xs'.*params="),
        ({"x": Y, "y": Y, "b": Y}, LINE, r"'b' is a column.*params="),
        ({"y": np.array(Y), "w": Y}, Request(("y",), (), ("w",)), "'w' is a column"),
        ({"y": Y, "lam": Y}, Request(("y",), (), (), ("lam",)), "both a constant"),
        ({"X": Y, " x": Y, "y": Y}, LINE, "ambiguous"),
        ({"t": Y, "T_K": Y}, Request(("T",), (), ()), r"'T' is ambiguous.*'t'.*'T_K'"),
        ({"V": Y, "velocity": Y}, Request(("v",), (), ()), "'v' is ambiguous"),
        ({"T": Y}, Request(("t", "T"), (), ()), "no column 't'"),
        ({"A B": Y}, Request(("a_b", "A_b"), (), ()), "both match"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), LINE, "columns 1 .* and 2"),
        (pd.DataFrame([[1, 2, 3]], columns=["u", "u", "y"]), DOT, "columns 1 .* and 2"),
        (pd.DataFrame({"x": Y, "y": Y}).set_index("x"), LINE, "reset_index"),
        ({"x": [1, 2], "y": Y}, LINE, "'x' has 2, 'y' has 4"),
        ({"x": np.ones(1), "y": np.ones(4)}, LINE, "same number of rows"),
        ({"x": 3, "y": Y}, LINE, "single value"),
        ({"x": [], "y": []}, LINE, "no rows"),
        ({"x": np.ones((4, 2)), "y": Y}, LINE, r"one column.*dot\(w, x\)"),
        ({"x": np.ones((4, 2, 2)), "y": Y}, DOT, r"shape \(4, 2, 2\)"),
        ({"x": [[1, 2], [3]], "y": [1, 2]}, DOT, "differ in length"),
        ({"x": [[1, 2], [3, "z"]], "y": [1, 2]}, DOT, r"'x\[1\]' has 'z' at row 2"),
        ({"x": np.ma.masked_equal(np.eye(2), 0), "y": [1, 2]}, DOT, r"'x\[1\]' has a missing"),
        ({"x": scipy.sparse.eye(4), "y": Y}, LINE, r"sparse.*dot\(w, x\)"),
        ({"x": [1, np.inf, 3, 4], "y": Y}, LINE, "'x' is infinite at row 2"),
        ({"x": [1, 10**400, 3, 4], "y": Y}, LINE, "'x' is infinite at row 2"),
        ({"x": np.array(Y) * 1j, "y": Y}, LINE, "complex"),
        ({"x": pd.date_range("2020", periods=4), "y": Y}, LINE, "dates"),
        ({"u": ["2020-01-05", "2020-01-06"] * 2, "y": Y}, DOT, "dates"),
        ({"u": ["$5", "$6.50"] * 2, "y": Y}, DOT, "numbers with a unit"),
        ({"x": pd.Series(Y), "y": pd.Series(Y)[::-1]}, LINE, "different indexes"),
        ({"x": pd.DataFrame({"u": Y}), "y": pd.Series(Y)[::-1]}, DOT, "different indexes"),
        ({"u": ["1", "2", "2O", "2"], "y": Y}, DOT, "'u' has '2O' at row 3.*not a number"),
        ({"x": ["yes", "no", "no", "no"], "y": Y}, LINE, "logistic"),
        ({"u": ["Ann", "Bo", "Cy", "Di"], "y": Y}, DOT, "'u' looks like an identifier"),
        ({"u": Y, "house_id": [7, 9, 4, 2], "y": Y}, DOT, "'house_id'.* identifier"),
        ({"u": Y, "Unnamed: 1": Y, "y": Y}, DOT, "has no name"),
        ({"g": ["Rome", "rome", "Oslo", "Oslo"], "y": Y}, GROUPS, "both 'Rome' and 'rome'"),
        ({"g": ["A"] * 4, "y": Y}, GROUPS, "only one level"),
        ({"u": Y, "y": Y}, GROUPS, "no column 'g'.*features="),
        ({"y": Y}, DOT, "left for x"),
        (HOUSES, with_features(["area", "y"]), "column to predict"),
        (HOUSES, with_features(["area", "area"]), "each once"),
        (HOUSES, with_features({"z": ["area"]}), "features= has 'z'"),
        (HOUSES, Request(("y",), ("u", "v"), (), features=["area"]), "must say which"),
        (HOUSES, Request(("y",), (), (), features=["area"]), "no dot"),
        (np.ones((4, 2)), LINE, "named columns"),
    ],
)
def test_refusals_name_the_cause(data, wanted, message):
    with pytest.raises(SymgdError, match=message):
        select(data, wanted)


def test_exact_names_win_and_others_match_loosely():
    data = {"X": [9] * 4, "x": Y, " Lot Size ": [5, 6, 7, 8], "B": Y}
    chosen = select(data, Request(("x", "lot_size"), (), ("b",)))
    assert (chosen.columns["x"].tolist(), chosen.columns["lot_size"].tolist()) == (Y, [5, 6, 7, 8])


def test_a_header_in_capitals_matches():
    data = dict.fromkeys(["X1", "X10", "T", "TEMP", "Y", "YEAR"], Y)
    assert select(data, Request(("x1", "x10", "t", "temp", "y"), (), ())).rows == 4


def test_the_summary_shows_each_loose_match():
    fit = Model("rate = k*T + b*z").fit({"Rate": Y, "t": Y, "z": [1, 0, 0, 1]})
    assert "T is 't' and rate is 'Rate'." in fit.summary()


def test_unused_columns_can_hold_anything():
    assert select({"x": Y, "y": Y, "junk": [1j], "more": None}, LINE).rows == 4


def test_the_default_vector_leaves_out_a_saved_index_and_used_columns():
    data = {"Unnamed: 0": [3, 0, 2, 1], "u": Y, "v": Y, "z": Y, "t": Y, "y": Y}
    wanted = Request(("y", "t"), ("x", "q"), (), features={"q": ["Z"]})
    layout = select(data, wanted).layout
    assert (labels(layout, "x"), labels(layout, "q")) == (["u", "v"], ["z"])


@pytest.mark.parametrize(
    ("g", "expected"),
    [
        (["NA", "EU", "None", "EU"], ["g=NA", "g=None"]),
        (["None", "NA", "None", "NA"], ["g=None"]),
        (["AA", "Aa", "aa", "aa"], ["g=Aa", "g=aa"]),
        (["Zu\u0308rich", " Zürich", "Bern", "Bern"], ["g=Zürich"]),
        (pd.Categorical([8, 4, 6, 4], categories=[6, 5, 4, 8]), ["g=4", "g=8"]),
    ],
)
def test_levels(g, expected):
    assert labels(select({"g": g, "y": Y}, GROUPS).layout, "g") == expected


@given(st.permutations([*"AABBCCDDD"]))
def test_indicators_match_pandas_in_any_row_order(g):
    matrix = select({"g": g, "y": range(9)}, GROUPS).matrices["g"]
    assert_array_equal(matrix, pd.get_dummies(g, drop_first=True))


def test_a_layout_rebuilds_the_matrix_by_name():
    layout = json.loads(json.dumps(select(HOUSES, DOT).layout))

    def matrix(data):
        return select(data, NEW_X, layout=layout).matrices["x"].tolist()

    new = pd.DataFrame({"w": [0, 0], "City": ["Rome", "Rome"], "area": [1, 2]})
    assert matrix(new) == matrix({"x": new}) == [[1, 0, 1], [2, 0, 1]]
    assert matrix({"area": [1, 2], "city": "Oslo"}) == [[1, 1, 0], [2, 1, 0]]
    assert matrix(new.iloc[1]) == matrix({"area": 2, "city": "Rome"}) == [[2, 0, 1]]
    with pytest.raises(SymgdError, match="'city' has the level 'Riga' at row 2"):
        matrix({"area": 1, "city": ["Rome", "Riga"]})


def test_predictions_take_bare_arrays_and_numbers():
    layout = select({"x": np.ones((4, 2)), "y": Y}, DOT).layout
    assert labels(layout, "x") == ["x[0]", "x[1]"]
    for new in ([[1, 2]], [1, 2], {"x": np.array([[1.0, 2.0]])}, {"x[1]": 2, "x[0]": 1}):
        assert select(new, NEW_X, layout=layout).matrices["x"].tolist() == [[1, 2]]
    with pytest.raises(SymgdError, match="2 columns"):
        select({"x": np.ones((4, 3))}, NEW_X, layout=layout)
    assert select(3, Request(("x",), (), ()), layout={}).columns["x"].tolist() == [3]
    for data in (HOUSES, pd.DataFrame(HOUSES), Y):
        assert select(data, Request((), (), ()), layout={}).rows == 4


@pytest.mark.parametrize("store", ["C", "F", "strided", "memmap", "frame"])
def test_a_float64_matrix_is_not_copied(store, tmp_path):
    x = np.ones((40_000, 50), order="F" if store == "F" else "C")
    if store == "memmap":
        np.save(tmp_path / "x.npy", x)
        x = np.load(tmp_path / "x.npy", mmap_mode="r")
    data = {"x": x[:, 1:] if store == "strided" else x, "y": np.ones(len(x))}
    if store == "frame":
        data = pd.DataFrame(x, columns=[*range(49), "y"], copy=False)
    tracemalloc.start()
    matrix = select(data, DOT).matrices["x"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(matrix, x)
    assert peak < x.nbytes / 16


def test_the_scan_finds_the_place_and_can_be_left_to_the_caller():
    x = np.full((50_000, 3), 1e308)
    data = {"x": x, "y": np.ones(len(x))}
    assert select(data, DOT).rows == len(x)
    x[40_000, 2] = np.nan
    assert select(data, DOT, scan=False).matrices["x"] is x
    assert select(data, DOT, scan=False, missing="drop").dropped == 1
    with pytest.raises(SymgdError, match=r"'x\[2\]' has a missing value at row 40001"):
        select(data, DOT)


def test_the_callers_data_is_left_alone():
    frame = pd.DataFrame({" U": [1, None, 3, 4], "g": [" a", "b", "a", "b"], "y": Y})
    before = frame.copy(deep=True)
    select(frame, DOT, missing="drop")
    pd.testing.assert_frame_equal(frame, before)


def test_arrays_and_small_files_need_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n")
    script = """
import sys
from symgd.tables import Request, is_partitioned, select
for data in ({"x": ["a", "b"], "y": [1, 2]}, "t.csv"):
    is_partitioned(data), select(data, Request(("y",), ("x",), ()))
    assert ("pyarrow" in sys.modules) == (data == "t.csv")
assert not {"pandas", "pyarrow.compute", "scipy", "dask"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
