"""How every Numba function of the package is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on its first call, to run without the GIL, and keep the result on disk.

    Numba's own threads abort in forked processes, which Spark's Python workers are, so callers use ordinary ones.
    """
    try:
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:
        # No private folder is writable, as on many executors. The cache is a pickle, so a shared temporary folder
        # would be unsafe: compile once per process instead. Spark reuses its Python workers between tasks.
        return njit(function, nogil=True, error_model="numpy")
