"""A long path of parameters as compact text, exact to the last bit."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np

_MOST_PLAIN = 100_000  # numbers, about 2 MB as JSON
_ORDERS = range(9)
_SAMPLE = 200  # iterates and parameters on which the orders are compared


def packed(path: np.ndarray) -> Any:
    """Nested lists, or for a long path the compressed differences of its bit patterns."""
    if path.size <= _MOST_PLAIN:
        return path.tolist()
    middle = max(0, len(path) - _SAMPLE) // 2
    sample = path[middle : middle + _SAMPLE, :: 1 + path.shape[1] // _SAMPLE]
    order = min(_ORDERS, key=lambda order: len(_compressed(sample, order)))
    return {"differences": order, "zlib": base64.b64encode(_compressed(path, order)).decode()}


def _compressed(path: np.ndarray, order: int) -> bytes:
    # A descent is smooth, so its repeated differences are small. Integers wrap, and lose nothing.
    bits = np.ascontiguousarray(path.T, "<f8").view("<i8")
    for _ in range(order):
        bits = np.diff(bits, prepend=0)
    zigzag = ((bits << 1) ^ (bits >> 63)).astype("<i8", copy=False)
    return zlib.compress(zigzag.view(np.uint8).reshape(-1, 8).T.tobytes(), 3)


def unpacked(stored: Any, rows: int, width: int) -> np.ndarray:
    if not isinstance(stored, dict):
        return np.array(stored, float).reshape(rows, width)
    if stored["differences"] not in _ORDERS:
        raise ValueError("its history has an unknown packing")
    try:
        content = zlib.decompressobj().decompress(
            base64.b64decode(stored["zlib"]), 8 * rows * width + 1
        )
    except zlib.error as error:
        raise ValueError(f"its history cannot be unpacked ({error})") from None
    zigzag = np.frombuffer(content, np.uint8).reshape(8, -1).T.copy().view("<u8")
    bits = ((zigzag >> 1) ^ -(zigzag & 1)).reshape(width, rows)
    for _ in range(stored["differences"]):
        np.cumsum(bits, axis=1, out=bits)
    return bits.view(np.float64).T
