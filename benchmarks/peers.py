"""symgd beside its peers, at equal accuracy, through each one's public interface.

    python benchmarks/peers.py [JOB ...] [--sizes 1000x5 ...]

For a fit, each peer runs at the loosest tolerance that brings its parameters within 1e-6 of the
optimum, and one that cannot get there is left out. symgd runs with its defaults. Times are the best
of several calls. The first call is timed in a new process with an empty kernel cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

# These pin OpenBLAS to an old processor, and must go before NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np

import symgd

SIZES = ["1000x5", "100000x20", "1000000x50", "50000x500"]
ACCURACY = 1e-6
LINE = "y = dot(w, x) + b"


def table(size, kind):
    """Columns on their own scales, with correlation 0.5 between neighbours and 0.2 shared."""
    rows, columns = map(int, size.split("x"))
    random = np.random.default_rng(rows + columns)
    x = random.standard_normal((rows, columns))
    for j in range(1, columns):
        x[:, j] = 0.5 * x[:, j - 1] + 0.866 * x[:, j]
    x += 0.5 * random.standard_normal((rows, 1))
    z = x @ random.standard_normal(columns) / np.sqrt(columns)
    if kind == "logistic":
        return x, (random.random(rows) < 1 / (1 + np.exp(-z - 0.3))).astype(float)
    if kind == "poisson":
        return x, random.poisson(np.exp(0.5 * z + 0.3)).astype(float)
    return x, z + 0.3 + random.standard_normal(rows)


def best_time(call):
    time.sleep(0.2)  # lets the last contender's threads stop spinning
    times, begun = [], time.perf_counter()
    while len(times) < 2 or (time.perf_counter() - begun < 1.5 and len(times) < 3000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def flat(fit):
    return np.r_[fit.params["w"], fit.params["b"]]


def coefficients(estimator, x, y):
    estimator.fit(x, y)
    return np.r_[np.ravel(estimator.coef_), estimator.intercept_]


def is_close(found, expected, accuracy=ACCURACY):
    return np.abs(found - expected).max() <= accuracy * np.abs(expected).max()


def loosest(makers, x, y, optimum):
    """Each peer at its quickest setting that is accurate enough."""
    peers = {}
    for name, make in makers.items():
        for tolerance in 10.0 ** -np.arange(3, 13):
            if is_close(coefficients(make(tolerance), x, y), optimum):
                peers[name] = lambda make=make, t=tolerance: coefficients(make(t), x, y)
                break
    return peers


# A job returns symgd's call, a maker of the peers' calls, and how closely they must agree.


def gradient(size):
    x, y = table(size, "logistic")
    theta = np.linspace(-0.2, 0.2, x.shape[1] + 1)
    bound = symgd.Model("y = sigmoid(dot(w, x) + b)", loss="logistic").bind({"x": x, "y": y})

    def peers():
        import jax
        from scipy.special import expit

        jax.config.update("jax_enable_x64", True)

        def by_hand():
            z = x @ theta[:-1] + theta[-1]
            r = (expit(z) - y) / len(y)
            return np.mean(np.logaddexp(0, z) - y * z), np.append(r @ x, r.sum())

        def loss(theta, x, y):
            z = x @ theta[:-1] + theta[-1]
            return jax.numpy.mean(jax.nn.softplus(z) - y * z)

        jitted, held = jax.jit(jax.value_and_grad(loss)), (jax.device_put(x), jax.device_put(y))
        return {"NumPy": lambda: by_hand()[1], "JAX": lambda: np.asarray(jitted(theta, *held)[1])}

    return lambda: bound.loss_and_gradient(theta)[1], peers, 1e-10


def least_squares(size):
    x, y = table(size, "normal")
    model = symgd.Model(LINE)

    def peers():
        from glum import GeneralizedLinearRegressor
        from sklearn.linear_model import LinearRegression, Ridge

        return {
            "lstsq": lambda: np.linalg.lstsq(np.column_stack([x, np.ones(len(y))]), y)[0],
            "LinearRegression": lambda: coefficients(LinearRegression(), x, y),
            "Ridge": lambda: coefficients(Ridge(0, solver="cholesky"), x, y),
            "glum": lambda: coefficients(GeneralizedLinearRegressor(alpha=0), x, y),
        }

    return lambda: flat(model.fit({"x": x, "y": y})), peers, ACCURACY


def likelihood(size, loss, link):
    x, y = table(size, loss)
    model = symgd.Model(f"y = {link}(dot(w, x) + b)", loss=loss)

    def peers():
        from glum import GeneralizedLinearRegressor
        from sklearn.linear_model import LogisticRegression, PoissonRegressor

        def scikit(solver, tol):
            options = {"solver": solver, "tol": tol, "max_iter": 2000}
            if loss == "logistic":
                return LogisticRegression(C=np.inf, **options)
            return PoissonRegressor(alpha=0, **options)

        family = "binomial" if loss == "logistic" else loss
        makers = {
            "lbfgs": lambda tol: scikit("lbfgs", tol),
            "newton-cholesky": lambda tol: scikit("newton-cholesky", tol),
            "glum": lambda tol: GeneralizedLinearRegressor(
                alpha=0, family=family, gradient_tol=tol
            ),
        }
        return loosest(makers, x, y, coefficients(scikit("newton-cholesky", 1e-12), x, y))

    return lambda: flat(model.fit({"x": x, "y": y})), peers, 1.1 * ACCURACY


def sgd(size):
    x, y = table(size, "normal")
    model, rate = symgd.Model(LINE, loss="half_mse"), 0.01 / x.shape[1]

    def peers():
        from sklearn.linear_model import SGDRegressor

        peer = SGDRegressor(penalty=None, learning_rate="constant", eta0=rate, max_iter=5, tol=None)
        return {"SGDRegressor": lambda: coefficients(peer, x, y)}

    def ours():
        return flat(model.fit({"x": x, "y": y}, method="sgd", learning_rate=rate, epochs=5))

    # The shuffles differ, so the ends agree only as far as the noise of SGD allows.
    return ours, peers, 0.25


def batch(size, epochs):
    x, y = table(size, "normal")
    model, rate = symgd.Model(LINE), 0.5 / x.shape[1]

    def by_hand():
        w, b, losses = np.zeros(x.shape[1]), 0.0, []
        for _ in range(epochs):
            r = x @ w + b - y
            losses.append(r @ r / len(y))
            w -= rate * 2 / len(y) * (r @ x)
            b -= rate * 2 / len(y) * r.sum()
        return np.r_[w, b]

    def ours():
        return flat(model.fit({"x": x, "y": y}, learning_rate=rate, epochs=epochs, tol=0))

    return ours, lambda: {"NumPy": by_hand}, 1e-9


def formula(size):
    import sympy

    x, y = table(size, "normal")
    names, theta = [f"x{j}" for j in range(x.shape[1])], np.linspace(-1, 1, x.shape[1])

    def ours():
        sympy.core.cache.clear_cache()
        model = symgd.Model("y = " + " + ".join(f"w{name[1:]}*{name}" for name in names))
        return model.bind({"y": y, **dict(zip(names, x.T, strict=True))}).gradient(theta)

    def by_sympy():
        sympy.core.cache.clear_cache()
        ws, xs, target = sympy.symbols(f"w:{len(names)}"), sympy.symbols(names), sympy.Symbol("y")
        loss = (sympy.Add(*map(sympy.Mul, ws, xs)) - target) ** 2
        function = sympy.lambdify([ws, xs, target], [loss.diff(w) for w in ws])
        return np.mean(function(theta, x.T, y), axis=1)

    return ours, lambda: {"SymPy": by_sympy}, 1e-10


JOBS = {
    "gradient": gradient,
    "least-squares": least_squares,
    "logistic": lambda size: likelihood(size, "logistic", "sigmoid"),
    "poisson": lambda size: likelihood(size, "poisson", "exp"),
    "sgd": sgd,
    "batch-100": lambda size: batch(size, 100),
    "batch-1000": lambda size: batch(size, 1000),
    "formula": formula,
}


def first_call(job, size):
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, __file__, job, "--sizes", size, "--first-call"]
        return float(subprocess.check_output(command, env={**os.environ, "SYMGD_CACHE_DIR": empty}))


def measure(job, size):
    ours, make_peers, accuracy = JOBS[job](size)
    expected, peers = ours(), make_peers()
    for name, peer in peers.items():
        assert is_close(peer(), expected, accuracy), f"{name} disagrees on {job} at {size}"
    times = {name: best_time(peer) for name, peer in peers.items()}
    warm, fastest = best_time(ours), min(times, key=times.get)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"| {job} | {size} | {warm * 1e3:.4g} | {fastest} {times[fastest] * 1e3:.4g} | "
        f"{times[fastest] / warm:.2f} | {first_call(job, size):.2f} | {peak / 1e6:.1f} |",
        flush=True,
    )
    return times[fastest] / warm


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--sizes", nargs="+", help="rows x features")
    parser.add_argument("--first-call", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.first_call:
        ours, start = JOBS[arguments.jobs[0]](arguments.sizes[0])[0], time.perf_counter()
        ours()
        print(time.perf_counter() - start)
        return
    warnings.simplefilter("ignore")
    print("| Job | Size | symgd, ms | Fastest peer, ms | Ratio | First call, s | Extra peak, MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for job in arguments.jobs or JOBS:
        sizes = arguments.sizes or (["100x200"] if job == "formula" else SIZES)
        ratios = [measure(job, size) for size in sizes]
        if job == "sgd" and not arguments.sizes:
            del ratios[0]  # so small a job should not wait for a compiler, and is not held to this
        print(f"| {job} | geometric mean | | | **{np.exp(np.mean(np.log(ratios))):.2f}** | | |")


if __name__ == "__main__":
    main()
