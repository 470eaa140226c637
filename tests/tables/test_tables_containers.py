"""The same data gives the same arrays, and the same fit, from every container."""

import json
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from symgd import Model, SymgdError
from symgd.tables import Request, is_partitioned, labels, partitions, select

DOT = Request(("y",), ("x",), ("w", "b"), target=("y",))
CLASSES = Request((), ("x",), ("w", "b"), target=("y",), classes="y")
Y = [1.5, 2.0, 3.0, 4.0, 5.0, 6.0]


def saved(write, name):
    def store(data, folder):
        write(data, folder / name)
        return folder / name

    return store


CONTAINERS = {
    "dict": lambda data, _: data,
    "pandas": lambda data, _: pd.DataFrame(data),
    "Polars": lambda data, _: pl.DataFrame(data),
    "Arrow": lambda data, _: pa.table(data),
    "CSV": saved(lambda data, path: pd.DataFrame(data).to_csv(path, na_rep="NA"), "t.csv"),
    "Parquet": saved(lambda data, path: pl.DataFrame(data).write_parquet(path), "t.parquet"),
    "Dask": lambda data, _: dd.from_pandas(pd.DataFrame(data), 3),
}


@pytest.fixture(params=CONTAINERS)
def store(request, tmp_path):
    return lambda data: CONTAINERS[request.param](data, tmp_path)


def read(data, request, **options):
    """The layout, as JSON keeps it, and each array as lists."""
    if is_partitioned(data):
        parts = dask.compute(*partitions(data, request, **options)[1])
    else:
        parts = [select(data, request, **options)]
    arrays = [part.columns | part.matrices for part in parts]
    joined = {name: np.concatenate([part[name] for part in arrays]) for name in arrays[0]}
    assert all(array.dtype == np.float64 for array in joined.values())
    return json.loads(json.dumps(parts[0].layout)), {k: v.tolist() for k, v in joined.items()}


def test_the_first_text_column_can_keep_every_level(store):
    data = {"u": [2, 3, 4, 5, 6, 7], "g": [*"BBAACC"], "h": [*"pqpqpq"], "y": Y}
    layout, arrays = read(store(data), replace(DOT, all_levels=("x",)))
    assert labels(layout, "x") == ["u", "g=A", "g=B", "g=C", "h=q"]
    assert arrays["x"][1:3] == [[3, 0, 1, 0, 1], [4, 1, 0, 0, 0]]
    assert read(store(data), Request((), ("x",), ()), layout=layout)[1]["x"] == arrays["x"]


def test_a_single_level_is_kept_and_a_column_of_ones_absorbs_one(store):
    wanted = replace(DOT, all_levels=("x",))
    assert read(store({"g": ["A"] * 6, "y": Y}), wanted)[1]["x"] == [[1]] * 6
    layout, _ = read(store({"one": [1] * 6, "g": [*"AABBAB"], "y": Y}), wanted)
    assert labels(layout, "x") == ["one", "g=B"]


@pytest.mark.parametrize(
    ("y", "classes", "indices"),
    [
        (["dog", "cat", "emu", None, "cat", "cat"], ["cat", "dog", "emu"], [1, 0, 2, 0, 0]),
        ([10, 10, 9, None, -1, 9], [-1, 9, 10], [2, 2, 1, 0, 1]),
        ([True, True, False, None, True, False], [False, True], [1, 1, 0, 1, 0]),
        (["1", "2", "3+", None, "1", "2"], ["1", "2", "3+"], [0, 1, 2, 0, 1]),
    ],
)
def test_a_class_target_becomes_indices(store, y, classes, indices):
    data = store({"u": Y, "y": y})
    layout, arrays = read(data, CLASSES, missing="drop")
    assert (repr(layout["y"]), arrays["y"]) == (repr({"classes": classes}), indices)
    assert read(data, CLASSES, missing="drop", layout=layout)[1] == arrays
    assert read(data, Request((), ("x",), ()), layout=layout)[1] == {"x": [[u] for u in Y]}


@pytest.mark.parametrize(
    ("y", "classes", "values"),
    [
        (["no", "yes"], {"classes": ["no", "yes"]}, [0, 1]),
        ([-1.0, 0.25], None, [-1, 0.25]),
        ([True, False], None, [1, 0]),
    ],
)
def test_a_target_can_keep_its_numbers(store, y, classes, values):
    layout, arrays = read(store({"u": Y, "y": y * 3}), replace(CLASSES, keeps_numbers=True))
    assert (layout.get("y"), arrays["y"]) == (classes, values * 3)


@pytest.mark.parametrize("kind", [np.array, list, pd.DataFrame, da.from_array])
def test_a_class_target_can_be_a_matrix(kind):
    rows = [[0, 1, 0], [0.5, 0.25, 0.25]]
    layout, arrays = read({"u": [1, 2], "y": kind(np.array(rows))}, CLASSES)
    assert (layout["y"], arrays["y"]) == ({"classes": [0, 1, 2]}, rows)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2.5], "the fraction 2.5"),
        (["a", "a"], r"1 value \('a'\)"),
        (range(1001), "1,001 values.*1,000"),
        ([[0, 1], [np.nan, 1]], r"'y\[0\]' has a missing value at row 2"),
    ],
)
def test_targets_that_are_not_classes(y, message):
    with pytest.raises(SymgdError, match=message):
        select({"u": np.arange(len(y)), "y": y}, CLASSES)


def test_codes_become_categories_in_numeric_order(store):
    data = store({"shop_id": [10, 9, None, 100, 9, 10], "y": Y})
    layout, arrays = read(data, replace(DOT, categorical=("Shop ID",)), missing="drop")
    assert labels(layout, "x") == ["shop_id=10", "shop_id=100"]
    assert arrays["x"] == [[1, 0], [0, 0], [0, 1], [0, 0], [1, 0]]
    new = store({"shop_id": [100.0, 9.0, 10.0]})
    assert read(new, Request((), ("x",), ()), layout=layout)[1]["x"] == [[0, 1], [0, 0], [1, 0]]
    with pytest.raises(SymgdError, match="'y', which is not a named column of a dot"):
        read(store({"u": Y, "y": Y}), replace(DOT, categorical=("y",)))


@pytest.mark.parametrize("kind", ["csr_matrix", "coo_array", "csc_array", "lil_matrix"])
def test_a_sparse_matrix_stays_sparse(kind):
    sparse = getattr(scipy.sparse, kind)
    counts = select({"x": sparse(np.eye(6, dtype=int)), "y": Y}, DOT)
    assert type(counts.matrices["x"]) is scipy.sparse.csr_array
    assert (counts.matrices["x"].dtype, counts.layout) == (np.float64, {"x": {"width": 6}})
    data = {"x": sparse(np.array([[0, 0], [0, np.nan], [3, 0]])), "y": Y[:3]}
    with pytest.raises(SymgdError, match=r"'x\[1\]' has a missing value at row 2"):
        select(data, DOT)
    kept = select(data["x"], Request((), ("x",), ()), missing="drop", layout={"x": {"width": 2}})
    assert kept.matrices["x"].toarray().tolist() == [[0, 0], [3, 0]]


def test_sparse_partitions_stay_sparse():
    x = da.eye(6, chunks=2).map_blocks(scipy.sparse.csr_matrix)
    parts = dask.compute(*partitions({"x": x, "y": Y}, DOT)[1])
    assert (scipy.sparse.vstack([p.matrices["x"] for p in parts]).toarray() == np.eye(6)).all()


@pytest.mark.parametrize(
    ("formula", "name", "k"),
    [("y = k*pi*t", "pi", 1), ("y = k*(1 - e^2)*t", "e", -1 / 4), ("y = k*π/t", "π", 1)],
)
def test_a_column_named_like_a_constant(formula, name, k):
    data = {name: [3, 3], "t": [1, 1], "y": [2, 4] if name != "e" else [1, 3]}
    with pytest.raises(SymgdError, match=f"write `{name}` in backticks"):
        Model(formula).fit(data)
    assert Model(formula.replace(name, f"`{name}`")).fit(data).params["k"] == pytest.approx(k)


def test_a_column_or_a_parameter_may_be_called_e():
    assert Model("y = k*e").fit({"e": [1, 2], "y": [3, 6]}).params["k"] == pytest.approx(3)


CODES = ["20", "10", None, "20", "5", "10"]


@pytest.mark.parametrize(
    "g",
    [
        pd.Series(CODES, dtype="category"),
        pl.Series(CODES, dtype=pl.Categorical),
        pl.Series(CODES, dtype=pl.Enum(["10", "20", "5"])),
        pa.array(CODES).dictionary_encode(),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(CODES).dictionary_encode())),
        pa.chunked_array([CODES[:3], CODES[3:]]).dictionary_encode(),
    ],
)
def test_every_categorical_type_gives_the_same_levels(g):
    layout, arrays = read({"g": g, "y": Y}, DOT, missing="drop")
    assert labels(layout, "x") == ["g=20", "g=5"]
    assert arrays["x"] == [[1, 0], [0, 0], [1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [([True, False], ["g=True"]), ([10, 9], ["g=10"]), (["b", "a"], ["g=b"])],
)
def test_a_pandas_frame_means_the_same_when_it_is_stored(tmp_path, values, expected):
    frame = pd.DataFrame({"g": pd.Categorical(values * 3), "y": Y})
    frame = frame.set_axis(pd.Index([3, 5, 8, 13, 21, 34], name="plot"))
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (frame, pa.table(frame), tmp_path / "t.parquet", dd.from_pandas(frame, 2)):
        layout, arrays = read(data, DOT)
        assert (labels(layout, "x"), arrays["x"]) == (expected, [[1], [0]] * 3)


def test_integers_of_128_bits():
    data = pl.DataFrame(
        {"x": pl.Series([2**100, None, 3], dtype=pl.Int128), "y": Y[:3], "z": Y[:3]}
    )
    assert read(data, DOT, missing="drop")[1]["x"] == [[2.0**100, 1.5], [3, 3]]


@given(
    st.integers(0, 10_000),
    st.lists(
        st.sampled_from(["Oslo", "São Paulo", 'a, "b"', "None", "薪"]), min_size=2, unique=True
    ),
    st.sets(st.tuples(st.sampled_from("ugy"), st.integers(0, 19)), max_size=8),
)
def test_every_container_gives_the_same_fit(tmp_path_factory, seed, levels, gaps):
    random = np.random.default_rng(seed)
    g = [*random.choice(levels, 20).tolist(), *levels, *levels]
    data = {"u": random.normal(size=len(g)).tolist(), "g": g, "y": random.random(len(g)).tolist()}
    for name, row in gaps:
        data[name][row] = None
    whole = pd.DataFrame(data).dropna()
    design = pd.get_dummies(whole[["u", "g"]], drop_first=True, prefix_sep="=").assign(b=1)
    expected = np.linalg.lstsq(design.to_numpy(float), whole.y)[0]
    model, folder = Model("y = dot(w, x) + b"), tmp_path_factory.mktemp("containers")
    for kind, container in CONTAINERS.items():
        fit = model.fit(container(data, folder), missing="drop")
        assert fit.features["w"] == list(design.columns[:-1]), kind
        np.testing.assert_allclose(
            [*fit.params["w"], fit.params["b"]], expected, 0, 1e-10, True, kind
        )
