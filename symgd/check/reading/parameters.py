"""Tell the names that a note fits from those that it defines, and the data from the model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from symgd.check import notation
from symgd.check.reading.axes import is_feature, is_target
from symgd.check.reading.layout import Chain
from symgd.check.reading.spelling import PREDICTION, is_update, nodes_of
from symgd.check.tree import DERIVATIVES, Node, free_names, head_symbol, likeliest, negated, total

_INTERMEDIATES = set("hzerpusv")


def find_parameters(chains: list[Chain], variables: set[str]) -> set[str]:
    """With a parameter b, `b = …` is a solution to check. Otherwise it is a definition."""
    named = {head.name for chain in chains if (head := head_symbol(chain.head))}
    is_calculus = "x" in variables and variables - named <= set("xyz")
    usual = set() if is_calculus else notation.WEIGHTS | set("acm")
    if variables & set("θβwmxc"):
        usual -= {"W"}  # it weighs the examples
    products = ([f.name for f in node.args] for node in nodes_of(chains) if node.kind == "mul")
    if not any(factors in (["m", "x"], ["m", "X"]) for factors in products):
        usual -= {"m"}  # a count, not a slope
    found = variables & set("θΘwβ")
    defined: set[str] = set()
    seen: set[str] = set()
    for chain in chains:
        right = chain.sides[-1].tree
        heads = takewhile(bool, (head_symbol(side.tree) for side in chain.sides[:-1]))
        for name in {head.name for head in heads if head} - found - defined:
            # A variable that is then given by the data alone, or by a ratio of sums, is solved for.
            is_closed_form = right.has("div") and right.has("sum")
            is_closed_form |= right.has("pow") and right.has("transpose") and right.kind == "mul"
            is_closed_form |= bool(right.names()) and right.names().isdisjoint(
                named | variables | usual
            )
            if is_update(chain) or (name in variables & seen and is_closed_form):
                found.add(name)
            elif right.names():
                defined.add(name)
        for side in chain.sides:
            bounds = {
                n for node in side.tree.walk() if node.kind == "sum" for n in node.args[3].names()
            }
            names = free_names(side.tree) - bounds - defined - _INTERMEDIATES
            seen |= names
            if any(map(is_feature, names)):
                found |= {name for name in names & (variables | usual) if not is_target(name)}
            found |= names & usual & notation.WEIGHTS
    return (found | variables - defined) - ({"x", "X"} - variables)


def with_model_apart(chains: list[Chain], parameters: set[str]) -> Iterator[Chain]:
    """In `y = mx + b` the y is the prediction, though the loss uses y for the data."""
    heads = {head.name for chain in chains if (head := head_symbol(chain.head))}
    differences = _differences(chains)
    bodies = (side.tree for c in chains if head_symbol(c.head) for side in c.sides[1:2])
    losses = {
        frozenset(b.names()) for b in bodies if b.has("pow", "function") and not b.has(*DERIVATIVES)
    }
    for chain in chains:
        _drop_target(chain, losses)
        head = head_symbol(chain.head)
        body = likeliest(chain.sides[:2][-1].tree)
        is_model = body.names() & parameters and not body.has("list", "matrix", *DERIVATIVES)
        if not (head and is_model) or head.name in parameters or is_update(chain):
            yield chain
            continue
        is_y = head.name in notation.TARGETS
        name = PREDICTION if is_y else head.name + notation.HAT
        noise = body.args[-1] if is_y and body.kind == "add" else body
        has_noise = noise.kind == "symbol" and noise.name in notation.NOISE
        predictions = {name} | (heads | parameters if is_y else set()) - {head.name}
        beside = [
            (others - own, others)
            for own, others, is_squared in differences
            if (is_y or is_squared) and head.name in own - others
        ]
        has_target = any(new == {"t"} for new, _ in beside)  # y(x) - t
        is_data = any(others & predictions or others >= body.names() for _, others in beside)
        if not has_noise and (has_target or not is_data):
            yield chain
            continue
        model = total(*body.args[:-1]) if has_noise else body
        if name not in heads:
            heads.add(name)
            yield _equation(
                chain, Node("symbol", *head.args, name=name, tex=rf"\hat{{{head.tex}}}"), model
            )
        if has_noise:
            yield _equation(chain, noise, total(head, negated(model)))


def _drop_target(chain: Chain, losses: set[frozenset[str]]) -> None:
    """`h(x) = y = θᵀx` does not define y, if a loss compares h with it."""
    names = [head.name for side in chain.sides[:-1][:2] if (head := head_symbol(side.tree))]
    targets = notation.TARGETS.intersection(names)
    is_pair = len(set(names)) == 2 and len(targets) == 1
    if is_pair and any(
        loss >= set(names) and loss & notation.TARGETS == targets for loss in losses
    ):
        del chain.sides[names.index(min(targets))]
        chain.sides[0].relation = ""


def _differences(chains: list[Chain]) -> set[tuple[frozenset[str], frozenset[str], bool]]:
    """For each term of each sum: its names, the other terms' names, and if the sum is squared."""
    found = set()
    for node in nodes_of([chain for chain in chains if not chain.head.has(*DERIVATIVES)]):
        inner = likeliest(node.args[0]) if node.kind == "pow" else node
        names = [frozenset(term.names()) for term in inner.args[:20] if inner.kind == "add"]
        for at, own in enumerate(names):
            found.add((own, frozenset().union(*names[:at], *names[at + 1 :]), inner is not node))
    return found


def _equation(beside: Chain, left: Node, right: Node) -> Chain:
    first, second = beside.sides[:2]
    return replace(beside, sides=[replace(first, tree=left), replace(second, tree=right)])
