"""Slips in the formulas that every course shares, which no later line need contradict.

The mended formula takes the place of the faulty one, so that one slip is reported once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from symgd.check import cues, notation
from symgd.check.diagnose.edits import Edit, places
from symgd.check.parse.layout import Chain
from symgd.check.printing import latex
from symgd.check.report import WRONG, Claim
from symgd.check.scope.conventions import normal_density
from symgd.check.scope.definitions import Scope
from symgd.check.scope.facts import Facts
from symgd.check.tree import (
    DERIVATIVES,
    ONE,
    SUB,
    TWO,
    ZERO,
    Node,
    factors_of,
    function,
    head_symbol,
    index,
    index_letters,
    is_numeric,
    likeliest,
    negated,
    product,
    symbol,
    total,
)
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.trial import Tester

_MOST_DOUBTFUL = 4  # places whose other readings are tried
_SQUARED_ERRORS = ("mse", "rss", "sse", "rmse")
_MINIMISED = ("cost", "loss", "bce", "nll")


def mended(chain: Chain) -> tuple[Chain, list[Claim]]:
    """The statement without such slips, and a claim for each."""
    head, sides, claims = head_symbol(chain.head), list(chain.sides), []
    for at, side in enumerate(sides):
        if side.relation not in ("=", ":="):
            continue
        readings = _readings(side.tree)
        found = [next(_slips(chain, head, tree, at == 1), None) for tree in readings]
        is_malformed = side.tree.kind == "either" and side.tree.name  # so its readings are guesses
        if (edit := found[0]) and (edit.tree not in readings if is_malformed else all(found)):
            message = edit.message.format(*map(latex, edit.parts))
            claim = Claim(WRONG, message, mistake=edit.mistake, correction=latex(edit.tree))
            claims.append(claim.at(side))
            sides[at] = replace(side, tree=edit.tree)
    return (replace(chain, sides=sides) if claims else chain), claims


def _readings(tree: Node) -> list[Node]:
    """The likeliest, and those that differ from it in one place."""

    def settled(chosen: Node | None, reading: Node | None) -> Node:
        def visit(node: Node) -> Node:
            if node.kind == "either":
                return visit(reading if reading and node is chosen else node.args[0])
            return node.with_args(*map(visit, node.args))

        return visit(tree)

    doubtful = [node for node in tree.walk() if node.kind == "either"][:_MOST_DOUBTFUL]
    others = (settled(node, other) for node in doubtful for other in node.args[1:])
    return [settled(None, None), *others] if doubtful else [tree]


def _slips(chain: Chain, head: Node | None, tree: Node, is_first: bool) -> Iterator[Edit]:
    for part, put in places(tree) if tree.has("call", "function") else ():
        found = [*_of_residual(part), *(_of_log_loss(part) if head else ())]
        yield from (edit._replace(tree=put(edit.tree)) for edit in found)
    if not chain.head.has(*DERIVATIVES) and "π" in tree.names():
        for part, put in places(tree, "prod", "function"):  # so not one term of a mixture
            yield from (edit._replace(tree=put(edit.tree)) for edit in _of_density(part))
    if head and is_first:
        yield from _of_sigmoid(chain, head, tree)
        yield from _of_named_loss(head, tree)
        is_intercept = head.name == "x" and head.args[1:] == (index(ZERO, SUB),)
        if is_intercept and index_letters(head) and tree == ZERO:
            yield Edit("other", ONE, "the intercept's feature {} is 1", (head,))


def _of_residual(call: Node) -> Iterator[Edit]:
    """h(x - y), for h(x) - y."""
    if call.kind != "call" or len(call.args) != 2 or call.args[1].kind != "add":
        return
    model, (*inputs, last) = call.args[0], call.args[1].args
    target = negated(last)
    is_model = model.name == "h" or (model.name == "f" and "_" in model.tex)  # as f_w is
    is_input = len(inputs) == 1 and inputs[0].name in notation.FEATURES | {"θ"}
    is_example = all("i" in index_letters(part) for part in (*inputs, target))
    if is_model and is_input and is_example and target.name in ("y", "Y"):
        residual = total(call.with_args(model, *inputs), last)
        yield Edit("other", residual, "{} belongs outside the brackets of {}", (target, model))


def _of_density(part: Node) -> Iterator[Edit]:
    """One that is built like a normal density, and does not integrate to 1."""
    factors = factors_of(part)
    bells = [f for f in factors if (f.kind, f.name) == ("function", "exp")]
    scales = [f for f in factors if f.kind == "div" and f.names() == {"π", "σ"}]
    if not (len(bells) == len(scales) == len(factors) - 1 == 1) or bells[0].has("sum", "norm"):
        return
    if scales[0].args[0] != ONE or all(node.name != "sqrt" for node in scales[0].walk()):
        return  # a half-normal, or one in two dimensions
    squares = (node for node in bells[0].walk() if node.kind == "pow" and node.args[1] == TWO)
    deviations = [node.args[0] for node in squares if node.args[0].name != "σ"]
    if len(deviations) != 1:
        return
    value, sigma = symbol("x"), next(use for use in scales[0].symbols() if use.name == "σ")
    exponent = bells[0].args[0].replace(deviations[0], value)
    if exponent.names() != {"σ", "x"}:
        return
    # c exp(-a x²) integrates to 1 if π c² = a.
    needed = negated(product(symbol("π"), Node("pow", product(scales[0], value), TWO)))
    left, right = (side.replace(sigma, symbol("σ")) for side in (needed, exponent))
    finding = Tester(Scope(), Facts(positive={"σ"})).test(Question(left, right), False)
    if finding.is_refuted and not finding.success:
        density = normal_density(deviations[0], Node("pow", sigma, TWO))
        yield Edit("other", density, "this is not the normal density")


def _of_log_loss(part: Node) -> Iterator[Edit]:
    """y log p + (1 - y) log(1 - p), or its negative."""
    if part.kind != "add" or len(part.args) != 2:
        return
    for success, failure in (part.args, part.args[::-1]):
        is_negative, (label, *rest) = _signed_factors(success)
        if label.name not in notation.TARGETS or [f.name for f in rest] != ["log"]:
            continue
        if is_numeric(rest[0]):
            continue  # 1 - 0.5 is 0.5
        chance = rest[0].args[0]
        complement, logged = _complement(label), function("log", _complement(chance))
        is_opposed, factors = _signed_factors(failure)
        is_opposed ^= is_negative
        if factors[0] == total(label, negated(ONE)):
            is_opposed, factors[0] = not is_opposed, complement
        slips = [rest[0], _complement(rest[0]), function("log", total(chance, negated(ONE)))]
        if len(factors) != 2 or factors[0] != complement:
            continue
        term = product(complement, logged)
        whole = total(success, negated(term) if is_negative else term)
        if factors[1] in slips:
            yield Edit("other", whole, "{} should be {}", (factors[1], logged))
        elif factors[1] == logged and is_opposed:
            yield Edit("sign", whole, "the two terms of a log-loss have the same sign")


def _signed_factors(term: Node) -> tuple[bool, list[Node]]:
    return term.kind == "neg", factors_of(term.args[0] if term.kind == "neg" else term)


def _complement(node: Node) -> Node:
    return total(ONE, negated(node))


def _of_sigmoid(chain: Chain, head: Node, tree: Node) -> Iterator[Edit]:
    is_named = head.name == "σ" or (
        head.name in notation.ACTIVATIONS | notation.MODELS and cues.SIGMOID.search(chain.prose)
    )
    if not is_named or tree.kind != "div" or tree.args[0] != ONE or tree.args[1].kind != "add":
        return
    first, *rest = tree.args[1].args
    is_subtracted, (power, *others) = _signed_factors(rest[0])
    if first != ONE or power.name != "exp" or others or rest[1:]:
        return
    score = power.args[0]
    # With weights of the other sign, 1/(1 + exp(wx)) is the same model.
    is_formal = score.kind == "symbol" and score in likeliest(chain.head).args[1:]
    is_mirrored = is_formal and head.name == "σ"
    if is_subtracted or is_mirrored:
        power = power.with_args(negated(score)) if is_mirrored else power
        yield Edit("sign", Node("div", ONE, total(ONE, power)), "this is not the sigmoid")


def _of_named_loss(head: Node, tree: Node) -> Iterator[Edit]:
    """A name such as MSE says what the formula is."""
    name = head.name.lower()
    if tree.has(*DERIVATIVES):
        return
    if name in _SQUARED_ERRORS:
        for part, put in list(places(tree, "sum"))[1:]:
            is_bare = not part.has("mul", "pow", "function", "norm")
            if part.kind == "add" and is_bare and part.names() & notation.TARGETS:
                yield Edit("other", put(Node("pow", part, TWO)), "{} lacks its square", (part,))
    if name in _MINIMISED and tree.kind == "add" and len(factors := factors_of(tree.args[0])) == 2:
        label, logged = factors
        if label.name in notation.TARGETS and logged.name == "log":
            failure = product(_complement(label), function("log", _complement(logged.args[0])))
            if [factors_of(term) for term in tree.args[1:]] == [factors_of(failure)]:
                yield Edit("sign", negated(tree), "a loss is the negative of this log-likelihood")
