"""Names that need no definition, since every course means the same by them."""

from __future__ import annotations

from collections.abc import Sequence

from symgd.check import cues, notation
from symgd.check.scope.definitions import Definition, Scope
from symgd.check.scope.facts import Facts
from symgd.check.tree import (
    ONE,
    TWO,
    Node,
    function,
    index_letters,
    likeliest,
    negated,
    product,
    summed,
    symbol,
    total,
)

_ESTIMATES = ("*", "ml", "mle", "map", "ols", "ls", "opt", "ridge", "min", "best", "old")


def standard_function(name: str, arguments: Sequence[Node], facts: Facts) -> Node | None:
    if name == "σ" and len(arguments) == 1 and cues.OTHER_ACTIVATION not in facts.mentioned:
        return function("sigmoid", *arguments)
    if name == "Γ" and len(arguments) == 1:
        return function("factorial", total(arguments[0], negated(ONE)))
    if name == "ψ" and len(arguments) == 1 and cues.DIGAMMA in facts.mentioned:
        return function("digamma", *arguments)
    if name == "N" + notation.CURLY and len(arguments) == 3 and _is_scalar(arguments[2]):
        return normal_density(total(arguments[0], negated(arguments[1])), arguments[2])
    if name == "prod" and len(arguments) == 2:  # of two factors of the chain rule
        return product(*arguments)
    if name.lower() in ("cov", "var") and len(arguments) == 1 + (name.lower() == "cov"):
        return summed(_deviations(arguments[0], arguments[-1]), name="mean")
    return None


def standard_value(use: Node, scope: Scope) -> Node | None:
    """What x̄, S_xy, a noise term or a Bernoulli probability stands for."""
    name = use.name
    if name.endswith(notation.BAR) and name[0] not in notation.WEIGHTS:
        return summed(use.renamed(name[:-1]), name="mean")
    if name in ("S_xx", "S_xy", "S_yy", "SS_xx", "SS_xy"):
        return summed(_deviations(symbol(name[-2]), symbol(name[-1])))
    if name.startswith("P(") and name.endswith("=0)"):
        success = use.renamed(name[:-2] + "1)")
        return total(ONE, negated(success)) if scope.is_defined(success) else None
    if name.startswith("P(") and scope.is_defined(success := use.renamed(name[:-1] + "=1)")):
        label = symbol(name[2:-1], *use.args)
        failure = Node("pow", total(ONE, negated(success)), total(ONE, negated(label)))
        return product(Node("pow", success, label), failure)
    if name in notation.NOISE:
        for definition in scope.recent():
            if (model := without_noise(definition)) and name in definition.body.names():
                return total(definition.head, negated(model))
    return None


def without_noise(definition: Definition) -> Node | None:
    """The f(x) of y = f(x) + ε. Under another letter, each example has noise of its own."""
    body = likeliest(definition.body)
    if body.kind != "add":
        return None
    *model, last = body.args
    is_noise = last.kind == "symbol" and last.name in notation.NOISE
    has_own_noise = index_letters(last) and last.args == definition.symbol.args
    is_observed = has_own_noise or definition.name in notation.TARGETS
    return total(*model) if is_noise and is_observed else None


def estimated(name: str) -> str:
    """The θ of θ̂, θ* or θ_MLE."""
    stem, _, label = name.partition("_")
    if label and label.lower() not in _ESTIMATES:
        return name
    return name if stem[0] in notation.TARGETS else stem.removesuffix(notation.HAT)


def _is_scalar(variance: Node) -> bool:
    return variance.has("pow") and not any(name[0].isupper() for name in variance.names())


def normal_density(deviation: Node, variance: Node) -> Node:
    exponent = Node("div", Node("pow", deviation, TWO), product(TWO, variance))
    root = function("sqrt", product(TWO, symbol("π"), variance))
    return Node("div", function("exp", negated(exponent)), root)


def _deviations(first: Node, second: Node) -> Node:
    centred = (total(part, negated(summed(part, name="mean"))) for part in (first, second))
    return product(*centred)
