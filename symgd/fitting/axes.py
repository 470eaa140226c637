"""The entries of each of a model's axes, once the data is known."""

from __future__ import annotations

from collections.abc import Iterator

from symgd.errors import SymgdError
from symgd.fitting.parameters import Parameters
from symgd.language import Specification, Stack, evaluated
from symgd.tables import Layout, labels

MAX_PARAMETERS = 50_000_000


def parameters_of(spec: Specification, layout: Layout) -> Parameters:
    known = axis_labels(spec, layout)
    axes = {p: [known[axis] for axis in spec.shapes[p]] for p in spec.params if p in spec.shapes}
    # Vectors of data that share a length each label their own parameter.
    for parameter, vector in reversed(spec.dots):
        if vector in layout:
            axes[parameter][-1] = labels(layout, vector)
    parameters = Parameters(spec.params, axes)
    if parameters.size > MAX_PARAMETERS:
        raise SymgdError(
            f"The model has {parameters.size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Use smaller sizes or fewer columns."
        )
    return parameters


def axis_labels(spec: Specification, layout: Layout) -> dict[str, list[str]]:
    found: dict[str, tuple[str, list[str]]] = {}
    for axis, name, entries in _evidence(spec, layout):
        if spec.lengths.get(name, len(entries)) != len(entries):
            raise SymgdError(
                f"The Sum has {spec.lengths[name]} terms, but '{name}' has {len(entries)} "
                "columns. Make its limits, or the columns, match."
            )
        other, earlier = found.setdefault(axis, (name, entries))
        if len(earlier) != len(entries) and other == name:
            raise SymgdError(
                f"sizes gives '{name}' {len(entries)} entries, but the data has {len(earlier)}. "
                "Make them agree."
            )
        if len(earlier) != len(entries):
            raise SymgdError(
                f"The formula needs '{other}' and '{name}' to be equally long, but they have "
                f"{len(earlier)} and {len(entries)} entries. Give each dot its own parameter, or "
                "make the columns and the sizes agree."
            )
    for name in (*spec.equations, *spec.params):
        if name in spec.shapes and not found.keys() >= set(spec.shapes[name]):
            raise SymgdError(
                f"The length of '{name}' is not known. "
                f"Give it with sizes={{'{name}': 16}} (--size {name}=16)."
            )
    return {axis: entries for axis, (_, entries) in found.items()}


def _evidence(spec: Specification, layout: Layout) -> Iterator[tuple[str, str, list[str]]]:
    """An axis, a name that has it, and a label for each entry."""
    for name in (name for name in spec.data if name in spec.shapes and name in layout):
        classes = layout[name].get("classes")
        entries = labels(layout, name) if classes is None else list(map(str, classes))
        yield spec.shapes[name][0], name, entries
    stacks = [(spec.shapes.get(n, ("",))[0], n, value) for n, value in spec.equations.items()]
    for axis, name, value in [*stacks, (spec.output_axis or "", spec.target_text, spec.target)]:
        if isinstance(value, Stack):
            yield axis, name, [str(evaluated(entry)) for entry in value.args]
    for axis, size in spec.sizes.items():
        sized = (n for n in spec.arguments["sizes"] if spec.shapes.get(n) == (axis,))
        if name := next(sized, ""):
            yield axis, name, [f"{name}[{j}]" for j in range(size)]
