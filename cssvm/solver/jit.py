"""How the solver's loops are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

SOLVER_FILES = sorted(Path(__file__).parent.glob("*.py"))
SOLVER_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, SOLVER_FILES))).hexdigest()[:12]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, releasing the GIL so that plain threads share the work."""
    # numba checks only a function's own file for changes, and so would miss a changed helper or
    # constant in another. It names its cache files after the function.
    function.__qualname__ += f"_{SOLVER_DIGEST}"
    try:
        return njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        # A read-only install with no home has nowhere to cache, so each process compiles.
        return njit(nogil=True, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into its callers, which keeps its vectors in registers."""
    return njit(forceinline=True, no_cpython_wrapper=True, error_model="numpy")(function)
