"""Batch ITML's sweeps of Bregman projections, with dual corrections."""

import math
from typing import Any

from .._kernels import linalg
from .._kernels.linalg import TINY, copy, dot, embed, move_factor, plan_first
from .._kernels.logdet import hinge_step
from .._kernels.numba_ext.jit import kernel
from .._kernels.state import FULL, Floats


@kernel
def sweep_pairs(factor: Floats, pairs: Any, gamma: float, duals: Floats, work: Floats) -> float:
    """Project on each pair in turn, and return the total change of the duals.

    The pairs have differences, signs (+1 if similar, else -1), and slack, which starts at the
    bounds. `work` has shape (8, d).
    """
    differences, signs, slack = pairs
    images, probes, shifts = work[0:2], work[2:4], work[4:7]
    linalg.clear(images[1])
    change, share = 0.0, 1.0 if math.isinf(gamma) else gamma / (gamma + 1)
    for c in range(len(differences)):
        embed(FULL, factor, differences[c], images[0])
        distance = dot(images[0], images[0])
        if distance < TINY:
            continue
        alpha = min(duals[c], signs[c] * share * (1 / distance - 1 / slack[c]))
        if alpha != 0:
            duals[c] -= alpha
            slack[c] = 1 / (1 / slack[c] + signs[c] * alpha / gamma)
            change += abs(alpha)
            plan_first(FULL, images, images, 1 / (1 - signs[c] * alpha * distance), probes, shifts)
            move_factor(FULL, factor, probes, shifts)
    return change


@kernel
def sweep_triplets(
    factor: Floats, differences: Floats, margin: float, limit: float, duals: Floats, work: Floats
) -> float:
    """Do the same for d(p) + margin <= d(q), with each dual in [0, limit].

    Giving back a part of a dual is the step on the reversed constraint.
    """
    images, probes, shifts, spare = work[0:2], work[2:4], work[4:7], work[7]
    change = 0.0
    for c in range(len(differences)):
        embed(FULL, factor, differences[c, 0], images[0])
        embed(FULL, factor, differences[c, 1], images[1])
        a, b = dot(images[0], images[0]), dot(images[1], images[1])
        sign, room = 1.0, limit - duals[c]
        if a - b + margin < 0:
            sign, room, a, b = -1.0, duals[c], b, a
            copy(images[0], spare)
            copy(images[1], images[0])
            copy(spare, images[1])
        if room > 0 and a - b + sign * margin > 0:
            area = linalg.gram(images[0], images[1])
            rho_p, rho_q, _, theta = hinge_step(a, b, area, sign * margin, room)
            duals[c] += sign * theta
            change += theta
            plan_first(FULL, images, images, rho_p, probes, shifts)
            linalg.plan_second(FULL, images[1], rho_q, probes, shifts)
            move_factor(FULL, factor, probes, shifts)
    return change
