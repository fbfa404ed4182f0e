"""ITML's step on a triplet with a margin, which mining and the plain solver take.

With p the anchor's difference from the positive, and q that from the negative, it minimises

    D(A', A) + η·[d'(p) - d'(q) + margin]₊.

That is the relative-distance constraint of Davis et al. (2007), with slack. The solution is

    A'⁻¹ = A⁻¹ + θ·(ppᵀ - qqᵀ),

where θ is the projection's multiplier, or η if that is less.
"""

import math
from typing import NamedTuple

from ..._kernels.linalg import dot, gram, plan_first, plan_scaling, plan_second
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DIAGONAL
from ..state import Learning
from ..steps import planned
from .diagonal import diagonal_step


class HingeStep(NamedTuple):
    """The step, as two of rank one."""

    rho_p: float  # the factor by which to change d(p)
    rho_q: float  # and d(q) after that
    minimum: float
    theta: float


@inline
def hinge_step(a: float, b: float, gram: float, margin: float, eta: float) -> HingeStep:
    """Solve the problem for a violated constraint.

    `a` and `b` are d(p) and d(q), and `gram` is the Gram determinant of Lp and Lq.
    """
    # The violation after a step is zero at the root of a quadratic in θ.
    violation = a - b + margin
    linear = 2 * gram - margin * (a - b)
    cross = 2 * math.sqrt(abs(margin) * gram) * math.sqrt(violation)
    if margin < 0:
        root = math.sqrt(max(linear - cross, 0.0)) * math.sqrt(linear + cross)
    else:
        root = math.hypot(linear, cross)

    if linear > 0:
        theta = min(eta, 2 * violation / (linear + root))
    elif margin * gram > 0:
        theta = min(eta, (root - linear) / (2 * margin * gram))
    else:  # no matrix meets the constraint
        theta = eta

    # That of A'⁻¹·A. Rounding can put a near-projection on the pole where it vanishes.
    determinant = max(1 + theta * (a - b) - theta * theta * gram, 1e-14 * (1 + theta * a))
    minimum = math.log(determinant) + theta * margin
    return HingeStep(1 / (1 + theta * a), (1 + theta * a) / determinant, minimum, theta)


@inline
def plan_hinge(state: Learning, margin: float, eta: float) -> float:
    """Plan the step on the first two differences, which violate the margin. Return its minimum."""
    geometry = state.metric.geometry
    differences = state.steps.differences
    images = state.steps.images
    p, q = images[0], images[1]
    probes, shifts = planned(state)
    if geometry == DIAGONAL:
        plan_scaling(1.0, probes, shifts)
        for k in range(len(p)):
            shifts[2, k] = p[k] * p[k] - q[k] * q[k]
        return diagonal_step(margin, eta, 0.0, shifts[2])
    step = hinge_step(dot(p, p), dot(q, q), gram(p, q), margin, eta)
    plan_first(geometry, differences, images, step.rho_p, probes, shifts)
    plan_second(geometry, differences[1], step.rho_q, probes, shifts)
    return step.minimum
