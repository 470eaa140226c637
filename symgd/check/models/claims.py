"""Judge claims about a model's gradient: formulas, SymPy expressions, LaTeX or NumPy functions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import sympy

from symgd.check import notation
from symgd.check.diagnosis.diagnose import diagnose
from symgd.check.limits import OverLimit, Unreadable
from symgd.check.models.handwritten import HandWritten
from symgd.check.models.reference import Translator, entry, quoted, read_formula, typeset
from symgd.check.printing import formula, latex
from symgd.check.reading.note import Note
from symgd.check.reading.sources import Passage
from symgd.check.report import UNCHECKED, WRONG, Claim
from symgd.check.tree import FEATURE, Definition, Node, free_names
from symgd.check.trials.compare import Context
from symgd.check.verdicts.judge import Judge
from symgd.errors import SymgdError
from symgd.language import PREDICTION, Specification
from symgd.language.from_sympy import name_of

_LATEX = re.compile(r"\\|[\^_]\{|\^T\b|\$")
_LOSS = Node("symbol", name="the loss", tex="J")
_FLOAT_TOLERANCE = Decimal("1e-7")


def judge_claims(spec: Specification, claims: Any) -> Iterator[Claim]:
    if callable(claims):
        function = HandWritten(spec, claims, spec.params)
        claims = dict.fromkeys(spec.params, function)
    if not isinstance(claims, Mapping):
        raise SymgdError(
            "Claims must be a gradient function, or map parameters to derivatives, as in "
            f"{{'{spec.params[0]}': '...'}}. For a note, use symgd.check_file."
        )
    for name in map(name_of, claims):
        if name not in spec.params:
            raise SymgdError(f"'{name}' is no parameter. The model has {', '.join(spec.params)}.")
    for key, claim in claims.items():
        name = name_of(key)
        try:
            verdicts = _judge(spec, name, claim)
        except (Unreadable, OverLimit, RecursionError) as reason:
            verdicts = [Claim(UNCHECKED, str(reason))]
        yield from (replace(verdict, parameter=name, line=None) for verdict in verdicts)


def _judge(spec: Specification, name: str, claim: Any) -> list[Claim]:
    if isinstance(claim, sympy.Basic) and claim.has(sympy.MatrixSymbol):
        claim = sympy.latex(claim)
    if isinstance(claim, str) and re.search(
        r"[\a\b\f\v]|\t(heta|op|ext|imes)|\nabla|\right", claim
    ):
        raise Unreadable('Python has eaten a backslash. Write LaTeX as a raw string: r"..."')
    if isinstance(claim, str) and _LATEX.search(claim):
        return _judge_latex(spec, name, claim)
    translator = Translator(spec, quoted)
    variable = quoted(name)
    context = _context(translator)
    if isinstance(claim, str | int | float | sympy.Basic):
        right = translator.tree(_expression(claim))
        variable = variable.with_args(entry("j")) if name in spec.vectors else variable
    elif callable(claim):
        function = claim if isinstance(claim, HandWritten) else HandWritten(spec, claim, (name,))
        right = Node("computed", name=name, tex=function.title)
        context = replace(context, compute=function.compute, tolerance=_FLOAT_TOLERANCE)
    else:
        raise SymgdError(
            f"The claim for '{name}' must be a formula, LaTeX, a SymPy expression or a function, "
            f"not {type(claim).__name__}."
        )
    left = Node("diff", _LOSS, variable)
    definitions = {**context.definitions, **_constants(translator, right)}
    finding = replace(context, definitions=definitions, beside=left).test(left, right)
    return [
        diagnose(finding) if finding.verdict == WRONG else Claim(finding.verdict, finding.reason)
    ]


def _expression(claim: Any) -> sympy.Basic:
    if isinstance(claim, sympy.Basic):
        return claim
    try:
        return read_formula(str(claim))
    except SymgdError as error:
        raise Unreadable(str(error)) from None


def _context(translator: Translator) -> Context:
    spec = translator.spec
    note = Note([], {quoted(name).name for name in spec.params})
    note.declared = {quoted(name).name: ("features",) for name in spec.vectors}
    note.positive |= {quoted(name).name for name in (*spec.constants, spec.weights or "")}
    if spec.loss.name == "logistic" and spec.target.is_Symbol:
        note.labels[quoted(spec.targets[0]).name] = (0, 1)
    definitions = (Definition(_LOSS, translator.loss(), 0), translator.prediction)
    return Context(note, {d.symbol.name: d for d in definitions}, show=formula)


def _constants(translator: Translator, claim: Node) -> dict[str, Definition]:
    """A constant keeps its name if the claim uses it, and otherwise takes its value."""
    found = {}
    for name, value in translator.spec.constants.items():
        node = translator.name(name)
        if value is not None and node.name not in claim.names():
            found[node.name] = Definition(node, translator.tree(sympy.Float(value)), 0)
    return found


def _judge_latex(spec: Specification, name: str, claim: str) -> list[Claim]:
    """Set the claim in a note that defines the model, as its author would have."""
    translator = Translator(spec, typeset)
    prediction = latex(translator.meanings[PREDICTION])
    variable, text = typeset(name), claim.strip().strip("$")
    lines = [rf"\hat{{y}}^{{(i)}} = {prediction}"]
    lines += [f"h^{{(i)}} = {prediction}"] * ("h" not in translator.known)
    loss = next(
        letter for letter in ("J", "L", "E", r"\text{loss}") if letter not in translator.known
    )
    objective = translator.loss()
    for constant, value in spec.constants.items():
        if value is not None and latex(typeset(constant)) not in text and constant not in text:
            objective = objective.replace(typeset(constant), translator.tree(sympy.Float(value)))
    lines.append(f"{loss} = {latex(objective)}")
    if re.match(r"[^=]*(\\partial|\\nabla)[^=]*=", text):
        text = text.partition("=")[2]  # the key already says which derivative this is
    lines.append(rf"\frac{{\partial {loss}}}{{\partial {latex(variable)}}} = {text}")
    passages = [Passage(line, 1, None, "") for line in lines]
    parameters = {
        notation.GREEK.get(stem := typeset(parameter).name, stem) for parameter in spec.params
    }
    note = Note(passages, parameters)
    head, *rest = note.chains[-1].sides
    entries = [i for side in rest[-1:] for i in side.tree.walk() if i.name == FEATURE and i.tex]
    free = [index for index in entries if index.names() & free_names(rest[-1].tree)]
    if name in spec.vectors and free and head.tree.kind == "diff":
        # A claim with a free j is about the entry w_j, and any other about the whole vector.
        head.tree = head.tree.with_args(head.tree.args[0], head.tree.args[1].with_args(free[0]))
    return Judge(note).run() or [Claim(UNCHECKED, "the claim is empty")]
