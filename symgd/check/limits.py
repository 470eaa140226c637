"""How much the checker takes on, and the ways in which it declines."""

from symgd.errors import SymgdError

MAX_FILE_BYTES = 50_000_000  # a notebook is mostly pictures
MAX_TEXT = 2_000_000  # characters of Markdown or LaTeX
MAX_NESTING = 50
MAX_EXPANSION = 200_000  # tokens that macros may add to one formula, and ten times that to a note
MAX_TERMS = 20_000  # symbols on one side of an equation, or entries along one axis
MAX_NODES = 100_000  # of one claim, with its definitions written out
MAX_ENTRIES = 4_000_000  # of one intermediate array
MAX_EXPONENT = 10_000
MAX_ORDER = 4  # of a derivative
MAX_PARAMETERS = 40  # of a loss whose optimum a claim is about


class Unreadable(Exception):
    """One formula is outside what the checker understands, so its claim is unchecked."""


class TooCostly(Unreadable):
    """One formula is past a limit, under whatever reading."""


class OverLimit(SymgdError):
    """The note is past a limit, and is refused as a whole."""

    def __init__(self, line: int, what: str):
        super().__init__(what)
        self.line = line
