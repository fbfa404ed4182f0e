"""Standardising, embedding, and steps on the factor L."""

import math

from .jit import kernel, part
from .lanes import LANES, load, multiply_add, splat, total
from .state import ABSENT_AFTER, DIAGONAL, LOW_RANK, Floats, Metric

TINY = 1e-280  # a squared length below this has no direction that can be trusted


@part
def dot(a: Floats, b: Floats) -> float:
    """Return a . b, summed in an order that does not depend on the compiler."""
    n, k = len(a), 0
    s0 = s1 = s2 = s3 = 0.0
    if n >= LANES:
        sums = splat(0.0)
        while k + LANES <= n:
            sums = multiply_add(load(a, k), load(b, k), sums)
            k += LANES
        s0 = total(sums)
    a, b = a[k:], b[k:]
    for i in range(len(a) // 4):
        s0 += a[4 * i] * b[4 * i]
        s1 += a[4 * i + 1] * b[4 * i + 1]
        s2 += a[4 * i + 2] * b[4 * i + 2]
        s3 += a[4 * i + 3] * b[4 * i + 3]
    for i in range(len(a) // 4 * 4, len(a)):
        s0 += a[i] * b[i]
    return (s0 + s1) + (s2 + s3)


@part
def rounding_floor(point: Floats) -> float:
    """Return the squared distance from `point` that rounding in the window could account for."""
    return 1e-24 * dot(point, point) + 1e-250


@part
def copy(source: Floats, out: Floats) -> None:
    """Copy a vector."""
    for k in range(len(source)):
        out[k] = source[k]


@part
def clear(out: Floats) -> None:
    """Fill a vector with zeros."""
    for k in range(len(out)):
        out[k] = 0.0


@part
def same_row(a: Floats, b: Floats) -> bool:
    """Tell whether two rows have the same values and the same gaps."""
    for k in range(len(a)):
        if a[k] != b[k] and (a[k] == a[k] or b[k] == b[k]):
            return False
    return True


@part
def difference(a: Floats, b: Floats, centre: Floats, gain: Floats, out: Floats) -> None:
    """Write the standardised a - b. A missing value stands at the centre."""
    for k in range(len(centre)):
        first = a[k] if a[k] == a[k] else centre[k]
        second = b[k] if b[k] == b[k] else centre[k]
        out[k] = (first - second) * gain[k]


@kernel
def standardise(rows: Floats, centre: Floats, gain: Floats, out: Floats) -> None:
    """Write each row's standardised difference from the centre."""
    for i in range(len(rows)):
        difference(rows[i], centre, centre, gain, out[i])


@part
def embed(geometry: int, factor: Floats, z: Floats, out: Floats) -> None:
    """Write L z."""
    if geometry == DIAGONAL:
        for k in range(factor.shape[1]):
            out[k] = factor[0, k] * z[k]
    else:
        for k in range(len(factor)):
            out[k] = dot(factor[k], z)


@part
def gram(p: Floats, q: Floats) -> float:
    """Return |p|^2 |q|^2 - (p . q)^2 without cancellation."""
    a = dot(p, p)
    if a < TINY:
        return 0.0
    along, rest = dot(p, q) / a, 0.0
    for k in range(len(p)):
        across = q[k] - along * p[k]
        rest += across * across
    return a * rest


@part
def plan(
    geometry: int,
    differences: Floats,
    images: Floats,
    rho_p: float,
    rho_q: float,
    probes: Floats,
    shifts: Floats,
) -> None:
    """Write the step that multiplies d(p) by `rho_p`, and then d(q) by `rho_q`.

    A step moves an embedded point w to shifts[2] * (w + shifts[0] t0 + shifts[1] t1), where
    t = probes @ w. That is the LogDet step, but it keeps the row space of L. So at low rank
    t = probes @ z instead: the smallest change of L that has the same effect on p, then on q.
    """
    source = differences if geometry == LOW_RANK else images
    length = dot(source[0], source[0])
    first = (math.sqrt(rho_p) - 1) / length if length > TINY else 0.0
    overlap = first * dot(source[0], source[1])
    for k in range(images.shape[1]):
        shifts[0, k] = first * images[0, k]
        shifts[1, k] = images[1, k] + overlap * images[0, k]
        shifts[2, k] = 1.0
    moved = source[1] if geometry == LOW_RANK else shifts[1]
    length = dot(moved, moved)
    second = (math.sqrt(rho_q) - 1) / length if length > TINY else 0.0
    back = 0.0 if geometry == LOW_RANK else first * dot(moved, source[0])
    for k in range(probes.shape[1]):
        probes[0, k] = source[0, k]
        probes[1, k] = moved[k] + back * source[0, k]
    for k in range(images.shape[1]):
        shifts[1, k] *= second


@part
def plan_scaling(scale: float, probes: Floats, shifts: Floats) -> None:
    """Write the step that multiplies L by `scale`."""
    for k in range(probes.shape[1]):
        probes[0, k] = probes[1, k] = 0.0
    for k in range(shifts.shape[1]):
        shifts[0, k] = shifts[1, k] = 0.0
        shifts[2, k] = scale


@part
def move_factor(
    geometry: int, factor: Floats, probes: Floats, shifts: Floats, wide: Floats
) -> None:
    """Apply a step to L."""
    width = factor.shape[1]
    if geometry == DIAGONAL:
        for k in range(width):
            factor[0, k] *= shifts[2, k]
        return
    t0, t1 = probes[0], probes[1]
    if geometry != LOW_RANK:
        t0, t1 = wide[0], wide[1]
        for j in range(width):
            t0[j] = t1[j] = 0.0
        for k in range(len(factor)):
            row, u0, u1 = factor[k], probes[0, k], probes[1, k]
            for j in range(width):
                t0[j] += u0 * row[j]
                t1[j] += u1 * row[j]
    for k in range(len(factor)):
        row, a0, a1, scale = factor[k], shifts[0, k], shifts[1, k], shifts[2, k]
        for j in range(width):
            row[j] = scale * (row[j] + a0 * t0[j] + a1 * t1[j])


@part
def is_absent(metric: Metric, column: int) -> bool:
    """Tell whether a column's feature has stopped appearing."""
    return metric.meta[0].rows - metric.last_seen[column] >= ABSENT_AFTER


@part
def observe(metric: Metric, rows: Floats) -> bool:
    """Record rows for the scale estimates, or return False if those must be renewed first."""
    meta = metric.meta[0]
    stale = meta.rows + len(rows) > meta.next_calibration
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            stale |= metric.flat[k] & (abs(rows[i, k] - metric.centre[k]) > 0)
    if stale:
        return False
    for i in range(len(rows)):
        meta.rows += 1
        now = meta.rows
        for k in range(rows.shape[1]):
            if (rows[i, k] == rows[i, k]) & (rows[i, k] != metric.blank[k]):
                metric.last_seen[k] = now
        if now % meta.stride == 0:
            copy(rows[i], metric.recent[meta.kept % len(metric.recent)])
            meta.kept += 1
    return True
