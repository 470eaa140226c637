"""What each chain defines, and whether a second formula for a name is new or a rewriting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from symgd.check import notation
from symgd.check.axes import is_feature, is_target
from symgd.check.compare import Context, Finding
from symgd.check.diagnose import find_repair
from symgd.check.layout import Chain, Side
from symgd.check.note import Definition, Note, Role, is_plain, mentions
from symgd.check.report import WRONG
from symgd.check.tree import Node, head_symbol, likeliest, symbol


class Statement(NamedTuple):
    chain: Chain
    role: Role
    definitions: list[tuple[Definition, Side]]  # each with the side that is its body
    sides: list[Side]  # what remains to compare


def statements(note: Note) -> Iterator[Statement]:
    heads = (head_symbol(side.tree) for chain in note.chains for side in chain.sides[:-1])
    named = {head.name for head in heads if head} | {"σ", "g"} | notation.FEATURES
    defined: set[str] = set()
    seen: set[str] = set()
    for chain, role in zip(note.chains, note.roles, strict=True):
        if role == Role.REMARK:
            continue
        sides, found = list(chain.sides), []
        seen |= {name for side in sides[:-1] for name in side.tree.names()}
        if role in (Role.DEFINITION, Role.EQUATION):
            if _names_the_rest(sides[-1].tree, seen | named - {"σ", "g"}, note):
                found.append(
                    (Definition(sides.pop().tree, sides[-1].tree, sides[-1].line), sides[-1])
                )
            count = _count_names(sides, defined, note)
            heads_, sides = sides[:count], sides[count:]
            while count and sides[1:] and _calls(sides[0].tree) - named:
                del sides[0]  # J = Σ L(ŷ, y) = …, where L is never defined
            body = sides[0]
            for head in reversed(heads_):
                if definition := _definition(head.tree, body, sides[1:]):
                    found.append((definition, body))
                    body = head
        seen |= chain.sides[-1].tree.names()
        defined |= {definition.symbol.name for definition, _ in found}
        yield Statement(chain, role, found, sides)


def _calls(tree: Node) -> set[str]:
    return {node.args[0].name for node in tree.walk() if node.kind == "call"}


def _names_the_rest(last: Node, seen: set[str], note: Note) -> bool:
    """Whether a chain ends by giving itself a name, as in `… = δ`."""
    head = head_symbol(last)
    if head is None or head.name in seen | note.parameters | {"I", "𝟙"} | notation.COUNTS:
        return False
    return is_plain(last) and not is_feature(head.name) and head.name not in notation.TARGETS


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
    if not is_plain(head):
        # g(θᵀx) = 1 / (1 + exp(-θᵀx)) defines g, with a whole formula for its variable.
        if len(head.args) != 2 or head.args[1] not in tree.walk():
            return None
        variable = symbol("the argument")
        head, tree = (node.replace(head.args[1], variable) for node in (head, tree))
    return Definition(head, tree, body.line, tuple(side.tree for side in others))


def is_new_definition(
    context: Context, new: Definition, finding: Finding, prose: str
) -> bool | None:
    """Of a formula that differs from its name's earlier one. None if the note leaves it open."""
    before, after = context.names_behind(new.head), context.names_behind(new.body)
    fitted = context.note.parameters
    is_rewriting, is_fresh = mentions(prose, "rewriting"), mentions(prose, "fresh start")
    if finding.trial is None:
        return True if is_fresh and not is_rewriting else None
    if finding.trial.strangers() or (after - before) & (fitted | notation.POSITIVE):
        return True
    if finding.verdict != WRONG or (before - after) & (fitted | notation.POSITIVE):
        return True if not is_rewriting or finding.verdict == WRONG else None
    is_loss = any(map(is_target, before))
    repair = find_repair(finding.trial)
    if repair is None and not finding.misfit:
        return None if is_rewriting and not is_fresh else True
    is_rescaled = repair is not None and repair.is_whole
    if is_rewriting and not (is_fresh and is_rescaled):
        return False
    if is_loss and not is_rescaled and (finding.misfit or repair and repair.mistake != "other"):
        return None if is_fresh and finding.misfit else False
    return True if is_fresh else None
