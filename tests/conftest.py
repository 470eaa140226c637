import os
from pathlib import Path

import pytest
from hypothesis import settings

from symgd.cli import main

os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and slow other workers
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data (`nist/`, `notes/`) that SYMGD_SHARED names."""
    if "SYMGD_SHARED" not in os.environ:
        pytest.skip("set SYMGD_SHARED to the folder of reference data")
    return Path(os.environ["SYMGD_SHARED"]).resolve()


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Runs a command in an empty folder with one table, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    Path("b.csv").write_text("x,y\n1,3.1\n2,4.9\n3,7.2\n4,8.8\n5,11.1\n")

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        out, err = capfd.readouterr()
        assert ending.value.code == status, err
        return out + err

    return run
