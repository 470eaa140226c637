"""Split the tokens of one block into statements, without their numbers, remarks and layout."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile

from symgd.check import notation
from symgd.check.limits import MAX_NESTING, OverLimit
from symgd.check.parse.lexer import Token, group_end, nesting
from symgd.check.parse.parser import ends_operand

_SEPARATORS = ("ROW", "CELL", "GAP", "COMMA", "BREAK")
_IN_A_STEP = frozenset(["∂", "∇", "α", "η", "sum"])


def split_statements(tokens: list[Token]) -> Iterator[tuple[str, list[Token]]]:
    """Split a block where one statement ends and the next begins."""
    current: list[Token] = []
    joint, in_comment = "", False
    kinds = [token.kind for token in tokens]
    is_numbered = _is_equation_number(tokens[:3]) and "RELATION" in kinds
    if is_numbered and kinds[3] in ("NAME", "FRAC", "OPERATOR", "BREAK"):
        tokens = tokens[3:]  # the equation's number, written before it
    if kinds[-4:-3] == ["GAP"] and _is_equation_number(tokens[-3:]):
        tokens = tokens[:-4]  # even if a bracket before it is never closed
    tokens = _with_cases(_open_systems(_with_assignments(_without_small_limits(tokens))))
    tokens = _with_points_first(_without_rule_names(_without_loop_braces(tokens)))
    for separators, run in _runs(_with_gaps(tokens)):
        kinds = [token.kind for token in separators]
        words = [token.text for token in separators if token.kind == "BREAK"]
        related = has_relation(run)
        if "ROW" in kinds:
            in_comment, words = False, words if run[0].kind != "RELATION" else []
            is_step = run[0].kind == "RELATION" and run[0].text != ":="
            if current and is_step and joint not in ("", "⇒"):
                yield joint, trimmed(current)  # a remark that ended the row before
                joint, current = "", []
        elif current and has_relation(current) and _starts_comment(kinds, run, related):
            in_comment = True
        if in_comment and not (related and _is_index_range(run)):
            continue
        if current and not words and _continues(current, kinds, run, related):
            if "COMMA" in kinds and "ROW" not in kinds and run[0].kind != "RELATION":
                current.append(separators[kinds.index("COMMA")])
            current += run
        else:
            if current:
                yield joint, trimmed(current)
            joint, current = words[-1] if words else "", run
    if current:
        yield joint, trimmed(current)


def _starts_comment(kinds: list[str], run: list[Token], related: bool) -> bool:
    """The rule's name or the equation's number, at the end of a row."""
    if run[0].kind == "RELATION" or not {"GAP", "CELL"} & set(kinds):
        return False
    is_text = run[0].tex.startswith(r"\text") and not (related and kinds.count("CELL") < 2)
    inside = run[1:] if run[0].kind == "OPEN" else []
    has_words = any(token.kind == "BREAK" for token in inside[: 1 if related else None])
    is_bracketed = bool(inside) and (has_words or " " in inside[0].text)
    is_far = kinds.count("CELL") > 1 and not related
    return is_text or _is_equation_number(run) or is_bracketed or is_far


def _is_equation_number(tokens: list[Token]) -> bool:
    return [token.kind for token in tokens] == ["OPEN", "NUMBER", "CLOSE"]


def _is_index_range(run: list[Token]) -> bool:
    return run[0].text in notation.INDICES and run[1].kind == "RELATION"


def _continues(current: list[Token], kinds: list[str], run: list[Token], related: bool) -> bool:
    if run[0].kind == "RELATION" or not (ends_operand(current[-1]) or _is_stop(current[-1])):
        return True
    if _is_equation_number(current):
        return False
    if "COMMA" in kinds:
        is_member = len(current) == 1 and run[1:] and run[1].text == "∈"  # b, y ∈ ℝᵐ
        return bool(is_member or not related) and "ROW" not in kinds and "GAP" not in kinds
    if run[0].kind in ("SIGN", "TIMES"):
        # A row such as "-2x = 0" is an equation of its own, unless it is aligned as a remainder.
        return not related or run[0].text != "-" or kinds[-1] != "ROW"
    if "ROW" in kinds:  # only an indented remainder goes on
        return kinds[-1] == "GAP" and not related and has_relation(current)
    if "GAP" in kinds:  # a stray factor after a \quad is still a factor
        related |= run[0].text == "(" and has_relation(run[1:])  # as (j = 0) is
        return not related and has_relation(current) and run[0].kind in ("NAME", "FRAC", "OPEN")
    return not (related and has_relation(current))


def _is_stop(token: Token) -> bool:
    return token.kind == "TIMES" and token.tex == "."


def has_relation(tokens: list[Token]) -> bool:
    return any(token.kind == "RELATION" for depth, token in _depths(tokens) if depth == 0)


def trimmed(tokens: list[Token]) -> list[Token]:
    while tokens[1:] and (tokens[-1].kind == "TIMES" or tokens[-1].text in (":", "?")):
        tokens.pop()
    if tokens[0].kind == "OPEN" and [depth for depth, _ in _depths(tokens)].count(0) == 2:
        return tokens[1:-1] if tokens[-1].kind == "CLOSE" and has_relation(tokens[1:]) else tokens
    return tokens


def _depths(tokens: list[Token]) -> Iterator[tuple[int, Token]]:
    """Each token with the number of brackets around it."""
    depth = 0
    for token in tokens:
        depth = max(0, depth + min(0, nesting(token)))
        yield depth, token
        depth += max(0, nesting(token))
        if depth > MAX_NESTING:
            raise OverLimit(token.line, f"brackets nest more than {MAX_NESTING} deep.")


def _runs(tokens: list[Token]) -> Iterator[tuple[list[Token], list[Token]]]:
    """The stretches between separators, each with the separators before it."""
    separators: list[Token] = []
    run: list[Token] = []
    for at, (depth, token) in enumerate(_depths(tokens)):
        beside = [other.kind for other in tokens[max(0, at - 1) : at + 2]]
        if token.kind == "CELL" and not depth and "RELATION" in beside:
            continue  # it only aligns the sign
        if depth or token.kind not in _SEPARATORS:
            run.append(token)
            continue
        if run:
            yield separators, run
            separators, run = [], []
        separators.append(token)
    if run:
        yield separators, run


def _with_gaps(tokens: list[Token]) -> list[Token]:
    """Part two equations that have only a matrix's end or a new line of source between them."""
    depths = [depth for depth, _ in _depths(tokens)]
    signs = [
        t for t, depth in zip(tokens, depths, strict=True) if t.kind == "RELATION" and not depth
    ]
    lines = {sign.line for sign in signs}
    result = tokens[:1]
    is_operator = False  # the latest thing, scripts aside
    for at, (before, token) in enumerate(pairwise(tokens), 1):
        if not depths[at - 1] and before.kind not in ("SUB", "SUP", "LBRACE", "RBRACE"):
            is_operator = before.kind == "OPERATOR"
        kinds = [t.kind for t in tokens[at - 1 : at + 3]]
        is_new_line = before.line < token.line and {before.line, token.line} <= lines
        is_complete = not depths[at] and ends_operand(before) and not is_operator
        is_new_operand = is_complete and token.kind in ("NAME", "FRAC")
        if kinds == ["END", "NAME", "RELATION", "BEGIN"] or (is_new_line and is_new_operand):
            result.append(token._replace(kind="ROW"))
        result.append(token)
    return result


def _with_assignments(tokens: list[Token]) -> list[Token]:
    """The arrow of `w → w - …`, `w ↦ w - …` or `w <- w - …` is an assignment."""
    texts = [token.text for token in tokens]
    result = list(tokens)
    for at in reversed([at for at, text in enumerate(texts) if text in ("⇒", "↦", "<")]):
        end = at + 1 + (texts[at] == "<")
        for size in (1, 5):  # w, or w_{j}
            name, after = texts[max(0, at - size) : at], texts[end : end + size + 1]
            is_first = at == size or (at > size and tokens[at - size - 1].kind in _SEPARATORS)
            if not (is_first and after in ([*name, "+"], [*name, "-"])):
                continue
            if name[0] in notation.WEIGHTS or not _IN_A_STEP.isdisjoint(texts[end:]):
                result[at:end] = [Token("RELATION", ":=", tokens[at].line)]
    return result


def _without_small_limits(tokens: list[Token]) -> list[Token]:
    """`= lim_{h → 0} …` is `≈ …` for a small h."""
    for at, (sign, limit, script) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
        if (sign.text, limit.text, script.kind) == ("=", r"\lim", "SUB"):
            end = group_end(tokens, at + 3)
            # The step must be a new letter, and not the variable.
            step = {token.text for token in tokens[at + 4 : end - 3]}
            head = takewhile(lambda token: token.kind != "RELATION", tokens)
            if tokens[end - 2].text == "0" and step - {token.text for token in head}:
                return [*tokens[:at], sign._replace(text="≈"), *_without_small_limits(tokens[end:])]
    return tokens


def _with_points_first(tokens: list[Token]) -> list[Token]:
    """The bar of `∂J/∂w |_{w = 0}` sets values, as a statement before the claim would."""
    for at in range(len(tokens) - 4):
        if tokens[at].text == "|" and tokens[at + 1].kind == "SUB":
            end = group_end(tokens, at + 2)
            point = tokens[at + 3 : end - 1]
            kinds = [token.kind for token in point]
            ends_in_number = "NUMBER" in kinds[-2:] and kinds[-1] != "RBRACE"
            if ends_in_number and {"RELATION", "COMMA"} & {*kinds}:
                rest = _with_points_first(tokens[:at] + tokens[end:])
                if "RELATION" not in kinds:
                    return rest
                return [*point, point[-1]._replace(kind="ROW"), *rest]
    return tokens


def _open_systems(tokens: list[Token]) -> list[Token]:
    """Drop an environment that only lays out equations; name the rest a matrix or cases."""
    result: list[Token] = []
    starts: list[int] = []
    for token in tokens:
        result.append(token)
        if token.kind == "BEGIN":
            starts.append(len(result) - 1)
        elif token.kind == "END" and starts:
            start = starts.pop()
            braced = start > 0 and result[start - 1][:2] == ("OPEN", "{")
            if _is_system(result[start + 1 : -1]):
                row = token._replace(kind="ROW")
                result[start - braced :] = [row, *result[start + 1 : -1], row]
            else:
                kind = "cases" if braced or token.text == "cases" else "matrix"
                result[start - braced : start + 1] = [result[start]._replace(text=kind)]
    return result


def _is_system(inside: list[Token]) -> bool:
    """Whether an environment starts with an equation, and not with a value."""
    _, first = next(_runs(inside), ([], []))
    signs = (token for depth, token in _depths(first) if not depth and token.kind == "RELATION")
    return any(sign.text.endswith("=") for sign in signs)


def _with_cases(tokens: list[Token]) -> list[Token]:
    """A brace that is never closed sets out cases, if its rows start with values."""
    for at, (sign, brace) in enumerate(pairwise(tokens), 1):
        if sign.kind != "RELATION" or brace[:2] != ("OPEN", "{"):
            continue
        rows = tokens[at + 1 :]
        kinds = [token.kind for depth, token in _depths(rows) if not depth]
        if sum(map(nesting, rows)) or not {"ROW", "RELATION"} <= {*kinds}:
            return tokens
        if {"BREAK", "COMMA", "GAP"}.isdisjoint(kinds[: kinds.index("RELATION")]):
            return tokens
        rows = list(dropwhile(lambda token: token.kind in _SEPARATORS, rows))
        begin, end = (Token(kind, "cases", brace.line) for kind in ("BEGIN", "END"))
        return [*tokens[:at], begin, *rows, end]
    return tokens


def _without_loop_braces(tokens: list[Token]) -> list[Token]:
    """Drop the braces of `repeat { … }`, and a lone one that gathers several equations."""
    opened: list[int] = []
    dropped = set()
    for at, token in enumerate(tokens):
        if nesting(token) > 0:
            opened.append(at)
        elif nesting(token) < 0 and (not opened or opened.pop() in dropped):
            if token.tex in (r"\}", r"\rbrace"):
                dropped.add(at)
        elif token.kind == "RELATION" and token.text.endswith("=") and len(opened) == 1:
            start = opened[0]
            is_attached = start > 0 and tokens[start - 1].kind in ("RELATION", "NAME", "NUMBER")
            is_argument = is_attached and token.text == "="
            if tokens[start][:2] == ("OPEN", "{") and not is_argument:
                dropped.add(start)
    return [token for at, token in enumerate(tokens) if at not in dropped]


def _without_rule_names(tokens: list[Token]) -> list[Token]:
    """Drop `&& \\text{chain rule}` from a row that ends inside a bracket."""
    kept: list[Token] = []
    environments, in_comment = 0, False
    for at, (depth, token) in enumerate(_depths(tokens)):
        environments += (token.kind == "BEGIN") - (token.kind == "END")
        if depth and not environments and [t.kind for t in tokens[at : at + 2]] == ["CELL"] * 2:
            in_comment = True
        in_comment &= token.kind != "ROW"
        if not in_comment:
            kept.append(token)
    return kept
