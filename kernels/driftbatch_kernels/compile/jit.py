"""The one compile policy.

There is no `fastmath`: LLVM may neither reorder sums nor assume that NaN is absent, so a result
is fixed by the source, and fused multiply-adds are written out as `fma`. There is no reference
counting either, so compiled code cannot allocate; its Python caller passes all arrays in.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import numba
from numba.extending import overload

from driftbatch_kernels.compile.cache import KernelCache
from driftbatch_kernels.compile.compiler import (
    KernelCompiler,
    LongKernelCompiler,
    SharedStepCompiler,
    StepCompiler,
    WideKernelCompiler,
)

Function = TypeVar("Function", bound=Callable[..., Any])
#: A switch that is settled at compile time: only one side of `if flag is not None` is compiled.
Flag = Literal[True] | None

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile an entry point on first use. It releases the GIL and is cached on disk."""
    return _entry(function, KernelCompiler)


def long_kernel(function: Function) -> Function:
    """As `kernel`, with one round of optimisation, for one whose vectors are all explicit."""
    return _entry(function, LongKernelCompiler)


def wide_kernel(function: Function) -> Function:
    """As `long_kernel`, without unrolling: for one whose vectors each fill several registers."""
    return _entry(function, WideKernelCompiler)


def _entry(function: Function, compiler: type) -> Function:
    dispatcher = numba.njit(nogil=True, pipeline_class=compiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Mark a step that is compiled into its callers. From Python it stays a plain function."""
    return _step(function, StepCompiler)


def called(function: Function) -> Function:
    """As `inline`, for a long step with several callers, which share one copy of its code."""
    return _step(function, SharedStepCompiler)


def _step(function: Function, compiler: type) -> Function:
    options = {"forceinline": True, **_OPTIONS}
    on_cpu = options | {"pipeline_class": compiler}
    for target, own in {"cpu": on_cpu, "generic": options}.items():  # A GPU takes the second.
        overload(function, own, strict=False, target=target)(lambda *args, **kwargs: function)
    return function
