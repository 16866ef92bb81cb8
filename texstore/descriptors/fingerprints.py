"""Notice when a user's function has changed, so that an edit never returns the old features."""

import dis
import hashlib
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from texstore.errors import UsageError


def source_text(function: Callable[..., Any]) -> str:
    """Its text or, where Python keeps none, its instructions."""
    try:
        return inspect.getsource(function)
    except OSError:
        return _instructions(inspect.unwrap(function).__code__)


def _instructions(code: Any) -> str:
    if isinstance(code, CodeType):
        return repr([code.co_code, code.co_names, *map(_instructions, code.co_consts)])
    return repr(sorted(map(repr, code)) if isinstance(code, frozenset) else code)


def surroundings(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    """The constants that it reads from outside itself, and the helpers that it calls in its own module."""
    seen.add(function)
    for name, value in sorted(_read_from_outside(function).items()):
        if _is_constant(value):
            yield f"{name} = {np.asarray(value).tolist() if isinstance(value, np.generic) else value!r}"
        elif (
            isinstance(value, FunctionType) and value.__module__ == function.__module__ and value not in seen
        ):
            yield _instructions(value.__code__)
            yield repr([default for default in value.__defaults__ or () if _is_constant(default)])
            yield from surroundings(value, seen)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, int | float | str | np.generic)


def _read_from_outside(function: FunctionType) -> dict[str, Any]:
    """Global and enclosed variables, without those that it writes to, such as a counter of calls."""
    steps = [(step.opname, step.argval) for step in _all_instructions(function.__code__)]
    names = {name for operation, name in steps if operation == "LOAD_GLOBAL"} & function.__globals__.keys()
    written = {name for operation, name in steps if operation in ("STORE_GLOBAL", "STORE_DEREF")}
    values = {name: function.__globals__[name] for name in names}
    values.update(inspect.getclosurevars(function).nonlocals)
    return {name: value for name, value in values.items() if name not in written}


def _all_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _all_instructions(inner)


def probe_digest(name: str, run: Callable[[np.ndarray], Any], margin: int) -> str:
    """A digest of what it makes of a fixed tile, as 8-bit, unit and 16-bit values."""
    tile = _probe_tile(64 + 2 * margin)
    outputs = [_output(run, image) for image in (tile, tile / 255, tile * 257, tile)]
    if outputs.pop() != outputs[0]:
        raise UsageError(
            f"The descriptor {name} gave two different results for one tile, so it cannot be cached. "
            "Seed its random numbers inside the function."
        )
    return hashlib.sha256(b"".join(outputs)).hexdigest()


def _probe_tile(side: int) -> np.ndarray:
    """Noise, ties and a flat patch."""
    noise = np.frombuffer(hashlib.shake_128(b"texstore").digest(side * side), np.uint8).reshape(side, side)
    tile = np.where(np.arange(side) < side // 2, noise, 100 + noise % 4).astype(np.float64)
    tile[-side // 4 :, : side // 4] = 100
    return tile


def _output(run: Callable[[np.ndarray], Any], image: np.ndarray) -> bytes:
    """Rounded to float32, because the last bits of NumPy's functions depend on the CPU."""
    try:
        with np.errstate(all="ignore"):
            result = run(image.copy())
            items = result if isinstance(result, list | tuple) else [result]
            values = np.concatenate([np.asarray(item, "<f4").ravel() for item in items])
    except Exception as error:  # a function need not suit every grey scale
        return type(error).__name__.encode()
    values[np.isnan(values)] = np.nan  # one bit pattern for all
    return values.tobytes()
