"""Numba kernels, kept on disk under a hash of their source."""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from platformdirs import user_cache_path

from symgd.files import write_atomically


class Kernel:
    """A module's source that defines `sweep`, and passes `CACHE` to Numba's `cache` option."""

    def __init__(self, source: str):
        self._source = source
        name = f"symgd_kernel_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
        folder = os.environ.get("SYMGD_CACHE_DIR") or user_cache_path("symgd")
        self._path = Path(os.path.expanduser(folder)).absolute() / f"{name}.py"
        self._module = self._executed(is_kept=self._store())

    def sweep(self, *arguments: Any) -> None:
        module = self._module
        try:
            module.sweep(*arguments)
        except Exception:
            # Numba reads and writes its cache before it runs anything, so a retry is safe.
            # A damaged file can raise any error. One with another cause will come again.
            if not module.CACHE:
                raise
            self._discard(Path(module.sweep.stats.cache_path))
            self._module = self._executed(is_kept=False)
            self._module.sweep(*arguments)

    def _store(self) -> bool:
        path, content = self._path, self._source.encode()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
            # Numba drops its compiled copy when the file's time changes, so write only if need be.
            if not path.exists() or path.read_bytes() != content:
                write_atomically(path, content)
        except (OSError, ValueError):
            return False
        return True

    def _discard(self, compiled: Path) -> None:
        for file in compiled.glob(f"{self._path.stem}.*"):
            with suppress(OSError):
                file.unlink()

    def _executed(self, is_kept: bool) -> Any:
        module = ModuleType(self._path.stem)
        is_compiled = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
        vars(module).update(CACHE=is_kept and is_compiled, __file__=str(self._path))
        sys.modules[module.__name__] = module  # where Numba looks when it reloads a kernel
        exec(compile(self._source, self._path, "exec"), vars(module))
        if not is_compiled:
            vars(module)["prefetch"] = lambda address: None  # an intrinsic has no Python form
        return module


@cache
def loaded(source: str) -> Kernel:
    return Kernel(source)
