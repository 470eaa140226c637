"""Print a tree as LaTeX, in the spelling of the note that it came from."""

from __future__ import annotations

from symgd.check.tree import LAYER, OMITTED, SUB, Node, likeliest

_RELATIONS = {"≤": r"\le", "≥": r"\ge", "≠": r"\ne", "|": r"\mid", "∈": r"\in"}
_LOOSE = ("add", "neg", "hadamard")
_OPEN_ENDED = ("sum", "prod", "diff", "gradient")  # they would take in what follows them
_STANDARD = {"exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan", "max", "min"}


def latex(node: Node) -> str:
    node = likeliest(node)
    args = [likeliest(arg) for arg in node.args]
    match node.kind:
        case "symbol" if node.name.startswith("P("):
            return node.tex or node.name
        case "d":
            return "d" + latex(args[0])
        case "symbol":
            return (node.tex or ("q" if node.name[0] == "…" else node.name)) + _scripts(args)
        case "add":
            return " + ".join(map(latex, args)).replace("+ -", "- ")
        case "neg":
            return "-" + _bracketed(args[0], _LOOSE)
        case "mul":
            parts = [_bracketed(arg, _LOOSE + _OPEN_ENDED) for arg in args[:-1]]
            parts.append(_bracketed(args[-1], _LOOSE))
            return parts[0] + "".join(
                (r" \cdot " if part[0].isdigit() else " ") + part for part in parts[1:]
            )
        case "hadamard":
            return r" \odot ".join(_bracketed(arg, _LOOSE) for arg in args)
        case "div":
            return rf"\frac{{{latex(args[0])}}}{{{latex(args[1])}}}"
        case "pow":
            return f"{_base(args[0])}^{{{latex(args[1])}}}"
        case "transpose":
            return rf"{_base(args[0])}^\top"
        case "prime" if args[0].kind == "call":
            return (
                latex(args[0]).replace("(", "'(", 1)
                if "^" not in latex(args[0].args[0])
                else f"({latex(args[0])})'"
            )
        case "prime":
            return f"{_base(args[0])}'"
        case "entry":
            return f"({latex(args[0])}){_scripts(args[1:])}"
        case "norm":
            return rf"\|{latex(args[0])}\|" + (f"_{node.name}" if node.name else "")
        case "function":
            return _function(node.name, ", ".join(map(latex, args)))
        case "call":
            return f"{latex(args[0])}({', '.join(map(latex, args[1:]))})"
        case "sum" if node.name == "mean":
            return _function("mean", latex(args[0]))
        case "sum" | "prod":
            return f"\\{node.kind}{_limits(*args[1:])} {_bracketed(args[0], _LOOSE)}"
        case "run":
            return rf"\dots, {latex(args[0].replace(args[1], args[3]))}"
        case "diff" if args[0].kind in ("symbol", "call"):
            return rf"\frac{{\partial {latex(args[0])}}}{{\partial {latex(args[1])}}}"
        case "diff":
            return rf"\frac{{\partial}}{{\partial {latex(args[1])}}} {_bracketed(args[0], _LOOSE)}"
        case "gradient":
            return rf"\nabla {_bracketed(args[0], _LOOSE)}"
        case "list":
            return f"({', '.join(map(latex, args))})"
        case "matrix":
            rows = (
                " & ".join(map(latex, row.args if row.kind == "list" else [row])) for row in args
            )
            return _environment("bmatrix", *rows)
        case "cases":
            pairs = zip(args[::2], args[1::2], strict=True)
            return _environment("cases", *(f"{latex(a)} & {latex(b)}" for a, b in pairs))
        case "relation":
            signs = [_RELATIONS.get(sign, sign) for sign in node.name.split()]
            rest = (f" {sign} {latex(arg)}" for sign, arg in zip(signs, args[1:], strict=True))
            return latex(args[0]) + "".join(rest)
        case "omitted":
            return r"\text{otherwise}"
    return latex(args[0]) if args else node.name


def _function(name: str, inside: str) -> str:
    if name == "inv":
        return f"({inside})^{{-1}}"
    if name in ("abs", "sqrt", "factorial"):
        return {"abs": f"|{inside}|", "sqrt": rf"\sqrt{{{inside}}}"}.get(name, f"({inside})!")
    return rf"\{name}({inside})" if name in _STANDARD else rf"\operatorname{{{name}}}({inside})"


def _environment(name: str, *rows: str) -> str:
    return rf"\begin{{{name}}} " + r" \\ ".join(rows) + rf" \end{{{name}}}"


def _limits(index: Node, first: Node, last: Node, condition: Node) -> str:
    if index == OMITTED:
        return ""
    letter = latex(index)
    if last.kind == "members":
        return rf"_{{{letter} \in {latex(last)}}}"
    lower = letter if first == OMITTED else f"{letter}={latex(first)}"
    if condition != OMITTED:
        lower = latex(condition) if first == OMITTED else f"{lower}, {latex(condition)}"
    return f"_{{{lower}}}" + ("" if last == OMITTED else f"^{{{latex(last)}}}")


def _scripts(indices: list[Node]) -> str:
    lowered = [latex(index) for index in indices if index.name == SUB]
    raised = "".join(
        ("[{}]" if index.name == LAYER else "({})").format(latex(index))
        for index in indices
        if index.name != SUB
    )
    joined = ("" if all(len(part) == 1 for part in lowered) else ",").join(lowered)
    below = f"_{joined}" if len(joined) == 1 else f"_{{{joined}}}" if joined else ""
    return below + (f"^{{{raised}}}" if raised else "")


def _base(node: Node) -> str:
    text = latex(node)
    is_simple = node.kind in ("symbol", "number", "call", "norm", "list", "matrix")
    return text if is_simple and not (node.kind == "symbol" and "^" in text) else f"({text})"


def _bracketed(node: Node, kinds: tuple[str, ...]) -> str:
    ends_open = node.kind == "mul" and "sum" in kinds and likeliest(node.args[-1]).kind in kinds[3:]
    return f"({latex(node)})" if node.kind in kinds or ends_open else latex(node)


def formula(node: Node) -> str:
    """A tree as formula text, for claims that were written that way."""

    def inside(part: Node, *loose: str) -> str:
        return f"({formula(part)})" if part.kind in ("add", *loose) else formula(part)

    args = node.args
    match node.kind:
        case "symbol" | "computed":
            return node.tex or node.name
        case "add":
            return " + ".join(map(formula, args)).replace("+ -", "- ")
        case "neg":
            return "-" + inside(args[0], "neg")
        case "mul" if "transpose" in [arg.kind for arg in args[:-1]]:
            at = [arg.kind for arg in args].index("transpose")
            dot = Node("function", *args[at].args, args[at + 1], name="dot")
            return formula(node.with_args(*args[:at], dot, *args[at + 2 :]))
        case "mul":
            text = "*".join(inside(arg, "neg") for arg in args)
            return text.replace("*1/", "/")
        case "div":
            return f"{inside(args[0])}/{inside(args[1], 'mul', 'div', 'neg')}"
        case "pow":
            return "^".join(inside(arg, "mul", "div", "neg", "pow") for arg in args)
        case "sum" | "function":
            arguments = args[:1] if node.kind == "sum" else args
            return f"{node.name or 'sum'}({', '.join(map(formula, arguments))})"
        case "cases":
            pairs = zip(args[::2], args[1::2], strict=True)
            cases = (
                formula(a) + (" otherwise" if b == OMITTED else f" if {formula(b)}")
                for a, b in pairs
            )
            return f"({', '.join(cases)})"
        case "relation":
            return f" {node.name} ".join(map(formula, args))
    return formula(args[0]) if args else node.name
