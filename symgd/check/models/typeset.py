"""Judge a claim about a model that is written in LaTeX."""

from __future__ import annotations

import itertools
import re
from functools import partial

import sympy

from symgd.check import notation
from symgd.check.extract.passages import Passage
from symgd.check.limits import Unreadable
from symgd.check.models.reference import Translator, entry, lengths_of
from symgd.check.models.spelling import typeset
from symgd.check.models.targets import state_targets
from symgd.check.parse.layout import read_chains
from symgd.check.parse.meaning import read_meanings
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.facts import Facts
from symgd.check.tree import LAYER, Node, index, index_letters, integer, layer_of, negated, symbol
from symgd.check.verdicts.judge import Judge
from symgd.language import Dot, Specification

_ORDER = (CORRECT, WRONG, UNCHECKED)  # of the readings of a claim, the first is reported
_COMMAND = re.compile(r"\\[a-zA-Z]+")


def judge_latex(spec: Specification, name: str, claim: str) -> list[Claim]:
    """Set the claim in a note that defines the model, as its author would have."""
    translator = Translator(spec, typeset, name)
    text = claim.strip().strip("$")
    left, is_score = "", False
    if re.match(r"([^=]*(\\partial|\\nabla)|\s*d)[^=]*=", text):
        left, _, text = text.partition("=")  # the key already says which parameter this is for
        is_score = spec.loss.density is not None and bool(re.search(r"\\ell|ℓ", left))
    loss = next(
        letter for letter in ("J", "L", "E", r"\text{loss}") if letter not in translator.known
    )
    lines = _model_lines(translator, loss, text, is_score)
    verdicts = []
    for variable in _variables(translator, typeset(name), text, left):
        derivative = rf"\frac{{\partial {loss}}}{{\partial {latex(variable)}}} = {text}"
        verdicts.append(_judge_note(spec, [*lines, derivative]))
    return min(verdicts, key=lambda claims: max(_ORDER.index(claim.verdict) for claim in claims))


def _model_lines(translator: Translator, loss: str, claim: str, is_score: bool) -> list[str]:
    spec, prediction = translator.spec, latex(translator.prediction)
    output = f"_{translator.letters[spec.output_axis]}" if spec.output_axis else ""
    lines = [f"{latex(known.head)} = {latex(known.body)}" for known in translator.definitions]
    lines += [rf"\hat{{y}}{output}^{{(i)}} = {prediction}"]
    lines += [f"h{output}^{{(i)}} = {prediction}"] * ("h" not in translator.known)
    objective = negated(translator.loss()) if is_score else translator.loss()
    for constant, value in spec.constants.items():
        is_used = typeset(constant).tex in _COMMAND.findall(claim)
        if value is not None and not (is_used or typeset(constant).name in _COMMAND.sub("", claim)):
            objective = objective.replace(typeset(constant), translator.tree(sympy.Float(value)))
    return [*lines, f"{loss} = {latex(objective)}"]


def _variables(translator: Translator, parameter: Node, claim: str, left: str) -> list[Node]:
    """A matrix, or its entry at the claim's two free letters.

    Shapes settle their order, unless it is square. Then it is the left side's, or k before j.
    """
    chains = read_chains([Passage(claim)])
    read_meanings(chains)
    letters = index_letters(chains[0].head) if chains else []
    if not len(letters) == len(translator.axes) == 2:
        return [parameter]
    orders = list(itertools.permutations(letters))
    if len(set(translator.axes)) == 1:
        orders = [order for order in orders if "".join(order) in re.sub("[ ,]", "", left or "kj")]
        if len(orders) != 1:
            raise Unreadable(
                "the matrix is square, so say which entry this is, as in "
                rf"\partial J/\partial {latex(parameter)}_{{{''.join(letters)}}} = …"
            )
    return [parameter.with_args(*map(entry, order), *parameter.args) for order in orders]


def _without_layers(spec: Specification, node: Node) -> Node:
    """W^{[2]} is the model's W2. a^{[l]} is also a layer that has no number, x, or h."""
    layer = layer_of(node) if node.kind == "symbol" else None
    if layer is None or (depth := integer(layer)) is None:
        return node
    others = [at for at in node.args if at.name != LAYER]
    depths: dict[str, int] = {}
    for name, body in {**spec.equations, "": spec.hypothesis}.items():
        before = max(depths.get(str(used), 0) for used in (*body.free_symbols, None))
        depths[name] = before + body.has(Dot)
    for name in sorted(spec.names, key=lambda name: name.isupper() != node.name.isupper()):
        own = typeset(name)
        if notation.GREEK.get(own.name, own.name).lower() == node.name.lower() and (
            own.args == (index(layer),) or (not own.args and depths.get(name) == depth)
        ):
            return node.with_args(*own.args, *others)
    letter = {0: "x", depths[""]: "h"}.get(depth) if node.name in "aA" else None
    if letter is None:
        return node
    return symbol(letter.upper() if node.name == "A" else letter, *others)


def _judge_note(spec: Specification, lines: list[str]) -> list[Claim]:
    chains = read_chains([Passage(line) for line in lines])
    read_meanings(chains)
    for side in (side for chain in chains for side in chain.sides):
        side.tree = side.tree.rewrite(partial(_without_layers, spec))
    letters = (typeset(parameter).name for parameter in spec.params)
    facts = Facts(parameters={notation.GREEK.get(letter, letter) for letter in letters})
    for vector in spec.vectors & set(spec.params):
        written = typeset(vector)
        letter = notation.GREEK.get(written.name, written.name)
        facts.declare(written.renamed(letter), *lengths_of(spec, vector))
    state_targets(facts, spec, typeset(spec.targets[0]).name)
    return Judge(facts, is_strict=True).run(chains) or [Claim(UNCHECKED, "the claim is empty")]
