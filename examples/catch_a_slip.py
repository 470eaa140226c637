"""A derivation that forgets the 2: caught in a note, in a formula and in NumPy code."""

from pathlib import Path

import numpy as np

import symgd

print(symgd.check_file(Path(__file__).with_name("slip.md")), end="\n\n")

model = symgd.Model("y = dot(theta, x)", loss="sse")
print(model.check({"theta": "sum((dot(theta, x) - y)*x)"}), end="\n\n")


def gradient(theta, x, y):
    return np.transpose(x) @ (x @ theta - y)


print(model.check(gradient))
