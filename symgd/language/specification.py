"""A model as the user stated it, checked and frozen before any data is read."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy

from symgd.errors import SymgdError
from symgd.language.expressions import Reader, symbol
from symgd.language.from_sympy import as_text, name_of, stated_lengths
from symgd.language.functions import FUNCTIONS, Dot
from symgd.language.losses import Loss, read_loss
from symgd.language.penalties import read_penalty
from symgd.language.syntax import DEFAULT_PARAMETER, DIGITS, Node, marked, parse

ROW_COUNT = symbol("m")

_FORGOTTEN_PRODUCT = re.compile(rf"(.+?)([xX]{DIGITS})|(k)(t)")
_LOSS_NAME = re.compile(r"[JLE]|(?i:loss|cost|mse|sse|rss)")
_WHICH_PARAMETERS = (
    "Parameters are the names listed in params (--params), "
    "or else a b c k m w theta beta θ β, with optional digits."
)


@dataclass(frozen=True)
class Specification:
    """Expressions are as written (see `expressions`), over real symbols with the user's names."""

    arguments: Mapping[str, Any]  # text and numbers that make this again through `specify`
    target: sympy.Expr
    target_text: str
    hypothesis: sympy.Expr  # vectors appear only as Dot(parameter, data)
    loss: Loss
    penalty: sympy.Expr  # zero if none; vectors appear only in Dot(w, w) and Total(f(w))
    params: tuple[str, ...]
    dots: tuple[tuple[str, str], ...]  # the (parameter, data) pairs of the hypothesis
    features: tuple[str, ...]  # the data in the hypothesis, scalar or vector, as they first appear
    targets: tuple[str, ...]  # the data on the left side
    constants: Mapping[str, float | None]  # None where no value was given: enough to derive
    weights: str | None
    counts_rows: bool  # the penalty has ROW_COUNT, as in lam/(2*m)*dot(w, w)
    has_decimals: bool  # the user wrote 2.7, so print 27/10 that way
    lengths: Mapping[str, int]  # of vectors, where a SymPy Sum states them

    @property
    def formula(self) -> str:
        return str(self.arguments["formula"])

    @property
    def vectors(self) -> frozenset[str]:
        """The names, of parameters and of data, that have one entry a feature."""
        return frozenset(name for pair in self.dots for name in pair)


@dataclass(frozen=True)
class PlainFunction:
    """A function with no data, to differentiate or minimise."""

    text: str
    name: str
    expression: sympy.Expr
    variables: tuple[str, ...]
    has_decimals: bool


def is_plain_function(text: str) -> bool:
    """Whether a formula has no target, or is f(x) = … in nothing but its arguments."""
    root = parse(text)
    if root.kind != "equation":
        return not any(node.kind == "call" and node.text == "dot" for node in root.walk())
    left, right = root.children
    names = {node.text for node in right.walk() if node.is_name} - {"e", "pi", "π"}
    return _is_signature(left) and names <= {child.text for child in left.children}


def specify_function(formula: Any) -> PlainFunction:
    """Reads `x^2 + 1` or `g(x) = x^2 + 1`."""
    reader = Reader(as_text(formula))
    body, name, listed = parse(reader.text), "f", []
    if body.kind == "equation":
        left, body = body.children
        if not (left.is_name or _is_signature(left)):
            raise reader.error(left, "Write a function as x^2 + 1, or as f(x) = x^2 + 1.")
        name, listed = left.text, [child.text for child in left.children]
    expression = reader.read(body)
    if not listed:
        _refuse_forgotten_products(reader, body, lambda n: bool(DEFAULT_PARAMETER.fullmatch(n)))
    variables = tuple(dict.fromkeys([*listed, *reader.places]))
    if not variables:
        raise reader.error(body, "The function has no variable. Write one, as in x^2 + 1.")
    return PlainFunction(reader.text, name, expression, variables, reader.has_decimals)


def specify(
    formula: Any,
    loss: Any = "mse",
    params: Any = None,
    penalty: Any = None,
    constants: Mapping[Any, float] | None = None,
    weights: Any = None,
) -> Specification:
    """Reads and checks the arguments of `symgd.Model`."""
    listed, values = read_names(params), _read_constants(constants)
    arguments = {
        "formula": as_text(formula),
        "loss": as_text(loss, "loss"),
        "params": listed,
        "penalty": None if penalty is None else as_text(penalty, "penalty"),
        "constants": values,
        "weights": _read_weights(weights),
    }
    return _build(arguments, stated_lengths(formula))


def read_names(names: Any) -> list[str] | None:
    """Names from a list, one symbol, or text such as "a b"."""
    if names is None:
        return None
    if isinstance(names, str):
        return [name.strip("`") for name in re.findall(r"`[^`]+`|[^\s,]+", names)]
    if isinstance(names, sympy.Expr) or not isinstance(names, Iterable):
        names = [names]
    return [name_of(name) for name in names]


def _read_constants(constants: Any) -> dict[str, float]:
    if not isinstance(constants or {}, Mapping):
        raise SymgdError("constants must map names to numbers, as in {'lam': 0.1}.")
    for name, value in (constants or {}).items():
        is_sympy = isinstance(value, sympy.Expr) and value.is_number and value.is_real
        if not ((is_sympy or isinstance(value, numbers.Real)) and math.isfinite(value)):
            raise SymgdError(f"The constant '{name}' must be a finite number, not {value!r}.")
    return {name_of(name): float(value) for name, value in (constants or {}).items()}


def _read_weights(weights: Any) -> str | None:
    if not isinstance(weights, str | sympy.Symbol | None):
        raise SymgdError("weights must be the name of a column. Put the numbers in the data.")
    return None if weights is None else name_of(weights)


def _is_signature(node: Node) -> bool:
    """Whether this is the h(x) of `h(x) = ...`, rather than a transformed target."""
    if node.kind != "call" or node.text in FUNCTIONS:
        return False
    is_letter = re.fullmatch(r"[^\W\d](_.*|hat)?|hypothesis|model|predict", node.text)
    return bool(is_letter) and all(child.is_name for child in node.children)


def _build(arguments: dict[str, Any], lengths: Mapping[str, int]) -> Specification:
    text, listed, values = arguments["formula"], arguments["params"], arguments["constants"]
    root = parse(text)
    left, right = root.children if root.kind == "equation" else (None, root)
    left_reader = Reader(text)
    if left is None or _is_signature(left):
        left = Node("name", 0, 0, "y")
    target = left_reader.read(left)
    targets = tuple(name for name in left_reader.places if name not in values)
    if not targets:
        raise left_reader.error(left, "The left side must name the target column, as in y = ...")
    for name in set(targets).intersection(listed or ()):
        problem = f"The parameter '{name}' is on the left side. Move it to the right."
        raise left_reader.error(left_reader.places[name], problem)

    not_parameters, chosen = {*targets, *values, arguments["weights"]}, set(listed or ())

    def is_parameter(name: str) -> bool:
        named = name in chosen if listed is not None else DEFAULT_PARAMETER.fullmatch(name)
        return bool(named) and name not in not_parameters

    _refuse_a_loss(text, root, is_parameter)
    reader = Reader(text, meanings={"e": symbol("e")} if "e" in {*chosen, *values} else {})
    hypothesis, dots = _read_hypothesis(reader, right, is_parameter)
    if left.is_name and left.text in reader.places:
        problem = f"The target '{left.text}' is also on the right side. Rename or remove it."
        raise reader.error(reader.places[left.text], problem)
    params = _ordered_parameters(reader, right, listed, is_parameter)
    features = tuple(n for n in reader.places if not is_parameter(n) and n not in values)
    for _, vector in dots:
        if vector in values or vector in targets or vector == arguments["weights"]:
            problem = f"'{vector}' is a vector of features here, but one number elsewhere."
            raise reader.error(reader.places[vector], f"{problem} Rename one of them.")

    loss = read_loss(arguments["loss"])
    penalty_reader = Reader(arguments["penalty"] or "0")
    penalty = read_penalty(penalty_reader, params, dict(dots), {*features, *targets}, values)
    counts_rows = "m" in penalty_reader.places and "m" not in params and "m" not in values
    if counts_rows and arguments["weights"]:
        problem = "With weights, the number of rows is ambiguous. Give m its value in constants."
        raise penalty_reader.error(penalty_reader.places["m"], problem)
    for name in loss.constants:
        if name in params or name in features or name in targets:
            raise SymgdError(
                f"The loss uses '{name}', which is already a parameter or a column. A loss is "
                "written in h, y and constants. Rename one, or use penalty= or weights= instead."
            )
    used = [n for n in (*left_reader.places, *reader.places) if n in values]
    used += [*loss.constants, *(name for name in penalty_reader.places if name not in params)]
    used = [name for name in used if not (counts_rows and name == "m")]
    for name in values.keys() - set(used):
        raise SymgdError(
            f"The constant '{name}' is not in the formula, the loss or the penalty. "
            "Remove it, or check its spelling."
        )
    defaults = {"delta": 1.0} if loss.name == "huber" else {}
    if loss.name == "huber" and values.get("delta", 1) <= 0:
        raise SymgdError("The Huber loss needs a constant delta above zero.")
    return Specification(
        arguments=arguments,
        target=target,
        target_text=left.text if left.is_name else text[left.start : left.end],
        hypothesis=hypothesis,
        loss=loss,
        penalty=penalty,
        params=params,
        dots=dots,
        features=features,
        targets=targets,
        constants={name: values.get(name, defaults.get(name)) for name in used},
        weights=arguments["weights"],
        lengths=lengths,
        counts_rows=counts_rows,
        has_decimals=any(r.has_decimals for r in (left_reader, reader, penalty_reader, loss)),
    )


def _refuse_a_loss(text: str, root: Node, is_parameter: Callable[[str], bool]) -> None:
    """Catches `J = (w*x + b - y)^2`, which would be taken for a column J and squared again."""
    if root.kind != "equation" or not _LOSS_NAME.fullmatch(root.children[0].text):
        return
    for node in root.children[1].walk():
        names = [part.text for part in node.walk() if part.is_name] if node.kind == "sum" else []
        has_target = any(
            (term.children[0] if term.kind == "negative" else term).text == "y"
            for term in node.children
        )
        if has_target and any(map(is_parameter, names)):
            raise marked(
                text,
                node.start,
                node.end,
                "This looks like a loss, but a formula is the hypothesis. Write it as y = w*x + b, "
                "and choose the loss with loss= (--loss).",
            )


def _read_hypothesis(
    reader: Reader, root: Node, is_parameter: Callable[[str], bool]
) -> tuple[sympy.Expr, tuple[tuple[str, str], ...]]:
    pairs: dict[tuple[str, str], Node] = {}
    inside_dot: set[int] = set()

    def dot(node: Node) -> sympy.Expr:
        if len(node.children) != 2 or not all(child.is_name for child in node.children):
            raise reader.error(
                node,
                "dot takes two names, a parameter and data, as in dot(w, x). "
                "To use transformed features, put those columns in the data.",
            )
        symbols = sorted(map(reader.read, node.children), key=lambda s: not is_parameter(str(s)))
        parameter, data = map(str, symbols)
        if not is_parameter(parameter) or is_parameter(data):
            raise reader.error(node, f"dot takes one parameter and data. {_WHICH_PARAMETERS}")
        pairs.setdefault((parameter, data), node)
        inside_dot.update(map(id, node.children))
        return Dot(*symbols)

    reader.calls = {"dot": dot}
    hypothesis = reader.read(root)
    vectors = {name for pair in pairs for name in pair}
    for node in root.walk() if vectors else ():
        if node.is_name and node.text in vectors and id(node) not in inside_dot:
            problem = f"'{node.text}' is a vector, so it can stand only inside dot(...)."
            raise reader.error(node, f"{problem} Give this one another name.")
    _refuse_forgotten_products(reader, root, is_parameter)
    return hypothesis, tuple(pairs)


def _refuse_forgotten_products(
    reader: Reader, node: Node, is_parameter: Callable[[str], bool], has_coefficient: bool = False
) -> None:
    """Catches `wx + b`. With a parameter in front, as in `w*ax`, such a name is a column."""
    if node.kind == "name" and not has_coefficient and not is_parameter(node.text):
        match = _FORGOTTEN_PRODUCT.fullmatch(node.text)
        if match and is_parameter(first := match[1] or match[3]):
            raise reader.error(
                node,
                f"'{node.text}' reads as one name. For a product, write "
                f"{first}*{match[2] or match[4]}. If it is one name, write `{node.text}`.",
            )
    if node.kind == "product" or node.text == "dot":
        has_coefficient = any(is_parameter(n.text) for n in node.walk() if n.is_name)
    elif node.kind in ("sum", "call"):
        has_coefficient = False
    for child in node.children:
        _refuse_forgotten_products(reader, child, is_parameter, has_coefficient)


def _ordered_parameters(
    reader: Reader, root: Node, listed: list[str] | None, is_parameter: Callable[[str], bool]
) -> tuple[str, ...]:
    found = tuple(filter(is_parameter, reader.places))
    for name in listed or ():
        if name not in reader.places or not is_parameter(name):
            raise reader.error(
                root,
                f"The parameter '{name}' is not in the formula, or is also a constant or the "
                "weights. Remove it from params, or check its spelling.",
            )
    if not found:
        raise reader.error(root, f"The formula has no parameter. {_WHICH_PARAMETERS}")
    return found if listed is None else tuple(dict.fromkeys(listed))
