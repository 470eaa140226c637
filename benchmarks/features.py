"""Every other feature, small and large, from Python and from the command line.

python benchmarks/features.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import sympy
from peers import LINE, best_time, table

import symgd


def process(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return min(
        best_time(lambda: subprocess.run(command, check=True, capture_output=True))
        for _ in range(2)
    )


def cold(call):
    """Without SymPy's cache, which would remember the last run."""
    return best_time(lambda: (sympy.core.cache.clear_cache(), call()))


def row(name, size, in_python, *arguments):
    on_command_line = f"{process('-m', 'symgd', *arguments):.2f}" if arguments else ""
    print(f"| {name} | {size} | {in_python:.3g} | {on_command_line} |", flush=True)


def formulas(terms):
    formula = "y = " + " + ".join(f"w{j}*x{j}" for j in range(terms)) + " + b"
    x, y = table(f"100x{terms}", "normal")
    data, size = {"y": y, **{f"x{j}": x[:, j] for j in range(terms)}}, f"{terms:,} terms"
    fits = len(formula) < 100_000  # in one argument of a command

    def model():
        return symgd.Model(formula)

    row("derive", size, cold(lambda: model().derive().latex()), *["derive", formula] * fits)
    row("code", size, cold(lambda: model().code()), *["code", formula] * fits)
    row("bind and gradient", size, cold(lambda: model().bind(data).gradient([0] * (terms + 1))))


def tables(rows, folder):
    x, y = table(f"{rows}x10", "normal")
    csv, saved, size = folder / "data.csv", folder / "fit.json", f"{rows:,} × 10"
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(csv, index=False, float_format="%.8g")
    model = symgd.Model(LINE)
    fit = model.fit(csv)
    row("fit arrays", size, best_time(lambda: model.fit({"x": x, "y": y})))
    row("fit a CSV file", size, best_time(lambda: model.fit(csv)), "fit", LINE, csv)
    row("pandas.read_csv, to compare", size, best_time(lambda: pd.read_csv(csv)))
    row("save and load", size, best_time(lambda: (fit.save(saved), symgd.load(saved))))
    row("predict a CSV file", size, best_time(lambda: fit.predict(csv)), "predict", saved, csv)
    report = folder / "fit.html"
    row("report", size, best_time(lambda: fit.report(report)), "fit", LINE, csv, "--report", report)


def wide():
    x, y = table("2000x50000", "normal")
    start = time.perf_counter()
    assert symgd.Model(LINE, penalty="0.1*dot(w, w)").fit({"x": x, "y": y}).converged
    row("ridge", "2,000 × 50,000", time.perf_counter() - start)


def beyond_memory():
    """3.2 GB of rows, made as they are read, on two workers of 600 MB each."""
    import dask.array as da
    from distributed import Client, LocalCluster

    random = da.random.default_rng(0)
    x = random.standard_normal((8_000_000, 50), chunks=(100_000, 50))
    y = 2 * x[:, 0] + random.standard_normal(8_000_000, chunks=100_000)
    options = {"threads_per_worker": 1, "memory_limit": "600MB", "dashboard_address": None}
    with LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster, Client(cluster):
        start = time.perf_counter()
        assert abs(symgd.Model(LINE).fit({"x": x, "y": y}).params["w"][0] - 2) < 0.01
        row("fit on Dask, 1.2 GB of memory", "3.2 GB", time.perf_counter() - start)


def main():
    print("| Job | Size | Python, s | Command line, s |\n|---|---|--:|--:|")
    print(f"| `import sympy`, to compare | | | {process('-c', 'import sympy'):.2f} |")
    for terms in (1, 1000, 10_000):
        formulas(terms)
    note = Path(__file__).parents[1] / "derivations/one-feature.md"
    row("check", "one note", best_time(lambda: symgd.check_file(note)), "check", note)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100, 100_000, 1_000_000):
            tables(rows, Path(folder))
    wide()
    beyond_memory()


if __name__ == "__main__":
    main()
