"""What an update rule should be: a step along the gradient of the loss, on the rows it uses."""

from __future__ import annotations

import numpy as np

from symgd.check.evaluation.points import trial_points
from symgd.check.evaluation.readings import Reading
from symgd.check.evaluation.shapes import Shapes
from symgd.check.evaluation.sizes import BATCH
from symgd.check.evaluation.survey import definitions_used
from symgd.check.evaluation.values import Misfit
from symgd.check.limits import Unreadable
from symgd.check.tree import (
    ALL_ROWS,
    EXAMPLE,
    ONE,
    Node,
    either,
    head_symbol,
    negated,
    product,
    total,
)
from symgd.check.trials.compare import Context, Trial

_COUNT = Node("count")


def expected_update(context: Context, head: Node, right: Node) -> Node:
    """`θ - α ∂J/∂θ`, with a reading for each gradient that descent on these rows might take."""
    if head.name not in context.note.parameters:
        raise Unreadable("only the updates of plain gradient descent are checked")
    derivatives = (node for node in _nodes(right, context) if node.kind in ("diff", "gradient"))
    named = {function.name for node in derivatives if (function := head_symbol(node.args[0]))}
    objectives = [loss for loss in context.objectives(head.name) if loss.name in named][:1]
    objectives = objectives or context.rival_objectives(head.name)
    if not objectives:
        raise Unreadable("the note defines no loss for this update to follow")
    rate = ONE if right == head else _rate(context, objectives, right)
    if rate is None:
        gradient = Node("diff", objectives[0], head)
        newton = product(Node("pow", Node("diff", gradient, head), negated(ONE)), gradient)
        if context.test(expected := total(head, negated(newton)), right).holds:
            return expected
        raise Unreadable("this update has no learning rate, and is no Newton step either")
    steps = []
    for objective in objectives:
        sign = (lambda step: step) if _is_maximised(context, objective, head) else negated
        losses = _losses(objective, right, context.shapes(objective, right))
        steps += [sign(product(rate, Node("diff", loss, head))) for loss in losses]
    return either(*(total(head, step) for step in steps))


def on_rows(loss: Node, rows: str, count: str = "kept") -> Node:
    """A loss on "one" row, a "batch" or "none". If "recounted", these are all the data."""
    return Node("rows", loss, name=f"{rows} {count}")


def _nodes(tree: Node, context: Context | Shapes) -> list[Node]:
    """The nodes of a formula and of the definitions behind it."""
    bodies = (d.body for d in definitions_used([tree], context.definitions).values())
    return [node for found in (tree, *bodies) for node in found.walk()]


def _rate(context: Context, objectives: list[Node], right: Node) -> Node | None:
    """The one name that the loss knows nothing of, or else a decimal."""
    nodes, shapes = _nodes(right, context), context.shapes(*objectives, right)
    known = {shapes.stored_as(name) for name in context.names_behind(*objectives)} | {"𝟙", "I"}
    known |= {name for node in nodes if node.kind == "index" for name in node.names()}
    known |= shapes.sizes.keys()
    fresh = {name for name in context.names_behind(right) if shapes.stored_as(name) not in known}
    below = (node.args[node.kind == "div"] for node in nodes if node.kind in ("div", "pow"))
    if len(fresh) > 1 or any(part.names() & fresh for part in below):
        raise Unreadable(f"cannot tell what the learning rate is, among {', '.join(sorted(fresh))}")
    decimals = (node for node in right.walk() if node.kind == "number" and "." in node.name)
    return next((node for node in nodes if node.name in fresh), None) or next(decimals, None)


def _losses(objective: Node, right: Node, shapes: Shapes) -> list[Node]:
    is_batch = any(shapes.sizes.get(node.name) == BATCH for node in _nodes(right, shapes))
    rows = "batch" if is_batch else "one"
    if shapes.is_single(objective):
        if shapes.is_single(right):
            return [objective]
        both = [Node("sum", objective, *ALL_ROWS, name=name) for name in ("mean", "")]
        return [on_rows(loss, rows) for loss in both] if is_batch else both
    if not (is_batch or shapes.is_single(right)):
        return [objective]
    own, penalty = on_rows(objective, rows, "recounted"), on_rows(objective, "none")
    data = total(on_rows(objective, rows), negated(penalty))
    share = Node("div", on_rows(_COUNT, rows), _COUNT)
    if _is_mean(objective, shapes):
        return [own, total(Node("div", data, share), penalty)]
    return [own, total(data, product(share, penalty)), Node("div", own, on_rows(_COUNT, rows))]


def _is_mean(objective: Node, shapes: Shapes) -> bool:
    """Whether a loss divides by the number of examples, or by their total weight."""
    nodes = _nodes(objective, shapes)
    below = [n for node in nodes if node.kind == "div" for n in _nodes(node.args[1], shapes)]
    return any(node.name == "mean" for node in nodes) or any(
        shapes.sizes.get(node.name) == EXAMPLE and not shapes.is_fitted(node) for node in below
    )


def _is_maximised(context: Context, objective: Node, parameter: Node) -> bool:
    """A likelihood is climbed. The note has to hint at one, and the curvature has to agree."""
    has_logarithm = any(node.name == "log" for node in _nodes(objective, context))
    if not (context.note.says("ascent") or (has_logarithm and not context.note.says("descent"))):
        return False
    curvature = Node("diff", Node("diff", objective, parameter), parameter)
    trial = Trial(context, curvature, curvature, Reading({}))
    bends = []
    for point in trial_points(trial.shapes):
        try:
            bend = trial.evaluate(curvature, next(trial.samples(point)))
        except ArithmeticError:
            continue
        except Misfit:
            break
        bends.append(np.trace(bend) if np.ndim(bend) else bend)
        if bends[-1] >= 0 or len(bends) == 6:
            break
    return bool(bends) and max(bends) < 0
