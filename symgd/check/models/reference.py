"""A model's loss, and claims written as formulas or in SymPy, in the checker's own trees."""

from __future__ import annotations

import re
from collections.abc import Callable

import sympy

from symgd.check import notation
from symgd.check.limits import Unreadable
from symgd.check.scope.definitions import Definition
from symgd.check.tree import (
    OMITTED,
    ONE,
    SUP,
    ZERO,
    Node,
    index,
    negated,
    number,
    product,
    summed,
    symbol,
    total,
)
from symgd.language import PREDICTION, TARGET, Specification
from symgd.language.expressions import Reader
from symgd.language.from_sympy import name_of
from symgd.language.syntax import Node as Syntax
from symgd.language.syntax import parse, spelled

_RELATIONS = {"<": "<", ">": ">", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}
ROW = index(symbol("i"), SUP)


def entry(letter: str) -> Node:
    return index(symbol(letter))


def quoted(name: str) -> Node:
    """A name that no convention applies to, though it be `x0`, `e` or `I`."""
    return Node("symbol", name=f"`{name}`", tex=spelled(name))


def typeset(name: str) -> Node:
    """A name as LaTeX would have it: `theta0` is θ_0."""
    found = re.fullmatch(r"(.+?)_?(\d*)", name)
    assert found
    stem = "lambda" if found[1] == "lam" else found[1]
    if stem not in notation.GREEK and len(stem) > 1:
        plain = re.sub(r"[^\w ]", "", name)
        return Node("symbol", name=plain, tex=rf"\text{{{plain}}}")
    digits = [index(number(found[2]))] if found[2] else []
    return Node("symbol", *digits, name=stem, tex="\\" * (stem in notation.GREEK) + stem)


def read_formula(text: str) -> sympy.Expr:
    """Formula text, in which `mean`, `sum` and `dot` may stand anywhere.

    Rows and entries are implied, so x[i], x_i and the limits in SymPy's printing are dropped.
    """
    text = re.sub(r"\[[ijk, ]+\]|(?<=\w)_[ijk]{1,2}\b|, \([ijk], 1, \w\)", "", text)
    text = re.sub(
        r"\b(Sum|Abs|Max|Min)\(|\bnp\.",
        lambda found: (found[1] or "").lower() + "(" * bool(found[1]),
        text,
    )
    reader = Reader(text)

    def call(node: Syntax) -> sympy.Expr:
        if node.text == "h":
            return PREDICTION
        return sympy.Function(node.text)(*map(reader.read, node.children))

    reader.calls = dict.fromkeys(("mean", "sum", "dot", "h"), call)
    return reader.read(parse(text))


class Translator:
    def __init__(self, spec: Specification, name: Callable[[str], Node]):
        self.spec, self.name = spec, name
        self.data = {*spec.features, *spec.targets, *filter(None, [spec.weights])}
        self.known = {*self.data, *spec.params, *spec.constants}
        self.vectors = spec.vectors
        letter = next((n for n in "mNnM" if n not in self.known), "rows")
        self.count = Node("symbol", name=letter, tex=letter)
        h = Node("symbol", ROW, name="the prediction", tex="h")
        self.prediction = Definition(h, self.tree(spec.hypothesis), 0)
        h = self.prediction.body if name is typeset or "h" in self.known else h
        self.meanings = {TARGET: self.tree(spec.target), PREDICTION: h}

    def loss(self) -> Node:
        spec = self.spec
        weight = [self._symbol(spec.weights, "j")] if spec.weights else []
        rows = (*ROW.args, ONE, self.count, OMITTED)
        whole = Node("sum", product(*weight, self.tree(spec.loss.term)), *rows)
        factors = [self.tree(spec.loss.factor)] if spec.loss.factor != 1 else []
        if spec.loss.is_mean:
            factors.append(Node("div", ONE, Node("sum", *weight, *rows) if weight else self.count))
        penalty = [self.tree(spec.penalty)] if spec.penalty != 0 else []
        return total(product(*factors, whole), *penalty)

    def tree(self, expression: sympy.Basic, letter: str = "j") -> Node:
        """A vector stands for its entry at `letter`."""
        kind, args = type(expression).__name__.lower(), expression.args
        if isinstance(expression, sympy.Dummy) and expression in (TARGET, PREDICTION):
            return self.meanings[expression]
        if isinstance(expression, sympy.Symbol):
            return self._symbol(expression.name, letter)
        if isinstance(expression, sympy.Indexed):
            indices = [at for at in expression.indices if not at.is_Integer]
            is_entry = name_of(expression) in self.vectors and indices
            return self._symbol(name_of(expression), str(indices[-1]) if is_entry else letter)
        if expression.is_Atom:
            return _constant(expression)
        if kind in ("dot", "total", "sum", "mean"):
            return self._reduction(kind, expression, letter)
        if isinstance(expression, sympy.Piecewise):
            parts = (self.tree(part, letter) for piece in args for part in piece.args)
            return Node("cases", *parts)
        parts_ = [self.tree(arg, letter) for arg in args]
        if isinstance(expression, sympy.core.relational.Relational):
            return Node("relation", *parts_, name=_RELATIONS[expression.rel_op])
        if kind == "heaviside":
            return Node("cases", ONE, Node("relation", parts_[0], ZERO, name=">"), ZERO, OMITTED)
        if kind in notation.FUNCTIONS:
            return Node("function", *parts_, name=notation.FUNCTIONS[kind])
        if kind == "mul":
            return _product(parts_)
        if kind == "pow":
            return Node("div", ONE, parts_[0]) if args[1] == -1 else Node("pow", *parts_)
        if kind == "add":
            return total(*parts_)
        raise Unreadable(f"{type(expression).__name__} is not read in a claim")

    def _symbol(self, name: str, letter: str) -> Node:
        if name not in self.known:
            if name in ("h", "y_hat", "yhat"):
                return self.meanings[PREDICTION]
            if name in notation.COUNTS:
                return self.count
            raise Unreadable(f"the model has no parameter, column or constant called '{name}'")
        node = self.name(name)
        indices = [ROW] * (name in self.data) + [entry(letter)] * (name in self.vectors)
        return node.with_args(*indices, *node.args)

    def _reduction(self, kind: str, expression: sympy.Basic, letter: str) -> Node:
        if isinstance(expression, sympy.Sum):
            return self._sympy_sum(expression, letter)
        if len(expression.args) != 1 + (kind == "dot"):
            raise Unreadable(f"{kind} takes {'two arguments' if kind == 'dot' else 'one argument'}")
        vectors = [str(arg) for arg in expression.args if str(arg) in self.vectors]
        if len(vectors) == 2:
            left, right = (self._symbol(name, letter) for name in vectors)
            return product(Node("transpose", _whole(left)), _whole(right))
        names = {str(name) for name in expression.free_symbols} - self.spec.constants.keys()
        has_weights = bool(names & self.vectors - self.data)
        if kind == "mean" or not (has_weights and names <= self.vectors):
            body = product(*(self.tree(arg, letter) for arg in expression.args))
            return summed(body, ROW.args[0], name="mean" if kind == "mean" else "")
        body = product(*(self.tree(arg, "k") for arg in expression.args))
        return summed(body, symbol("k"))

    def _sympy_sum(self, expression: sympy.Sum, letter: str) -> Node:
        body = self.tree(expression.function, letter)
        for counter, first, last in expression.limits:
            if not (first in (0, 1) and (last - first + 1).is_Symbol):
                raise Unreadable("a Sum in a claim must run over all rows, or all features")
            over = entry(str(counter))
            body = summed(body, (over if over in body.walk() else ROW).args[0])
        return body


def _whole(vector: Node) -> Node:
    return vector.with_args(*(at for at in vector.args if not at.names() - {"i"}))


def _constant(atom: sympy.Basic) -> Node:
    if atom is sympy.true:
        return OMITTED
    if atom in (sympy.pi, sympy.E):
        return (
            Node("symbol", name="π", tex=r"\pi")
            if atom == sympy.pi
            else Node("function", ONE, name="exp")
        )
    if not (atom.is_Number and atom.is_finite):
        raise Unreadable(f"{atom} is not a real number")
    exact = sympy.Rational(repr(float(atom))) if atom.is_Float else atom
    size = (
        number(abs(exact.p)) if exact.q == 1 else Node("div", number(abs(exact.p)), number(exact.q))
    )
    return negated(size) if exact < 0 else size


def _product(factors: list[Node]) -> Node:
    is_negative = sum(factor.kind == "neg" for factor in factors) % 2
    kept = [factor.args[0] if factor.kind == "neg" else factor for factor in factors]
    result = product(*[factor for factor in kept if factor != ONE] or [ONE])
    return negated(result) if is_negative else result
