"""Time and score `symgd check`.

    python benchmarks/check_notes.py [FOLDER ...]

A folder that holds an expected.tsv (file, verdict, line and perhaps mistake) is scored
against it.
"""

from __future__ import annotations

import csv
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import symgd
from symgd.check.extract.files import notes_in

ROOT = Path(__file__).resolve().parent.parent

SECTION = r"""
## Model {k}

Let $\hat y_i = w^T x_i + {k} b$, and
$$J = \frac{{1}}{{2m}} \sum_{{i=1}}^m (\hat y_i - y_i)^2 + \frac{{\lambda}}{{{k}}} \|w\|^2.$$
$$\begin{{aligned}}
\frac{{\partial J}}{{\partial w_j}}
&= \frac1m \sum_{{i=1}}^m (\hat y_i - y_i) \frac{{\partial \hat y_i}}{{\partial w_j}}
   + \frac{{2\lambda}}{{{k}}} w_j \\
&= \frac1m \sum_{{i=1}}^m (\hat y_i - y_i) x_{{ij}} + \frac{{2\lambda}}{{{k}}} w_j
\end{{aligned}}$$
$$\frac{{\partial J}}{{\partial b}} = \frac{{{k}}}{{m}} \sum_{{i=1}}^m (\hat y_i - y_i)$$
$$b := b - \frac{{{k} \alpha}}{{m}} \sum_{{i=1}}^m (\hat y_i - y_i)$$
"""


def timed(path: Path) -> tuple[float, symgd.Report]:
    start = time.process_time()
    report = symgd.check_file(path)
    return time.process_time() - start, report


def start_up() -> None:
    command = [sys.executable, "-c", "import symgd, sys; symgd.check_file(sys.argv[1])"]
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([*command, ROOT / "examples" / "slip.md"], check=True)
        times.append(time.perf_counter() - start)
    print(f"whole process, one short note: {min(times):.2f} s")


def growth() -> None:
    """Each section defines its own model, so that no claim repeats another."""
    with tempfile.TemporaryDirectory() as folder:
        path, before = Path(folder) / "long.md", None
        for sections in (1, 10, 100):
            numbers = range(101, 101 + sections)
            path.write_text("".join(SECTION.format(k=k) for k in numbers), encoding="utf-8")
            seconds, report = min((timed(path) for _ in range(3)), key=lambda run: run[0])
            ratio = f", {seconds / before:.1f} times the one before" if before else ""
            print(f"{len(report.claims)} claims, {report.verdict}: {seconds:.3f} s{ratio}")
            before = seconds


def score(folder: Path) -> None:
    notes = notes_in(folder)
    labels = {}
    if (table := folder / "expected.tsv").exists():
        with table.open(encoding="utf-8") as rows:
            labels = {row["file"]: row for row in csv.DictReader(rows, delimiter="\t")}
        notes = [folder / name for name in labels]
    runs = {path.name: timed(path) for path in notes}
    times = [seconds for seconds, _ in runs.values()]
    median = statistics.median(times)
    print(f"{folder}: {len(notes)} notes, median {median:.3f} s, slowest {max(times):.2f} s")
    claims = [claim for _, report in runs.values() for claim in report.claims]
    judged = sum(claim.verdict != "unchecked" for claim in claims)
    print(f"  claims judged: {judged} of {len(claims)}")
    if not labels:
        return
    misses = dict.fromkeys(("correct", "wrong", "unchecked"), 0)
    kinds = 0
    for name, label in labels.items():
        report = runs[name][1]
        first = next((claim for claim in report.claims if claim.verdict == "wrong"), None)
        line = str(first.cell or first.line) if first else ""
        if (report.verdict, line) != (label["verdict"], label["line"]):
            misses[report.verdict] += 1
        elif first:
            kinds += first.mistake == label.get("mistake")
    wrong = sum(bool(label.get("mistake")) for label in labels.values())
    print(
        f"  verdict and line right: {len(labels) - sum(misses.values())} of {len(labels)}; "
        f"kind right: {kinds} of {wrong}; false correct: {misses['correct']}; "
        f"false wrong: {misses['wrong']}; left unchecked: {misses['unchecked']}"
    )


if __name__ == "__main__":
    start_up()
    growth()
    for argument in sys.argv[1:] or [ROOT / "derivations"]:
        score(Path(argument))
