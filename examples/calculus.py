"""Plain functions: derivatives, a gradient, descent and ascent."""

import symgd

for formula in ["x^2 + 2*x + 1", "(2*x + 1)^2", "3*x1 - 2.7*x2 + 5.1*x3 + 7.9"]:
    print(symgd.derive(formula), end="\n\n")

print(symgd.minimize("x^2 + 2*x + 1", start={"x": 10}, learning_rate=0.1))
print(symgd.maximize("5 - (x - 3)^2", start={"x": 0}, learning_rate=0.1))
