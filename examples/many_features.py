"""One derivation for any number of features, and three ways to descend it."""

import numpy as np

import symgd

random = np.random.default_rng(0)
x = random.normal(size=(50, 3))
y = 4 + x @ [3, -1, 0.5] + random.normal(scale=0.1, size=50)

model = symgd.Model("y = theta0 + dot(theta, x)", loss="sse")
print(model.derive(), end="\n\n")
for method, batch_size in [("batch", None), ("sgd", None), ("minibatch", 16)]:
    fit = model.fit(
        {"x": x, "y": y}, method=method, batch_size=batch_size, learning_rate=0.005, epochs=100
    )
    print(f"{method:10}", fit)
