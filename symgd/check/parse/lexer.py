"""Turn TeX into the tokens of the grammar, dropping what only affects the look."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from symgd.check import notation
from symgd.check.parse.macros import Piece

_DIGRAPHS = {":=": ("RELATION", ":="), "=>": ("BREAK", "⇒"), "<=": ("RELATION", "≤")}
_DIGRAPHS |= {">=": ("RELATION", "≥"), "==": ("RELATION", "="), "||": ("BAR", "‖")}
_DIGRAPHS |= {"=:": ("RELATION", "="), "-=": ("RELATION", "-="), "+=": ("RELATION", "+=")}
_DIGRAPHS |= {r"\||": ("BAR", "‖"), ".*": ("TIMES", "⊙"), "./": ("TIMES", "/")}
_DIGRAPHS |= {r"\cdot*": ("TIMES", "⊙")}
_ONE_ARGUMENT = {*notation.BOLD, *notation.UPRIGHT, *notation.TEXT, *notation.SCRIPT}
_ONE_ARGUMENT |= {*notation.ACCENTS, *notation.BLACKBOARD, r"\bar", r"\overline"}
_SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉"
_SPACES = ("~", "\\ ", r"\;")
_SUM_AHEAD = re.compile(r" ?(\\limits|_ ?(\{ ?[a-z] ?=|\{?[ijn]\b)|\^ ?\{?[mnN]|\(|\\left|[xy])")
_HEAD = re.compile(
    r"(?:^|\\\\)[\s&]*([A-Za-z]{3,}|[A-W]{2}(?!_))(?:_[\w\\]+)?\s*(?:\([^()=]*\))?[\s&]*:?="
)
_APPLIED = re.compile("([a-z]?)(log|ln|exp|sinh|cosh|tanh|sin|cos)([a-zA-Z])")  # as in ylogh
_NUMBERING = re.compile(r"\(\d+(\.\d+)?\) ?($|\\\\|\\end)")  # of an equation, at the end of its row
_NO_OPERAND = re.compile(r" ?([),·×]|\\cdot(?!s)|\\times)")  # so the * of y* is a mark
INVISIBLE = "invisible"  # the `tex` of brackets that stand for braces, which a reader cannot see
_IMPLIED = "implied"  # the `tex` of the subscript in W2, which x_{i2} does not have
_STRUCTURE = ("RELATION", "ROW", "CELL", "BREAK", "COMMA", "GAP")


class Token(NamedTuple):
    kind: str
    text: str
    line: int
    tex: str = ""  # how the author spelled a name


def learn_words(formula: tuple[Piece, ...]) -> set[str]:
    """Runs of letters that a formula defines, as in `SSD = …`, and that are therefore one name."""
    found = _HEAD.findall("".join(piece.source() for piece in formula))
    return {word for word in found if "X" not in word and word[0] != "d"}


def tokenize(pieces: Iterable[Piece], words: frozenset[str]) -> list[Token]:
    return list(_Lexer(pieces, words).tokens())


class _Lexer:
    def __init__(self, pieces: Iterable[Piece], words: frozenset[str]):
        self.pending = list(pieces)[::-1]
        self.words = words
        self.asides: list[Token] = []  # equations written under a brace

    def tokens(self) -> Iterator[Token]:
        for at, piece in enumerate(self.pending):
            if piece.text == r"\over":
                above, below = self.pending[:at:-1], self.pending[:at][::-1]
                self.pending = [Piece("{", piece.line, tuple(part)) for part in (below, above)]
                self.pending.append(Piece(r"\frac", piece.line))
                break
        while self.pending:
            yield from self._next(self.pending.pop())
        yield from self.asides

    def _next(self, piece: Piece) -> Iterator[Token]:
        text, line = piece.text, piece.line
        if text in (":", r"\cdot"):
            self._run(" ")
        if text == r"\not" and self._peek() == "=":
            self.pending[-1] = Piece("≠", line)
        elif text + self._peek() in _DIGRAPHS:
            yield Token(*_DIGRAPHS[text + self.pending.pop().text], line)
        elif text == "{":
            yield from _group(tokenize(piece.inside, self.words), line)
        elif text == "." and self._peek() == ".":
            self._run(r"\.")
            yield Token("DOTS", "…", line)
        elif text.isascii() and text.isdigit():
            yield Token("NUMBER", text + self._digits(), line)
        elif text in ("^", "_", r"\_"):
            if script := [token for token in self._argument() if token.tex != _IMPLIED]:
                script = script[1:] if script[0].tex == r"\forall" and script[1:] else script
                script = script[2:-1] if script[0].kind == "SUB" else script  # x_{_j}
                yield Token("SUP" if text == "^" else "SUB", text, line)
                yield from _braced(script, line)
        elif text in _SPACES and self._is_gap():
            yield Token("GAP", "", line)
        elif text in (r"\Sigma", "Σ", r"\Pi") and _SUM_AHEAD.match(self._ahead()):
            yield Token("OPERATOR", "prod" if text == r"\Pi" else "sum", line)
        elif text == "/" and self._peek() == "{" and not self._ahead().startswith(("{d", r"{\p")):
            yield from (Token("TIMES", "/", line), *_bracketed(self._argument(), line))
        elif text == "*" and _NO_OPERAND.match(self._ahead()):
            yield Token("SUP", "^", line)
            yield from _braced([Token(*notation.TOKENS[text], line, text)], line)
        elif text in notation.TOKENS:
            if text == r"\\" and self._peek() == "[":
                self._skip_length()
            yield Token(*notation.TOKENS[text], line, text)
        elif text in notation.IGNORED:
            return
        elif text.startswith("\\"):
            yield from self._command(text, line)
        elif text.isascii() and text.isalpha():
            yield from self._letters(text + self._run("[a-zA-Z]"), line)
        elif text in "²³":
            yield Token("SUP", "^", line)
            yield from _braced([Token("NUMBER", str(unicodedata.digit(text)), line)], line)
        elif text in _SUBSCRIPTS:
            digits = unicodedata.normalize("NFKC", text + self._run(f"[{_SUBSCRIPTS}]"))
            yield from (Token("SUB", "_", line), *_braced([Token("NUMBER", digits, line)], line))
        elif text.isalpha() and unicodedata.east_asian_width(text) == "W":
            phrase = text + self._run(r"[^\x00-\u2e7f，。；]")
            is_lead = re.match(r"[a-zA-Z]|\\d?frac", self._peek())  # no space parts words here
            yield from _text(phrase + ":" if is_lead else phrase, line)
        elif text.isalpha():
            letter = text if text == "ℓ" else unicodedata.normalize("NFKD", text)
            yield Token("NAME", letter, line, text)
        else:
            yield Token("UNKNOWN", text, line)

    def _command(self, text: str, line: int) -> Iterator[Token]:
        name = text[1:]
        if name in notation.GREEK:
            yield Token("NAME", notation.GREEK[name], line, text)
        elif name == "sqrt" and self._peek() == "[":
            yield from self._root(line)
        elif name == "sqrt":
            yield from (Token("FUNCTION", name, line), *_bracketed(self._argument(), line))
        elif name in notation.FUNCTIONS or name == "arg":
            yield from _word(name, line)
            if self._peek() == "{" and len(self.pending[-1].inside) > 1 and name != "arg":
                yield from _bracketed(self._argument(), line)
        elif text in notation.FRACTIONS:
            yield Token("FRAC", text, line)
            for part in _as_derivative(self._argument(), self._argument()):
                yield from _braced(part, line)
        elif text in notation.SIZERS:
            self._run(" ")
            if self._peek() == ".":
                self.pending.pop()
            elif self._peek() == "{" and len(self.pending[-1].inside) == 1:  # \Big{[}
                self.pending += self.pending.pop().inside
        elif name in ("underset", "overset"):
            yield from self._stacked("SUB" if name == "underset" else "SUP", line)
        elif text in notation.IGNORED_WITH_ARGUMENT:
            self._run(r"\\?\*")
            for _ in range(1 + (name == "setcounter")):
                self._raw_argument()
            if name == "hspace":
                yield Token("GAP", "", line)
        elif name in ("underbrace", "overbrace"):
            yield from self._braced_remark(line)
        elif name in ("begin", "end"):
            yield from self._environment(name, line)
        elif name in notation.MATRICES and self._peek() == "{":  # as plain TeX has them
            entries = self._argument()
            yield from (Token("BEGIN", "matrix", line), *entries, Token("END", "matrix", line))
        elif name == "binom":
            yield from _binomial(self._argument(), self._argument(), line)
        elif name == "bbox":
            if self._peek() == "[":  # its colour and border
                self._run(r"[^\]]+")
                del self.pending[-1:]
        elif name == "bf":
            yield from (_faced(token, r"\mathbf") for token in self._argument())
        elif text in _ONE_ARGUMENT:
            yield from self._styled(text, line)
        else:
            yield from self._undefined_macro(name, line)

    def _root(self, line: int) -> list[Token]:
        """The n-th root of x is (x^{1/(n)})."""
        degree = [Piece(character, line) for character in self._run(r"[^\]]+")[1:]]
        del self.pending[-1:]
        power = [Token("NUMBER", "1", line), Token("TIMES", "/", line)]
        power += _bracketed(tokenize(degree, self.words), line)
        base = _bracketed(self._argument(), line)
        return _bracketed([*base, Token("SUP", "^", line), *_braced(power, line)], line)

    def _undefined_macro(self, name: str, line: int) -> Iterator[Token]:
        for pattern, style in notation.CUSTOMARY_MACROS:
            if found := pattern.fullmatch(name):
                self.pending.append(
                    Piece(found[1] if len(found[1]) == 1 else "\\" + found[1], line)
                )
                yield from self._styled(style, line)
                return
        yield Token("UNKNOWN", "\\" + name, line)

    def _stacked(self, place: str, line: int) -> Iterator[Token]:
        """What is set under or over a sum is its range. Elsewhere it is a remark."""
        script, base = self._argument(), self._argument()
        yield from _group(base, line)
        if base and base[0].kind == "OPERATOR":
            yield Token(place, "", line)
            yield from _braced(script, line)

    def _braced_remark(self, line: int) -> Iterator[Token]:
        inside = self._argument()
        yield from _group(inside, line)
        self._run(" ")
        if self._peek() in ("_", "^"):
            self.pending.pop()
            remark = self._argument()
            if remark and remark[0][:2] == ("RELATION", "="):
                self.asides += [Token("BREAK", "since", line), *inside, *remark]

    def _styled(self, command: str, line: int) -> Iterator[Token]:
        self._run(r"\*")
        pieces = self._raw_argument()
        text = "".join(piece.source() for piece in pieces)
        is_word = re.fullmatch(r"(?:[^\W_]|\\[_ ,%&#$]| )+", text) and len(text.strip()) > 1
        if (command in notation.TEXT and len(text.strip()) != 1) or (
            command in notation.UPRIGHT and is_word and not re.fullmatch("X[a-z]|d[a-zA-Z]", text)
        ):
            yield from self._prose(pieces, line)
            return
        inside = tokenize(pieces, self.words)
        if command in (r"\bar", r"\overline") and _is_compound(inside):
            yield from (Token("FUNCTION", "mean", line), *_bracketed(inside, line))
        elif command in notation.BLACKBOARD and text == "R":
            yield Token("NAME", "ℝ", line, r"\mathbb{R}")
        elif command in notation.BLACKBOARD and text == "E":
            yield Token("UNKNOWN", "an expectation", line)
        elif command in notation.BOLD or command in notation.BLACKBOARD:
            yield from (_faced(token, command) for token in inside)
        elif command in notation.UPRIGHT or command in notation.TEXT or not inside:
            yield from inside
        elif command in notation.SCRIPT and pieces[0].text in notation.BOLD:
            yield from inside  # the inner face is the one that is typeset
        elif inside[0].kind in ("FUNCTION", "NUMBER"):  # a face does not make another of it
            yield from inside if command in notation.SCRIPT else [Token("UNKNOWN", command, line)]
        else:
            mark = notation.CURLY if command in notation.SCRIPT else notation.BAR
            first = inside[0]
            name = first.text + notation.ACCENTS.get(command, mark)
            yield first._replace(text=name, tex=f"{command}{{{first.tex}}}")
            yield from inside[1:]

    def _prose(self, pieces: tuple[Piece, ...], line: int) -> Iterator[Token]:
        """Text inside a formula, which may itself hold formulas between dollars."""
        parts: list[list[Piece]] = [[]]
        for piece in pieces:
            parts.append([]) if piece.text == "$" else parts[-1].append(piece)
        for number, part in enumerate(parts):
            if number % 2:
                yield from tokenize(part, self.words)
            else:
                yield from _text("".join(piece.source() for piece in part), line)

    def _letters(self, run: str, line: int) -> Iterator[Token]:
        if run in self.words or run.lower() in notation.FUNCTIONS:
            yield from _word(run, line)
            return
        is_product = len(run) == 1 or run.lower() in _PRODUCTS
        if notation.CONNECTIVES.fullmatch(run) and not is_product:
            yield Token("BREAK", run.lower(), line)
            return
        if (applied := _APPLIED.fullmatch(run)) and run not in ("logs", "cost"):
            for part in filter(None, applied.groups()):
                yield from (
                    self._letters(part, line) if part[1:] else [Token("NAME", part, line, part)]
                )
            return
        inner = [word for word in (*self.words, *notation.FUNCTIONS) if run.endswith(word)]
        word = max(inner, key=len, default="")
        if len(run) - len(word) > 2 and re.fullmatch("[A-Z]?[a-z]{3,}", run) and len(run) > 3:
            word = run if re.search("[aeiou]", run[1:]) else ""
        for letter in run.removesuffix(word):
            yield Token("NAME", letter, line, letter)
        if word:
            yield from _word(word, line)
        elif self._peek().isdecimal():  # W2 is W_2
            digits = _braced([Token("NUMBER", self._run("[0-9]"), line)], line)
            for token in (Token("SUB", "_", line), *digits):
                yield token if token.kind == "NUMBER" else token._replace(tex=_IMPLIED)

    def _environment(self, side: str, line: int) -> Iterator[Token]:
        name = "".join(piece.source() for piece in self._raw_argument()).rstrip("\\*")
        if side == "begin" and name in ("array", "alignat", "alignedat"):
            self._raw_argument()
        if name in notation.MATRICES or name in ("cases", "dcases", "array"):
            kind = "cases" if name.endswith("cases") else "array" if name == "array" else "matrix"
            yield Token(side.upper(), kind, line)
        elif name == "vmatrix":
            yield Token("UNKNOWN", name, line)

    def _peek(self) -> str:
        return self.pending[-1].text if self.pending else "\0"

    def _ahead(self) -> str:
        """The next few pieces, as they were typed."""
        pieces = self.pending[:-12:-1]
        return "".join(
            "{" * (piece.text == "{") + piece.source() + "}" * (piece.text == "{")
            for piece in pieces
        )

    def _is_gap(self) -> bool:
        """Three or more typed spaces part two formulas, as a \\quad does."""
        spaces = 1
        while self._peek() in (" ", *_SPACES):
            spaces += self.pending.pop().text != " "
        return spaces >= 3 or bool(_NUMBERING.match(self._ahead()))

    def _run(self, pattern: str) -> str:
        run = []
        while self.pending and re.fullmatch(pattern, self._peek()):
            run.append(self.pending.pop().text)
        return "".join(run)

    def _digits(self) -> str:
        digits = self._run("[0-9]")
        if len(self.pending) > 1 and self.pending[-2].text.isdecimal() and self._peek() == ".":
            digits += self.pending.pop().text + self._run("[0-9]")
            self._run(r"\\[lc]?dots")  # the digits go on
        elif self._ahead().startswith(".)"):
            self.pending.pop()
        return digits

    def _skip_length(self) -> None:
        if length := re.match(r"\[ ?-?[\d.]+ ?[a-z]{2} ?\]", self._ahead()):
            del self.pending[-length.end() :]

    def _raw_argument(self) -> tuple[Piece, ...]:
        self._run(" ")
        if not self.pending:
            return ()
        piece = self.pending.pop()
        if piece.text in _ONE_ARGUMENT or piece.text in (r"\rm", r"\bf"):
            return piece, Piece("{", piece.line, self._raw_argument())
        return piece.inside if piece.text == "{" else (piece,)

    def _argument(self) -> list[Token]:
        return tokenize(self._raw_argument(), self.words)


_PRODUCTS = ("at", "as", "we", "is", "et", "si", "by")  # more likely a·t


def _word(word: str, line: int) -> Iterator[Token]:
    if word.lower() in notation.FUNCTIONS:
        yield Token("FUNCTION", notation.FUNCTIONS[word.lower()], line)
    else:
        yield Token("NAME", word, line, rf"\text{{{word}}}")


def _text(text: str, line: int) -> Iterator[Token]:
    """A phrase is a name, unless it joins or comments on formulas."""
    padded = re.sub(r"\\[ ,;]|~", " ", text)
    text = padded.strip().replace("\\", "")
    text = re.sub("^arg ", "arg", text)
    if connective := notation.CONNECTIVES.match(text):
        yield Token("BREAK", connective[0].lower(), line)
    elif text.endswith((":", "：")) or (padded != text and " " in text):
        yield Token("BREAK", ":", line)
    elif text:
        yield from _word(text, line)


def _faced(token: Token, command: str) -> Token:
    if token.text == "1" and token.kind == "NUMBER":
        return Token("NAME", "𝟙", token.line, r"\mathbf{1}")
    return token._replace(tex=f"{command}{{{token.tex}}}") if token.kind == "NAME" else token


def _as_derivative(above: list[Token], below: list[Token]) -> list[list[Token]]:
    """Supply what authors leave out of a fraction that starts with ∂: a second ∂, and brackets."""
    if not (above and below and above[0].text == "∂"):
        return [above, below]
    if below[0].text not in ("∂", "d", "δ"):
        below = [above[0], *below]
    parts = []
    for mark, *rest in (above, below):
        depths = accumulate(map(nesting, rest))
        has_terms = any(t.kind == "SIGN" and not d for t, d in zip(rest, depths, strict=True))
        is_first_order = mark.text == "∂" and all(token.text != "∂" for token in rest)
        is_wrapped = has_terms and is_first_order and rest[0].kind not in ("SUP", "SUB")
        parts.append([mark, *(_bracketed(rest, mark.line) if is_wrapped else rest)])
    return parts


def _binomial(count: list[Token], chosen: list[Token], line: int) -> list[Token]:
    """Only a count makes it a coefficient, since it is typed for a column as well."""
    is_whole = all(token.kind == "NUMBER" and token.text.isdecimal() for token in count + chosen)
    if not is_whole and all(token.text not in notation.COUNTS | set("kKr") for token in count):
        return [Token("UNKNOWN", r"\binom", line)]
    rest = [*count, Token("SIGN", "-", line), *_bracketed(chosen, line)]
    bang = Token("BANG", "!", line)
    n, k, others = ([*_bracketed(part, line), bang] for part in (count, chosen, rest))
    return [Token("FRAC", r"\frac", line), *_braced(n, line), *_braced(k + others, line)]


def _is_compound(tokens: list[Token]) -> bool:
    return len(tokens) > 1 and tokens[1].kind != "SUB"


def _braced(tokens: list[Token], line: int) -> Iterator[Token]:
    yield from (Token("LBRACE", "{", line), *tokens, Token("RBRACE", "}", line))


def _bracketed(tokens: list[Token], line: int, tex: str = "") -> list[Token]:
    return [Token("OPEN", "(", line, tex), *tokens, Token("CLOSE", ")", line, tex)]


def _group(tokens: list[Token], line: int) -> list[Token]:
    """Braces are invisible, but those around a sum of terms may be meant as brackets."""
    depth, has_terms = 0, False
    for at, token in enumerate(tokens):
        depth += nesting(token)
        if depth < 0 or (depth == 0 and token.kind in _STRUCTURE):
            return tokens
        has_terms |= depth == 0 and token.kind == "SIGN" and 0 < at < len(tokens) - 1
    if depth or not has_terms or tokens[0].text == "+":
        return tokens
    return _bracketed(tokens, line, INVISIBLE)


def nesting(token: Token) -> int:
    """+1 for a token that opens something, -1 for one that closes it."""
    if token.kind in ("OPEN", "LBRACE", "BEGIN", "CASES", "LBAR"):
        return 1
    return -1 if token.kind in ("CLOSE", "RBRACE", "END", "RBAR") else 0


def group_end(tokens: list[Token], start: int) -> int:
    """The place just after the group that opens at `start`, or else after that one token."""
    depths = accumulate(map(nesting, tokens[start:]))
    return start + 1 + next((k for k, depth in enumerate(depths) if not depth), 0)
