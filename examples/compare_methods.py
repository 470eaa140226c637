"""Batch, mini-batch and stochastic descent, by update. Writes methods.png and descent.gif."""

import numpy as np

import symgd

random = np.random.default_rng(0)
x = random.normal(1, 1, 60)
data = {"x": x, "y": 2 * x + 3 + random.normal(size=60)}

model = symgd.Model("y = w*x + b")
common = {"learning_rate": 0.05, "start": {"w": -2, "b": 0}, "record": "update", "tol": 0}
fits = {
    "batch": model.fit(data, method="batch", epochs=120, **common),
    "mini-batch of 10": model.fit(data, method="minibatch", batch_size=10, epochs=20, **common),
    "stochastic": model.fit(data, method="sgd", epochs=2, **common),
}
symgd.compare(fits).savefig("methods.png", dpi=110)
fits["batch"].save_plot("descent.gif")
