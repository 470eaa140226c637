"""Call a hand-written NumPy gradient at the checker's points."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from symgd.check.limits import Unreadable
from symgd.errors import SymgdError
from symgd.language import Specification


class WrongShape(Exception):
    """A function's derivative does not have the shape of its parameter."""


class HandWritten:
    def __init__(self, spec: Specification, function: Callable[..., Any], results: tuple[str, ...]):
        """`results` are the parameters whose derivatives the function returns, in order."""
        self.spec, self.function, self.results = spec, function, results
        self.title = f"{getattr(function, '__name__', 'gradient')}(...)"
        names = [*spec.params, *spec.data, *spec.constants]
        # Python cannot take `lambda` or `lot size`, and a matrix is often called X.
        spellings = {name.upper(): name for name in spec.vectors}
        spellings |= {re.sub(r"\W+", "_", name).strip("_"): name for name in names}
        spellings |= {name + "_": name for name in names} | {name: name for name in names}
        self.arguments: dict[str, str] = {}
        try:
            self.signature = inspect.signature(function)
        except ValueError:
            raise SymgdError(
                f"Cannot read the arguments of {self.title}. Wrap it in a def."
            ) from None
        for argument in self.signature.parameters.values():
            if argument.name in spellings:
                self.arguments[argument.name] = spellings[argument.name]
            elif argument.kind == argument.VAR_KEYWORD:
                self.arguments |= {n: n for n in names if n not in self.arguments.values()}
            elif argument.default is argument.empty and argument.kind != argument.VAR_POSITIONAL:
                raise SymgdError(
                    f"The argument '{argument.name}' of {self.title} is not in the model. "
                    f"Name the arguments after {', '.join(names)}."
                )

    def __call__(self, **arguments: Any) -> Any:
        ordered = self.signature.parameters.values()
        first = [arguments.pop(a.name, a.default) for a in ordered if a.kind == a.POSITIONAL_ONLY]
        with np.errstate(all="ignore"):
            return self.function(*first, **arguments)

    @property
    def inputs(self) -> list[str]:
        return sorted({*self.arguments.values(), *self.results})

    def compute(self, parameter: str, values: list[np.ndarray]) -> np.ndarray:
        """The function's derivative for a parameter. `values` are those of `inputs`."""
        numbers = dict(zip(self.inputs, map(self._floats, self.inputs, values), strict=True))
        sizes = [np.size(numbers[name]) for name in self.results]
        try:
            result = self(**{argument: numbers[name] for argument, name in self.arguments.items()})
        except ArithmeticError:
            return np.full((1, 1), np.nan)
        except Exception as error:
            raise Unreadable(f"{self.title} raised {type(error).__name__}: {error}") from None
        try:
            found = np.asarray(self._pick(result, parameter, sizes), dtype=float)
        except (TypeError, ValueError, KeyError):
            wanted = ", ".join(self.results)
            raise Unreadable(
                f"{self.title} must return one derivative for each of {wanted}"
            ) from None
        shape = np.shape(numbers[parameter])
        is_turned = len(shape) == found.ndim == 2 and found.shape != shape
        if found.size != math.prod(shape) or is_turned:
            raise WrongShape(f"this has shape {found.shape}, but {parameter} has {shape}")
        return found.reshape(shape if len(shape) == 2 else (-1, 1))

    def _floats(self, name: str, value: np.ndarray) -> Any:
        if len(self.spec.shapes.get(name, ())) + (name in self.spec.data) == 2:
            return np.array(value)
        return value.flatten() if value.size > 1 or name in self.spec.vectors else value.item()

    def _pick(self, result: Any, parameter: str, sizes: list[int]) -> Any:
        at = self.results.index(parameter)
        if result is None:
            raise TypeError
        if isinstance(result, Mapping):
            return result[parameter]
        if isinstance(result, tuple | list) and len(result) == len(sizes):
            return result[at]
        if len(sizes) == 1:
            return result
        if np.size(result) != sum(sizes):
            raise ValueError
        return np.split(np.ravel(result), np.cumsum(sizes))[at]
