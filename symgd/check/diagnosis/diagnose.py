"""Say what is wrong with a wrong claim, what it should be, and where the two sides differ."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

from symgd.check import notation
from symgd.check.diagnosis.edits import Edit
from symgd.check.diagnosis.repair import FAILURES, Search
from symgd.check.evaluation.lookup import Trace
from symgd.check.evaluation.points import small_points, trial_points
from symgd.check.evaluation.values import Misfit, Value, is_array
from symgd.check.report import WRONG, Claim
from symgd.check.tree import DERIVATIVES, EXAMPLE, FEATURE, Node, likeliest
from symgd.check.trials.compare import Finding, Sample, Trial


def diagnose(finding: Finding, better: Node | None = None) -> Claim:
    """`better` is a right form from the note itself, to show if no edit mends the claim."""
    trial, misfit = finding.trial, finding.misfit
    assert trial
    if not (trial.left.names() or trial.right.names() or misfit):
        at = Sample(next(trial_points(trial.shapes)), {})
        value = _show(trial.evaluate(trial.left, at))
        return Claim(WRONG, "the arithmetic is off", mistake="other", correction=value)
    show, search = trial.context.show, Search(trial)
    edit = search.first(misfits=misfit is not None)
    mistake, message = "other", "the two sides differ"
    if edit:
        mistake = edit.mistake
        message = edit.message.format(*map(show, edit.parts)) + _consequence(edit, trial)
    if misfit and (mistake in ("shape", "other") or misfit.operation != "equate"):
        mistake = "shape" if mistake == "other" else mistake
        message = _describe(misfit, trial) + (f"; {message}" if edit else "")
    forms = [edit and edit.tree, better and search.as_read(better), search.answer]
    usable = [form for form in forms if form and not form.has("rows", "computed")]
    if not edit:
        usable.sort(
            key=lambda form: (
                form.has(*DERIVATIVES) and form == forms[1] and search.answer is not None
            )
        )
    correction = show(usable[0]) if usable else None
    example = None if misfit else counterexample(trial)
    return Claim(WRONG, message, mistake=mistake, correction=correction, counterexample=example)


def _consequence(edit: Edit, trial: Trial) -> str:
    """What a wrong constant on a gradient, or on the step of an update, does to the descent."""
    head, right = trial.context.beside, likeliest(trial.right)
    is_step = right.kind == "add" and len(right.args) == 2 and right.args[0] == head
    if is_step:
        is_scaled = edit.parts[:1] and edit.parts[0] in (right.args[1], *right.args[1].args)
    else:
        is_first_order = head.kind in DERIVATIVES and not head.args[0].has(*DERIVATIVES)
        losses = {loss.name for loss in trial.context.objectives()[:1]}
        is_loss = bool(losses & head.names()) and any(
            map(trial.shapes.is_data, trial.trace.names - trial.shapes.note.parameters)
        )
        is_scaled = edit.is_whole and is_first_order and is_loss
    if not is_scaled or edit.mistake not in ("sign", "factor"):
        return ""
    return ", so descent goes uphill" if "sign" in edit.message else f"; {notation.ABSORBABLE}"


def _describe(misfit: Misfit, trial: Trial) -> str:
    letters = {axis: name for name, axis in reversed(trial.shapes.sizes.items())}
    names = {1: "1", next(trial_points(trial.shapes)).examples: letters.get(EXAMPLE, "examples")}

    def shape(lengths: tuple[int, ...]) -> str:
        sides = (names.get(length, letters.get(FEATURE, "features")) for length in lengths)
        return f"({' × '.join(sides)})" if lengths else "a number"

    shapes = [shape(lengths) for lengths in misfit.shapes]
    if misfit.operation == "equate":
        return f"this is {shapes[1]}, but should be {shapes[0]}"
    return f"cannot {misfit.operation} {' and '.join(shapes)}"


def counterexample(trial: Trial) -> str | None:
    """Small numbers at which the two sides differ."""
    for point in itertools.chain(small_points(trial.shapes), trial_points(trial.shapes)):
        with contextlib.suppress(*FAILURES):
            for sample in trial.samples(point):
                trial.trace = Trace()
                expected, found = (
                    trial.evaluate(side, sample) for side in (trial.left, trial.right)
                )
                if _show(expected) != _show(found) and not trial.agree(expected, found):
                    given = ", ".join(_givens(trial, sample))
                    result = f"this gives {_show(found)}, but should give {_show(expected)}"
                    return f"at {given}, {result}" if given else result
    return None


def _givens(trial: Trial, sample: Sample) -> Iterator[str]:
    numbers: dict[str, dict[tuple[int, ...], list[str]]] = defaultdict(lambda: defaultdict(list))
    entries = defaultdict(set)
    for address in sorted(trial.trace.reads):
        numbers[address.name][address.examples].append(_show(sample.point.numbers[address]))
        entries[address.name].add(address.features)
    for name, rows in numbers.items():
        only = entries[name].pop() if len(entries[name]) == 1 else ()
        subscript = f"_{only[0]}" if only and name in trial.shapes.note.parameters else ""
        yield f"{name.strip('`')}{subscript} = {_listed([_listed(row) for row in rows.values()])}"
    yield from (f"{letter} = {at}" for letter, at in sample.indices.items())


def _listed(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"[{', '.join(parts[:8] + ['…'] * (len(parts) > 8))}]"


def _show(value: Value) -> str:
    if is_array(value):
        return _listed([_listed(list(map(_show, row))) for row in value])
    return f"{float(value) if abs(value) > 1e-20 else 0:.5g}"
