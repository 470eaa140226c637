"""Judge claims about a model's gradient: formulas, SymPy expressions, LaTeX or NumPy functions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import sympy

from symgd.check import notation
from symgd.check.diagnose.repair import Repairer
from symgd.check.extract.passages import Passage
from symgd.check.limits import OverLimit, Unreadable
from symgd.check.models.handwritten import HandWritten, WrongShape
from symgd.check.models.reference import Translator, entry, quoted, read_formula, typeset
from symgd.check.parse.layout import read_chains
from symgd.check.parse.meaning import read_meanings
from symgd.check.printing import formula, latex
from symgd.check.report import UNCHECKED, WRONG, Claim
from symgd.check.scope.definitions import Definition, Scope
from symgd.check.scope.facts import BINARY, Facts
from symgd.check.tree import ZERO, Node, symbol
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.decide import accuse, confirm
from symgd.check.verdicts.judge import Judge
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.trial import Tester
from symgd.errors import SymgdError
from symgd.language import PREDICTION, Specification
from symgd.language.from_sympy import name_of

_LATEX = re.compile(r"\\|[\^_]\{|\^T\b|\$")
_LOSS = Node("symbol", name="the loss", tex="J")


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
    compute = None
    if isinstance(claim, str | int | float | sympy.Basic):
        right = translator.tree(_expression(claim))
        variable = variable.with_args(entry("j")) if name in spec.vectors else variable
    elif callable(claim):
        function = claim if isinstance(claim, HandWritten) else HandWritten(spec, claim, (name,))
        right = Node("computed", *map(quoted, function.inputs), name=name, tex=function.title)
        compute = function.compute
    else:
        raise SymgdError(
            f"The claim for '{name}' must be a formula, LaTeX, a SymPy expression or a function, "
            f"not {type(claim).__name__}."
        )
    tester = Tester(_scope(translator, right), _facts(translator))
    question = Question(Node("diff", _LOSS, variable), right, compute=compute)
    try:
        finding = tester.test(question)
    except WrongShape as reason:
        zero = tester.test(replace(question, right=ZERO), is_thorough=False)
        answer = Repairer(tester, zero.question, zero.best).answer if zero.best else None
        return [
            Claim(
                WRONG, str(reason), mistake="shape", correction=formula(answer) if answer else None
            )
        ]
    near = Surroundings(is_strict=True)
    return [confirm(tester, finding, near) or accuse(tester, finding, near, show=formula)]


def _expression(claim: Any) -> sympy.Basic:
    if isinstance(claim, sympy.Basic):
        return claim
    try:
        return read_formula(str(claim))
    except SymgdError as error:
        raise Unreadable(str(error)) from None


def _facts(translator: Translator) -> Facts:
    spec = translator.spec
    facts = Facts(parameters={quoted(name).name for name in spec.params})
    facts.data = {quoted(name).name for name in translator.data}
    facts.positive = {quoted(name).name for name in (*spec.constants, spec.weights or "")}
    for name in (*spec.params, *spec.constants):
        facts.declare(quoted(name), *[symbol(f"the length of {name}")] * (name in spec.vectors))
    if spec.loss.name == "logistic" and spec.target.is_Symbol:
        facts.labels[quoted(spec.targets[0]).name] = BINARY
    return facts


def _scope(translator: Translator, claim: Node) -> Scope:
    """A constant keeps its name if the claim uses it, and otherwise takes its value."""
    scope = Scope()
    scope.define(translator.prediction)
    scope.define(Definition(_LOSS, translator.loss()))
    for name, value in translator.spec.constants.items():
        node = translator.name(name)
        if value is not None and node.name not in claim.names():
            scope.define(Definition(node, translator.tree(sympy.Float(value))))
    return scope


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
    chains = read_chains([Passage(line) for line in lines])
    read_meanings(chains)
    stems = (typeset(parameter).name for parameter in spec.params)
    facts = Facts(parameters={notation.GREEK.get(stem, stem) for stem in stems})
    for vector in spec.vectors & set(spec.params):
        stem = typeset(vector).name
        facts.declare(symbol(notation.GREEK.get(stem, stem)), symbol(f"the length of {vector}"))
    return Judge(facts, is_strict=True).run(chains) or [Claim(UNCHECKED, "the claim is empty")]
