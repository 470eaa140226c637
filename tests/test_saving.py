import json
import os
import pickle
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import symgd
from symgd import Model, SymgdError

DATA = {
    "area": [50, 60, 70, 80, 95, 100],
    "city": list("ABABBA"),
    "price": [201, 189, 262, 248, 281, 349],
}
SAVED = Path(__file__).with_name("saved_fit_version_1.json")


def fits():
    yield Model("log(price) = dot(w, x) + b").fit(DATA)
    yield Model("price = a*area^k", loss="huber", constants={"delta": 20}).fit(DATA, fixed={"k": 1})
    yield Model("price = w*area + b").fit(DATA, method="sgd", learning_rate=1e-5, epochs=3)


def through_a_file(fit, folder):
    fit.save(folder / "fit.json")
    return symgd.load(folder / "fit.json")


@pytest.mark.parametrize("fit", list(fits()))
@pytest.mark.parametrize("keep", [through_a_file, lambda fit, _: pickle.loads(pickle.dumps(fit))])
def test_a_kept_fit_is_the_same(fit, keep, tmp_path):
    kept = keep(fit, tmp_path)
    assert kept.as_dict() == fit.as_dict()
    assert kept.summary() == fit.summary()
    np.testing.assert_array_equal(kept.history.path, fit.history.path)
    np.testing.assert_array_equal(kept.history.loss, fit.history.loss)
    np.testing.assert_array_equal(kept.predict(DATA), fit.predict(DATA))


def test_a_plain_function_is_kept(tmp_path):
    assert through_a_file(symgd.minimize("(x - 2)^2"), tmp_path).params == pytest.approx({"x": 2})


def test_version_1_still_opens():
    """Group means 10 and 20, each from two rows 1 away: s² = 2, so the errors are 1 and √2."""
    fit = symgd.load(SAVED)
    np.testing.assert_allclose(fit.predict({"g": ["B", "A"]}), [20, 10])
    assert (fit.stderr["b"], *fit.stderr["w"]) == pytest.approx((1, 2**0.5))
    assert fit.converged
    assert fit.history.loss.tolist() == pytest.approx([251, 1])


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda text: text[:100], "not JSON"),
        (lambda text: "[]", "not a saved fit"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "Upgrade"),
        (lambda text: json.dumps({**json.loads(text), "params": {"b": 1}}), "damaged"),
        (lambda text: text.replace('"history"', '"past"'), "no 'history'"),
    ],
)
def test_a_bad_file_is_explained(change, says, tmp_path):
    (tmp_path / "bad.json").write_text(change(SAVED.read_text()))
    with pytest.raises(SymgdError, match=says):
        symgd.load(tmp_path / "bad.json")


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("value", [None, "x", -1, 0, 2.5, 10**400, True, [], [None], {}, {"a": 1}])
@pytest.mark.parametrize("source", ["version 1", "array"])
def test_no_edit_gives_a_traceback(source, value, tmp_path):
    text, data = SAVED.read_text(), {"g": ["A", "B"]}
    if source == "array":
        data = {"x": np.array([[1.0, 0], [0, 1], [1, 1], [2, 1]]), "Y": [1, 2, 3, 5]}
        Model("y = dot(w, x)").fit(data).save(tmp_path / "fit.json")
        text = (tmp_path / "fit.json").read_text()
    for *parents, key in places(json.loads(text)):
        reduce(getitem, parents, document := json.loads(text))[key] = value
        (tmp_path / "fit.json").write_text(json.dumps(document))
        with suppress(SymgdError):
            fit = symgd.load(tmp_path / "fit.json")
            assert fit.message in fit.summary()
            assert json.loads(json.dumps(fit.as_dict(), allow_nan=False))["loss"] == fit.loss
            assert len(fit.predict(data)) > 1
            fit.save(tmp_path / "again.json")


@pytest.mark.parametrize(("method", "bytes_a_number"), [("batch", 3), ("minibatch", 9)])
def test_a_long_history_is_small_and_exact(method, bytes_a_number, tmp_path):
    x = np.random.default_rng(0).normal(size=(64, 200))
    fit = Model("y = dot(w, x)").fit(
        {"x": x, "y": x[:, 0]}, method=method, learning_rate=1e-4, epochs=1000, tol=0
    )
    assert through_a_file(fit, tmp_path).history.path.tobytes() == fit.history.path.tobytes()
    text = (tmp_path / "fit.json").read_text()
    assert len(text) < bytes_a_number * 200 * 1000
    (tmp_path / "fit.json").write_text(text.replace('"zlib": "', '"zlib": "AAAA'))
    with pytest.raises(SymgdError, match="damaged"):
        symgd.load(tmp_path / "fit.json")


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "fit.json").write_text("old")
    path.chmod(0o444)
    with pytest.raises(SymgdError, match="read-only"):
        symgd.load(SAVED).save(path)
    assert path.read_text() == "old"


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "fit.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SymgdError, match="No space"):
        symgd.load(SAVED).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_errors_are_never_worked_out_from_changed_data():
    data = {"x": np.array([1.0, 2, 3, 4]), "y": np.array([1.0, 3, 2, 5])}
    fit = Model("y = w*x + b").fit(data)
    data["y"] *= 2
    with pytest.raises(SymgdError, match="changed since the fit"):
        fit.summary()


def test_version_1_weights_open_as_counts(tmp_path):
    document = json.loads(SAVED.read_text())
    document["model"]["weights"] = "n/total"
    (tmp_path / "old.json").write_text(json.dumps(document))
    fit = symgd.load(tmp_path / "old.json")
    assert fit.record.subject.counts.name == "n/total" and "Counts" in fit.summary()
    assert str(fit.stderr) == str(symgd.load(SAVED).stderr) != "None"
