"""The value of a formula at a point."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from symgd.check.evaluation import values
from symgd.check.evaluation.lookup import Scope
from symgd.check.evaluation.sizes import BATCH
from symgd.check.evaluation.slopes import Slopes
from symgd.check.evaluation.values import (
    ONE,
    STEP,
    ZERO,
    Misfit,
    Value,
    entrywise,
    is_array,
    is_vector,
)
from symgd.check.limits import MAX_EXPONENT, MAX_TERMS, TooCostly, Unreadable
from symgd.check.tree import EXAMPLE, OMITTED, Node, free_names, integer

_RELATIONS = {"=": operator.eq, "≠": operator.ne, "<": operator.lt, ">": operator.gt}
_RELATIONS |= {"≤": operator.le, "≥": operator.ge}


Computer = Callable[[str, Callable[[Node], Value]], Value]


class Evaluator(Slopes):
    compute: Computer | None = None

    def value(self, node: Node, scope: Scope) -> Value:
        self.spend(1)
        result = getattr(self, "_" + node.kind)(node, scope)
        for place, step in scope.nudges:
            if place is node or (type(place) is Node and place == node):
                self.trace.nudged.add(place)
                result = result + step
        return result

    def _unreadable(self, node: Node, scope: Scope) -> Value:
        raise Unreadable(node.name or "cannot read this formula")

    _dots = _run = _omitted = _relation = _optimum = _unreadable

    def _computed(self, node: Node, scope: Scope) -> Value:
        assert self.compute
        return self.compute(node.name, partial(self.value, scope=scope._replace(stacked=True)))

    def _number(self, node: Node, scope: Scope) -> Value:
        return Decimal(node.name)

    def _either(self, node: Node, scope: Scope) -> Value:
        return self.value(self.shapes.reading.choose(node, node.args), scope)

    def _neg(self, node: Node, scope: Scope) -> Value:
        return -self.value(node.args[0], scope)

    def _add(self, node: Node, scope: Scope) -> Value:
        return reduce(values.add, [self.value(term, scope) for term in node.args])

    def _mul(self, node: Node, scope: Scope) -> Value:
        def inner(length: int) -> bool:
            if length != len(scope.rows) or not scope.stacked:
                return True
            return bool(node.name) and self.shapes.reading.choose(node, [False, True])

        result = self.value(node.args[0], scope)
        for factor in node.args[1:]:
            result = values.multiply(result, self.value(factor, scope), inner)
        return result

    def _hadamard(self, node: Node, scope: Scope) -> Value:
        return entrywise(operator.mul, *(self.value(arg, scope) for arg in node.args))

    def _div(self, node: Node, scope: Scope) -> Value:
        above, below = (self.value(arg, scope) for arg in node.args)
        if is_array(below) and not is_vector(below):
            raise Unreadable("a division by a matrix does not say on which side the inverse stands")
        return entrywise(operator.truediv, above, below)

    def _pow(self, node: Node, scope: Scope) -> Value:
        base, exponent = (self.value(arg, scope) for arg in node.args)
        if not node.args[1].names() and values.largest(exponent) > MAX_EXPONENT:
            raise Unreadable(f"an exponent is above the limit of {MAX_EXPONENT:,}")
        if is_array(exponent) or not is_array(base):
            return entrywise(values.power, base, exponent)
        if exponent == -1 and not is_vector(base):
            return values.inverse(base)
        if not is_vector(base):
            raise Unreadable("the only power of a matrix that is read is its inverse")
        if exponent == 2 and self.shapes.squares_are_norms():
            return (base * base).sum() + ZERO
        return entrywise(values.power, base, exponent)

    def _transpose(self, node: Node, scope: Scope) -> Value:
        operand = self.value(node.args[0], scope)
        is_tuple = node.args[0].kind == "list" and is_vector(operand)  # a column either way
        return operand.T if is_array(operand) and not is_tuple else operand

    def _norm(self, node: Node, scope: Scope) -> Value:
        operand = self.value(node.args[0], scope)
        if node.name not in ("", "1", "2", "F"):
            raise Unreadable("only the 1-norm and the 2-norm are read")
        if node.name == "1" or not is_array(operand):
            return np.sum(entrywise(partial(self._abs, node), operand))
        return ((operand * operand).sum() + ZERO).sqrt()

    def _function(self, node: Node, scope: Scope) -> Value:
        if (
            node.name == "diag"
            and self.shapes.is_single(node.args[0])
            and node.args[0].kind != "list"
        ):
            rows = (scope._replace(example=row, stacked=False, indices={}) for row in scope.rows)
            return values.of_matrix(
                "diag", values.column([self.value(node.args[0], row) for row in rows])
            )
        name, operands = node.name, [self.value(arg, scope) for arg in node.args]
        if name in ("max", "min", "relu"):
            pick = partial(self._extreme, node, name != "min")
            return reduce(partial(entrywise, pick), operands + [ZERO] * (name == "relu"))
        if name == "clip" and len(operands) == 3:
            floored = entrywise(partial(self._extreme, node.args[1], True), *operands[:2])
            return entrywise(partial(self._extreme, node.args[2], False), floored, operands[2])
        if len(operands) != 1:
            raise Unreadable(f"{name} takes one argument")
        if name == "abs":
            return entrywise(partial(self._abs, node), operands[0])
        if name == "sign":
            return entrywise(lambda z: ONE if self._is_positive(node, z) else -ONE, operands[0])
        if name in values.SMOOTH:
            return entrywise(values.SMOOTH[name], operands[0])
        return values.of_matrix(name, operands[0])

    def _is_positive(self, kink: Node, value: Decimal) -> bool:
        if abs(value) < 1000 * STEP:
            raise ArithmeticError  # on the kink itself there is nothing to compare
        self.trace.branches.add((kink, value > 0))
        return value > 0

    def _abs(self, kink: Node, value: Decimal) -> Decimal:
        if kink.args[0].name in self.shapes.sizes:
            return value
        return value if self._is_positive(kink, value) else -value

    def _extreme(self, kink: Node, is_max: bool, left: Decimal, right: Decimal) -> Decimal:
        return left if self._is_positive(kink, left - right) == is_max else right

    def _cases(self, node: Node, scope: Scope) -> Value:
        tested = (operand for condition in node.args[1::2] for operand in condition.args[:1])
        if scope.stacked and any(is_array(self.value(operand, scope)) for operand in tested):
            rows = (scope._replace(stacked=False, example=row) for row in scope.rows)
            return values.column([self._cases(node, row) for row in rows])
        for result, condition in zip(node.args[::2], node.args[1::2], strict=True):
            if condition == OMITTED or self._holds(condition, scope):
                return self.value(result, scope)
        raise ArithmeticError

    def _holds(self, condition: Node, scope: Scope) -> bool:
        relations = condition.name.split()
        if condition.kind != "relation" or not set(relations) <= _RELATIONS.keys():
            raise Unreadable("cannot read the condition of a case")
        if condition.args[-1].kind == "list":  # j = 1, …, n
            condition, relations = (
                condition.with_args(condition.args[0], condition.args[-1].args[0]),
                ["≥"],
            )
        operands = [self.value(arg, scope) for arg in condition.args]
        if any(map(is_array, operands)):
            raise Unreadable("the condition of a case is on a vector")
        holds = True
        for relation, (left, right) in zip(relations, pairwise(operands), strict=True):
            is_exact = relation in ("=", "≠") or (
                left % 1 == 0 and right % 1 == 0 and not scope.nudges
            )
            if not is_exact and condition.args[0].name not in scope.indices:
                self._is_positive(condition, left - right)
            holds &= _RELATIONS[relation](left, right)
        return holds

    def _sum(self, node: Node, scope: Scope) -> Value:
        terms = list(self._terms(node, scope))
        result = reduce(values.add, terms) if terms else ZERO
        return result / max(1, len(terms)) if node.name == "mean" else result

    def _prod(self, node: Node, scope: Scope) -> Value:
        return reduce(partial(entrywise, operator.mul), self._terms(node, scope), ONE)

    def _terms(self, node: Node, scope: Scope) -> Iterator[Value]:
        body, index, first, last = node.args
        letter, over_examples = index.args[0].name, index.name == EXAMPLE
        if letter == "·" or not over_examples:
            is_vector_sum = letter not in free_names(body) and not self.shapes.varies(body)
            if is_vector_sum and is_vector(whole := self._entries(body, scope)):
                yield from whole.flat
                return
        if len(scope.rows) < self.point.examples and not (
            scope.recount or self.shapes.is_fitted(body)
        ):
            scope = scope._replace(rows=range(1, self.point.examples + 1))  # the total weight
        for at in self._range(over_examples, first, last, scope):
            inner = scope._replace(indices={**scope.indices, letter: at})
            yield self.value(
                body, inner._replace(example=at, stacked=False) if over_examples else inner
            )

    def _entries(self, body: Node, scope: Scope) -> Value:
        if body.kind == "pow":
            return entrywise(values.power, *(self.value(arg, scope) for arg in body.args))
        return self.value(body, scope)

    def _range(self, over_examples: bool, first: Node, last: Node, scope: Scope) -> range:
        whole = scope.rows if over_examples else self.features
        sizes = {self.shapes.sizes.get(name) for name in last.names()}
        from_start = first == OMITTED or integer(first) in (0, 1)
        if over_examples and BATCH in sizes and len(scope.rows) == self.point.examples:
            return range(1, self.point.batch + 1)
        is_all = last.kind == "symbol" or integer(first) == 0  # i = 0 … m is meant as i = 1 … m
        if over_examples and from_start and is_all and sizes & {EXAMPLE, BATCH}:
            return whole
        if over_examples and from_start and integer(last) == self.point.examples:
            return whole
        is_open = last == OMITTED or last.names() & self.shapes.extent.shared
        start = whole.start if first == OMITTED else self.position(first, scope)
        if start == 0 and first == OMITTED and self.shapes.extent.writes_intercept:
            start = self.shapes.reading.choose("start of a bare sum", [1, 0])
        stop = whole.stop if is_open else self.position(last, scope) + 1
        if stop - start > MAX_TERMS:
            raise TooCostly(f"a sum has more than {MAX_TERMS:,} terms")
        return whole if over_examples and is_open and from_start else range(start, stop)

    def _items(self, node: Node, scope: Scope) -> Iterator[Value]:
        for item in node.args:
            if item.kind == "run":
                yield from self._terms(item, scope)
            else:
                yield self.value(item, scope)

    def _list(self, node: Node, scope: Scope) -> Value:
        return _join([np.atleast_2d(item) for item in self._items(node, scope)], scope)

    def _matrix(self, node: Node, scope: Scope) -> Value:
        def row(cells: Node, scope: Scope) -> Value:
            parts = [np.atleast_2d(cell) for cell in self._items(cells, scope)]
            if len({len(part) for part in parts}) > 1:
                parts = [part.T if is_vector(part) else part for part in parts]
            return _concatenate(parts, 1)

        rows = []
        for item in node.args:
            if item.kind != "run":
                rows.append(row(item, scope))
                continue
            cells, index, first, last = item.args
            for at in self._range(index.name == EXAMPLE, first, last, scope):
                rows.append(
                    row(cells, scope._replace(indices={**scope.indices, index.args[0].name: at}))
                )
        return values.squeezed(_concatenate(rows, 0))

    def _entry(self, node: Node, scope: Scope) -> Value:
        body, *indices = node.args
        if [index.name for index in indices] == [EXAMPLE] and not self.shapes.is_stacked(body):
            row = self.index(indices[0], scope)
            return self.value(body, scope._replace(example=row, stacked=False))
        whole = self.value(body, scope._replace(stacked=self.shapes.is_stacked(body)))
        return self.select(whole, [(index.name, self.index(index, scope)) for index in indices])

    def _count(self, node: Node, scope: Scope) -> Value:
        return Decimal(len(scope.rows))

    def _rows(self, node: Node, scope: Scope) -> Value:
        """A loss on the batch, one row or none; with its count of rows changed, or not."""
        which, recount = node.name.split()
        rows = {"batch": range(1, self.point.batch + 1), "none": range(0)}.get(
            which, range(scope.example, scope.example + 1)
        )
        inner = scope._replace(rows=rows, recount=len(rows) if recount == "recounted" else 0)
        return self.value(node.args[0], inner)


def _join(parts: list[Value], scope: Scope) -> Value:
    """A tuple is a column, unless it sets whole columns side by side."""
    is_table = scope.stacked and any(not is_vector(part) for part in parts)
    return values.squeezed(
        _concatenate(parts, 1) if is_table else _concatenate([p.reshape(-1, 1) for p in parts], 0)
    )


def _concatenate(parts: list[Value], axis: int) -> Value:
    if len({part.shape[1 - axis] for part in parts}) > 1:
        raise Unreadable("the blocks of a matrix do not fit together")
    if not parts:
        raise Misfit("stack")
    return np.concatenate(parts, axis)
