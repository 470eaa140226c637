"""The pieces that a standalone module is written from: names, helpers, and lines that fit."""

from __future__ import annotations

import keyword
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Set
from typing import Any

import sympy
from sympy import Expr

from symgd.codegen.printer import NumPyPrinter

WIDTH = 100
INDENT = "    "

HELPERS = {
    "_sigmoid": '''
def _sigmoid(z):
    """1/(1 + exp(-z)), in a form that cannot overflow."""
    return np.exp(-np.logaddexp(0, -z))
''',
    "_log_or_zero": '''
def _log_or_zero(u):
    """log(u), or 0 where u is 0: it multiplies a power of u, and that product tends to 0."""
    return np.log(np.where(u == 0, 1, u))
''',
    "_inverse_root": '''
def _inverse_root(u):
    """1/sqrt(u), or 0 where u is 0: a norm has a kink there, and 0 lies between its slopes."""
    return 1/np.sqrt(u) if u else 0.0
''',
    "_numbers": '''
def _numbers(**parameters):
    """Each parameter as one float."""
    for name, value in parameters.items():
        if np.ndim(value) != 0:
            raise ValueError(f"{name} must be one number, but has shape {np.shape(value)}")
    return np.array(list(parameters.values()), dtype=float)
''',
    "_columns": '''
def _columns(**columns):
    """Each column as a flat array of floats."""
    for name, values in columns.items():
        if np.shape(values)[1:] not in ((), (1,)):
            raise ValueError(f"{name} must be one column, but has shape {np.shape(values)}")
    return [np.asarray(values, dtype=float).ravel() for values in columns.values()]
''',
    "_vector_and_matrix": '''
def _vector_and_matrix(**pair):
    """A vector of n parameters and its m-by-n data, as floats."""
    vector, matrix = (np.asarray(values, dtype=float) for values in pair.values())
    if vector.ndim != 1 or matrix.shape[1:] != vector.shape:
        raise ValueError(
            f"{' and '.join(pair)} must have shapes (n,) and (m, n), "
            f"not {vector.shape} and {matrix.shape}"
        )
    return vector, matrix
''',
    "_check_rows": '''
def _check_rows(**data):
    """Refuses data of unequal lengths, which NumPy might broadcast."""
    (first, rows), *others = ((name, len(values)) for name, values in data.items())
    for name, length in others:
        if length != rows:
            raise ValueError(f"{first} has {rows} rows, but {name} has {length}")
''',
}

_RESERVED = {*keyword.kwlist, *HELPERS, "__debug__", "np", "sum", "gradient", "learning_rate"}


class inverse_root(sympy.Function):
    """Prints as the helper of that name."""


class Names:
    """Python names. The user's own stay as they are wherever Python can take them."""

    def __init__(self, users: Iterable[str]):
        users = list(users)
        self.taken = set(_RESERVED)
        self.of = {name: name for name in users if _adapted(name) == name not in _RESERVED}
        self.taken.update(self.of)
        for name in users:
            if name not in self.of:
                self.of[name] = fresh(_adapted(name), self.taken)


def _adapted(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)  # as Python itself reads a name
    if not name.isidentifier():
        name = "".join(letter if f"_{letter}".isidentifier() else " " for letter in name)
        name = unicodedata.normalize("NFKC", "_".join(name.split())) or "column"
    return name if name.isidentifier() else f"_{name}"


def fresh(wanted: str, taken: set[str]) -> str:
    """Takes `wanted`, or else `wanted_`, `wanted_2`, …"""
    name, number = wanted, 1
    while name in taken:
        name, number = f"{wanted}_{number if number > 1 else ''}", number + 1
    taken.add(name)
    return name


class ReadablePrinter(NumPyPrinter):
    """Prefers a named NumPy function to the fastest spelling, and keeps the user's decimals."""

    def __init__(self, names: Mapping[Expr, str], by_row: Set[Expr], has_decimals: bool):
        super().__init__({"order": "none"})
        self.names, self.by_row, self.has_decimals = names, by_row, has_decimals

    def is_by_row(self, expression: Expr) -> bool:
        return not self.by_row.isdisjoint(expression.free_symbols)

    def _print_Mul(self, product: Any) -> str:
        """Numbers, then what is the same for all rows, then columns, then calls."""

        def place(factor: Expr) -> tuple[Any, ...]:
            base = factor.as_base_exp()[0] if factor.is_Pow else factor
            by_row, name = self.is_by_row(factor), self.names.get(base, "~")
            return not factor.is_Number, by_row, isinstance(base, sympy.Dummy) or name == "~", name

        return str(super()._print_Mul(sympy.Mul(*sorted(product.args, key=place), evaluate=False)))

    def _print_Add(self, total: Any, order: Any = None) -> str:
        """What is added before what is taken away, and an offset last."""

        def place(term: Expr) -> tuple[bool, ...]:
            return bool(term.as_coeff_Mul()[0] < 0), not self.is_by_row(term), term.is_Atom

        return super()._print_Add(sympy.Add(*sorted(total.args, key=place), evaluate=False))

    def doprint(self, expression: Any) -> str:
        return str(super().doprint(self._with_decimals(expression)))

    def bracketed(self, expression: sympy.Expr) -> str:
        return super().bracketed(self._with_decimals(expression))

    def _with_decimals(self, expression: sympy.Expr) -> sympy.Expr:
        numbers = expression.atoms(sympy.Rational) if self.has_decimals else ()
        decimals = (number for number in numbers if number.q > 2 and 10**30 % number.q == 0)
        return expression.xreplace({number: sympy.Float(number, 30) for number in decimals})

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return self.names[symbol]

    _print_Dummy = _print_Symbol

    def _print_Float(self, number: Any) -> str:
        return repr(float(number))

    def _print_sigmoid(self, call: Any) -> str:
        return f"_sigmoid({self._print(call.args[0])})"

    def _print_softplus(self, call: Any) -> str:
        return f"np.logaddexp(0, {self._print(call.args[0])})"

    def _print_log_or_zero(self, call: Any) -> str:
        return f"_log_or_zero({self._print(call.args[0])})"

    def _print_inverse_root(self, call: Any) -> str:
        return f"_inverse_root({self._print(call.args[0])})"

    def _print_Heaviside(self, call: Any) -> str:
        return f"np.heaviside({self._print(call.args[0])}, 0.5)"

    def _print_Relational(self, relation: Any) -> str:
        if not self.is_by_row(relation.lhs):  # SymPy turns |r| <= delta around
            relation = relation.reversed
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"


def joined(terms: Iterable[str]) -> str:
    return re.sub(r" \+ -", " - ", " + ".join(terms)) or "0.0"


def wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def enclosed(before: str, inside: str, after: str, indent: str = INDENT) -> str:
    """One line if it fits, or else the inside on lines of its own. `before` opens a bracket."""
    if len(line := f"{indent}{before}{inside}{after}") <= WIDTH:
        return line
    return "\n".join([indent + before, *wrapped(inside, indent + INDENT), indent + after])


def statement(start: str, code: str) -> str:
    """`start` is "return" or ends in "="."""
    line = f"{INDENT}{start} {code}"
    return line if len(line) <= WIDTH else enclosed(f"{start} (", code, ")")


def unpacking(names: list[str], function: str, arguments: str) -> str:
    left = ", ".join(names)
    if len(names) == 1 or len(left) > WIDTH // 2:
        *lines, last = enclosed("[", left, f"] = {function}(").split("\n")
        return "\n".join([*lines, enclosed(last.strip(), arguments, ")")])
    return enclosed(f"{left} = {function}(", arguments, ")")


def running_sum(name: str, terms: list[str]) -> list[str]:
    """A long sum is added a line at a time, since Python's compiler recurses on each term."""
    lines: list[list[str]] = [[]]
    room = WIDTH - len(f"{INDENT}{name} += ")
    for term in terms:
        if lines[-1] and len(joined([*lines[-1], term])) > room:
            lines.append([])
        lines[-1].append(term)
    first, *rest = map(joined, lines)
    return [statement(f"{name} =", first), *(statement(f"{name} +=", line) for line in rest)]


def quoted(text: str) -> str:
    """The user's text, safe inside a docstring."""
    return "".join('\\"' if c == '"' else repr(c)[1:-1] for c in " ".join(text.split()))
