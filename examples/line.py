"""Derive the gradient of a straight line's loss, then descend it."""

import numpy as np

import symgd

random = np.random.default_rng(0)
x = random.uniform(-10, 10, 100)
y = 1.474 * x + 0.86 + random.normal(size=100)

model = symgd.Model("y = w*x + b")
print(model.derive(), end="\n\n")
print(model.fit({"x": x, "y": y}, learning_rate=0.01, epochs=1000, tol=0).summary())
