"""SplitMix64 random numbers, whose whole state is one integer that is easy to save."""

import math

import numpy as np
from numpy.typing import NDArray

from .numba_ext.jit import inline, kernel
from .state import Floats, Ints

Random = NDArray[np.uint64]


def seeded(seed: int) -> Random:
    """Make the state for a seed."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64)


@inline
def uniform(random: Random) -> float:
    """Draw from [0, 1)."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = bits ^ (bits >> np.uint64(31))
    return (bits >> np.uint64(11)) * 2.0**-53  # a float holds the upper 53 bits exactly


@kernel
def _fill_integers(random: Random, stop: int, out: Ints) -> None:
    for i in range(len(out)):
        out[i] = int(uniform(random) * stop)


def integers(random: Random, stop: int, count: int) -> Ints:
    """Draw `count` integers below `stop`."""
    out = np.empty(count, np.int64)
    _fill_integers(random, stop, out)
    return out


@inline
def fill_normal(random: Random, out: Floats) -> None:
    """Fill `out` with standard normal values, by the polar method.

    It draws points in a square, and turns each that lies in the unit disc into two values.
    """
    filled = 0
    while filled < len(out):
        u = 2 * uniform(random) - 1
        v = 2 * uniform(random) - 1
        squared_radius = u * u + v * v
        if 0 < squared_radius < 1:
            scale = math.sqrt(-2 * math.log(squared_radius) / squared_radius)
            out[filled] = u * scale
            if filled + 1 < len(out):
                out[filled + 1] = v * scale
            filled += 2
