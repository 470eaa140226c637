"""Arithmetic on high-precision decimals, and on two-dimensional arrays of them."""

from __future__ import annotations

import decimal
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from symgd.check.limits import MAX_EXPONENT, MAX_INVERSE, TooCostly, Unreadable

Value = Any  # a Decimal, or an array of them; a vector is a column or a row

# A central difference with this step is exact to 30 digits, and can be nested four deep.
ARITHMETIC = decimal.Context(prec=90, Emax=10**9, Emin=-(10**9))
STEP = Decimal("1e-15")
TOLERANCE = Decimal("1e-16")
ZERO, ONE = Decimal(0), Decimal(1)


class Misfit(Exception):
    """Two operands have shapes that do not go together."""

    def __init__(self, operation: str, *operands: Value):
        super().__init__(operation)
        self.operation, self.shapes = operation, [np.shape(value) for value in operands]


def is_array(value: Value) -> bool:
    return type(value) is np.ndarray


def is_vector(value: Value) -> bool:
    return is_array(value) and 1 in value.shape


def column(entries: list[Any]) -> Value:
    array = np.empty((len(entries), 1), dtype=object)
    for at, entry in enumerate(entries):
        array[at, 0] = entry
    return array


def squeezed(value: Value) -> Value:
    return value[0, 0] + ZERO if is_array(value) and value.size == 1 else value


def entrywise(function: Callable[..., Any], *values: Value) -> Value:
    if not any(map(is_array, values)):
        return function(*values)
    if len({value.shape for value in values if is_array(value)}) > 1:
        raise Misfit("combine", *values)
    return np.frompyfunc(function, len(values), 1)(*values)


def _is_level(value: Value) -> bool:
    """A multiple of an array of ones, which is as large as its neighbour needs."""
    return value.size > 1 and len(set(value.flat)) == 1


def add(left: Value, right: Value) -> Value:
    if is_array(left) and is_array(right) and left.shape != right.shape:
        if not (_is_level(left) or _is_level(right)):
            raise Misfit("add", left, right)
        return left.flat[0] + right if _is_level(left) else left + right.flat[0]
    return left + right


def multiply(left: Value, right: Value, inner: Callable[[int], bool]) -> Value:
    """`inner(length)` says whether two like vectors side by side mean their inner product."""
    if not (is_array(left) and is_array(right)):
        return left * right
    if left.shape[1] == right.shape[0]:
        return squeezed(left @ right)
    if len(left) == 1 and _is_level(left):
        return squeezed(left.flat[0] * right.sum(axis=0, keepdims=True))
    if left.shape != right.shape or not is_vector(left):
        raise Misfit("multiply", left, right)
    return (left * right).sum() + ZERO if inner(left.size) else left * right


def power(base: Decimal, exponent: Decimal) -> Decimal:
    if abs(exponent) > MAX_EXPONENT:
        raise OverflowError
    return ONE if not exponent else base**exponent


def inverse(matrix: Value) -> Value:
    size = len(matrix)
    if size > MAX_INVERSE:
        raise TooCostly(f"a matrix to invert has more than {MAX_INVERSE} rows")
    if matrix.shape != (size, size):
        raise Misfit("invert", matrix)
    work = np.hstack([matrix, np.identity(size, dtype=object)]) * ONE
    smallest = abs(matrix).max() * Decimal("1e-13")
    for at in range(size):
        pivot = at + int(np.argmax(abs(work[at:, at])))
        if abs(work[pivot, at]) <= smallest:
            raise Misfit("invert the singular", matrix)
        work[[at, pivot]] = work[[pivot, at]]
        work[at] /= work[at, at]
        others = np.arange(size) != at
        work[others] -= np.outer(work[others, at], work[at])
    return work[:, size:]


_exp = Decimal.exp


def _log(value: Decimal) -> Decimal:
    if value <= 0:
        raise ArithmeticError
    return value.ln()


def _tanh(value: Decimal) -> Decimal:
    return 1 - 2 / (1 + _exp(2 * value))


def _from_mpmath(name: str, value: Decimal) -> Decimal:
    import mpmath

    if abs(value) > MAX_EXPONENT:
        raise OverflowError
    with mpmath.workdps(ARITHMETIC.prec):
        try:
            return Decimal(str(getattr(mpmath, name)(mpmath.mpf(str(value)))))
        except ValueError:  # a pole
            raise ArithmeticError from None


SMOOTH: dict[str, Callable[[Decimal], Decimal]] = {
    "exp": _exp,
    "log": _log,
    "sqrt": Decimal.sqrt,
    "sigmoid": lambda z: 1 / (1 + _exp(-z)),
    "softplus": lambda z: _log(1 + _exp(z)),
    "logit": lambda p: _log(p / (1 - p)),
    "tanh": _tanh,
    "sinh": lambda z: (_exp(z) - _exp(-z)) / 2,
    "cosh": lambda z: (_exp(z) + _exp(-z)) / 2,
    "sech": lambda z: 2 / (_exp(z) + _exp(-z)),
}
_RARE = ("sin", "cos", "tan", "sec", "csc", "cot", "arctan", "arcsin", "arccos", "factorial")
SMOOTH |= {name: partial(_from_mpmath, name.replace("arc", "a")) for name in _RARE}


def of_matrix(name: str, value: Value) -> Value:
    """The functions that take a whole array."""
    if not is_array(value):
        return 1 / value if name == "pinv" else value
    if name == "diag":
        return np.diag(value.ravel()) * ONE if is_vector(value) else column(list(np.diag(value)))
    if name == "tr" and value.shape[0] == value.shape[1]:
        return np.trace(value)
    if name == "pinv":
        return inverse(value.T @ value) @ value.T
    raise Unreadable(f"cannot take {name} of this matrix")


def largest(value: Value) -> Decimal:
    return max(map(abs, value.flat), default=ZERO) if is_array(value) else abs(value)


def agree(left: Value, right: Value, tolerance: Decimal = TOLERANCE) -> bool:
    """For values of the same shape. The floor absorbs the error of a difference quotient."""
    allowed = tolerance * max(largest(left), largest(right)) + min(
        tolerance / 10**6, Decimal("1e-12")
    )
    return bool(largest(left - right) <= allowed)
