"""A fit without its data, and the JSON file that keeps it."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from symgd.descent.loop import Reason
from symgd.descent.settings import Settings
from symgd.errors import SymgdError
from symgd.files import write_atomically
from symgd.fitting.axes import parameters_of
from symgd.fitting.history import History
from symgd.fitting.packing import packed, unpacked
from symgd.fitting.parameters import Parameters
from symgd.fitting.statistics import KINDS, Statistics
from symgd.language import PlainFunction, Specification, specify, specify_function
from symgd.language.syntax import spelled
from symgd.tables import Layout, check_layout

FORMAT, VERSION = "symgd-fit", 2


@dataclass
class Record:
    subject: Specification | PlainFunction
    layout: Layout
    rows: int
    history: History
    reason: Reason
    message: str
    statistics: Statistics | None = None  # None until someone asks


def plain(value: Any) -> Any:
    """Arrays as lists and NaN as None, for strict JSON."""
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, tuple):
        return list(map(plain, value))
    if isinstance(value, np.ndarray):
        return np.where(np.isfinite(value), value, None).tolist()  # type: ignore[call-overload]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def encoded(record: Record) -> dict[str, Any]:
    subject, history = record.subject, record.history
    assert record.statistics is not None
    is_model = isinstance(subject, Specification)
    return {
        "format": FORMAT,
        "version": VERSION,
        "model": dict(subject.arguments) if isinstance(subject, Specification) else None,
        "function": None if is_model else subject.text,  # type: ignore[union-attr]
        "params": plain(history.parameters.unpack(history.path[-1])),
        "reason": record.reason.name.lower(),
        "message": record.message,
        "rows": record.rows,
        "vectors": record.layout,
        "statistics": _encoded_statistics(record.statistics),
        "settings": asdict(history.settings),
        "history": {"loss": history.loss.tolist(), "earlier_params": packed(history.path[:-1])},
    }


def _encoded_statistics(statistics: Statistics) -> dict[str, Any]:
    root = statistics.root
    stored = None if root is None else {"columns": root.shape[1], "rows": packed(root)}
    return plain(statistics._replace(root=None)._asdict()) | {"root": stored}  # type: ignore[no-any-return]


def _decoded_statistics(stored: dict[str, Any], size: int) -> Statistics:
    found = Statistics(**stored)
    errors = None if found.errors is None else np.array(found.errors, float).reshape(size)
    scatter = None if found.scatter is None else np.array(found.scatter, float).reshape(-1)
    root = stored.get("root") and unpacked(stored["root"]["rows"], size, stored["root"]["columns"])
    if root is not None and not np.isfinite(root).all():
        raise ValueError("its covariance has a gap")
    if found.kind not in (None, *KINDS):
        raise ValueError("its errors are of an unknown kind")
    return found._replace(errors=errors, scatter=scatter, root=root)


def _model_of(document: dict[str, Any]) -> Specification:
    arguments = dict(document["model"])
    if document["version"] == 1 and arguments.get("weights"):
        # In version 1 this was a column's name, and a weight of 2 meant two rows.
        arguments["counts"] = spelled(arguments.pop("weights"))
    return specify(**arguments)


def decoded(document: dict[str, Any]) -> Record:
    """Version 1 has plain histories, fewer statistics and fewer kinds of entry in "vectors"."""
    for key, kind in (("message", str), ("reason", str), ("rows", int), ("params", dict)):
        _expect(key, document[key], kind)
    check_layout(document["vectors"])
    subject: Specification | PlainFunction
    if document["model"] is None:
        subject = specify_function(document["function"])
        parameters = Parameters(subject.variables, {})
    else:
        subject = _model_of(document)
        parameters = parameters_of(subject, document["vectors"])
    loss = np.array(document["history"]["loss"], float).ravel()
    if not (len(loss) and np.isfinite(loss).all()):
        raise ValueError("a loss has no value")
    earlier = unpacked(document["history"]["earlier_params"], len(loss) - 1, parameters.size)
    path = np.vstack([earlier, parameters.pack(document["params"], "params")])
    statistics = _decoded_statistics(document["statistics"], parameters.size)
    if not np.isfinite(path).all():
        raise ValueError("a parameter has no value")
    history = History(parameters, path, loss, Settings(**document["settings"]))
    for part in (statistics, history.settings):
        for key, kind in get_type_hints(type(part)).items():
            _expect(key, getattr(part, key), kind)
    reason, rows = Reason[document["reason"].upper()], int(document["rows"])
    return Record(
        subject, document["vectors"], rows, history, reason, document["message"], statistics
    )


def _expect(key: str, value: Any, kind: Any) -> None:
    # JSON does not tell 2 from 2.0.
    if not (isinstance(value, kind) or (type(value) is int and isinstance(float(value), kind))):
        raise ValueError(f"its {key!r} is {json.dumps(plain(value))[:40]}")


def save(record: Record, path: str | os.PathLike[str]) -> None:
    # One key a line keeps the top readable, and the history compact.
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False, allow_nan=False)}"
        for key, value in encoded(record).items()
    )
    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: str | os.PathLike[str]) -> Record:
    advice = "Give a file that fit.save or --save wrote."
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise SymgdError(f"Cannot read {path}: {error.strerror}. {advice}") from None
    except (ValueError, RecursionError) as error:
        raise SymgdError(f"{path} is not JSON ({error}). {advice}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise SymgdError(f"{path} is not a saved fit. {advice}")
    if document.get("version") not in range(1, VERSION + 1):
        raise SymgdError(
            f"{path} has format version {document.get('version')}, and this symgd reads "
            f"versions up to {VERSION}. Upgrade symgd."
        )
    try:
        return decoded(document)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SymgdError(f"{path} is damaged: {cause}. Save the fit again.") from None
