"""What the compiler remembers from one kernel does not reach another."""

import numba
import numpy as np
import pytest

from driftbatch_kernels.compile.jit import inline


@inline
def _rounding(x):
    """Exactly 0 if the compiler may reorder sums."""
    return (x + 1e16) - 1e16 - x


@inline
def _through_a_step(x):
    return _rounding(x)


@pytest.mark.slow
def test_a_users_fastmath_does_not_reach_their_next_kernel():
    def own(x):
        return _through_a_step(x)

    numba.njit(fastmath=True)(own)(0.3)
    assert numba.njit(own)(0.3) == own(np.float64(0.3)) == -0.3
