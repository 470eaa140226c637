"""Give each name its axes, and match the indices of each use of it to them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from symgd.check import notation
from symgd.check.choices import Choices, Conflict
from symgd.check.printing import latex
from symgd.check.scope.program import SHIFT
from symgd.check.shapes.algebra import transposed
from symgd.check.shapes.examples import EXAMPLE
from symgd.check.shapes.hints import Hints
from symgd.check.shapes.terms import SCALAR, Axis, Binder, Shape, Tensor, Term, axes_of, describe
from symgd.check.tree import Node

UNLIKELY = 3.0  # the cost of reading a capital that stands in matrix products as no matrix


@dataclass
class Context:
    """What the letters mean inside one formula."""

    example: Binder  # the example that data without an index belongs to
    is_whole: bool  # or else data without an index is that of all examples
    letters: dict[str, Binder] = field(default_factory=dict)


class Inputs:
    """The tensors of the names that have no definition."""

    def __init__(self, hints: Hints, choices: Choices, examples: Axis):
        self.hints, self.choices, self.examples = hints, choices, examples
        self._declared: dict[str, Axis] = {}

    def create(self, name: str, use: Node, want: Shape) -> Tensor:
        if name.startswith(SHIFT):
            return Tensor(name, [])
        hints = self.hints
        is_parameter = hints.is_parameter(name)
        count = max(hints.examples[name], hints.is_per_example(name))
        axes = [Axis() for _ in range(self._rank(name, use, want))]
        for axis in axes:
            axis.of_parameter = is_parameter
        is_row = name in hints.rows or (bool(want[1]) and not want[0])
        if len(axes) == 1 + hints.slots[name] or (len(axes) == 1 and hints.is_linear):
            is_row ^= self.choices.pick(("rows", None), (False, True))
            is_row = self.choices.pick(("row", name), (is_row, not is_row))
        return Tensor(name, [self.examples] * count + axes, is_row)

    def _rank(self, name: str, use: Node, want: Shape) -> int:
        hints = self.hints
        least = max(hints.slots[name], hints.least[name])
        wanted = [axis for axis in axes_of(want) if not axis.is_example]
        if name in notation.CONSTANTS:
            wanted = []
        elif use.name[0].islower():
            wanted = wanted[:1]
        if use.name[0] == "b" and hints.is_parameter(name) and name in hints.facts.parameters:
            wanted = [axis for axis in axes_of(want) if axis.of_parameter][:1]
        given = sum(at.name != EXAMPLE for at in use.args)
        likely = max(least, hints.likely[name], given + len(wanted))
        is_declared = hints.declared_sizes(use) is not None
        if is_declared and not hints.is_per_example(name):
            return least
        if name in notation.CONSTANTS and not likely:
            return 0
        most = max(likely, min(hints.slots[name] + 1, 2), 2 if use.name[0].isupper() else 1)
        others = [rank for rank in range(least, most + 1) if rank != likely]
        is_data_matrix = use.name[0].isupper() and (
            hints.has_outputs or name in hints.maps or not hints.is_parameter(name)
        )
        costs = [
            UNLIKELY
            if is_data_matrix and rank < hints.likely[name] and hints.likely[name] > 1
            else 1
            for rank in others
        ]
        return self.choices.pick(("rank", name), (likely, *others), *costs)

    def hold_to_declaration(self, use: Node, term: Term) -> Term:
        named = [size for size in self.hints.declared_sizes(use) or () if size.name != "1"]
        if not named or len(named) != term.rank:
            return term
        if not self.choices.pick(("declared", None), (True, False), 2):
            return term
        stacked = [size.name in self.hints.example_sizes for size in named]
        if term.rank == 2 and stacked == [False, True] and axes_of(term.shape)[0].is_example:
            term = transposed(term)
        for axis, size in zip(axes_of(term.shape), named, strict=True):
            if (label := latex(size)) not in self._declared:
                self._declared[label] = Axis()
                self._declared[label].declared = label
            axis.unify(self._declared[label])
        return term


def gather(
    tensor: Tensor,
    use: Node,
    position: Callable[[Node, Axis], Term],
    context: Context,
    choices: Choices,
) -> Term:
    """One use of a tensor. The axes that get no index are its rows and columns."""
    axes = [axis.root for axis in tensor.axes]
    picked: list[Term | None] = [None] * len(axes)
    for at, place in _places(axes, use, context, choices):
        picked[place] = position(at.args[0], axes[place])
    left = [place for place, term in enumerate(picked) if term is None]
    stacked = [place for place in left if axes[place].is_example]
    if len(stacked) == 1 and not context.is_whole:
        picked[stacked[0]] = Term("index", data=context.example)
        context.example.is_used = True
        left.remove(stacked.pop())
    if len(left) > 2:
        raise Conflict(f"{latex(use)} has more axes than a matrix", [tensor.name])
    shape: Shape = SCALAR
    if len(left) == 2:
        shape = (axes[left[0]], axes[left[1]])
    elif left:
        shape = (None, axes[left[0]]) if tensor.is_row and not stacked else (axes[left[0]], None)
        if tensor.body and tensor.body.rank == 1 and left[0] == len(axes) - 1:
            shape = tensor.body.shape
    term = Term("tensor", tuple(term for term in picked if term), shape, (tensor, picked))
    is_laid_out = tensor.body is not None and not tensor.binders
    if stacked and not is_laid_out and choices.pick(("columns", None), (False, True)):
        return transposed(term)
    return term


def _places(
    axes: list[Axis], use: Node, context: Context, choices: Choices
) -> list[tuple[Node, int]]:
    """Each index with the axis that it runs along."""
    indices = [at for at in use.args if at.kind == "index"]
    free = list(range(len(axes)))
    places = []
    if len(indices) == len(axes) and not any(axis.is_example for axis in axes):
        if [at.name for at in indices] == [EXAMPLE, "sub"]:
            free = free[:: choices.pick(("order", use.name), (1, -1))]
        return list(zip(indices, free, strict=True))
    for at in sorted(indices, key=lambda at: at.name != EXAMPLE):
        fitting = [place for place in free if axes[place].is_example == (at.name == EXAMPLE)]
        is_last = at is indices[-1] or at.name == EXAMPLE
        if not (fitting or free) and at.name == EXAMPLE:
            continue  # it is the same for every example
        if not free:
            raise Conflict(f"{latex(use)} has too many indices", [use.name])
        fitting = fitting or free
        if len(fitting) > 1 and is_last:
            binder = context.letters.get(at.args[0].name)
            known = [place for place in fitting if binder and binder.axis.root is axes[place]]
            fitting = known or fitting[:: choices.pick(("axis", use.name), (1, -1), 0.5)]
        places.append((at, fitting[0]))
        free.remove(fitting[0])
    return places


def equate(left: Term, right: Term, is_loose: bool) -> tuple[Term, Term]:
    """Two sides in one layout. A gradient may be a row or a column."""
    message = f"this is {describe(right.shape)}, but should be {describe(left.shape)}"
    if left.rank != right.rank:
        raise Conflict(message)
    own, other = axes_of(left.shape), axes_of(right.shape)
    is_turned = left.rank == 1 and bool(left.shape[0]) != bool(right.shape[0])
    if is_turned or (is_loose and own == other[::-1] != other):
        right = transposed(right)
    try:
        for axis, counterpart in zip(own, axes_of(right.shape), strict=True):
            axis.unify(counterpart)
    except Conflict:
        raise Conflict(message) from None
    return left, right
