"""A model as a NumPy module to read and keep, from the same objective as the fitted functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import sympy
from sympy import Expr, S

from symgd.calculus.objective import CORE, RESIDUAL, Predictor, Term, objective_of, slope_of
from symgd.calculus.penalty import ENTRY, Tally, pieces_of
from symgd.calculus.stable import stabilised
from symgd.codegen.module_parts import (
    HELPERS,
    INDENT,
    Names,
    ReadablePrinter,
    enclosed,
    fresh,
    inverse_root,
    joined,
    quoted,
    running_sum,
    statement,
    unpacking,
    wrapped,
)
from symgd.language import TARGET, Specification, evaluated
from symgd.language.expressions import symbol
from symgd.language.losses import NAMED_LOSSES

_ANY_ENTRY = "\0"  # stands for a parameter's name, so that a penalty is printed once for all
_MOST_KEYWORDS = 100  # Python compiles keyword arguments in quadratic time
_SHARED_NAMES = {"Add": "total", "Mul": "product", "Pow": "power", "exp": "exponential"}


def module_source(spec: Specification) -> str:
    """The source of a module with `predict`, `loss`, `gradient` and `update`."""
    module = _Module(spec)
    functions = "\n\n\n".join([module.predict(), module.loss(), module.gradient(), module.update()])
    helpers = (f"\n{source}" for name, source in HELPERS.items() if f"{name}(" in functions)
    return f"{module.docstring()}\n\nimport numpy as np\n\n\n{functions}\n{''.join(helpers)}"


class _Body:
    """The lines of one function, and its local names."""

    def __init__(self, names: Names, spec: Specification):
        self.lines: list[str] = []
        self.taken = set(names.taken)
        self.names = {symbol(user): name for user, name in names.of.items()} | {ENTRY: _ANY_ENTRY}
        self.by_row = set(map(symbol, (*spec.features, *spec.targets)))
        self.printer = ReadablePrinter(self.names, self.by_row, spec.has_decimals)
        self.is_by_row = self.printer.is_by_row

    def code(self, expression: Expr) -> str:
        return self.names.get(expression) or self.printer.doprint(expression)

    def times(self, name: str, factor: Expr) -> str:
        """name*factor, with any minus in front."""
        if factor.could_extract_minus_sign() and not factor.is_Add:
            return f"-{self.times(name, -factor)}"
        code = self.names.get(factor) or self.printer.bracketed(factor)
        return name + code[1:] if code == "1" or code.startswith("1/") else f"{name}*{code}"

    def give(self, code: str) -> None:
        """Returns a value, directly if the last line only named it."""
        assignment = f"{INDENT}{code} = "
        if self.lines[-1].startswith(assignment) and "\n" not in self.lines[-1]:
            code = self.lines.pop().removeprefix(assignment)
        self.lines.append(statement("return", code))

    def add_up(self, wanted: str, terms: list[str], is_by_row: bool = False) -> Expr:
        """A new local for a sum of terms."""
        local = sympy.Dummy(wanted)
        self.names[local] = fresh(wanted, self.taken)
        self.lines += running_sum(self.names[local], terms)
        if is_by_row:
            self.by_row.add(local)
        return local

    def let(self, wanted: str, value: Expr) -> Expr:
        """A local for a value, unless it has a name already."""
        if value.is_Atom:
            return value
        return self.add_up(wanted, [self.code(value)], self.is_by_row(value))

    def shared(self, expressions: list[Expr]) -> list[Expr]:
        """Gives a name to each costly term that occurs twice."""
        found, results = sympy.cse(expressions, sympy.numbered_symbols(cls=sympy.Dummy))
        known: dict[Expr, Expr] = {}
        for placeholder, value in found:
            value = value.xreplace(known)
            is_cheap = not value.is_Function and (
                not self.is_by_row(value)
                or value.is_Relational
                or (value.is_Mul and not value.args[2:])
            )
            kind = type(value).__name__
            wanted = _SHARED_NAMES.get(kind, f"{kind.lower()}_value")
            known[placeholder] = value if is_cheap else self.let(wanted, value)
        return [result.xreplace(known) for result in results]


class _Module:
    def __init__(self, spec: Specification):
        self.spec, self.objective = spec, objective_of(spec)
        self.pieces = pieces_of(spec.penalty, spec.params)
        self.vectors = spec.vectors
        weights = [spec.weights] if spec.weights else []
        self.data = list(dict.fromkeys([*spec.features, *spec.targets, *weights]))
        self.names = Names([*spec.params, *self.data, *spec.constants, *["m"] * spec.counts_rows])

    def docstring(self) -> str:
        spec, loss = self.spec, self.spec.arguments["loss"].strip()
        renamed = [f"{new} is {old}" for old, new in self.names.of.items() if new != old]
        meaning = f", {NAMED_LOSSES[loss]}" if loss in NAMED_LOSSES else ""
        notes = [
            f"Loss: {loss}{meaning}, where h is the prediction of y.",
            *[f"Penalty: {spec.arguments['penalty']}."] * (spec.penalty != 0),
            *[f"Weights: {spec.weights}. A row of weight 2 counts as two rows."]
            * bool(spec.weights),
            "Data has one row for each example.",
            *(f"{p} has shape (n,), and {data} has shape (m, n)." for p, data in spec.dots),
            *[f"Names: {', '.join(renamed)}."] * bool(renamed),
        ]
        first, *rest = wrapped(quoted(spec.formula), "   ")
        lines = [line for note in notes for line in wrapped(quoted(note), "")]
        return "\n".join([f'"""{first.strip()}', *rest, "", *lines, "", "Made by symgd.", '"""'])

    def predict(self) -> str:
        used = {s.name for s in self.spec.hypothesis.free_symbols}
        constants = [name for name in self.spec.constants if name in used]
        body = self._checked(list(self.spec.features))
        core = self.objective.core.xreplace(self._predictors(body))
        (result,) = body.shared([self.objective.link.xreplace({CORE: core})])
        body.give(body.code(result))
        summary = "The prediction for each row."
        return self._function("predict", self.spec.features, constants, summary, body)

    def loss(self) -> str:
        spec, body = self.spec, self._checked(self.data)
        (core,) = body.shared([self.objective.core.xreplace(self._predictors(body))])
        (row,) = body.shared([self._in_rows(body, self.objective.row_loss, core)])
        factor = evaluated(spec.loss.factor)
        if factor.could_extract_minus_sign():
            factor, row = -factor, -row
        code = self._spread(body, row if sympy.count_ops(row) < 3 else body.let("row_loss", row))
        if not spec.weights:
            total = f"np.{'mean' if spec.loss.is_mean else 'sum'}({code})"
        elif spec.loss.is_mean:
            total = f"np.average({code}, weights={self.names.of[spec.weights]})"
        else:
            total = f"np.dot({self.names.of[spec.weights]}, {code})"
        terms = [body.times(total, factor)]
        penalty = []
        for piece in self.pieces:
            if piece.is_separable:
                penalty += self._summands(body, piece.tallies[0])
            else:
                penalty.append(body.code(piece.outer.xreplace(self._totals(body, piece.tallies))))
        if penalty:
            terms.append(body.code(body.add_up("penalty", penalty)))
        body.give(joined(terms))
        return self._function("loss", self.data, spec.constants, "The loss, J.", body)

    def gradient(self) -> str:
        spec, objective, body = self.spec, self.objective, self._checked(self.data)
        known = self._predictors(body)
        expressions = [e.xreplace(known) for e in (objective.core, *objective.core_slopes)]
        core, *core_slopes = body.shared(expressions)
        slope = self._loss_slope(body, core)
        terms: dict[str, list[str]] = defaultdict(list)
        for predictor, core_slope in zip(objective.predictors, core_slopes, strict=True):
            through = body.times(slope, core_slope)
            if core_slope != 1 and len(predictor.terms) > 1:
                wanted = f"slope_{body.code(known[predictor.symbol])}"
                through = body.code(body.add_up(wanted, [through]))
            for term in predictor.terms:
                terms[term.parameter].append(self._passed_back(body, through, term))
        self._add_penalty_slopes(body, terms)
        results = [body.add_up(f"d_{self.names.of[name]}", terms[name]) for name in spec.params]
        body.lines.append(self._returned(map(body.code, results)))
        summary = "The derivative of J with respect to each parameter, in order."
        return self._function("gradient", self.data, spec.constants, summary, body)

    def update(self) -> str:
        spec, of, body = self.spec, self.names.of, _Body(self.names, self.spec)
        slopes = {of[name]: fresh(f"d_{of[name]}", body.taken) for name in spec.params}
        arguments = [of[name] for name in (*spec.params, *self.data)]
        arguments += [f"{of[name]}={of[name]}" for name in spec.constants]
        body.lines += [
            unpacking(list(slopes.values()), "gradient", ", ".join(arguments)),
            self._returned(f"{name} - learning_rate*{slope}" for name, slope in slopes.items()),
        ]
        summary = "The parameters after one step of gradient descent."
        return self._function("update", self.data, spec.constants, summary, body, "learning_rate")

    def _function(
        self,
        name: str,
        data: Iterable[str],
        constants: Iterable[str],
        summary: str,
        body: _Body,
        *extra: str,
    ) -> str:
        of, values = self.names.of, self.spec.constants
        arguments = [*(of[user] for user in (*self.spec.params, *data)), *extra]
        keywords = [of[c] if values[c] is None else f"{of[c]}={values[c]!r}" for c in constants]
        arguments += ["*", *keywords] if keywords else []
        signature = enclosed(f"def {name}(", ", ".join(arguments), "):", indent="")
        return "\n".join([signature, f'{INDENT}"""{summary}"""', *body.lines])

    def _returned(self, values: Iterable[str]) -> str:
        first, *rest = values
        return statement("return", ", ".join([first, *rest]) if rest else f"({first},)")

    def _checked(self, data: list[str]) -> _Body:
        """A body that starts by turning its arguments into floats of the right shapes."""
        body, of = _Body(self.names, self.spec), self.names.of

        def by_name(users: Sequence[str]) -> str:
            if len(users) > _MOST_KEYWORDS:
                return "**{" + ", ".join(f'"{of[user]}": {of[user]}' for user in users) + "}"
            return ", ".join(f"{of[user]}={of[user]}" for user in users)

        calls = [
            *((pair, "_vector_and_matrix") for pair in self.spec.dots),
            ([name for name in self.spec.params if name not in self.vectors], "_numbers"),
            ([name for name in data if name not in self.vectors], "_columns"),
        ]
        for users, helper in calls:
            if users:
                body.lines.append(unpacking([of[user] for user in users], helper, by_name(users)))
        if len(data) > 1:
            body.lines.append(enclosed("_check_rows(", by_name(data), ")"))
        body.lines.append("")
        if self.spec.counts_rows and self.spec.targets[0] in data:
            body.lines.append(f"{INDENT}m = {of[self.spec.targets[0]]}.size")
        return body

    def _predictors(self, body: _Body) -> dict[Expr, Expr]:
        objective = self.objective
        is_prediction = objective.core.is_Symbol and objective.link == CORE
        sums = [predictor for predictor in objective.predictors if not predictor.is_bare]
        known = {p.symbol: symbol(p.terms[0].parameter) for p in objective.predictors}
        for number, predictor in enumerate(sums, 1):
            wanted = "h" if is_prediction else f"z{number}" if sums[1:] else "z"
            known[predictor.symbol] = self._predictor(body, wanted, predictor)
        return known

    def _predictor(self, body: _Body, wanted: str, predictor: Predictor) -> Expr:
        codes, is_by_row = [], False
        for term in predictor.terms:
            name, data = self.names.of[term.parameter], term.column
            codes.append(f"{body.code(data)} @ {name}" if term.is_dot else body.times(name, data))
            is_by_row = is_by_row or body.is_by_row(data)
        return body.add_up(wanted, codes, is_by_row)

    def _in_rows(self, body: _Body, expression: Expr, core: Expr) -> Expr:
        """A row's loss, or its slope, in the function's own names."""
        link = self.objective.link
        core = body.let("h" if link == CORE else "z", core)
        target = body.let("target", stabilised(evaluated(self.spec.target)))
        known = {CORE: core, TARGET: target}
        if expression.has(RESIDUAL):
            difference = f"{body.code(core)} - {body.code(target)}"
            known[RESIDUAL] = body.add_up("residual", [difference], is_by_row=True)
        elif link != CORE and expression.has(link):
            known[link] = body.let("h", link.xreplace(known))
        return expression.xreplace(known)

    def _spread(self, body: _Body, value: Expr) -> str:
        """The code of a value, as an array even if it is the same for every row."""
        if body.is_by_row(value):
            return body.code(value)
        return f"np.full_like({self.names.of[self.spec.targets[0]]}, {body.code(value)})"

    def _loss_slope(self, body: _Body, core: Expr) -> str:
        spec, of = self.spec, self.names.of
        (slope,) = body.shared([self._in_rows(body, self.objective.loss_slope, core)])
        slope *= evaluated(spec.loss.factor)
        code = body.printer.bracketed(slope) if body.is_by_row(slope) else self._spread(body, slope)
        if spec.weights:
            code += f"*{of[spec.weights]}" + f"/{of[spec.weights]}.sum()" * spec.loss.is_mean
        elif spec.loss.is_mean:
            code += f"/{of[spec.targets[0]]}.size"
        by = "h" if self.objective.link == CORE else "z"
        body.lines.append(f"{INDENT}# The chain rule: dJ/d{by} for each row, then each parameter.")
        return body.code(body.add_up("slope", [code]))

    def _passed_back(self, body: _Body, slope: str, term: Term) -> str:
        data = term.column
        if term.is_dot:
            return f"{body.code(data)}.T @ {slope if slope.isidentifier() else f'({slope})'}"
        return f"np.sum({body.times(slope, data).removeprefix('--')})"

    def _summands(self, body: _Body, tally: Tally) -> list[str]:
        factor, summand = tally.summand.as_independent(ENTRY, as_Add=False)
        total = f"np.sum({body.code(summand)})" if summand != 1 else f"{_ANY_ENTRY}.size"
        if factor.could_extract_minus_sign():
            total = body.times(total, factor)
        elif factor != 1:
            total = f"{body.printer.bracketed(factor)}*{total}"
        single = body.code(tally.summand)
        return [
            (total if name in self.vectors else single).replace(_ANY_ENTRY, self.names.of[name])
            for name in tally.parameters
        ]

    def _totals(self, body: _Body, tallies: Iterable[Tally]) -> dict[Expr, Expr]:
        return {
            tally.symbol: symbol(tally.parameters[0])
            if tally.summand == ENTRY and tally.parameters[0] not in self.vectors
            else body.add_up("total", self._summands(body, tally))
            for tally in tallies
        }

    def _add_penalty_slopes(self, body: _Body, terms: dict[str, list[str]]) -> None:
        for piece in self.pieces:
            totals = {} if piece.is_separable else self._totals(body, piece.tallies)
            for tally in piece.tallies:
                outer = slope_of(piece.outer, tally.symbol)
                norms = {
                    p: inverse_root(p.base) for p in outer.atoms(sympy.Pow) if p.exp == -S.Half
                }
                slope = outer.xreplace(norms).xreplace(totals) * slope_of(tally.summand, ENTRY)
                code = body.code(slope)
                for name in tally.parameters if slope != S.Zero else ():
                    terms[name].append(code.replace(_ANY_ENTRY, self.names.of[name]))
