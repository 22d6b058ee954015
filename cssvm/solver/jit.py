"""How the solver's loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, releasing the GIL so that plain threads share the work."""
    try:
        return njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        # A read-only install with no home has nowhere to cache, so each process compiles.
        return njit(nogil=True, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into its callers, which keeps its vectors in registers."""
    return njit(forceinline=True, no_cpython_wrapper=True, error_model="numpy")(function)
