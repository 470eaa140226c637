"""Move a point to where a claim is meant to hold: the optimum, or a worked example's numbers."""

from __future__ import annotations

import decimal
from collections.abc import Callable, Iterator
from decimal import Decimal

import numpy as np

from symgd.check.evaluation import values
from symgd.check.evaluation.evaluate import Evaluator
from symgd.check.evaluation.lookup import Trace
from symgd.check.evaluation.points import Address, Point
from symgd.check.evaluation.values import STEP, Misfit
from symgd.check.limits import MAX_PARAMETERS, Unreadable
from symgd.check.tree import ALL_ROWS, ZERO, Node
from symgd.check.trials.compare import Sample, Trial

Numbers = dict[Address, Decimal]
Solutions = dict[object, tuple[Numbers, bool]]  # each with whether the loss was quadratic
Height = Callable[[Numbers], Decimal]  # the loss, with some parameters moved


class Optimum:
    """Finds where a loss is stationary, by Newton's method."""

    def __init__(self, objective: Node, solutions: Solutions):
        self.objective, self.solutions = objective, solutions

    def __call__(self, trial: Trial, point: Point) -> None:
        loss, shapes = self.objective, trial.shapes
        if shapes.is_single(loss):
            loss = Node("sum", loss, *ALL_ROWS)

        def height(moves: Numbers) -> Decimal:
            start = {address: point.numbers[address] for address in moves}
            point.numbers.update({at: start[at] + move for at, move in moves.items()})
            try:
                result = trial.evaluate(loss, Sample(point, {}))
            except Misfit:
                result = None
            finally:
                point.numbers.update(start)
            if not isinstance(result, Decimal):
                raise Unreadable("the loss is not a single number")
            return result

        outer, trial.trace = trial.trace, Trace()
        try:
            with decimal.localcontext(values.ARITHMETIC):
                key = (loss, point, height({}))  # the height tells readings apart
                if key not in self.solutions:
                    names = shapes.note.parameters - shapes.per_example
                    fitted = sorted(at for at in trial.trace.reads if at.name in names)
                    is_quadratic = _descend(height, point, fitted)
                    self.solutions[key] = {at: point.numbers[at] for at in fitted}, is_quadratic
        finally:
            trial.trace = outer
        numbers, is_quadratic = self.solutions[key]
        if not any(abs(number) > STEP for number in numbers.values()) and len(numbers) > 2:
            raise Unreadable("the loss is least at zero whatever the data, so it may be misread")
        point.numbers.update(numbers)
        if not is_quadratic:
            trial.trace.doubts.append("it fails at one stationary point, but there may be others")


def at_settings(trial: Trial, point: Point) -> None:
    """Give each name the number that the note sets it to, as in a worked example."""
    evaluator = Evaluator(trial.shapes, point, {}, Trace())
    scope = evaluator.scope({}, stacked=False)
    for name, value in trial.context.settings.items():
        if (
            name.name
            in trial.shapes.names - trial.shapes.sizes.keys() - trial.shapes.definitions.keys()
        ):
            places, numbers = evaluator.places(name, name, scope), evaluator.value(value, scope)
            addresses = np.ravel(places).sum() if values.is_array(places) else places
            if value == ZERO:
                point.numbers.update(dict.fromkeys(addresses, numbers))
            elif len(addresses) == np.size(numbers):
                point.numbers.update(zip(addresses, np.ravel(numbers), strict=True))


def _descend(height: Height, point: Point, fitted: list[Address]) -> bool:
    """Returns whether one step was enough."""
    if not 0 < len(fitted) <= MAX_PARAMETERS:
        raise Unreadable(f"an optimum is found for 1 to {MAX_PARAMETERS} parameters")
    for steps in range(15):
        up, down = ([height({at: step}) for at in fitted] for step in (STEP, -STEP))
        gradient = (values.column(up) - values.column(down)) / (2 * STEP)
        if values.largest(gradient) < Decimal("1e-25"):
            return steps <= 1
        upper = np.array(list(_curvature(height, fitted, up, down)), dtype=object)
        try:
            step = values.inverse(upper + upper.T - np.diag(np.diag(upper))) @ gradient
        except Misfit:
            break
        if steps and values.largest(step) > 1000:
            break
        for address, move in zip(fitted, step.flat, strict=True):
            point.numbers[address] -= move
    if point.seed > 2:
        raise Unreadable("found no optimum of the loss to try this at")
    raise ArithmeticError  # on to the next point


def _curvature(
    height: Height, fitted: list[Address], up: list[Decimal], down: list[Decimal]
) -> Iterator[list[Decimal]]:
    """The upper triangle of the Hessian."""
    centre = height({})
    for j, first in enumerate(fitted):
        row = [values.ZERO] * j + [up[j] + down[j] - 2 * centre]
        for k in range(j + 1, len(fitted)):
            row.append(height({first: STEP, fitted[k]: STEP}) - up[j] - up[k] + centre)
        yield [entry / STEP**2 for entry in row]
