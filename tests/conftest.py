import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data (`nist/`, `notes/`) that SYMGD_SHARED names."""
    if "SYMGD_SHARED" not in os.environ:
        pytest.skip("set SYMGD_SHARED to the folder of reference data")
    return Path(os.environ["SYMGD_SHARED"]).resolve()
