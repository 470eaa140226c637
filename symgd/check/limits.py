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
MAX_WORK = 10_000  # on the readings of one claim, in parts of formulas that are read or evaluated
MAX_REPAIR_WORK = 30_000  # on the search for its slip
MAX_WASTE = 80_000  # on a note's unchecked claims, each time before the two above are halved
_MOST_HALVINGS = 3
# One claim's failure never stops a file. The tests narrow this, so that it hides no fault.
SURVIVED: tuple[type[Exception], ...] = (Exception,)


class Budget:
    """It counts work and not seconds, so that a verdict is the same on every machine.

    Most work goes to claims that stay unchecked, so a note with many gets less for each.
    """

    def __init__(self, is_limited: bool = False):
        self.is_limited = is_limited
        self.used = 0
        self.wasted = 0
        self._limit = MAX_WORK

    def renew(self, for_repair: bool = False) -> None:
        work = MAX_REPAIR_WORK if for_repair else MAX_WORK
        halvings = min(self.wasted // MAX_WASTE, _MOST_HALVINGS)
        self._limit = self.used + work // 2**halvings

    @property
    def is_spent(self) -> bool:
        return self.is_limited and self.used > self._limit

    @property
    def advice(self) -> str:
        if self.wasted < MAX_WASTE:
            return "this has too many readings to try. State the shapes"
        return "the search for a reading was cut short. Settle the unchecked lines above first"


class Unreadable(Exception):
    """One formula is outside what the checker understands, so its claim is unchecked."""


class TooCostly(Unreadable):
    """One formula is past a limit, under whatever reading."""


class OverLimit(SymgdError):
    """The note is past a limit, and is refused as a whole."""

    def __init__(self, line: int, what: str):
        super().__init__(what)
        self.line = line
