import pytest

import symgd


@pytest.fixture(autouse=True, scope="module")
def internal_errors_are_raised():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("symgd.check.limits.SURVIVED", (RecursionError,))
        yield


@pytest.fixture(scope="session")
def check_text(tmp_path_factory):
    """Checks a note that is given as text, through a file of that kind."""
    folder = tmp_path_factory.mktemp("notes")

    def check(text, suffix=".md"):
        path = folder / f"note{suffix}"
        path.write_text(text, encoding="utf-8", newline="")
        return symgd.check_file(path)

    return check
