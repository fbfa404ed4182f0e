"""DRIFT's recent constraints, and the compiled rounds that buffer them and step on them."""

from ...._base.component import array, rows_field, scalar
from ...._encoder.scaler import is_absent
from ...._kernels import state as codes
from ...._kernels.linalg import TINY, clear, copy, dot, embed, same_row
from ...._kernels.numba_ext.jit import inline
from ...._kernels.random import uniform
from ...._kernels.state import DISSIMILAR, EXACT, LOW_RANK, MINED, SIMILAR, TRIPLET, Floats, State
from ..base import UpdateRule
from ..feedback.choice import Step, stepper
from ..feedback.pairs import match_level
from ..steps import Constraint, commit_mined, plan_hinge
from .gaussians import Gaussians, best_alpha, disturb, disturb_within


class Buffer(UpdateRule):
    """A ring of constraints. Those whose target neighbours are equal have one *instance*."""

    count = scalar(0)
    next_slot = scalar(0)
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
    differences = array(float, "buffered 2 d", fill=0)  # in the user's units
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
def gaussians_of(buffer: Buffer) -> Gaussians:
    """Return the Gaussians as of the last refresh."""
    return Gaussians(buffer.eigenvalues, buffer.eigenvectors, buffer.variance, buffer.kl_weight)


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
    buffer.alphas[slot] = best_alpha(gaussians_of(buffer), others, slack, limit)
    if buffer.alphas[slot] > 0:
        for other in range(buffer.count):
            if buffer.instances[other] == buffer.instances[slot]:
                buffer.dual_sums[other] = others + buffer.alphas[slot]


@inline
def _buffered(state: State, buffer: Buffer, c: Constraint, positive: Floats, p: int, q: int) -> int:
    """Buffer a constraint on two of the differences at hand, and set its Gaussian."""
    z, images = state.steps.differences, state.steps.images
    slot = remember(buffer, c, positive, z[p], z[q], state.scaler.inverse_scale)
    if state.steps.adaptive and buffer.instances[slot] >= 0:
        slack = dot(images[q], images[q]) - dot(images[p], images[p]) - c.margin
        first_alpha_step(buffer, slot, slack / buffer.distance_unit)
    return slot


@inline
def _disturb(state: State, buffer: Buffer, slot: int, z: Floats, image: Floats) -> None:
    """Draw the target neighbour in a difference from its Gaussian, and embed that anew."""
    metric, noise, dual_sum = state.metric, state.steps.noise, buffer.dual_sums[slot]
    if metric.geometry == LOW_RANK:
        disturb_within(gaussians_of(buffer), dual_sum, state.random, noise, image)
    else:
        disturb(gaussians_of(buffer), dual_sum, state.random, noise)
    for k in range(len(noise)):
        z[k] -= 0.0 if is_absent(state.scaler, k) else noise[k] * buffer.deviations[k]
    embed(metric.geometry, metric.factor, z, image)


@inline
def _finish(state: State, buffer: Buffer) -> int:
    buffer.rounds += 1
    due = codes.REFRESH if buffer.since_refresh >= buffer.refresh_every else 0
    return due if state.steps.adaptive else due | codes.PROJECT


@inline
def mined_round(state: State, buffer: Buffer, c: Constraint, positive: Floats) -> int:
    """Buffer a mined triplet, and step on it and on a drawn one.

    The step is the hinge's gradient, preconditioned by the matrix and taken implicitly.
    """
    metric, steps, scale = state.metric, state.steps, state.scaler.inverse_scale
    z, images, slot = steps.differences, steps.images, _buffered(state, buffer, c, positive, 0, 1)
    for _ in range(2 * steps.adaptive):
        if buffer.kinds[slot] == MINED:
            stored = buffer.differences[slot]
            for k in range(len(scale)):
                z[0, k], z[1, k] = stored[0, k] * scale[k], stored[1, k] * scale[k]
            _disturb(state, buffer, slot, z[0], images[0])
            embed(metric.geometry, metric.factor, z[1], images[1])
            a, b, minimum = dot(images[0], images[0]), dot(images[1], images[1]), 0.0
            moves = a > max(b, TINY)
            if moves:
                eta = buffer.weights[slot] * buffer.rates[slot] / a
                minimum = plan_hinge(state, 0.0, eta)
            commit_mined(state, stored, moves, minimum)
        clear(steps.growth)
        slot = int(uniform(state.random) * buffer.count)
    return _finish(state, buffer)


@inline
def _ignore(state: State, buffer: Buffer, c: Constraint, z: Floats, step: Step) -> None:
    """DRIFT keeps no ledger."""


_take_steps = stepper(_ignore)


@inline
def given_round(state: State, buffer: Buffer, c: Constraint, shown: Floats) -> int:
    """Buffer each good candidate against the first other, and step with the good ones disturbed."""
    steps, feedback = state.steps, state.feedback
    other = 0
    while other < feedback.count and feedback.is_good[other]:
        other += 1
    for k in range(len(shown) if c.weight else 0):
        kind, margin, p, q = TRIPLET, c.margin, k, min(other, feedback.count - 1)
        if len(shown) == 1 and not (c.kind == codes.CHOICE and feedback.is_good[0]):
            # It is a triplet with one side zero, or with a stored pair that is no target.
            kind = DISSIMILAR if c.kind == codes.CHOICE else c.kind
            grows = kind == DISSIMILAR or (kind == EXACT and feedback.distances[0] < margin)
            margin, p, q = (margin, 1, 0) if grows else (-margin, 0, 1)
        elif not feedback.is_good[k]:
            continue
        weight = c.weight * c.margin**2 if steps.adaptive and c.kind == SIMILAR else c.weight
        triplet = Constraint(kind, margin, weight, c.rate, 1.0, 0.0)
        slot = _buffered(state, buffer, triplet, shown[k], p, q)
        if steps.adaptive and buffer.instances[slot] >= 0:
            _disturb(state, buffer, slot, steps.differences[k], steps.images[k])
    if steps.adaptive:
        _take_steps(state, buffer, c)
        match_level(state)
    return _finish(state, buffer)
