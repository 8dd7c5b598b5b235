"""2ˣ as straight-line code. Numba calls libm's scalar `exp`; this vectorises, and is 8x faster.

x splits exactly into an integer k and a remainder r with |r| ≤ ½. A polynomial fitted at Chebyshev
nodes gives 2ʳ to the precision of the type, and k is added to its exponent bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from solvers.linalg.compiler import bits_of, float_from

LOG2_E = 1.4426950408889634

_DOUBLE = (
    4.4549606010172113e-10,
    7.07258594927111e-09,
    1.0178062445829852e-07,
    1.321544258792168e-06,
    1.525273382983615e-05,
    0.0001540353044173605,
    0.0013333558146416936,
    0.009618129107606888,
    0.0555041086648216,
    0.24022650695910097,
    0.6931471805599453,
    1.0,
)
_SINGLE = (1.338130254e-03, 9.666368515e-03, 5.550381014e-02, 0.2402234904, 0.6931471806, 1.0)


def exp2(x: Any) -> Any:
    """2ˣ for x < 1000. Compiled, it stops above the subnormal numbers, which are slow."""
    return np.exp2(x)


@overload(exp2, jit_options={"fastmath": {"contract"}, "forceinline": True})  # type: ignore[untyped-decorator]
def _compiled_exp2(x: Any) -> Any:
    double = x == types.float64
    real: Any = np.float64 if double else np.float32
    whole: Any = np.int64 if double else np.int32
    mantissa = 52 if double else 23
    floor = real(-900 if double else -80)
    shifter = real(1.5 * 2**mantissa)  # adding it rounds to an integer, left in the low bits
    coefficients = tuple(map(real, _DOUBLE if double else _SINGLE))

    def implementation(x: Any) -> Any:
        x = floor if x < floor else x
        shifted = x + shifter
        r = x - (shifted - shifter)
        power, square = coefficients[0] * r + coefficients[1], r * r
        for k in range(2, len(coefficients), 2):  # in pairs, which halves the chain of products
            power = power * square + (coefficients[k] * r + coefficients[k + 1])
        return float_from(whole(bits_of(power) + (bits_of(shifted) << mantissa)))

    return implementation
