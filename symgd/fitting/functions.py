"""A plain function as an objective: a penalty with no rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from symgd.calculus.penalty import pieces_of
from symgd.codegen.functions import DerivedPenalty
from symgd.descent.objective import Objective
from symgd.descent.settings import settings_from
from symgd.descent.statistics import Statistics
from symgd.fitting.binding import Training
from symgd.fitting.parameters import Parameters
from symgd.fitting.result import Fit
from symgd.fitting.run import run
from symgd.fitting.storage import Record
from symgd.language import PlainFunction


def optimise(
    function: PlainFunction,
    sign: int,
    start: Any,
    *,
    fixed: Any = None,
    bounds: Any = None,
    callback: Callable[..., object] | None = None,
    **options: Any,
) -> Fit:
    """Minimises the function times `sign`."""
    settings, parameters = settings_from(**options), Parameters(function.variables, {})
    pieces = pieces_of(function.expression, function.variables, sign)
    penalty, l1 = DerivedPenalty(pieces, []).bind(parameters.entries, parameters.size, (0.0,))
    objective = Objective(None, penalty, parameters.region(fixed, bounds, l1), (0.0,), None)
    outcome = run(objective, parameters, settings, start, callback, sign)
    return Fit(
        Record(function, {}, 0, *outcome, Statistics()), Training(objective, function, sign=sign)
    )
