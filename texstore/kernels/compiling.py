"""How kernels are compiled and cached, and the few helpers that keep their loops vectorised."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

Array = np.ndarray
Steps = tuple[int, ...]  # a tuple's length is known when compiling, so loops over it unroll

# No fastmath: a shared cache needs the same bits on every CPU. Kernels allocate nothing, and
# leaving out Numba's reference counting makes them much quicker to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def _edition() -> str:
    """A digest of what Numba's cache overlooks: helpers in other files, and bounds checking."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + b"checked" * bool(numba.config.BOUNDSCHECK)).hexdigest()[:12]


_EDITION = _edition()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on first use, to run without the GIL, and keep it on disk where that is possible."""
    function.__qualname__ += f"_{_EDITION}"  # cache files are named after the function
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no cache folder is writable
        compiled.enable_caching()
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that becomes part of the kernels that call it."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def _cast(target: Any, source: Any) -> Callable[..., Any]:
    return lambda context, builder, _, values: context.cast(builder, values[-1], source, target)


@intrinsic
def like(_: Any, plane: Any, value: Any) -> Any:
    """`value` in the type of `plane`. Numba widens all integers to 64 bits, which wastes vector lanes."""
    return plane.dtype(plane, value), _cast(plane.dtype, value)


@intrinsic
def wide(_: Any, plane: Any, value: Any) -> Any:
    """`value` in the narrowest type that holds a small sum of the elements of `plane`."""
    target = {numba.uint8: numba.int16, numba.uint16: numba.int32}.get(plane.dtype, numba.float64)
    return target(plane, value), _cast(target, value)


# An index cast to this needs no test for counting from the end, which would stop vectorisation.
u = np.uint64


@helper
def inside(plane: Array, steps: Steps) -> range:
    """The indices of `plane` from which every step stays inside it."""
    back = ahead = 0
    for step in steps:
        back = -step if -step > back else back
        ahead = step if step > ahead else ahead
    return range(back, len(plane) - ahead)
