import json
import os
import subprocess
import sys

import numpy as np
import pytest

PROGRAM = """
import json, numpy as np, symgd
x = np.linspace(-1, 1, 500)
options = dict(method="sgd", learning_rate=1e-4, epochs=90, tol=0, shuffle=False)
print(json.dumps(symgd.Model("y = w*x + b").fit({"x": x, "y": 3*x + 1}, **options).params))
"""


@pytest.fixture(scope="module")
def by_hand():
    w = b = 0.0
    for x in np.tile(np.linspace(-1, 1, 500), 90).tolist():
        step = 2e-4 * (w * x + b - 3 * x - 1)
        w, b = w - step * x, b - step
    return pytest.approx({"w": w, "b": b})


def fitted(home, **variables):
    (work := home / "work").mkdir(exist_ok=True)
    environment = {**os.environ, "HOME": str(home), "SYMGD_CACHE_DIR": "~/k", **variables}
    return json.loads(
        subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, cwd=work)
    )


def test_a_damaged_cache_mends_itself(tmp_path, by_hand):
    assert fitted(tmp_path) == by_hand
    assert list((tmp_path / "work").iterdir()) == []
    damaged = list((tmp_path / "k").rglob("*.nbc"))
    assert damaged
    for file in damaged:
        file.write_bytes(file.read_bytes()[:40])
    assert fitted(tmp_path) == by_hand
    assert not any(file.exists() for file in damaged)


def test_kernels_run_with_the_compiler_switched_off(tmp_path, by_hand):
    assert fitted(tmp_path, NUMBA_DISABLE_JIT="1") == by_hand
