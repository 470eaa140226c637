"""What an update rule should be: a step along the gradient of the loss, on the rows it uses."""

from __future__ import annotations

import numpy as np

from symgd.check.compare import Context, Trial
from symgd.check.limits import Unreadable
from symgd.check.points import trial_points
from symgd.check.readings import Reading
from symgd.check.shapes import Shapes
from symgd.check.sizes import BATCH
from symgd.check.survey import definitions_used
from symgd.check.tree import ALL_ROWS, EXAMPLE, Node, either, head_symbol, negated, product, total
from symgd.check.values import Misfit

_COUNT = Node("count")


def expected_update(context: Context, head: Node, right: Node) -> Node:
    """`θ - α ∂J/∂θ`, with a reading for each gradient that descent on these rows might take."""
    if head.name not in context.note.parameters:
        raise Unreadable("only the updates of plain gradient descent are checked")
    candidates = context.objectives(head.name)
    if not candidates:
        raise Unreadable("the note defines no loss for this update to follow")
    named = {
        h.name
        for n in _nodes(right, context)
        if n.kind in ("diff", "gradient") and (h := head_symbol(n.args[0]))
    }
    objective = next((loss for loss in candidates if loss.name in named), candidates[0])
    shapes = context.shapes(objective, right)
    rate = _rate(context, objective, right, shapes)
    steps = [product(rate, Node("diff", loss, head)) for loss in _losses(objective, right, shapes)]
    if not _is_maximised(context, objective, head):
        steps = [negated(step) for step in steps]
    return either(*(total(head, step) for step in steps))


def on_rows(loss: Node, rows: str, count: str = "kept") -> Node:
    """A loss on "one" row, a "batch" or "none". If "recounted", these are all the data."""
    return Node("rows", loss, name=f"{rows} {count}")


def _nodes(tree: Node, context: Context | Shapes) -> list[Node]:
    """The nodes of a formula and of the definitions behind it."""
    bodies = (d.body for d in definitions_used([tree], context.definitions).values())
    return [node for found in (tree, *bodies) for node in found.walk()]


def _rate(context: Context, objective: Node, right: Node, shapes: Shapes) -> Node:
    """The one name that the loss knows nothing of, or else a decimal."""
    nodes = _nodes(right, context)
    known = {shapes.stored_as(name) for name in context.names_behind(objective)} | {"𝟙", "I"}
    known |= {name for node in nodes if node.kind == "index" for name in node.names()}
    known |= shapes.sizes.keys()
    fresh = {name for name in context.names_behind(right) if shapes.stored_as(name) not in known}
    if len(fresh) > 1:
        raise Unreadable(f"cannot tell which of {', '.join(sorted(fresh))} is the learning rate")
    for node in nodes:
        if node.name in fresh if fresh else node.kind == "number" and "." in node.name:
            return node
    raise Unreadable("this update has no learning rate, so it is no step of gradient descent")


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
    if not (context.note.says("ascent") or has_logarithm):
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
