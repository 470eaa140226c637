"""Jobs large enough for blocks, threads, reused curvature, compiled kernels and Dask."""

import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from threadpoolctl import threadpool_info, threadpool_limits

from symgd import Model, SymgdError, SymgdWarning

LINE = Model("y = dot(w, x) + b")
LOGISTIC = Model("y = sigmoid(dot(w, x) + b)", loss="logistic")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x = random.normal(size=(120_000, 30)) + random.normal(size=(120_000, 1))
    x[:, 0] = np.arange(len(x)) < 40  # a rare column
    z = x @ random.normal(size=30) / 10
    order = np.argsort(z)
    return x[order], z[order], random.normal(size=len(x))


@pytest.mark.parametrize("offset", [0, 1e3, 1e7])
def test_least_squares(table, offset):
    x, z, noise = table
    shifted = x + offset * (np.arange(30) == 5)
    centred = shifted - shifted.mean(axis=0)
    fit = LINE.fit({"x": shifted, "y": z + noise})
    slopes = np.linalg.lstsq(centred, z + noise)[0]
    np.testing.assert_allclose(fit.params["w"], slopes, rtol=1e-8, atol=1e-10)
    assert fit.loss == pytest.approx(np.var(centred @ slopes - z - noise), rel=1e-9)


def test_likelihoods(table):
    x, z, noise = table
    options = {"solver": "newton-cholesky", "tol": 1e-12}
    for model, y, peer in [
        (LOGISTIC, z + noise > 0, LogisticRegression(C=np.inf, **options)),
        (
            Model("y = exp(dot(w, x) + b)", loss="poisson"),
            np.exp(z + noise),
            PoissonRegressor(alpha=0, **options),
        ),
    ]:
        np.testing.assert_allclose(
            model.fit({"x": x, "y": y}).params["w"], peer.fit(x, y).coef_.ravel(), rtol=1e-6
        )


def test_separation_by_a_rare_column(table):
    x, z, noise = table
    with pytest.warns(SymgdWarning, match="separate"):
        assert not LOGISTIC.fit({"x": x, "y": (z + noise > 0) | (x[:, 0] > 0)}).converged


@pytest.mark.parametrize("layout", ["C", "F", "mapped"])
def test_the_matrix_is_not_copied_and_results_repeat(layout, tmp_path):
    x = np.random.default_rng(0).normal(size=(400_000, 50))
    data = {"x": np.asfortranarray(x) if layout == "F" else x, "y": x[:, 0] + np.sign(x[:, 1])}
    if layout == "mapped":
        np.save(tmp_path / "x.npy", x)
        data["x"] = np.load(tmp_path / "x.npy", mmap_mode="r")
    first = LINE.fit(data)
    tracemalloc.start()
    second = LINE.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    np.testing.assert_array_equal(first.params["w"], second.params["w"])


def test_too_wide_for_a_matrix():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(100, 6000)) * random.uniform(0.1, 10, 6000), random.normal(size=100)
    fit = Model("y = dot(w, x) + b", loss="sse", penalty="0.5*dot(w, w)").fit({"x": x, "y": y})
    assert fit.converged
    np.testing.assert_allclose(fit.params["w"], Ridge(0.5).fit(x, y).coef_, atol=1e-10)


def test_wide_lasso_and_too_few_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 1500))
    data = {"x": x, "y": x[:, :4].sum(axis=1) + random.normal(size=60)}
    fit = Model("y = dot(w, x) + b", loss="half_mse", penalty="0.05*sum(abs(w))").fit(data)
    peer = Lasso(0.05, tol=1e-14, max_iter=10**5).fit(*data.values())
    np.testing.assert_allclose(fit.params["w"], peer.coef_, rtol=1e-5, atol=0)
    with pytest.warns(SymgdWarning, match="too few rows"):
        np.testing.assert_allclose(LINE.fit(data).predict(data), data["y"], atol=1e-8)


@pytest.mark.parametrize("method", ["sgd", "minibatch"])
def test_stochastic_methods_scale_themselves(table, method):
    x, z, noise = table
    data = {"x": x * np.geomspace(1e-3, 1e5, 30), "y": z + noise}
    fit = LINE.fit(data, method=method)
    assert fit.converged
    assert fit.loss < 1.001 * LINE.fit(data).loss


def test_overlapping_fits_leave_blas_as_they_found_it(table):
    x, z, _ = table
    first_is_in, second_is_in, first_is_out = Event(), Event(), Event()

    def fit(arrived, awaited):
        def wait(*_):
            arrived.set()
            assert awaited.wait(60)

        LINE.fit({"x": x[:, :3], "y": z}, callback=wait)

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = threadpool_info()
        first = pool.submit(fit, first_is_in, second_is_in)
        assert first_is_in.wait(60)
        second = pool.submit(fit, second_is_in, first_is_out)
        first.result()
        first_is_out.set()
        second.result()
        assert threadpool_info() == before


SGD = """
import sys, numpy as np, symgd
x = np.linspace(0, 1, {rows})
fit = symgd.Model("y = w*x").fit(dict(x=x, y=2*x), method="sgd", learning_rate=0.1, epochs=2)
print(round(fit.params["w"], 6), "numba" in sys.modules)
"""


def sgd_process(rows, cache):
    environment = {**os.environ, "SYMGD_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", SGD.format(rows=rows)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def test_kernels_are_for_large_jobs_and_compiled_once(tmp_path):
    assert sgd_process(500, tmp_path).communicate()[0] == "2.0 False\n"
    (tmp_path / "file").touch()
    caches = [tmp_path / "cache", tmp_path / "cache", tmp_path / "file" / "unwritable"]
    processes = [sgd_process(50_000, cache) for cache in caches]
    assert [process.communicate()[0] for process in processes] == ["2.0 True\n"] * 3

    def stamps():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb*")}

    # Two first runs may each have written the source, and then the last compiled copy is stale.
    sgd_process(60_000, tmp_path / "cache").communicate()
    kept = stamps()
    assert sgd_process(70_000, tmp_path / "cache").communicate()[0] == "2.0 True\n"
    assert stamps() == kept != {}


def test_dask_on_a_cluster(table):
    x, z, noise = (part[::20] for part in table)
    x, y = x[:, 1:6], (z + noise > 0).astype(float)
    frame = pd.DataFrame(
        {"t": x[:, 0], "g": np.where(x[:, 1] > 0, "up", "down"), "y": np.exp(x[:, 0] / 3) + noise}
    )
    cases = [
        (
            LOGISTIC,
            {"x": x, "y": y},
            {"x": da.from_array(x, (2500, 2)), "y": da.from_array(y, 1000)},
        ),
        (Model("y = a*exp(k*t) + dot(w, g)"), frame, dd.from_pandas(frame, npartitions=3)),
    ]
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        for model, local, spread in cases:
            expected, found = model.fit(local), model.fit(spread)
            np.testing.assert_allclose(found.history.path[-1], expected.history.path[-1], atol=1e-7)
            np.testing.assert_allclose(found.stderr["w"], expected.stderr["w"], rtol=1e-6)
            np.testing.assert_allclose(found.predict(spread), expected.predict(local), atol=1e-6)
        with pytest.raises(SymgdError, match="not in memory"):
            LOGISTIC.fit(cases[0][2], method="sgd")
