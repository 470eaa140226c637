import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from symgd import Model, SymgdError
from symgd.tables import Request, is_partitioned, labels, partitions

DOT = Request(("y",), ("x",), ("w", "b"), target=("y",))
FRAME = pd.DataFrame(
    {
        "u": np.arange(9.0),
        "g": ["c", "c", "c", "None", "None", "None", "b", "b", "c"],
        "y": range(9),
    }
)
X = np.arange(27.0).reshape(9, 3)


def gather(data, wanted=DOT, **options):
    layout, parts = partitions(data, wanted, **options)
    parts = dask.compute(*parts)
    assert all(part.layout == layout for part in parts)
    matrix = np.vstack([part.matrices["x"] for part in parts])
    return labels(layout, "x"), matrix, np.concatenate([part.columns["y"] for part in parts])


def test_what_counts_as_partitioned():
    frame = dd.from_pandas(FRAME, 3)
    assert all(map(is_partitioned, [frame, {"x": da.ones(3), "y": [1]}, {"y": frame.y}]))
    assert not any(map(is_partitioned, [FRAME, {"x": X}, "t.csv", None]))


@pytest.mark.parametrize("form", ["frame", "categorical", "dict"])
def test_partitions_share_the_levels_of_the_whole(form):
    data = dd.from_pandas(FRAME, 3)
    if form == "categorical":
        data = data.astype({"g": "category"})
    elif form == "dict":
        data = {"x": data[["u", "g"]], "y": data.y}
    names, matrix, y = gather(data)
    assert names == ["u", "g=b", "g=c"]
    assert_array_equal(matrix, pd.get_dummies(FRAME[["u", "g"]], drop_first=True).astype(float))
    assert_array_equal(y, FRAME.y)


@pytest.mark.parametrize(
    "y",
    [
        da.arange(9, chunks=2),
        list(range(9)),
        da.arange(12)[da.arange(12) < 9],
    ],
)
def test_arrays_are_cut_at_the_same_rows(y):
    names, matrix, targets = gather({"x": da.from_array(X, (4, 2)), "y": y, "unused": da.ones(2)})
    assert names == ["x[0]", "x[1]", "x[2]"]
    assert_array_equal(matrix, X)
    assert_array_equal(targets, range(9))


def test_numbers_are_not_computed_until_asked_for():
    def scheduler(*args, **kwargs):
        raise AssertionError("computed")

    with dask.config.set(scheduler=scheduler):
        for data in (
            dd.from_pandas(FRAME[["u", "y"]], 3),
            {"x": da.ones((9, 2), chunks=3), "y": X[:, 0]},
        ):
            assert len(partitions(data, DOT)[1]) == 3


def test_gaps_and_empty_partitions():
    data = dd.from_pandas(FRAME.assign(u=FRAME.u.where(FRAME.g != "None")), 3)
    with pytest.raises(
        SymgdError, match=r"'u' has a missing value at row 1 of partition 1 \(index 3"
    ):
        gather(data)
    for names, matrix, y in (gather(data, missing="drop"), gather(data.dropna())):
        assert (names, y.tolist()) == (["u", "g=c"], [0, 1, 2, 6, 7, 8])
        assert matrix[:, 1].tolist() == [1, 1, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (dd.from_pandas(FRAME.assign(g=[*"abcdefghi"]), 3), "identifier"),
        (dd.from_pandas(FRAME.assign(b=1), 3), "params="),
        (dd.from_pandas(FRAME.drop(columns="y"), 3), "no column 'y'"),
        ({"x": da.from_array(X), "y": da.ones(8)}, "same number of rows"),
        ({"x": dd.from_pandas(FRAME[::-1], 2).u, "y": FRAME[::-1].y}, "one Dask data frame"),
        ({"x": dd.from_pandas(FRAME[::-1], 2).u, "y": X[:, 0]}, "one Dask data frame"),
        (da.from_array(X), "named columns"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(SymgdError, match=message):
        partitions(data, DOT)


@pytest.mark.parametrize("source", ["merge", "shuffle", "Parquet"])
def test_columns_of_one_frame_stay_paired(source, tmp_path):
    x = np.random.default_rng(0).permutation(200)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": 3 * x + 1, "more": x.astype(str)}), 8)
    if source == "merge":
        frame = frame[["x", "more"]].merge(frame[["y", "more"]].repartition(npartitions=5))
    elif source == "shuffle":
        frame = frame.shuffle("more")
    else:
        frame.to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path)
    fit = Model("y = w*x + b").fit({"x": frame.x, "y": frame.y})
    assert fit.params == pytest.approx({"w": 3, "b": 1})


def test_series_with_different_indexes_are_refused():
    x, y = (dd.from_pandas(frame, 3, sort=False) for frame in (FRAME.u, FRAME.y[::-1]))
    with pytest.raises(SymgdError, match="different indexes"):
        gather({"x": x, "y": y})
