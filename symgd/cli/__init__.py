"""The `symgd` command. Exit 0 is success, 1 a wrong derivation or a failed fit, 2 bad input."""

from __future__ import annotations

import gc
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
        app(arguments, prog_name="symgd")
    except SymgdError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, DivergenceError) else 2)
