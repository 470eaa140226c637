"""The choices that ambiguous notation leaves open, and the search through them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

T = TypeVar("T")
Picks = frozenset[tuple[Hashable, int]]

MAX_CHANGES = 2  # choices that one claim may take other than the likeliest way
MAX_READINGS = 40


class Outcome(Protocol):
    is_too_costly: bool
    is_malformed: bool  # the definitions make no sense under the reading

    @property
    def holds(self) -> bool: ...


Found = TypeVar("Found", bound=Outcome)


@dataclass
class Reading:
    """One answer to every question. It is the first, likeliest option unless `picks` differs."""

    picks: dict[Hashable, int]
    asked: dict[Hashable, int] = field(default_factory=dict)  # with the number of options
    is_generous: bool = False  # grants whatever prose in another language might have assumed

    def choose(self, question: Hashable, options: list[T] | tuple[T, ...]) -> T:
        if isinstance(options, list):
            question = question, repr(options)  # another claim may rank them otherwise
        if len(options) > 1:
            self.asked[question] = len(options)
        return options[min(self.picks.get(question, 0), len(options) - 1)]


class Readings:
    """Keeps a note's reading consistent: no choice may undo a claim that has already held."""

    def __init__(self) -> None:
        self._picks: dict[Hashable, int] = {}
        self._held: list[tuple[Callable[[Reading], Outcome], set[Hashable]]] = []

    def settle(self, test: Callable[[Reading], Found]) -> Found:
        """The finding under a reading that makes the claim hold, or else under the likeliest."""
        queue: deque[Picks] = deque([frozenset()])
        seen = set(queue)
        failures: list[Found] = []
        while queue and len(failures) < MAX_READINGS:
            changes = queue.popleft()
            reading = Reading(self._picks | dict(changes))
            finding = test(reading)
            if finding.holds and self._spares_the_rest(dict(changes)):
                self._picks = reading.picks
                self._held.append((test, set(reading.asked)))
                return finding
            failures.append(finding)
            if finding.is_too_costly:
                break
            for question, count in reading.asked.items() if len(changes) < MAX_CHANGES else ():
                for option in range(count) if question not in dict(changes) else ():
                    more = changes | {(question, option)}
                    if option != reading.picks.get(question, 0) and more not in seen:
                        seen.add(more)
                        queue.append(more)
        return next((f for f in failures if not (f.holds or f.is_malformed)), failures[0])

    def _spares_the_rest(self, changes: dict[Hashable, int]) -> bool:
        return not changes or all(
            test(Reading(self._picks | changes)).holds
            for test, asked in self._held
            if not asked.isdisjoint(changes)
        )
