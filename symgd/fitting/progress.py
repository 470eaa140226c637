"""A progress bar for a fit that takes a while, where someone is there to see it."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import Any

from symgd.descent.loop import Iterate
from symgd.descent.settings import Settings

_PATIENCE = 1.0  # seconds before the bar appears
_REDRAW = 0.1


class Progress:
    def __init__(self, settings: Settings, sign: int):
        self._settings, self._sign = settings, sign
        self._bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def watch(self, rule: Iterator[Iterate]) -> Iterator[Iterate]:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return self._shown(rule) if is_watched else rule

    def _shown(self, rule: Iterator[Iterate]) -> Iterator[Iterate]:
        due, epoch = time.monotonic() + _PATIENCE, -1
        for iterate in rule:
            epoch += iterate[2]
            if time.monotonic() > due:
                self._draw(epoch, self._sign * iterate[1])
                due = time.monotonic() + _REDRAW
            yield iterate

    def _draw(self, epoch: int, loss: float) -> None:
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            # Rich's notebook display needs ipywidgets; its terminal codes work there without.
            console = Console(stderr=True, force_jupyter=False, force_terminal=True)
            columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
            self._bar = progress.Progress(
                *columns,
                console=console,
                transient=True,
                auto_refresh=False,
                # Rich would send what a callback prints to the bar's stream.
                redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
            )
            total = self._settings.epochs if self._settings.has_fixed_epochs else None
            self._task = self._bar.add_task("", total=total)
            self._bar.start()
        description = f"epoch {epoch:,}, loss {loss:.6g}"
        self._bar.update(self._task, completed=epoch, description=description, refresh=True)
