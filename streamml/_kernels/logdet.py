"""The LogDet steps, as scalar formulas. docs/algorithms.md derives them."""

import math

from .numba_ext.jit import inline
from .state import DISSIMILAR, SIMILAR, Floats


@inline
def pair_error(kind: int, distance: float, goal: float) -> float:
    """Return the part of distance - goal that the loss squares."""
    error = distance - goal
    if (kind == SIMILAR and error < 0) or (kind == DISSIMILAR and error > 0):
        return 0.0
    return error


@inline
def pair_step(distance: float, goal: float, eta: float) -> tuple[float, float]:
    """Minimise D(A', A) + eta/2 (d' - goal)^2. Return d'/d and the minimum.

    Each branch of the root is free of cancellation; the textbook formula is not.
    """
    b = 1 - eta * goal * distance
    r = math.hypot(b, 2 * math.sqrt(eta) * distance)
    rho = 2 / (b + r) if b >= 0 else (r - b) / (2 * eta * distance * distance)
    error = rho * distance - goal
    return rho, rho - 1 - math.log(rho) + 0.5 * eta * error * error


@inline
def hinge_step(
    a: float, b: float, gram: float, margin: float, eta: float
) -> tuple[float, float, float, float]:
    """Minimise D(A', A) + eta [d'(p) - d'(q) + margin]+, for a violated constraint.

    `a` and `b` are d(p) and d(q), and `gram` is the Gram determinant of Lp and Lq. Return the
    factor by which to change d(p), the factor by which to change d(q) after that, the minimum,
    and the multiplier of pp' - qq' that the step adds to the inverse.
    """
    violation = a - b + margin
    linear = 2 * gram - margin * (a - b)
    cross = 2 * math.sqrt(abs(margin) * gram) * math.sqrt(violation)
    root = math.hypot(linear, cross)
    if margin < 0:
        root = math.sqrt(max(linear - cross, 0.0)) * math.sqrt(linear + cross)
    theta = eta
    if linear > 0:
        theta = min(eta, 2 * violation / (linear + root))
    elif margin * gram > 0:
        theta = min(eta, (root - linear) / (2 * margin * gram))
    # Rounding can put a near-projection on the pole where the determinant vanishes.
    determinant = max(1 + theta * (a - b) - theta * theta * gram, 1e-14 * (1 + theta * a))
    move = math.log(determinant) + theta * margin
    return 1 / (1 + theta * a), (1 + theta * a) / determinant, move, theta


@inline
def diagonal_step(margin: float, most: float, softness: float, scale: Floats) -> float:
    """Take either step above among diagonal matrices; return the minimum.

    `scale` holds e = (Lp)^2 - (Lq)^2, and gets the factors on L. The multiplier g <= `most` solves
    sum(e / (1 + g e)) + margin = g * softness. The hinge has softness 0; the squared loss 1/eta.
    """
    low, high = 0.0, most
    for k in range(len(scale)):
        if scale[k] < 0:
            high = min(high, (1e-14 - 1) / scale[k])
    g = high
    for _ in range(200):
        value, slope = margin - g * softness, softness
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
        g = newton if low < newton < high and g * g * slope < 1e3 else 0.5 * (low + high)
    move = g * margin - 0.5 * g * g * softness
    for k in range(len(scale)):
        move += math.log1p(g * scale[k])
        scale[k] = 1 / math.sqrt(1 + g * scale[k])
    return move
