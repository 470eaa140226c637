"""Which letters count examples or features, and where the features start and end."""

from __future__ import annotations

from symgd.check import notation
from symgd.check.evaluation.readings import Reading
from symgd.check.evaluation.survey import Survey, operands
from symgd.check.reading.axes import is_feature, is_target
from symgd.check.reading.note import Note
from symgd.check.tree import (
    BINDERS,
    EXAMPLE,
    FEATURE,
    OMITTED,
    ZERO,
    Node,
    feature_number,
    has_axis,
    integer,
    neighbours,
)

BATCH = "batch"


class Sizes:
    def __init__(self, note: Note, survey: Survey, reading: Reading):
        self.note, self.survey = note, survey
        self.of: dict[str, str] = {}  # what each letter counts: examples, features or a batch
        self.shared: set[str] = set()  # bounds that the definitions use on both axes
        self.fixed_examples = 0
        self._from_sums(survey.given, is_given=True)
        self._from_counts([symbol.name for tree in survey.given for symbol in tree.symbols()][:200])
        self._from_sums(survey.claim, is_given=False)
        self._from_dimensions()
        for name in self._counts() & survey.names:
            self.of.setdefault(name, EXAMPLE)
        for name in note.parameters - notation.COUNTS:
            self.of.pop(name, None)
        self._find_last_feature()
        self._find_first_feature(reading)

    def _from_sums(self, trees: list[Node], is_given: bool) -> None:
        for node in (node for tree in trees for node in tree.walk() if node.kind in BINDERS):
            axis, last = node.args[1].name, node.args[3]
            has_count = EXAMPLE in self.of.values()
            if axis == EXAMPLE and not (self.fixed_examples or has_count):
                self.fixed_examples = integer(last) or 0
            for name in last.names() - set("ijk") - self.survey.definitions.keys():
                is_batch = name[0] in "Bb" or (has_count and name not in notation.COUNTS)
                size = BATCH if axis == EXAMPLE and is_batch else axis
                if self.of.setdefault(name, size) != size and is_given:
                    self.shared.add(name)

    def _counts(self) -> set[str]:
        """The letters m, n, M and N, unless the note has another use for them."""
        survey, note = self.survey, self.note
        slopes = {
            left.name for left, _, right in neighbours(survey.given) if is_feature(right.name)
        }
        indexed = {n for node in survey.symbols if node.args for n in node.names()}
        taken = note.variables | slopes | indexed | survey.definitions.keys() | note.declared.keys()
        return set(notation.COUNTS) - taken

    def _from_counts(self, names: list[str]) -> None:
        """The 1/m of a loss that has no bound on its sum."""
        counts = self._counts() - self.of.keys()
        if EXAMPLE not in self.of.values() and (
            name := next(filter(counts.__contains__, names), "")
        ):
            self.of[name] = EXAMPLE

    def _from_dimensions(self) -> None:
        for name, sizes in self.note.declared.items():
            if is_target(name) and len(sizes) == 1 and sizes[0].isalpha():
                self.of.setdefault(sizes[0], EXAMPLE)
        for pair in self.note.dimensions:
            first, second = pair[::-1] if self.of.get(pair[1]) == EXAMPLE else pair
            if first != second and self.of.setdefault(first, EXAMPLE) == EXAMPLE:
                self.of.setdefault(second, FEATURE)

    def _find_last_feature(self) -> None:
        """Either the bounds of the sums over features, or a number, if each is written out."""
        survey = self.survey
        given, claimed = _feature_runs(survey.given), _feature_runs(survey.claim)
        written = [feature_number(node) or 0 for tree in survey.given for node in tree.symbols()]
        highest = max(written, default=0)
        is_listed = any(run.tex == "…" for run in given)  # w_2 x_2 + … + w_20 x_20 has no j = 1
        self.lowest_feature = min(filter(None, written), default=1) if is_listed else 1
        self.starts_at_zero = any(integer(run.args[2]) == 0 for run in given or claimed)
        cases = (node for node in survey.nodes if node.kind == "relation" and node.args[1] == ZERO)
        self.starts_at_zero |= any(case.args[0].name in survey.feature_letters for case in cases)
        self.last_features = [run.args[3] for run in given or ([] if highest else claimed)]
        numbers = [integer(last) or 0 for last in self.last_features]
        self.fixed_features = max([highest, *numbers]) if all(numbers) else 0
        self.least_features = 1 + max((feature_number(s) or 0 for s in survey.symbols), default=0)

    def _find_first_feature(self, reading: Reading) -> None:
        note = self.note
        zeros = {node.name for node in self.survey.symbols if feature_number(node) == 0}
        self.writes_intercept = any(
            feature_number(node) == 0 for tree in self.survey.given for node in tree.symbols()
        )
        given, claimed = (
            {name for tree in trees for node in operands([tree]) for name in node.names()}
            for trees in (self.survey.given, self.survey.claim)
        )
        has_bias = "b" in note.parameters & given and bool(given & set("wWθ")) and not zeros
        is_hidden = note.has_constant_feature or note.says("no intercept") or reading.is_generous
        # A column of ones in X takes over the job of the b in wᵀx + b.
        is_absorbed = has_bias and is_hidden and "X" in claimed - given and "b" not in claimed
        self.absorbed = "b" if is_absorbed else None
        if has_bias or any(map(self._sets_intercept_apart, self.survey.given)):
            self.first_feature = 0 if has_bias and self.starts_at_zero else 1
        elif self.starts_at_zero or any(map(is_feature, zeros)) or note.has_constant_feature:
            self.first_feature = 0
        else:
            self.first_feature = reading.choose("first feature", [0, 1]) if zeros else 1
        # Beside an intercept b, an x_0 is a feature like any other.
        is_ordinary = "x" in zeros and bool({"b", "x"} & note.parameters)
        self.has_constant_feature = note.has_constant_feature or not is_ordinary

    def _sets_intercept_apart(self, tree: Node) -> bool:
        """As θ_0 + θᵀx does."""
        whole = {node.name for node in operands([tree]) if not has_axis(node, FEATURE)}
        zeros = {node.name for node in tree.symbols() if feature_number(node) == 0}
        return bool(whole & zeros & self.note.parameters)


def _feature_runs(trees: list[Node]) -> list[Node]:
    return [
        node
        for tree in trees
        for node in tree.walk()
        if node.kind in BINDERS and node.args[1].name == FEATURE
        if node.args[3] != OMITTED and not node.args[3].names() & set("ijk")
    ]
