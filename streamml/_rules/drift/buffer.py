"""DRIFT's recent constraints, and the Gaussians of their target neighbours."""

from ..._base.component import Component, array, scalar
from ..._kernels.linalg import copy, same_row
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DISSIMILAR, EXACT, MINED, Floats
from ..._metric.scaler import rows_field
from ..steps import Constraint
from .disturbance import best_alpha


class Buffer(Component):
    """A ring of constraints. Those whose target neighbours are equal have one *instance*."""

    count = scalar(0)
    next_slot = scalar(0)
    constraints_seen = scalar(0)
    instances_seen = scalar(0)
    since_refresh = scalar(0)
    kinds = array(int, "buffered", high=MINED)
    instances = array(int, "buffered", low=-1)  # -1 if there is no target neighbour
    margins = array(float, "buffered")
    weights = array(float, "buffered", low=0)
    ratios = array(float, "buffered", low=0)
    rates = array(float, "buffered", low=0)
    alphas = array(float, "buffered", low=0, edited=True)
    dual_sums = array(float, "buffered", low=0, edited=True)
    differences = array(float, "buffered 2 d")  # in the user's units
    positives = rows_field("buffered d")  # the target neighbours
    # The prior Gaussian, and the matrix at the last refresh, in units of the deviations.
    variance = scalar(0.0, low=0)
    kl_weight = scalar(1.0, low=1e-12)
    distance_unit = scalar(1.0, low=1e-300)
    deviations = array(float, "d", low=0, edited=True)
    eigenvalues = array(float, "eigenvalues", low=0, edited=True)
    eigenvectors = array(float, "eigenvectors d", edited=True)  # none, if it is diagonal
    refresh_every = scalar(0, saved=False)
    loss_weight = scalar(0.0, saved=False)


@inline
def remember(
    buffer: Buffer, c: Constraint, positive: Floats, p: Floats, q: Floats, inverse_scale: Floats
) -> int:
    """Buffer d(p) - d(q) + margin <= 0 in place of the oldest constraint, and return its slot.

    A target equal to a buffered one is the same instance, and has its dual sum. Dissimilar pairs
    and exact distances have no target neighbour.
    """
    instance, dual_sum = -1, 0.0
    if c.kind != DISSIMILAR and c.kind != EXACT:
        for slot in range(buffer.count):
            if buffer.instances[slot] >= 0 and same_row(buffer.positives[slot], positive):
                instance, dual_sum = buffer.instances[slot], buffer.dual_sums[slot]
                break
        if instance < 0:
            instance = buffer.instances_seen
            buffer.instances_seen += 1
    slot = buffer.next_slot
    buffer.next_slot = (slot + 1) % len(buffer.kinds)
    buffer.since_refresh += 1
    buffer.count = min(buffer.count + 1, len(buffer.kinds))
    buffer.kinds[slot], buffer.instances[slot] = c.kind, instance
    buffer.dual_sums[slot], buffer.alphas[slot] = dual_sum, 0.0
    buffer.margins[slot], buffer.weights[slot] = c.margin, c.weight
    buffer.rates[slot], buffer.ratios[slot] = c.rate, c.ratio
    copy(positive, buffer.positives[slot])
    for k in range(len(inverse_scale)):
        buffer.differences[slot, 0, k] = p[k] / inverse_scale[k]
        buffer.differences[slot, 1, k] = q[k] / inverse_scale[k]
    return slot


@inline
def first_alpha_step(buffer: Buffer, slot: int, slack: float) -> None:
    """Set a new constraint's alpha, and with it its instance's Gaussian, before any draw."""
    limit, others = buffer.weights[slot] * buffer.loss_weight, buffer.dual_sums[slot]
    buffer.alphas[slot] = best_alpha(
        buffer.eigenvalues, others, buffer.variance, buffer.kl_weight, slack, limit
    )
    if buffer.alphas[slot] > 0:
        for other in range(buffer.count):
            if buffer.instances[other] == buffer.instances[slot]:
                buffer.dual_sums[other] = others + buffer.alphas[slot]
