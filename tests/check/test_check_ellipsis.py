"""Every sign and term that is written around "…" counts."""

import pytest
from shorthand import right_and_wrong, verdicts

DOT = r" = \sum_{j=1}^n w_j x_j"
RUNS = [
    r"w_1 x_1 + w_2 x_2 ⟦+¦-⟧ \dots + w_n x_n" + DOT,
    r"w_1 x_1 ⟦+¦-⟧ \dots + w_j x_j + \dots + w_n x_n" + DOT,
    r"w_1 x_1 + \dots ⟦+¦-⟧ w_j x_j + \dots + w_n x_n" + DOT,
    r"w_1 x_1 + \dots + w_j ⟦x_j¦⟧ + \dots + w_n x_n" + DOT,
    r"y - w_1 x_1 ⟦-¦+⟧ \dots - w_n x_n = y - \sum_{j=1}^n w_j x_j",
    r"z = w_1 x_1 + w_2 x_2 ⟦+¦-⟧ \dots - b; D[z|w_j] = x_j",
]


@pytest.mark.parametrize("run", RUNS)
def test_an_irregular_run_is_not_read_as_a_regular_one(run):
    assert [verdicts(note) for note in right_and_wrong(run)] == ["correct", "unchecked"]
