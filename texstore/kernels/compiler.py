"""How kernels are compiled."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending
from numba.core.codegen import get_host_cpu_features

from texstore.kernels.cache import KernelCache

Array = np.ndarray
Steps = tuple[int, ...]  # a tuple's length is known when compiling, so loops over it unroll

# No fastmath: a shared cache needs the same bits on every CPU. Kernels allocate nothing, and
# leaving out Numba's reference counting makes them much quicker to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
# For the kernels that keep so many vectors that each must be one register. No result depends on it.
REGISTER_BYTES = 64 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 32


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on first use, to run without the GIL, and keep it on disk where that is possible."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no cache folder is writable
        compiled._cache = KernelCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that becomes part of the kernels that call it."""
    return extending.register_jitable(forceinline=True, **_OPTIONS)(function)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that writes LLVM instructions for the types, and the constants, that it is called with."""
    return extending.intrinsic(prefer_literal=True)(function)


# An index cast to this needs no test for counting from the end.
u = np.uint64


@helper
def inside(plane: Array, steps: Steps) -> tuple[int, int]:
    """The start and stop of the indices from which every step stays inside the plane."""
    back = ahead = 0
    for step in steps:
        back = -step if -step > back else back
        ahead = step if step > ahead else ahead
    return back, len(plane) - ahead
