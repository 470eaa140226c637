"""The sizes and the random numbers at which a claim is tried."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

from symgd.check.evaluation.shapes import Shapes
from symgd.check.reading.note import Note


class Address(NamedTuple):
    """One number of a symbol. With no `examples`, a nudge there moves every example."""

    name: str
    examples: tuple[int, ...] = ()
    features: tuple[int, ...] = ()


@dataclass(frozen=True)
class Point:
    examples: int
    features: int
    batch: int
    seed: int
    scale: Decimal = Decimal(1)
    sign: int = 1  # -1 mirrors every number; 0 keeps them between 0 and `scale`
    digits: int = 4
    is_binary: bool = False  # whether y is 0 or 1
    numbers: dict[Address, Decimal] = field(default_factory=dict, compare=False)

    def draw(self, address: Address, note: Note) -> Decimal:
        """The same number for the same address, whatever was asked before."""
        digest = hashlib.blake2b(f"{self.seed}{tuple(address)}".encode(), digest_size=8).digest()
        bits = int.from_bytes(digest)
        if labels := note.labels.get(
            address.name, (0, 1) * (self.is_binary and address.name == "y")
        ):
            return Decimal(labels[(sum(address.examples) + self.seed + (self.sign < 0)) % 2])
        size = Decimal(bits // 2 % 10**6) / 10**6 * Decimal("0.8") + Decimal("0.1")
        if self.sign and address.name not in note.positive:
            size *= self.sign * (-2 if bits % 2 else 2)
        return round(size * self.scale, self.digits) or Decimal(1)


_SIZES = ((5, 3, 2), (4, 2, 3), (6, 2, 5))  # examples, features, batch: none can pass for another
_LATER = (("1", 0), ("4", 1), ("0.3", 1), ("1", 1), ("12", 1), ("0.3", 0), ("12", 0), ("300", 1))


def trial_points(shapes: Shapes) -> Iterator[Point]:
    """A point and its mirror image, then others that reach more domains and branches."""
    yield _sized(shapes, *_SIZES[0], seed=0)
    yield _sized(shapes, *_SIZES[1], seed=0, sign=-1)
    for seed, (scale, sign) in enumerate(_LATER * 3, 1):
        yield _sized(shapes, *_SIZES[(seed + 1) % 3], seed=seed, scale=Decimal(scale), sign=sign)


def small_points(shapes: Shapes) -> Iterator[Point]:
    """Points that a reader can check by hand: positive if possible, with labels for a log-loss."""
    is_binary = any(node.name == "log" for node in shapes.nodes)
    for seed, (scale, sign, digits) in enumerate(
        [(4, 0, 0)] * 3 + [(2, 1, 0)] * 5 + [(1, 0, 1)] * 2
    ):
        point = _sized(
            shapes, 2 + seed % 3 // 2, 2, 1, seed, Decimal(scale), sign, digits, roomy=False
        )
        yield replace(point, is_binary=is_binary and seed < 8)


def _sized(
    shapes: Shapes,
    examples: int,
    features: int,
    batch: int,
    seed: int,
    scale: Decimal = Decimal(1),
    sign: int = 1,
    digits: int = 4,
    roomy: bool = True,
) -> Point:
    chosen = shapes.extent.fixed_features or features + max(0, shapes.extent.least_features - 2)
    if roomy and features < chosen <= 20:
        examples += chosen - features  # enough rows to determine every parameter
    if chosen > 20:
        scale /= 10  # so that a long sum does not saturate a link
    return Point(shapes.extent.fixed_examples or examples, chosen, batch, seed, scale, sign, digits)
