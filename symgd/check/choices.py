"""Search the readings of a claim, likeliest first.

A pass of the checker is ordinary code that calls `Choices.pick` wherever the page could be meant in
more than one way. The search runs that pass again with some of the picks pinned to other options.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

Option = TypeVar("Option", bound=Hashable)
Result = TypeVar("Result")
Key = tuple[Any, ...]  # what is chosen, and then what it is chosen for
Pins = dict[Key, Hashable]


class Conflict(Exception):
    """The picks so far cannot all be right. `names` says which symbols are involved."""

    def __init__(self, message: str, names: Iterable[str] = ()):
        super().__init__(message)
        self.names = frozenset(names)


class Choices:
    def __init__(self, pins: Pins | None = None):
        self.pins = pins or {}
        self.open: dict[Key, list[tuple[Hashable, float]]] = {}  # the options not taken
        self.departures: Pins = {}  # the picks that differ from the first option
        self.cost = 0.0
        self.progress = 0  # how far the pass came

    def pick(self, key: Key, options: Sequence[Option], *costs: float) -> Option:
        """The first option is free. The others cost `costs`, of which the last repeats."""
        prices = itertools.chain(costs, itertools.repeat(costs[-1] if costs else 1.0))
        others = list(zip(options[1:], prices, strict=False))
        for option, price in others:
            if key in self.pins and option == self.pins[key]:
                self.cost += price * (key not in self.departures)
                self.departures[key] = option
                return option
        if key not in self.pins and others:
            self.open.setdefault(key, list(others))
        return options[0]


def search(
    attempt: Callable[[Choices], Result],
    budget: int,
    max_cost: float,
    seeds: Iterable[Pins] = ({},),
) -> Iterator[tuple[Choices, Result | Conflict]]:
    """Run `attempt` at most `budget` times. After a conflict, vary first what it blames."""
    order = itertools.count()
    queue: list[tuple[float, int, Pins, int]] = [(0.0, next(order), pins, -1) for pins in seeds]
    tried: set[frozenset[Any]] = set()
    while queue and len(tried) < budget:
        _, _, pins, stuck_at = heapq.heappop(queue)
        if frozenset(pins.items()) in tried:
            continue
        tried.add(frozenset(pins.items()))
        choices = Choices(pins)
        try:
            outcome: Result | Conflict = attempt(choices)
        except Conflict as conflict:
            outcome = conflict
        yield choices, outcome
        blamed = outcome.names if isinstance(outcome, Conflict) else None
        if blamed is not None and choices.progress == stuck_at:
            continue  # this change did not touch the conflict
        for key, options in choices.open.items():
            is_blamed = blamed is None or not isinstance(key[-1], str) or key[-1] in blamed
            for option, price in options:
                cost = choices.cost + price
                if cost <= max_cost:
                    entry = (choices.departures | {key: option}, choices.progress if blamed else -1)
                    heapq.heappush(queue, (cost + 2 * (not is_blamed), next(order), *entry))
