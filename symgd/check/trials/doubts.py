"""Reasons why unequal sides may show the checker's failure to follow, and no mistake."""

from __future__ import annotations

from collections.abc import Iterator

from symgd.check import notation
from symgd.check.evaluation.shapes import Shapes
from symgd.check.tree import EXAMPLE, Node, free_symbols
from symgd.check.trials.knowledge import Knowledge

_UNIVERSAL = {"π", "e", "I", "𝟙"}


def doubts(
    known: Knowledge, shapes: Shapes, left: Node, right: Node, is_close: bool, is_placed: bool
) -> Iterator[str]:
    """`is_placed` says that the point was chosen for the claim, such as the optimum."""
    for name in sorted(strangers(known, shapes, right)):
        yield f"the note does not say what {name} is"
    for name in sorted(known.names_behind(*shapes.claim)):
        # Now and then ŷ is the data, and y the prediction.
        is_target = name[0] in shapes.definitions or name[0] not in shapes.names
        is_prediction = name == "h" and name + notation.HAT not in known.definitions
        if (is_prediction or (notation.HAT in name and not is_target)) and not shapes.is_given(
            name
        ):
            yield f"the note does not define {name}"
        if name.startswith("Δ"):
            yield f"it may be an approximation for a small {name}"
    yield from shapes.doubts
    numbers = (node.name for tree in (left, right) for node in tree.walk() if node.kind == "number")
    if is_close and any(len(number.partition(".")[2]) > 1 for number in numbers):
        yield "the sides agree only if the decimals are rounded"
    if is_placed:
        return
    if _is_worked_example(known, shapes, left, right):
        yield "it gives a number for particular data"
    has_sum = any(node.kind == "sum" and node.args[1].name == EXAMPLE for node in right.walk())
    if has_sum and shapes.is_single(left) and not left.has("sum"):
        yield "the left side is for one example, and the right side for all"


def strangers(known: Knowledge, shapes: Shapes, right: Node) -> set[str]:
    """The names on the right that nothing before has introduced."""
    met = known.names_behind(*(tree for tree in shapes.claim if tree != right)) | _UNIVERSAL
    met |= {name for definition in known.definitions.values() for name in definition.body.names()}
    met |= {shapes.stored_as(name) for name in met} | shapes.sizes.keys()
    met |= {name for node in free_symbols(right) for index in node.args for name in index.names()}
    names = known.names_behind(right) - met
    return {name for name in names if shapes.stored_as(name.removesuffix(notation.BAR)) not in met}


def _is_worked_example(known: Knowledge, shapes: Shapes, left: Node, right: Node) -> bool:
    """Whether the right side has numbers in place of the names on the left."""
    kept = known.names_behind(right)
    missing = known.names_behind(left) - kept - shapes.sizes.keys()
    numbers = sum(node.kind == "number" for node in right.walk())
    is_numeric = numbers > (2 if kept else 0) and not any(map(shapes.is_data, kept))
    has_table = not shapes.varies(left) and bool(missing & set("yY") - known.note.variables)
    return is_numeric and (has_table or any(name.name in missing for name in known.settings))
