"""Whenever a fit says that it has converged, an independent optimiser agrees.

SYMGD_CASES=2000 pytest -s tests/fit/test_converged_is_true.py prints a long run's counts.
"""

import os
from collections import Counter

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from random_problems import CHOICES, attempt

CASES = int(os.environ.get("SYMGD_CASES", "40"))
PROBLEMS = st.fixed_dictionaries({key: st.sampled_from(values) for key, values in CHOICES.items()})


def test_converged_is_true():
    counts, faults, seen = Counter(), [], set()

    @settings(max_examples=CASES, phases=[Phase.generate])
    @given(seed=st.integers(0, 2**32), problem=PROBLEMS)
    def run(seed, problem):
        assume((case := (seed, *sorted(problem.items()))) not in seen)
        seen.add(case)
        result = attempt(seed, **problem)
        # The textbook's steps are allowed to fail, if they say so.
        method = problem["method"]
        is_textbook = method == "newton" or (problem["has_rate"] and method != "auto")
        allowed = 0.01 if method == "auto" else 0.1
        if result.converged:
            outcome = "converged" if result.errors <= allowed else "false success"
        elif not result.has_minimum:
            outcome = "no minimum"
        elif result.errors <= 1e-6 and "callback" not in result.message:
            outcome = "false failure"
        else:
            outcome = "short"
        counts["textbook steps" if is_textbook else "own steps", outcome] += 1
        if outcome.startswith("false") or (outcome == "short" and not is_textbook):
            faults.append((outcome, seed, problem, result))

    run()
    print(*sorted(counts.items()), *faults, sep="\n")
    assert not [fault for fault in faults if fault[0] == "false success"]
    # A test that never said yes would pass the line above.
    assert len(faults) <= CASES / 100
