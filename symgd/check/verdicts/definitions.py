"""What each chain defines, and whether a second formula for a name is new or a rewriting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from symgd.check import notation
from symgd.check.diagnosis.repair import find_repair
from symgd.check.reading.axes import is_target
from symgd.check.reading.layout import Chain, Side
from symgd.check.reading.note import Note, Role, is_plain
from symgd.check.reading.spelling import PREDICTION
from symgd.check.report import WRONG
from symgd.check.tree import Definition, Node, head_symbol, likeliest, symbol
from symgd.check.trials.compare import Context, Finding
from symgd.check.trials.doubts import strangers


class Statement(NamedTuple):
    chain: Chain
    role: Role
    definitions: list[tuple[Definition, Side]]  # each with the side that is its body
    sides: list[Side]  # what remains to compare


def statements(note: Note) -> Iterator[Statement]:
    heads = (head_symbol(side.tree) for chain in note.chains for side in chain.sides[:-1])
    named = {head.name for head in heads if head} | {"σ", "g"} | notation.FEATURES
    defined: set[str] = set()
    seen = named | note.parameters | notation.COUNTS | notation.TARGETS | {"I", "𝟙"}
    for chain, role in zip(note.chains, note.roles, strict=True):
        sides = list(chain.sides)
        found: list[tuple[Definition, Side]] = []
        seen |= {name for side in sides[:-1] for name in side.tree.names()}
        if role in (Role.DEFINITION, Role.EQUATION):
            count, last = _count_names(sides, defined, note), head_symbol(sides[-1].tree)
            is_answered = count < len(sides) - 1 or chain.head.names() & defined or not count
            if last and last.name not in seen and is_plain(sides[-1].tree) and is_answered:
                name = sides.pop().tree  # the chain ends by giving itself a name: … = δ
                found.append((Definition(name, sides[-1].tree, sides[-1].line), sides[-1]))
                count = min(count, len(sides) - 1)
            names, sides = sides[:count], sides[count:]
            while (
                names and sides[1:] and _leans_ahead(sides[0].tree, sides[1].tree, defined, named)
            ):
                del sides[0]
            body = sides[0]
            for side in reversed(names):
                if definition := _definition(side.tree, body, sides[1:]):
                    found.append((definition, body))
                    body = side
        if not found and (implied := _implied_definition(sides, named | defined)):
            found.append((implied, sides[1]))
        seen |= chain.sides[-1].tree.names()
        defined |= {definition.symbol.name for definition, _ in found}
        if role != Role.REMARK:
            yield Statement(chain, role, found, sides)


def _implied_definition(sides: list[Side], known: set[str]) -> Definition | None:
    """`∂L/∂w = ∂/∂w (…)` says what L is, if nothing else does."""
    left, right = likeliest(sides[0].tree), likeliest(sides[:2][-1].tree)
    if not (left.kind == right.kind == "diff" and left.args[1] == right.args[1] and sides[2:]):
        return None
    name = head_symbol(left.args[0])
    if name is None or name.name in known or name.name in right.names():
        return None
    return Definition(likeliest(left.args[0]), right.args[0], sides[1].line)


def _leans_ahead(form: Node, following: Node, defined: set[str], named: set[str]) -> bool:
    """Whether the next form spells out what this one only names, as in J = Σ L(ŷ, y) = …."""
    calls = {node.args[0].name for node in form.walk() if node.kind == "call"}
    return bool(calls - named or ({PREDICTION} & form.names()) - following.names() - defined)


def is_unnamed_solution(definition: Definition) -> bool:
    """A closed form, such as b = Σxy / Σx², under a letter that the loss does not use."""
    body = definition.body
    has_means = any(name.endswith(notation.BAR) for name in body.names())
    has_inverse = any(node.kind == "pow" and node.args[0].has("transpose") for node in body.walk())
    has_ratio = any(node.kind == "div" and node.args[1].has("sum") for node in body.walk())
    is_coefficient = definition.symbol.name[0] in notation.WEIGHTS - {"W"} | set("amα")
    return is_coefficient and (has_means or has_inverse or has_ratio)


def _count_names(sides: list[Side], defined: set[str], note: Note) -> int:
    """How many sides at the start of a chain are names: two in `a = σ(z) = …`."""
    for count, side in enumerate(sides[:-1]):
        head = head_symbol(side.tree)
        if head is None or (head.name in note.parameters and count):
            return count
        is_known = head.name in defined or (head.name == "σ" and not count)
        if (is_known and not is_plain(side.tree)) or sides[count + 1].relation == "≈":
            return count
    return len(sides) - 1


def _definition(head: Node, body: Side, others: list[Side]) -> Definition | None:
    head, tree = likeliest(head), body.tree
    # g(θᵀx) = 1 / (1 + exp(-θᵀx)) defines g, with a whole formula for its variable.
    for at, argument in enumerate(head.args if head.kind == "call" else ()):
        if argument.kind not in ("symbol", "run"):
            if argument not in tree.walk():
                return None
            head, tree = (node.replace(argument, symbol(f"argument {at}")) for node in (head, tree))
    return Definition(head, tree, body.line, tuple(side.tree for side in others))


def is_another_thing(finding: Finding) -> bool:
    """Whether unequal forms of a definition use other symbols, and no small edit joins them."""
    trial = finding.trial
    assert trial
    left, right = (
        set(map(trial.shapes.stored_as, trial.context.names_behind(side)))
        - trial.shapes.sizes.keys()
        for side in (trial.left, trial.right)
    )
    return left != right and not finding.misfit and find_repair(trial) is None


def is_new_definition(
    context: Context, new: Definition, finding: Finding, is_rewriting: bool, is_fresh: bool
) -> bool | None:
    """Of a formula that differs from its name's earlier one. None if the note leaves it open.

    A new model brings new symbols, or changes a constant in the same formula. A slip in a
    rewriting is another form of the formula, one small edit away from being right.
    `is_rewriting` and `is_fresh` are what the prose before it hints at.
    """
    if finding.trial is None:
        return True if is_fresh and not is_rewriting else None
    forms = (context.definitions[new.symbol.name].body, new.body)
    before, after = map(context.names_behind, forms)
    changed = (before ^ after) & (context.note.parameters | notation.POSITIVE)
    if (
        strangers(context, finding.trial.shapes, new.body)
        or changed & after
        or (changed and not is_rewriting)
    ):
        return True
    if finding.verdict != WRONG:
        return None if is_rewriting else True
    is_same_form = len({tuple(sorted(s.name for s in form.symbols())) for form in forms}) == 1
    if is_same_form and is_fresh and not is_rewriting:
        return True
    repair = find_repair(finding.trial)
    if repair is None and not finding.misfit:
        return None if is_rewriting and not is_fresh else True
    if repair and repair.is_whole:  # "from here on, with a half in front"
        return True if is_fresh else False if is_rewriting else None
    is_loss = any(map(is_target, before))
    if is_rewriting or (is_loss and not is_same_form and repair and repair.mistake != "other"):
        return False
    return True if is_fresh else None
