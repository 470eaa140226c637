"""The source of the small functions that a standalone module may need."""

import re

# Each comes before those that it calls.
HELPERS = {
    "_indicators": '''
def _indicators(levels, data, *place):
    """One column of zeros and ones for each level. A number is the same level as 5 or 5.0."""
    values = np.atleast_1d(np.asarray(_named(data, *place), dtype=object))
    labels = [_label(value) for value in values]
    if all(map(str.isdecimal, levels)):
        labels = [label if label in levels else _label(float(label)) for label in labels]
    for label in set(labels).difference(levels):
        raise ValueError(f"{place[0]} has the level {label!r}, which is not one of {levels}")
    return np.array(labels, dtype=str)[:, None] == np.array(levels)
''',
    "_finite": '''
def _finite(data, *place):
    """A column, or a matrix, as finite floats."""
    values = _named(data, *place)
    if any(isinstance(column, str) for column in getattr(values, "columns", ())):
        raise ValueError(f"{place[0]} was fitted as an array, so it cannot be matched by name")
    if hasattr(values, "toarray"):
        raise ValueError(f"{place[0]} is sparse: pass {place[0]}.toarray(), some rows at a time")
    values = np.atleast_1d(np.asarray(values, dtype=float))
    if not np.isfinite(values).all():
        raise ValueError(f"{place[0]} has a missing or infinite value")
    return values
''',
    "_named": '''
def _named(data, name, within=None):
    """A column by its name, in the data or in a frame that the data holds."""
    names = data.keys() if hasattr(data, "keys") else getattr(data, "columns", ())
    found = {_label(key): key for key in getattr(data, "column_names", names)}
    if _label(name) in found:
        return data[found[_label(name)]]
    if within in found:
        return _named(data[within], name)
    raise ValueError(f"the data has no column called {name!r}: pass a dict or a data frame with it")
''',
    "_label": '''
def _label(cell):
    """A cell or a name as text, the same however it was stored or padded."""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return " ".join(unicodedata.normalize("NFC", text).split())
''',
    "_sigmoid": '''
def _sigmoid(z):
    """1/(1 + exp(-z)), in a form that cannot overflow."""
    return np.exp(-np.logaddexp(0, -z))
''',
    "_softmax": '''
def _softmax(z):
    """exp(z) over its sum in each row."""
    return np.exp(z - _log_sum_exp(z)[..., None])
''',
    "_log_sum_exp": '''
def _log_sum_exp(z):
    """log(sum(exp(z))) in each row, in a form that cannot overflow."""
    return np.logaddexp.reduce(z, axis=-1)
''',
    "_log_cosh": '''
def _log_cosh(u):
    """log(cosh(u)), accurate near 0. Beyond 20 it is a straight line, to within rounding."""
    inside = np.minimum(np.abs(u), 20)
    return np.log1p(2*np.sinh(inside/2)**2) + (np.abs(u) - inside)
''',
    "_log_ndtr": '''
def _log_ndtr(u):
    """The log of the normal distribution function, by a series where that would underflow."""
    far = np.minimum(u, -30)
    series = np.polyval([-945, 105, -15, 3, -1, 1], 1/far**2)
    tail = np.log(series/-far/np.sqrt(2*np.pi)) - far**2/2
    return np.where(u < -30, tail, np.log(_ndtr(np.maximum(u, -30))))
''',
    "_ndtr": '''
def _ndtr(u):
    """The standard normal distribution function."""
    return np.vectorize(math.erfc)(-u/np.sqrt(2))/2
''',
    **{
        f"_{name}": f'''
def _{name}(u):
    """{meaning}, entry by entry."""
    return np.vectorize(math.{function})(u)
'''
        for name, function, meaning in [
            ("erf", "erf", "The error function"),
            ("gamma", "gamma", "The gamma function"),
            ("gammaln", "lgamma", "The log of the gamma function"),
        ]
    },
    "_digamma": '''
def _digamma(u):
    """The slope of log(gamma(u)), by an asymptotic series 20 steps up."""
    far = u + 20
    series = np.polyval([1/132, -1/240, 1/252, -1/120, 1/12, 0], 1/far**2)
    return np.log(far) - 1/(2*far) - series - sum(1/(u + step) for step in range(20))
''',
    "_log_or_zero": '''
def _log_or_zero(u):
    """log(u), or 0 where u is 0: it multiplies a power of u, and that product tends to 0."""
    return np.log(np.where(u == 0, 1, u))
''',
    "_inverse_root": '''
def _inverse_root(u):
    """1/sqrt(u), or 0 where u is 0: a norm has a kink there, and 0 lies between its slopes."""
    return 1/np.sqrt(u) if u else 0.0
''',
    "_numbers": '''
def _numbers(**parameters):
    """Each parameter as one float."""
    for name, value in parameters.items():
        if np.ndim(value) != 0:
            raise ValueError(f"{name} must be one number, but has shape {np.shape(value)}")
    return np.array(list(parameters.values()), dtype=float)
''',
    "_columns": '''
def _columns(**columns):
    """Each column as a flat array of floats."""
    for name, values in columns.items():
        if np.shape(values)[1:] not in ((), (1,)):
            raise ValueError(f"{name} must be one column, but has shape {np.shape(values)}")
    return [np.asarray(values, dtype=float).ravel() for values in columns.values()]
''',
    "_shaped": '''
def _shaped(*shapes, **arrays):
    """Each array as floats, if they have these shapes. One letter is one length."""
    for name, values in arrays.items():
        if any(isinstance(column, str) for column in getattr(values, "columns", ())):
            raise ValueError(
                f"{name} has named columns, which would be taken by position. "
                f"Put them in the parameters' order and pass an array: {name}[names].to_numpy()"
            )
    found, lengths = [np.asarray(values, dtype=float) for values in arrays.values()], {}
    for shape, array in zip(shapes, found):
        letters = shape.split()
        if tuple(map(lengths.setdefault, letters, array.shape)) != array.shape or (
            len(letters) != array.ndim
        ):
            raise ValueError(
                f"{' and '.join(arrays)} must have shapes {shapes}, "
                f"not {tuple(array.shape for array in found)}"
            )
    return found
''',
    "_one_hot": '''
def _one_hot(labels, classes):
    """One row for each label, from class indices or from rows that are one-hot already."""
    labels = np.asarray(labels, dtype=float)
    rows = labels if labels.shape[1:] == (classes,) else labels.reshape(-1, 1) == range(classes)
    if len(rows) != len(labels) or not np.allclose(np.sum(rows, axis=1), 1):
        raise ValueError(f"the target must be indices from 0 to {classes - 1}, or one-hot rows")
    return rows.astype(float)
''',
    "_signs": '''
def _signs(labels):
    """The labels as -1 and 1, from those or from 0 and 1."""
    if not np.isin(labels, (-1, 0, 1)).all() or np.isin((-1, 0), labels).all():
        raise ValueError("the target must be -1 and 1, or 0 and 1")
    return np.where(labels == 1, 1.0, -1.0)
''',
    "_check_rows": '''
def _check_rows(**data):
    """Refuses data of unequal lengths, which NumPy might broadcast."""
    (first, rows), *others = ((name, len(values)) for name, values in data.items())
    for name, length in others:
        if length != rows:
            raise ValueError(f"{first} has {rows} rows, but {name} has {length}")
''',
}


def with_helpers(docstring: str, functions: str) -> str:
    """A whole module: the functions, then the helpers that they call."""
    source = functions + "\n"
    for name, helper in HELPERS.items():
        if f"{name}(" in source and re.search(rf"\b{name}\(", source):
            source += f"\n{helper}"
    standard = [f"import {name}\n" for name in ("math", "unicodedata") if f"({name}." in source]
    imports = "\n".join(filter(None, ["".join(standard), "import numpy as np"]))
    return f"{docstring}\n\n{imports}\n\n\n{source}"
