"""Give one name to each thing that a note spells in several ways."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from symgd.check import notation
from symgd.check.reading.axes import is_feature, is_target
from symgd.check.reading.layout import Chain
from symgd.check.reading.meaning import PARAMETER
from symgd.check.tree import (
    BINDERS,
    EXAMPLE,
    FEATURE,
    Node,
    head_symbol,
    integer,
    likeliest,
    neighbours,
    number,
    symbol,
)

_PARTNERS = {"b": "β", "β": "b", "a": "α", "α": "a"}
PREDICTION = "y" + notation.HAT


def variables_of(chains: list[Chain]) -> set[str]:
    """The names that the note differentiates by, or updates."""
    names = {chain.head.name for chain in chains if is_update(chain)}
    sloped = {node.args[0].name for node in nodes_of(chains) if node.kind == "gradient"}
    for chain in chains:
        # The arguments of a loss are its parameters, even if the note goes straight to a solution.
        body = chain.sides[-1].tree
        if (
            chain.head.kind == "call"
            and ("y" in body.names() or chain.head.args[0].name in sloped)
            and body.has("sum", "norm", "transpose")
        ):
            arguments = {arg.name for arg in chain.head.args[1:] if arg.kind == "symbol"}
            is_fit = len(arguments) > 1 or "y" in body.names()
            data = {name for name in arguments if is_target(name) or (is_feature(name) and is_fit)}
            data |= {name for name in arguments if name.endswith(notation.CURLY)}  # E(w | 𝒟)
            names |= arguments & body.names() - data - set("hfpaz")
    for node in nodes_of(chains):
        if node.kind == "diff":
            by = node.args[1]
            found = map(head_symbol, by.args if by.kind == "list" else [by])
            names |= {variable.name for variable in found if variable}
        elif (
            node.kind in ("gradient", "prime") and (body := likeliest(node.args[0])).kind == "call"
        ):
            names |= {argument.name for argument in body.args[1:] if argument.kind == "symbol"}
    # Beside weights, the x of σ'(x) is no reason to fit the data.
    return names - {"x"} if names & notation.WEIGHTS - {"b"} else names


def is_update(chain: Chain) -> bool:
    """Whether a chain gives a quantity in terms of itself."""
    head = chain.head
    if head.kind != "symbol" or not chain.is_equation or chain.sides[1].tree.names() <= {head.name}:
        return False
    second = chain.sides[1]
    is_assigned = second.relation == ":=" and head in second.tree.walk()
    return is_assigned or any(_steps_from(head, side.tree) for side in chain.sides[1:])


def _steps_from(head: Node, tree: Node) -> bool:
    if tree.has("list", "matrix", "optimum") or likeliest(tree).kind != "add":
        return False
    return head in tree.walk() or (
        tree.has("diff", "gradient") and head.name in likeliest(tree).args[0].names()
    )


def split_at_optimum(chain: Chain) -> Iterator[Chain]:
    """`θ* = argmin F = (XᵀX)⁻¹Xᵀy` says that F is the objective, and then what θ* is."""
    marked = [at for at, side in enumerate(chain.sides) if side.tree.has("optimum")]
    if not marked:
        yield chain
        return
    before, after = chain.sides[: marked[0]], chain.sides[marked[-1] + 1 :]
    forms = [chain.sides[at] for at in marked]
    is_argument = any(node.name.startswith("arg") for node in forms[0].tree.walk())
    for side in forms:
        side.tree = side.tree.rewrite(lambda node: node.args[0] if node.kind == "optimum" else node)
    forms += [] if is_argument else after
    name = (
        forms.pop(0) if head_symbol(forms[0].tree) else replace(forms[0], tree=symbol("objective"))
    )
    # The forms of an argmin agree only up to constants, so each stands as a new definition.
    for form in forms if is_argument else forms[:1]:
        yield replace(chain, sides=[name, replace(form, relation="=")], prose="defined")
    if is_argument and before and after:
        yield replace(chain, sides=[before[0], *after])


def shorten_runs(chains: list[Chain]) -> None:
    """Try `w_1 x_1 + … + w_1000 x_1000` with a few features, as if the 1000 were an n."""
    runs = (n for n in nodes_of(chains) if n.tex == "…" and n.args[1].name == FEATURE)
    ends = {end for run in runs if (end := integer(run.args[3]) or 0) > 30}
    if len(ends) != 1:
        return
    last = number(ends.pop())
    size = Node("symbol", name="the last feature", tex=last.name)

    def shortened(node: Node) -> Node:
        is_position = node.kind in ("index", "pow", *BINDERS) and node.name != EXAMPLE
        return (
            node.with_args(*(size if a == last else a for a in node.args)) if is_position else node
        )

    for side in (side for chain in chains for side in chain.sides):
        side.tree = side.tree.rewrite(shortened)


def unify_names(chains: list[Chain], declared: set[str]) -> None:
    variables = variables_of(chains)
    used = {node.name for node in nodes_of(chains) if node.kind == "symbol"}
    heads = [
        head
        for chain in chains
        if chain.is_equation
        for side in chain.sides[:-1]
        if (head := head_symbol(side.tree))
    ]
    defined = {head.name for head in heads}
    by_key = {_key(name): name for name in sorted(defined)}
    aliases = {name: by_key[_key(name)] for name in used - defined if _key(name) in by_key}
    aliases |= {name: "y" for name in used - defined if re.fullmatch("[yY]_(true|actual)", name)}
    if "y" in defined and "y" in aliases.values() and PREDICTION not in map(_key, used):
        aliases["y"] = PREDICTION  # beside y_true, a plain y is the model
    stacks = {
        name for name in used & set("AZaz") - defined - declared if name.swapcase() in defined
    }
    aliases |= {name: name.swapcase() for name in stacks if "X" in used}  # A stacks the a^{(i)}
    aliases |= dict(_losses_by_word(chains, used - defined - aliases.keys()))
    aliases |= dict(_estimates(used, variables))
    aliases |= dict(_other_alphabet(chains, variables))
    by = [node.args[1].name for node in nodes_of(chains) if node.kind == "diff"]
    uses = [node.name for node in nodes_of(chains) if node.kind == "symbol"]
    slips = {name for name in variables & set("wWθΘ") if by.count(name) == uses.count(name)}
    aliases |= {name: name.swapcase() for name in slips if name.swapcase() in used}  # ∂J(W)/∂w
    pairs = neighbours(side.tree for chain in chains for side in chain.sides)
    plain = {(left.name, right.name) for left, is_transposed, right in pairs if not is_transposed}
    is_last = ("X", "W") in plain and "W" not in {left for left, _ in plain} | declared
    if "w" in variables and is_last:
        aliases |= {"w": "w", "W": "w"}  # the same weights, in capitals beside the matrices
    if "φ" in by and not any(n.kind == "call" and n.args[0].name == "φ" for n in nodes_of(chains)):
        aliases["φ"] = "ϕ"  # a coefficient or a phase, not the features
    hypothesis = next((name for name in ("h", "f") if name in defined), None)
    if hypothesis and PREDICTION not in defined | aliases.keys() and "y" in used - defined:
        aliases[PREDICTION] = hypothesis
    aliases[PARAMETER] = next((name for name in "θwβ" if name in used), "θ")
    # z_1 = …, z_2 = … define separate things, not entries of one vector.
    numbered = {head.name for head in heads if _number_of(head) and not is_feature(head.name)}
    numbered -= {head.name for head in heads if head.args and not _number_of(head)}
    numbered -= {*notation.WEIGHTS, *variables & set("acm"), *aliases, "y", PREDICTION}

    logged = {"L", "L" + notation.CURLY} - defined  # "log L = …" names the log-likelihood

    # W_ii = … defines a diagonal matrix.
    diagonal = set()
    for chain in chains:
        if (
            chain.head.kind == "symbol"
            and chain.head.args[1:] == chain.head.args[:1] != ()
            and chain.sides[1:]
        ):
            diagonal.add(chain.head.name)
            chain.sides[1:] = [
                replace(s, tree=Node("function", s.tree, name="diag")) for s in chain.sides[1:]
            ]

    def rename(node: Node) -> Node:
        inner = head_symbol(node.args[0]) if (node.kind, node.name) == ("function", "log") else None
        if inner and inner.name in logged:
            name = Node("symbol", name=f"log {inner.name}", tex=rf"\log {inner.tex}")
            return likeliest(node.args[0]).replace(inner, name)
        if node.kind != "symbol":
            return node
        if node.name in diagonal and len(node.args) == 2 and node.args[0] == node.args[1]:
            return node.with_args()
        if node.name in numbered and (digits := _number_of(node)):
            tex = f"{node.tex}_{{{digits}}}"
            return Node("symbol", *node.args[1:], name=f"{node.name}_{digits}", tex=tex)
        return Node("symbol", *node.args, name=aliases.get(node.name, node.name), tex=node.tex)

    for chain in chains:
        for side in chain.sides:
            side.tree = side.tree.rewrite(rename)


def _losses_by_word(chains: list[Chain], undefined: set[str]) -> Iterator[tuple[str, str]]:
    """After "the cost is J = …", the Cost of ∂Cost/∂w is J, if the note has no other loss."""
    losses = [c for c in chains if c.is_equation and "y" in c.sides[1].tree.names()]
    losses = [chain for chain in losses if head_symbol(chain.head) and not is_update(chain)]
    names = {chain.head.symbols()[0].name for chain in losses}
    if len(names) != 1:
        return
    words = set(re.findall("cost|loss|error", losses[0].prose[-100:].lower()))
    for name in undefined:
        if words == {name.lower()} and not any(name in c.sides[-1].tree.names() for c in losses):
            yield name, min(names)


def _estimates(used: set[str], variables: set[str]) -> Iterator[tuple[str, str]]:
    """β̂, w* and θ_ML are the parameter, at the optimum."""
    for name in used:
        plain = name.split("_")[0].removesuffix(notation.HAT)
        estimate = plain + notation.HAT
        if name == plain or plain in notation.TARGETS or (name in variables and plain in used):
            continue
        is_marked = name.startswith(estimate) or name == plain + "_*"
        if estimate in variables and plain not in variables:
            yield name, estimate
        elif (plain in variables and (is_marked or plain in notation.WEIGHTS)) or (
            is_marked and plain in notation.WEIGHTS
        ):
            yield name, plain


def _other_alphabet(chains: list[Chain], variables: set[str]) -> Iterator[tuple[str, str]]:
    """A solution may be called b where the loss has β, or the other way round."""
    seen: set[str] = set()
    for chain in chains:
        names = {name for side in chain.sides for name in side.tree.names()}
        for name in () if is_update(chain) else names - seen - variables:
            partner = _PARTNERS.get(name.removesuffix(notation.HAT))
            if (
                partner
                and partner in variables & seen - names
                and chain.sides[-1].tree.has("sum", "transpose")
            ):
                yield name, partner
        seen |= names


def _key(name: str) -> str:
    """What is left of a name without its face."""
    if re.fullmatch("[yY]_(pred|hat).*", name):
        return PREDICTION
    name = name.replace(notation.CURLY, "").replace("ℓ", "l")
    return name.casefold() if len(name) > 1 else name


def _number_of(node: Node) -> str:
    first = node.args[0] if node.args else None
    is_number = first and first.name == "sub" and integer(first.args[0]) is not None
    return node.args[0].args[0].name if is_number else ""


def nodes_of(chains: list[Chain]) -> Iterator[Node]:
    return (node for chain in chains for side in chain.sides for node in side.tree.walk())
