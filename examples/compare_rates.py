"""A learning rate that is too small, about right, and too large. Writes rates.png."""

import numpy as np

import symgd

random = np.random.default_rng(0)
x = random.normal(1, 1, 60)
data = {"x": x, "y": 2 * x + 3 + random.normal(size=60)}

model, runs = symgd.Model("y = w*x + b"), {}
for name, rate in [("too small", 0.005), ("right", 0.15), ("too large", 0.42)]:
    try:
        runs[f"{rate}, {name}"] = model.fit(data, learning_rate=rate, epochs=30)
    except symgd.DivergenceError as error:
        print(error)
        runs[f"{rate}, {name}"] = error
symgd.compare(runs).savefig("rates.png", dpi=110)
