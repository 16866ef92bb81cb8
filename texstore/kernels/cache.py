"""Compiled kernels on disk, each in a file that is named by all that it was compiled from and for.

Numba's own files are numbered through an index that nothing locks, so processes that save at once can leave
one signature's code under another's number. Numba also overlooks helpers and constants from other files.
"""

import hashlib
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest()[:32].encode()


_FOLDER = Path(__file__).parent
_SHARED = (
    _digest(b"".join(path.read_bytes() for path in sorted(_FOLDER.glob("*.py")))),
    (numba.__version__, llvmlite.__version__, sys.implementation.cache_tag),
    bool(numba.config.BOUNDSCHECK),  # type: ignore[attr-defined]
)


class KernelCache(FunctionCache):
    """Numba's cache of one function, in the folder that Numba chooses, with files of our own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        home = function.__globals__
        edition = repr([_SHARED, home["__name__"], function.__qualname__, *_makings(home, set())])
        self._cache_file: Any = _Files(Path(self.cache_path), function.__name__, edition)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all its compiler and start its runtime. A saved kernel uses neither."""
        return self._load_overload(sig, target_context)  # type: ignore[attr-defined]

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # the disk is full or read-only, and the kernel runs anyway
            super().save_overload(sig, data)


class _Files:
    """Numba's `key` is a signature, the CPU with its features, and a digest of the bytecode."""

    def __init__(self, folder: Path, name: str, edition: str) -> None:
        self._folder, self._name, self._edition = folder, name, edition

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            path = self._path(key)
            seal, _, body = path.read_bytes().partition(b"\n")
            if seal == _digest(path.name.encode() + body):  # or it is torn, and is compiled and saved again
                saved_key, compiled = pickle.loads(body)
                return compiled if saved_key == key else None
        return None

    def save(self, key: Any, compiled: Any) -> None:
        path, body = self._path(key), dumps((key, compiled))
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            (draft := Path(scratch, path.name)).write_bytes(_digest(path.name.encode() + body) + b"\n" + body)
            draft.replace(path)

    def _path(self, key: Any) -> Path:
        signature, *target = key
        about = repr([self._edition, [str(kind) for kind in signature], target])
        return self._folder / f"{self._name}-{_digest(about.encode()).decode()}.kernel"


def _makings(module: dict[str, Any], seen: set[str]) -> Iterator[object]:
    """A module's source and constants, and those of the modules of its package that it takes code from."""
    path = Path(module["__file__"])
    if module["__name__"] in seen or path.parent == _FOLDER:
        return
    seen.add(module["__name__"])
    yield _digest(path.read_bytes())
    for name, value in module.items():
        value = getattr(value, "py_func", value) if callable(value) else value
        if _is_constant(value) and not name.startswith("__"):
            yield name, _digest(pickle.dumps(value)) if isinstance(value, np.ndarray) else value
        elif isinstance(value, FunctionType | ModuleType):
            other = value.__globals__ if isinstance(value, FunctionType) else vars(value)
            if other["__name__"].partition(".")[0] == module["__name__"].partition(".")[0]:
                yield from _makings(other, seen)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | np.generic | np.ndarray)
