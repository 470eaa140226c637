"""A model's names as the checker's symbols, and claims that are typed as formulas."""

from __future__ import annotations

import re

import sympy

from symgd.check import notation
from symgd.check.tree import Node, index, number
from symgd.language import PREDICTION
from symgd.language.expressions import Reader
from symgd.language.syntax import Node as Syntax
from symgd.language.syntax import parse, spelled


def quoted(name: str) -> Node:
    """A name that no convention applies to, though it be `x0`, `e`, or `W` beside `w`."""
    return Node("symbol", name=f"`{name}`" + "`" * name.isupper(), tex=spelled(name))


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

    reader.calls = dict.fromkeys(("mean", "sum", "dot", "softmax", "h"), call)
    return reader.read(parse(text))
