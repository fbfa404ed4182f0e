"""The LogDet step among diagonal matrices, which has no closed form."""

import math

from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import Floats


@inline
def diagonal_step(margin: float, most: float, softness: float, scale: Floats) -> float:
    """Take the step to a goal, or the hinge's, among diagonal matrices. Return its minimum.

    `scale` holds e = (Lp)² - (Lq)², and gets the factors on L. The multiplier g <= `most` solves

        Σ e/(1 + g·e) + margin = g·softness.

    The hinge has no softness, and the squared loss has 1/η.
    """
    low = 0.0
    high = most
    for k in range(len(scale)):
        if scale[k] < 0:  # a weight becomes infinite at g = -1/e
            high = min(high, (1e-14 - 1) / scale[k])

    g = high
    for _ in range(200):  # Newton's method, within a bracket
        value = margin - g * softness
        slope = softness
        for k in range(len(scale)):
            term = scale[k] / (1 + g * scale[k])
            value += term
            slope += term * term
        if value >= 0:
            low = g
        else:
            high = g
        if high - low <= 1e-13 * high or abs(value) <= 1e-15 * g * slope:
            break
        newton = g + value / slope
        # Next to the pole Newton's step only doubles the gap, so halve the bracket there.
        is_safe = low < newton < high and g * g * slope < 1e3
        g = newton if is_safe else 0.5 * (low + high)

    minimum = g * margin - 0.5 * g * g * softness
    for k in range(len(scale)):
        minimum += math.log1p(g * scale[k])
        scale[k] = 1 / math.sqrt(1 + g * scale[k])
    return minimum
