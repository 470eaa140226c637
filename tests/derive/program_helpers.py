"""Random programs with layers and several outputs, and their values by Python's own arithmetic."""

from dataclasses import dataclass

import numpy as np
import sympy
from derive_helpers import ARITHMETIC, FUNCTIONS, NAMED, REAL
from hypothesis import strategies as st

import symgd
from symgd.calculus.matrices import IDENTITY, ONES

ROWS = 4
STEP = REAL(1e-6)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


CALLS = FUNCTIONS | {
    "softmax": softmax,
    "relu": lambda z: np.maximum(z, 0),
    "dot": np.dot,
    "where": np.where,
    "pi": REAL(np.pi),
}
LOSSES = NAMED | {"cross_entropy": "-mean(y*log(h))"}


def differences(function, point):
    """The derivative in each entry of an array, by central differences."""
    units = np.eye(np.size(point)).reshape(-1, *np.shape(point))
    slopes = [(function(point + STEP * e) - function(point - STEP * e)) / (2 * STEP) for e in units]
    return np.reshape(slopes, np.shape(point))


@dataclass
class Network:
    """A model with random numbers for all its names. Each axis that is free has its own length."""

    formula: str
    options: dict

    def __post_init__(self):
        spec = symgd.Model(self.formula, **self.options).spec
        axes = sorted({axis for shape in spec.shapes.values() for axis in shape})
        self.lengths = {axis: 2 + n % 3 for n, axis in enumerate(axes)} | spec.sizes
        sizes = {n: self.lengths[spec.shapes[n][0]] for n in spec.equations if n in spec.shapes}
        self.model = symgd.Model(self.formula, **self.options | {"sizes": sizes})
        self.spec, random = self.model.spec, np.random.default_rng(0)
        self.values = {name: REAL(value) for name, value in spec.constants.items()}
        for name in (*spec.params, *spec.data):
            shape = (ROWS,) * (name in spec.data) + self.shape(name)
            self.values[name] = REAL(random.uniform(0.2, 0.9, shape))
            if name in spec.params and len(shape) == 2:
                self.values[name] -= 0.5
        if spec.is_softmax:
            self.values["y"] = REAL(np.eye(*self.shape("y"))[np.arange(ROWS) % 2])

    def shape(self, name):
        return tuple(self.lengths[axis] for axis in self.spec.shapes.get(name, ()))

    def floats(self, names):
        return {name: np.float64(self.values[name]) for name in names}

    def row(self, values, i):
        """One example's names, with its prediction and target as h and y."""
        names = CALLS | {n: v[i] if n in self.spec.data else v for n, v in values.items()}
        *earlier, (left, right) = (e.split("=") for e in self.formula.split(";"))
        for name, text in earlier:
            names[name.strip()] = _run(text, names)
        return names | {"h": _run(right, names), "y": _run(left, names)}

    def loss(self, values):
        rows, options = [self.row(values, i) for i in range(ROWS)], self.options
        weights = np.array([_run(options.get("weights", "1"), row) for row in rows])
        text = LOSSES.get(options.get("loss", "mse"), options.get("loss"))
        if "likelihood" in options:
            text = f"-sum(log({options['likelihood']}))"
        reductions = {"sum": np.sum, "mean": lambda each: np.sum(each) / weights.sum()}
        total = weights @ [_run(text, row | reductions) for row in rows]
        return total + _run(options.get("penalty", "0"), CALLS | values | {"sum": np.sum})

    def gradient(self, name):
        return differences(lambda value: self.loss(self.values | {name: value}), self.values[name])


def _run(text, names):
    return np.asarray(eval(text.strip().replace("^", "**"), dict(names)))


class Reading:
    """Puts numbers to a note's expressions, as a reader would from its definitions."""

    def __init__(self, network, note):
        self.model = model = note.statement
        self.given = {sympy.Symbol(n, real=True): v for n, v in network.values.items()}
        self.given |= {model.count: ROWS, ONES: None, IDENTITY: None}
        self.given |= {letter: network.lengths[axis] for axis, letter in model.axes.items()}
        self.definitions = model.definitions | {model.cost: model.total}
        self.definitions[model.penalty] = model.written_penalty
        if model.weight != model.spec.weight:
            self.definitions[model.weight] = model.spec.weight
        if model.divisor not in (1, model.count):
            self.definitions[model.divisor] = model.over_rows(model.weight)
        self.definitions = note.likelihood | self.definitions
        self.deltas = {delta: name for name, delta in model.deltas.items()}
        self.stacks = {stack: name for name, stack in note.products.stacks.items()}

    def __call__(self, node, at):
        """`at` has the indices, and any name whose value is being varied."""
        kind, parts = type(node).__name__, node.args
        if node.is_Symbol:
            return self._name(node, at)
        if not parts:
            return bool(node) if node is sympy.true else REAL(float(node))
        if kind in ("Over", "Product"):
            ends = range(1, int(self(parts[3], at)) + 1)
            terms = [self(parts[0], at | {parts[1]: index}) for index in ends]
            return sum(terms) if kind == "Over" else np.prod(terms)
        if kind in ("Pending", "Nabla", "Prime"):
            value, by = (parts[0], parts[0].args[0]) if kind == "Prime" else parts[:2]
            name, *indices = by.args or (by,)
            slopes = differences(lambda v: self(value, at | {name: v}), self(name, at))
            return slopes[tuple(at[index] - 1 for index in indices)]
        values = [self(part, at) for part in parts if not isinstance(part, sympy.Tuple)]
        if kind == "Entry":
            return values[0][tuple(int(index) - 1 for index in values[1:])]
        if kind == "Piecewise":
            (first, condition), (second, _) = parts
            return np.where(self(condition, at), self(first, at), self(second, at))
        if kind == "Mul":
            values = [value for value in values if value is not None]
        if kind == "Add":
            values = [1 if value is None else value for value in values]
        return (_OPERATIONS.get(kind) or CALLS[kind.lower()])(*values)

    def _name(self, name, at):
        model = self.model
        if name in at:
            return at[name]
        if name in self.deltas:
            by = self.deltas[name]
            return differences(lambda v: self(model.loss, at | {by: v}), self(by, at))
        if name in self.stacks:
            return np.array([self(self.stacks[name], at | {model.row: i + 1}) for i in range(ROWS)])
        if name in self.definitions:
            return self(self.definitions[name], at)
        value = self.given.get(name, REAL(0.3))
        return value[at[model.row] - 1] if name in model.by_row else value


def _times(matrix, vector):
    """The vector of ones, None here, takes the length that fits."""
    return (
        matrix.sum(axis=1)
        if vector is None
        else matrix @ (vector if np.ndim(vector) else np.full(matrix.shape[1], vector))
    )


_OPERATIONS = ARITHMETIC | {
    "Kronecker": np.equal,
    "Dot": np.dot,
    "Total": np.sum,
    "Stack": lambda *entries: np.array(entries),
    "Outer": np.outer,
    "Transposed": np.transpose,
    "Times": _times,
    "Inner": lambda first, second: np.sum(second if first is None else first * second),
    "Gram": lambda left, d, right: np.diag(d) if left is None else (left.T * d) @ right,
    "SquaredNorm": lambda matrix: np.sum(matrix**2),
}

_ACTIVATIONS = ["tanh({})", "sigmoid({})", "relu({})", "softplus({})", "k*sin({})", "t*({})^2"]
_ENDS = [
    ("y = softmax({})", {"loss": "cross_entropy"}),
    ("y = softmax(({})/k)", {"loss": "cross_entropy"}),
    ("y = softmax({})", {"loss": "half_mse"}),
    ("(u, v) = {}", {}),
    ("(u, log(v)) = exp({})", {"loss": "mean(log(cosh(h - y)))"}),
    ("(u, v) = {}", {"loss": "huber"}),
    ("(u, v) = sigmoid({})", {"loss": "logistic"}),
    ("z = {}; y = sigmoid(z)", {"loss": "logistic"}),
    ("z = {}; q = z*t; y = q + exp(k*q)", {"loss": "sse"}),
    ("(u, v) = {}", {"likelihood": "exp(-(y - h)^2/(2*c^2))/c"}),
    ("z = {} + c; y = z", {"likelihood": "exp(-abs(y - h)/(c*s))/(c*s)"}),
]


@st.composite
def networks(draw):
    equations, inputs = [], "x"
    for layer in range(1, draw(st.integers(0, 2)) + 1):
        # The second layer may share the first one's weights, and any may add its input back.
        number = draw(st.integers(1, layer))
        value = draw(st.sampled_from(_ACTIVATIONS)).format(f"dot(W{number}, {inputs}) + b{layer}")
        equations.append(f"a{layer} = {value}" + draw(st.sampled_from(["", "", f" + {inputs}"])))
        inputs = f"a{layer}"
    end, options = draw(st.sampled_from(_ENDS))
    extra = draw(st.sampled_from([" + b", " + b", "", " + w*t + b", " + dot(Theta, x)"]))
    if "likelihood" in options and " c" not in end:
        extra += " + c"
    formula = "; ".join([*equations, end.format(f"dot(W, {inputs}){extra}")])
    options = options | draw(st.sampled_from([{}, {}, {"weights": "r"}, {"weights": "1/r^2"}]))
    if penalty := draw(st.sampled_from(["", "lam*sum(W^2)", "lam*sum(abs(W)) + sqrt(sum(W^2))"])):
        options |= {"penalty": penalty, "constants": {"lam": 0.3}}
    return Network(formula, options)
