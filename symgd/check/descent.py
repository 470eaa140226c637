"""What an update rule should be, and where a condition on the optimum should hold."""

from __future__ import annotations

import decimal
from collections.abc import Callable, Iterator
from decimal import Decimal

import numpy as np

from symgd.check import notation, values
from symgd.check.axes import is_target
from symgd.check.compare import Context, Sample, Trial
from symgd.check.limits import Unreadable
from symgd.check.lookup import Trace
from symgd.check.points import Address, Point, trial_points
from symgd.check.readings import Reading
from symgd.check.shapes import BATCH, Shapes, definitions_used
from symgd.check.tree import (
    EXAMPLE,
    OMITTED,
    ONE,
    Node,
    either,
    head_symbol,
    negated,
    product,
    symbol,
    total,
)
from symgd.check.values import STEP, Misfit

MAX_PARAMETERS = 24
_ALL_ROWS = (Node("index", symbol("·"), name=EXAMPLE), OMITTED, OMITTED)
_COUNT = Node("sum", ONE, *_ALL_ROWS)


def objectives(context: Context, line_order: list[str], parameter: str = "") -> list[Node]:
    """The defined quantities that the note could be minimising, likeliest first."""
    definitions, note = context.definitions, context.note
    behind = {name: context.names_behind(d.body) for name, d in definitions.items()}
    fitted = {parameter} & note.parameters or note.parameters
    names = [name for name in line_order if behind[name] & fitted]
    names = [n for n in names if not definitions[n].body.has("diff", "gradient", "list", "matrix")]
    has_data = any(is_target(name) for found in behind.values() for name in found)
    names = [n for n in names if not has_data or any(map(is_target, behind[n]))]
    names = [n for n in names if n[0] not in "Δδ" and (n not in notation.NOISE | {"r"})]
    inner = {
        used for name in names for used in definitions_used([definitions[name].body], definitions)
    }
    ranked = sorted(names, key=lambda name: (name not in note.differentiated, name in inner))
    return [Node("symbol", name=name, tex=definitions[name].symbol.tex) for name in ranked]


def expected_update(context: Context, head: Node, right: Node, candidates: list[Node]) -> Node:
    """`θ - α ∂J/∂θ`, with each gradient that descent on these rows might take."""
    named = [head_symbol(n.args[0]) for n in right.walk() if n.kind in ("diff", "gradient")]
    stated = [c for c in candidates if any(name and name.name == c.name for name in named)]
    if not candidates:
        raise Unreadable("the note defines no loss for this update to follow")
    objective = (stated or candidates)[0]
    shapes = Shapes(context.note, context.definitions, [objective, right], Reading({}))
    rate = _rate(context, objective, right, shapes)
    losses = _losses(objective, right, shapes)
    direction = (lambda step: step) if _is_maximised(context, objective, head) else negated
    steps = (direction(product(rate, Node("diff", loss, head))) for loss in losses)
    return either(*(total(head, step) for step in steps))


def _rate(context: Context, objective: Node, right: Node, shapes: Shapes) -> Node:
    known = {shapes.stored_as(name) for name in context.names_behind(objective)} | {"𝟙", "I"}
    trees = [right, *(d.body for d in definitions_used([right], context.definitions).values())]
    indices = {n for tree in trees for i in tree.walk() if i.kind == "index" for n in i.names()}
    fresh = context.names_behind(right) - indices - shapes.sizes.keys()
    fresh = {name for name in fresh if shapes.stored_as(name) not in known}
    if len(fresh) > 1:
        raise Unreadable(f"cannot tell which of {', '.join(sorted(fresh))} is the learning rate")
    if fresh:
        return next(node for tree in trees for node in tree.symbols() if node.name in fresh)
    decimals = [node for node in right.walk() if node.kind == "number" and "." in node.name]
    if not decimals:
        raise Unreadable("this update has no learning rate, so it is no step of gradient descent")
    return decimals[0]


def _losses(objective: Node, right: Node, shapes: Shapes) -> list[Node]:
    is_batch = any(shapes.sizes.get(name) == BATCH for name in right.names())
    is_single = shapes.varies(right) and not shapes.is_stacked(right)
    which = "batch" if is_batch else "one"

    def on_rows(loss: Node, count: str = "kept", rows: str = which) -> Node:
        return Node("rows", loss, name=f"{rows} {count}")

    if shapes.varies(objective) and not shapes.is_stacked(objective):
        if is_single:
            return [objective]
        both = [Node("sum", objective, *_ALL_ROWS, name=name) for name in ("mean", "")]
        return [on_rows(loss) for loss in both] if is_batch else both
    if not (is_batch or is_single):
        return [objective]
    own, penalty = on_rows(objective, "recounted"), on_rows(objective, rows="none")
    data, share = total(on_rows(objective), negated(penalty)), Node("div", on_rows(_COUNT), _COUNT)
    if _is_mean(objective, shapes):
        return [own, total(Node("div", data, share), penalty)]
    return [own, total(data, product(share, penalty)), Node("div", own, on_rows(_COUNT))]


def _is_mean(objective: Node, shapes: Shapes) -> bool:
    bodies = (d.body for d in definitions_used([objective], shapes.definitions).values())
    nodes = [node for body in bodies for node in body.walk()]
    below = {name for node in nodes if node.kind == "div" for name in node.args[1].names()}
    return any(shapes.sizes.get(name) == EXAMPLE for name in below) or any(
        node.name == "mean" for node in nodes
    )


def _is_maximised(context: Context, objective: Node, parameter: Node) -> bool:
    """A likelihood is climbed. The note has to say so, and the curvature has to agree."""
    bodies = (d.body for d in definitions_used([objective], context.definitions).values())
    has_logarithm = any(node.name == "log" for body in bodies for node in body.walk())
    if not (context.note.says("ascent") or has_logarithm):
        return False
    curvature = Node("diff", Node("diff", objective, parameter), parameter)
    trial = Trial(context, curvature, curvature, Reading({}))
    for point in trial_points(trial.shapes):
        try:
            bend = trial.evaluate(curvature, next(trial.samples(point)))
        except ArithmeticError:
            continue
        except Misfit:
            break
        return bool((np.trace(bend) if np.ndim(bend) else bend) < 0)
    return False


class Optimum:
    """Moves a point's parameters to where the objective is stationary, by Newton's method."""

    def __init__(self, objective: Node, solved: dict[object, dict[Address, Decimal]]):
        self.objective, self.solved = objective, solved
        self.is_unique = True  # so far the objective has been quadratic

    def __call__(self, trial: Trial, point: Point) -> None:
        loss = self.objective
        if trial.shapes.varies(loss) and not trial.shapes.is_stacked(loss):
            loss = Node("sum", loss, *_ALL_ROWS)

        def height(moves: dict[Address, Decimal]) -> Decimal:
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
                key = (loss, point, height({}))
                fitted = sorted(
                    a
                    for a in trial.trace.reads
                    if a.name in trial.shapes.note.parameters and not a.examples
                )
                if key not in self.solved:
                    self._solve(height, point, fitted)
                    self.solved[key] = {address: point.numbers[address] for address in fitted}
                    self.solved[loss, "unique"] = {} if not self.is_unique else self.solved[key]
                point.numbers.update(self.solved[key])
                self.is_unique = bool(self.solved[loss, "unique"])
        finally:
            trial.trace = outer
        if not self.is_unique:
            trial.trace.doubts.append("the loss may have other stationary points")

    def _solve(
        self, height: Callable[[dict], Decimal], point: Point, fitted: list[Address]
    ) -> None:
        if not 0 < len(fitted) <= MAX_PARAMETERS:
            raise Unreadable(f"an optimum is found for 1 to {MAX_PARAMETERS} parameters")
        for round_ in range(15):
            up, down = ([height({at: step}) for at in fitted] for step in (STEP, -STEP))
            gradient = (values.column(up) - values.column(down)) / (2 * STEP)
            if values.largest(gradient) < Decimal("1e-25"):
                self.is_unique = round_ <= 1
                return
            curvature = np.array(list(_curvature(height, fitted, up, down)), dtype=object)
            curvature = curvature + curvature.T - np.diag(np.diag(curvature))
            try:
                step = values.inverse(curvature) @ gradient
            except Misfit:
                break
            for address, move in zip(fitted, step.flat, strict=True):
                point.numbers[address] -= move
            if round_ and values.largest(step) > 1000:
                break
        if point.seed > 2:
            raise Unreadable("found no optimum of the loss to try this at")
        raise ArithmeticError


def _curvature(
    height: Callable[[dict], Decimal], fitted: list[Address], up: list[Decimal], down: list[Decimal]
) -> Iterator[list[Decimal]]:
    """The upper triangle of the Hessian."""
    centre = height({})
    for j, first in enumerate(fitted):
        row = [values.ZERO] * j + [up[j] + down[j] - 2 * centre]
        for k in range(j + 1, len(fitted)):
            row.append(height({first: STEP, fitted[k]: STEP}) - up[j] - up[k] + centre)
        yield [entry / STEP**2 for entry in row]
