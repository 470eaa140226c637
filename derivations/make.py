"""Writes a worked note for each classic model into this folder: python derivations/make.py"""

from pathlib import Path

import symgd

LINE, PLANE = "y = w*x + b", "y = dot(w, x) + b"

# File name: title, formula, the model's other arguments, and the form of the derivation.
NOTES = {
    "one-feature": ("Linear regression with one feature", LINE, {}, "index"),
    "many-features": (
        "Linear regression with any number of features",
        "y = theta0 + dot(theta, x)",
        {"loss": "sse"},
        "index",
    ),
    "least-squares-matrix": ("Least squares in matrix form", "y = dot(theta, x)", {}, "matrix"),
    "weighted-least-squares": ("Weighted least squares", PLANE, {"weights": "v"}, "matrix"),
    "polynomial": ("Polynomial regression", "y = b0 + b1*x + b2*x^2", {}, "index"),
    "ridge-matrix": ("Ridge regression", PLANE, {"penalty": "lam*dot(w, w)"}, "matrix"),
    "lasso": ("The lasso", PLANE, {"loss": "half_mse", "penalty": "lam*sum(abs(w))"}, "index"),
    "logistic": (
        "Logistic regression",
        "y = sigmoid(dot(w, x) + b)",
        {"loss": "logistic"},
        "index",
    ),
    "logistic-matrix": (
        "Logistic regression in matrix form",
        "y = sigmoid(dot(theta, x))",
        {"loss": "logistic"},
        "matrix",
    ),
    "poisson": ("Poisson regression", "y = exp(dot(w, x) + b)", {"loss": "poisson"}, "index"),
    "absolute-error": ("Least absolute deviations", LINE, {"loss": "mae"}, "index"),
    "huber": ("Huber regression", LINE, {"loss": "huber"}, "index"),
    "exponential-decay": ("Exponential decay", "y = a*exp(-k*x)", {}, "index"),
    "michaelis-menten": ("The Michaelis–Menten curve", "y = a*x/(k + x)", {}, "index"),
}


def derivation(name):
    _, formula, options, form = NOTES[name]
    return symgd.Model(formula, **options).derive(form)


def note(name):
    title, formula, options, form = NOTES[name]
    options = options | ({"form": form} if form != "index" else {})
    flags = "".join(f' --{option} "{value}"' for option, value in options.items())
    command = f'symgd derive "{formula}"{flags} --format markdown'
    return f"# {title}\n\nMade by `{command}`.\n\n{derivation(name).markdown()}"


if __name__ == "__main__":
    for name in NOTES:
        Path(__file__).with_name(f"{name}.md").write_text(note(name), encoding="utf-8")
