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
        has_rate = problem["has_rate"] and problem["method"] != "auto"
        allowed = 1e-3 if problem["method"] == "auto" else 0.1
        if result.converged:
            outcome = "converged" if result.errors <= allowed else "false success"
        elif not result.has_minimum:
            outcome = "no minimum"
        else:
            outcome = "false failure" if result.errors <= 1e-6 else "short"
        counts["at a given rate" if has_rate else "without a rate", outcome] += 1
        if outcome == "false success" or (outcome in ("short", "false failure") and not has_rate):
            faults.append((outcome, seed, problem, result))

    run()
    print(*sorted(counts.items()), *faults, sep="\n")
    assert not [fault for fault in faults if fault[0] == "false success"]
    # A test that never said yes would pass the line above.
    assert len(faults) <= CASES / 100
