"""The `symgd` command. Exit 0 is success, 1 a wrong derivation or a failed fit, 2 bad input."""

from __future__ import annotations

import gc
import os
import sys

from symgd.errors import DivergenceError, SymgdError


def main(arguments: list[str] | None = None) -> None:
    # Importing SymPy makes objects by the thousand and no garbage, so collect less often.
    gc.set_threshold(100_000)
    from symgd.cli.commands import app

    for stream in (sys.stdout, sys.stderr):
        # Derivations are full of ∂ and Σ, which a pipe on Windows cannot take by default.
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        try:
            # Click would expand a*x as a file pattern.
            app(arguments, prog_name="symgd", windows_expand_args=False)
        finally:
            sys.stdout.flush()
    except SymgdError as error:
        _fail(str(error), 1 if isinstance(error, DivergenceError) else 2)
    except MemoryError:
        _fail("Out of memory. Use fewer rows or columns, or merge the rare levels of a category.")
    except OSError as error:
        if error.filename is None:
            # Python would fail again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"Cannot use {error.filename or 'standard output'}: {error.strerror or error}.")


def _fail(message: str, status: int = 2) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
