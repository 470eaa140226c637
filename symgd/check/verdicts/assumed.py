"""The model or the loss that a page names in words, as "linear regression", and never writes."""

from __future__ import annotations

import re

from symgd.check import cues, notation
from symgd.check.parse.layout import Chain
from symgd.check.scope.conventions import estimated
from symgd.check.scope.definitions import Definition, Scope, fixed_indices, is_loss_name
from symgd.check.scope.facts import Facts
from symgd.check.tree import (
    DERIVATIVES,
    ONE,
    TWO,
    UNNAMED_LOSS,
    ZERO,
    Node,
    function,
    head_symbol,
    index,
    integer,
    negated,
    product,
    summed,
    symbol,
    total,
)
from symgd.check.verdicts.steps import as_update


def assumed_definitions(chain: Chain, prose: str, scope: Scope, facts: Facts) -> list[Definition]:
    """All that a statement needs, if the page's words supply what its formulas lack."""
    whole = Node("list", *(side.tree for side in chain.sides))
    uses = [use.renamed(estimated(use.name)) for use in whole.symbols()]
    weights = [use for use in uses if use.name in notation.WEIGHTS - {"b"}]
    numbers = (integer(at.args[0]) or 0 for use in uses for at in fixed_indices(use))
    has_features = any(use.name[0] == "x" and fixed_indices(use) for use in uses)
    if cues.OTHER_MODEL.search(prose) or max(numbers, default=0) > 1 or has_features:
        return []
    if any(scope.is_defined(use) and not is_loss_name(use.name) for use in whole.symbols()):
        return []
    loss = next((d for d in scope.recent() if is_loss_name(d.name)), None)
    under = scope.names_under(loss) if loss else set()
    if any(use.name == "b" for use in uses):
        seen = under | facts.parameters | (loss.head.names() if loss else set())
        weights += map(symbol, sorted(seen & notation.WEIGHTS - {"b"}))
    if not weights:
        return []
    is_solved = not (whole.has(*DERIVATIVES) or as_update(chain))
    score = _score(weights, whole.names() | (set() if is_solved else under))
    logged = [node.args[0] for node in loss.body.walk() if node.name == "log"] if loss else []
    is_logistic = any(total(ONE, negated(chance)) in logged for chance in logged)
    if logged and not is_logistic:
        return []
    if is_solved:
        is_plain = not (is_logistic or under & notation.CONSTANTS or "W" in under)
        is_named = cues.LEAST_SQUARES.search(prose) or (not loss and _kinds(facts) == {cues.LINEAR})
        is_weight = (head_symbol(chain.head) or ZERO).name[:1] in notation.WEIGHTS
        return [_least_squares(score, chain)] if is_plain and is_named and is_weight else []
    models = sorted((whole.names() | under) & notation.MODELS)
    if any(scope.is_defined(symbol(name)) or scope.later[name] for name in notation.MODELS):
        return []
    if loss is None:  # then its constant is unknown, so only an update can be judged
        if whole.has(*DERIVATIVES) or _kinds(facts) != {cues.LINEAR}:
            return []
        loss = _least_squares(score, chain)
    elif (cues.SIGMOID if is_logistic else cues.LINEAR) not in facts.mentioned or not models:
        return []
    output = function("sigmoid", score) if is_logistic else score
    heads = (Node("call", symbol(name), symbol("x")) for name in models)
    return [*(Definition(head, output, section=chain.section) for head in heads), loss]


def _kinds(facts: Facts) -> set[re.Pattern[str]]:
    return facts.mentioned & {cues.LINEAR, cues.SIGMOID, cues.SOFTMAX}


def _score(weights: list[Node], names: set[str]) -> Node:
    """In the page's own letters: θ_0 + θ_1 x, wᵀx + b or θᵀx."""
    name, x = weights[0].name, symbol("x")
    if all(map(fixed_indices, weights)):
        return total(symbol(name, index(ZERO)), product(symbol(name, index(ONE)), x))
    score = product(Node("transpose", symbol(name)), x)
    return total(score, symbol("b")) if "b" in names else score


def _least_squares(score: Node, chain: Chain) -> Definition:
    squares = Node("pow", total(score, negated(symbol("y"))), TWO)
    body = product(Node("div", ONE, TWO), summed(squares, name="mean"))
    return Definition(UNNAMED_LOSS, body, section=chain.section)
