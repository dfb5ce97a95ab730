"""NumPy's own normal draws, to the last bit, at nearly three times the speed. Loads numba.

SFC64 is stepped in registers, and the ziggurat's first test is taken with the sign folded into its
tables. The one draw in a hundred that fails that test is left to the generator itself.
"""

import numpy as np
from numba.np.random._constants import ki_double, wi_double

from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.sampling.streams import RandomStream

_LAYER_WIDTHS = np.concatenate([wi_double, -wi_double])
_ACCEPTANCE_THRESHOLDS = np.concatenate([ki_double, ki_double]).astype(np.int64)
_LAYER_MASK = np.uint64(511)
_MANTISSA_MASK = np.uint64(2**52 - 1)
_ONE = np.uint64(1)


def fill_normal(out: Floats, stream: RandomStream, sd: float) -> None:
    """Fill `out` with `sd` times the draws that `stream.generator.standard_normal` would give."""
    state = stream.state
    a = state[0]
    b = state[1]
    c = state[2]
    counter = state[3]
    for i in range(len(out)):
        word = a + b + counter
        layer = word & _LAYER_MASK
        mantissa = np.int64((word >> np.uint64(9)) & _MANTISSA_MASK)
        if mantissa < _ACCEPTANCE_THRESHOLDS[layer]:
            out[i] = sd * (mantissa * _LAYER_WIDTHS[layer])
            a = b ^ (b >> np.uint64(11))
            b = c + (c << np.uint64(3))
            c = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
            counter += _ONE
        else:
            state[0] = a
            state[1] = b
            state[2] = c
            state[3] = counter
            out[i] = sd * stream.generator.standard_normal()
            a = state[0]
            b = state[1]
            c = state[2]
            counter = state[3]
    state[0] = a
    state[1] = b
    state[2] = c
    state[3] = counter
