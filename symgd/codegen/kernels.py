"""Stochastic descent compiled by Numba, from the same slopes that NumPy uses.

A kernel is written for one model and one arrangement of its data, and kept on disk under a hash of
its source. Its update is the one that `descent.epochs.Epochs.moved` makes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from symgd.codegen.cache import loaded
from symgd.codegen.lambdified import RowPrinter
from symgd.descent.row_model import Block
from symgd.descent.rows import Rows

_KERNEL = """
import numba
import numpy as np

from symgd.codegen.kernels import prefetch

compiled = numba.njit(
    cache=CACHE, nogil=True, error_model="numpy", fastmath={{"reassoc", "contract"}}
)


@compiled
{slopes}

@compiled
def sweep(theta, gradient, starts, {arrays}
          constants, order, size, rate, scale, by_share, terms, metric):
    offset, ridge, l1 = terms[0], terms[1], terms[2]  # the penalty's slope is made of these
    lower, upper, drift = terms[3], terms[4], terms[5]
    is_plain = not (terms[:3].any() or np.isfinite(terms[3:5]).any() or metric.size)
    for first in range(0, len(order), size):
        last = min(first + size, len(order))
        share = (last - first) / len({target})
        length = rate * share if by_share else rate
        # A lone row's update needs no gradient of its own: it goes straight into theta.
        is_direct = is_plain and size == 1
        into, factor = (theta, -length * scale / share) if is_direct else (gradient, scale / share)
        for position in range(first, last):
            i, ahead = order[position], order[min(position + 12, len(order) - 1)]
{row}
        if is_direct:
            continue
        for j in range(len(theta)):
            gradient[j] += offset[j] + ridge[j] * theta[j] + l1[j] * np.sign(theta[j])
        for j in range(len(theta)):
            descent = 0.0 if metric.size else gradient[j]
            for k in range(len(metric)):
                descent += metric[j, k] * gradient[k]
            moved = theta[j] + share * drift[j] - length * descent
            theta[j] = lower[j] if moved < lower[j] else upper[j] if moved > upper[j] else moved
        gradient[:] = 0
"""


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    """Asks for a cache line early. Shuffled rows would otherwise wait for memory one by one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return numba.void(numba.intp), generate


class ScalarPrinter(RowPrinter):
    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return f"({then} if {condition} else {otherwise})"


def compiled_sweep(
    slopes: Callable[..., Any], predictors: int, constants: int
) -> Callable[..., None]:
    """`slopes` is lambdified, and takes one row's predictors, columns and constants as numbers."""
    slopes_source = inspect.getsource(slopes).replace(slopes.__name__, "slopes", 1)

    def sweep(theta: np.ndarray, rows: Rows, blocks: Sequence[Block], *arguments: Any) -> None:
        vectors = [*rows.columns, *([] if rows.weights is None else [rows.weights])]
        names = [f"x{n}" for n in range(len(rows.matrices))] + [
            f"c{n}" for n in range(len(vectors))
        ]
        source = _KERNEL.format(
            slopes=slopes_source,
            arrays="".join(f"{name}, " for name in names),
            target=f"c{len(rows.columns) - 1}",
            row="\n".join(" " * 12 + line for line in _row(rows, blocks, predictors, constants)),
        )
        starts = np.array([block.entries.start for block in blocks])
        arrays = map(np.asarray, (*rows.matrices, *vectors))
        loaded(source).sweep(theta, np.zeros_like(theta), starts, *arrays, *arguments)

    return sweep


def _row(rows: Rows, blocks: Sequence[Block], predictors: int, constants: int) -> list[str]:
    """The lines that add row i's gradient, times `factor`, to `into`."""
    vectors = len(rows.columns) + (rows.weights is not None)
    lines = [f"prefetch(c{n}.ctypes.data + ahead * c{n}.strides[0])" for n in range(vectors)]
    lines += [f"z{k} = 0.0" for k in range(predictors)]
    gathering = []
    for number, (predictor, _, matrix) in enumerate(blocks):
        # Widths stay out of the source, so that one kernel serves any number of features.
        start = f"starts[{number}]"
        if matrix is None:
            lines += [f"z{predictor} += theta[{start}]"]
            gathering += [f"into[{start}] += pull{predictor}"]
            continue
        x, entry = f"x{matrix}", f"np.uintp({start} + j)"
        lines += [
            f"for j in range(0, {x}.shape[1], 8 if {x}.strides[1] == 8 else 1):",
            f"    prefetch({x}.ctypes.data + ahead * {x}.strides[0] + j * {x}.strides[1])",
            f"for j in range({x}.shape[1]):",
            f"    z{predictor} += {x}[i, j] * theta[{entry}]",
        ]
        gathering += [
            f"for j in range({x}.shape[1]):",
            f"    into[{entry}] += pull{predictor} * {x}[i, j]",
        ]
    arguments = [f"z{k}" for k in range(predictors)]
    arguments += [f"c{n}[i]" for n in range(len(rows.columns))]
    arguments += [f"constants[{n}]" for n in range(constants)]
    weight = "" if rows.weights is None else f" * c{vectors - 1}[i]"
    lines += [f"slope = slopes({', '.join(arguments)})"]
    lines += [f"pull{k} = factor{weight} * slope[{k}]" for k in range(predictors)]
    return lines + gathering
