"""Three spirals: softmax draws straight boundaries, and a hidden layer bends them."""

import numpy as np

import symgd

random = np.random.default_rng(0)
arm = np.arange(300) % 3
radius = random.uniform(0.1, 1, 300)
angle = 2 * np.pi * arm / 3 + 4 * radius + random.normal(scale=0.2, size=300)
x = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
labels = np.array(["first", "second", "third"])[arm]

softmax = symgd.Model("y = softmax(dot(W, x) + b)", loss="cross_entropy")
network = symgd.Model(
    "a = tanh(dot(W1, x) + b1); y = softmax(dot(W2, a) + b2)",
    loss="cross_entropy",
    penalty="1e-4*(sum(W1^2) + sum(W2^2))",
    sizes={"a": 8},
)
print(network.derive(form="matrix"), end="\n\n")
for name, model in [("softmax", softmax), ("network", network)]:
    fit = model.fit({"x": x[:200], "y": labels[:200]})
    right = np.mean(fit.classify({"x": x[200:]}) == labels[200:])
    print(f"{name}: {right:.0%} of unseen points right")
    fit.save_plot(f"{name}.png")
