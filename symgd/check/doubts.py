"""Reasons why unequal sides may show the checker's failure to follow, and no mistake."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from symgd.check import notation
from symgd.check.tree import EXAMPLE, free_symbols

if TYPE_CHECKING:
    from symgd.check.compare import Trial

_UNIVERSAL = {"π", "e", "I", "𝟙"}


def doubts(trial: Trial, is_close: bool) -> Iterator[str]:
    context, shapes = trial.context, trial.shapes
    for name in sorted(strangers(trial)):
        yield f"the note does not say what {name} is"
    for name in sorted(context.names_behind(*shapes.claim)):
        # Now and then ŷ is the data, and y the prediction.
        is_target = name[0] in shapes.definitions or name[0] not in shapes.names
        is_prediction = name == "h" or (notation.HAT in name and not is_target)
        if is_prediction and not shapes.is_given(name):
            yield f"the note does not define {name}"
    yield from trial.trace.doubts
    yield from shapes.doubts
    decimals = (node.name.partition(".")[2] for node in trial.right.walk() if node.kind == "number")
    if is_close and any(len(digits) > 1 for digits in decimals):
        yield "the sides agree only if the decimals are rounded"
    if _is_worked_example(trial):
        yield "it gives a number for particular data"
    if shapes.is_single(trial.left) and not trial.left.has("sum") and not trial.place:
        nodes = trial.right.walk()
        if any(node.kind == "sum" and node.args[1].name == EXAMPLE for node in nodes):
            yield "the left side is for one example, and the right side for all"


def strangers(trial: Trial) -> set[str]:
    """The names on the right that nothing before has introduced."""
    context, shapes, right = trial.context, trial.shapes, trial.right
    known = context.names_behind(*(tree for tree in shapes.claim if tree != right)) | _UNIVERSAL
    known |= {
        name for definition in context.definitions.values() for name in definition.body.names()
    }
    known |= {shapes.stored_as(name) for name in known} | shapes.sizes.keys()
    known |= {name for node in free_symbols(right) for index in node.args for name in index.names()}
    names = context.names_behind(right) - known
    return {
        name for name in names if shapes.stored_as(name.removesuffix(notation.BAR)) not in known
    }


def _is_worked_example(trial: Trial) -> bool:
    """Whether the right side has numbers in place of the names on the left."""
    context = trial.context
    left, right = context.names_behind(trial.left), context.names_behind(trial.right)
    if trial.place or not trial.right.has("number"):
        return False
    missing = left - right - trial.shapes.sizes.keys()
    is_set = any(
        setting.name in missing
        for setting in context.note.settings
        if not setting.args or setting.name != "x"
    )
    has_rows = len({address.examples for address in trial.trace.reads if address.examples}) > 1
    is_numeric = (
        not any(map(trial.shapes.is_data, right))
        and sum(n.kind == "number" for n in trial.right.walk()) > 2
    )
    return (
        (not right or is_numeric)
        and bool(missing)
        and (is_set or (has_rows and bool(missing & set("yY"))))
    )
