"""Taking a step: it is planned in the metric's journal, and then applied to the factor.

Every rule changes the inverse of the matrix by a few terms of rank one,

    A⁻¹ ← A⁻¹ + g·zzᵀ,

which multiplies the squared distance d(z) by ρ = 1/(1 + g·d(z)). The rules differ in how they
find g. The matrix is stored as its factor, A = LᵀL, so that rounding cannot make it indefinite.
"""

from typing import NamedTuple

from .._base.component import Component, part, scalar, scratch
from .._base.tuned import Tuned
from .._kernels.linalg import embed_rows, move_factor
from .._kernels.numba_ext.jit import call, inline
from .._kernels.state import DIAGONAL, FULL, JOURNAL, Floats
from .blocks import Block, defer, embed_in_block
from .state import Learning

WEIGHTS_AVERAGED: Tuned[int] = 1000  # the span of the running mean that makes weights relative


class Constraint(NamedTuple):
    """What some feedback asks of the differences p and q that `Steps` holds.

    A triplet asks for d(p) - d(q) + margin <= 0. For a pair, `margin` is the goal of d(p).
    """

    kind: int
    margin: float
    weight: float
    rate: float  # the step size
    ratio: float  # q was divided by the root of this, to ask for a margin in proportion
    cap: float  # the step on a pair that is longer than this is damped


class Steps(Component):
    """What all steps share: the usual weight, and the differences at hand."""

    weights_seen = scalar(0)
    usual_weight = scalar(1.0, low=1e-13, high=1e13)
    rate = scalar(1.0, saved=False)  # the factor that the options put on every step size

    differences = scratch(float, "candidates d")  # from the anchor: p and q, or a page's
    images = scratch(float, "candidates r")  # L times those
    growth = scratch(float, "r")  # of the logarithm of each coordinate's scale
    prior_image = scratch(float, "r")
    noise = scratch(float, "d")
    block: Block = part(Block, saved=False)


@inline
def relative_weight(steps: Steps, weight: float) -> float:
    """Enter a row's weight, and return it as a multiple of the usual one."""
    steps.weights_seen += 1
    if steps.weights_seen == 1:
        steps.usual_weight = weight
    span = min(steps.weights_seen, WEIGHTS_AVERAGED)
    steps.usual_weight += (weight - steps.usual_weight) / span
    return weight / steps.usual_weight


@inline
def embed_differences(state: Learning, start: int, stop: int) -> None:
    """Write the images of some of the differences at hand."""
    metric = state.metric
    z = state.steps.differences
    images = state.steps.images
    if state.steps.block.is_open:
        for k in range(start, stop):
            embed_in_block(state.steps.block, metric.factor, k, z[k], images[k])
    else:
        embed_rows(metric.geometry, metric.factor, z[start:stop], images[start:stop])


@inline
def planned(state: Learning) -> tuple[Floats, Floats]:
    """Return the probes and shifts of the next step: see `linalg.plan_first`."""
    entry = state.memory.behind
    return state.metric.probes[entry], state.metric.shifts[entry]


@inline
def commit(state: Learning) -> None:
    """Apply the planned step to the factor.

    Stored points take its scaling at once, as a stretch. The rest stays in the journal, in the
    points' own units, and they follow it during their next scan.
    """
    metric = state.metric
    points = state.memory
    probes, shifts = planned(state)
    move_factor(metric.geometry, metric.factor, probes, shifts)
    metric.version += 1
    if not points.count:
        return

    is_more_than_scaling = False
    for k in range(len(points.stretch)):
        if metric.geometry != DIAGONAL:
            for side in range(2):
                is_more_than_scaling |= shifts[side, k] != 0
                shifts[side, k] /= points.stretch[k]
                if metric.geometry == FULL:
                    probes[side, k] *= points.stretch[k]
        points.stretch[k] *= shifts[2, k]
    if is_more_than_scaling:
        points.behind += 1
    if points.behind >= JOURNAL:
        call(state.scan_at, (metric, state.scaler, points, state.query))


@inline
def commit_or_defer(state: Learning) -> None:
    """Do `commit`, or add the step to a block that is open. No points are stored beside one."""
    if state.steps.block.is_open:
        probes, shifts = planned(state)
        defer(state.steps.block, probes, shifts)
        state.metric.version += 1
    else:
        commit(state)
