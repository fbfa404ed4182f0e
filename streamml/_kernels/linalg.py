"""Standardising, embedding, and steps on the factor L."""

import math
from collections.abc import Callable

from .numba_ext import simd
from .numba_ext.jit import inline
from .numba_ext.simd import FEW, LANES, PAIRED, multiply_add, total
from .state import DIAGONAL, LOW_RANK, Floats

TINY = 1e-280  # a squared length below this has no direction that can be trusted
_load_few, _splat_few = simd.lanes(FEW)


@inline
def dot(a: Floats, b: Floats) -> float:
    """Return a . b, summed in an order that does not depend on the compiler."""
    n, k, result = len(a), 0, 0.0
    if n >= LANES:
        sums = simd.splat(0.0)
        while k + LANES <= n:
            sums = multiply_add(simd.load(a, k), simd.load(b, k), sums)
            k += LANES
        result = total(sums)
    few = _splat_few(0.0)
    while k + FEW <= n:
        few = multiply_add(_load_few(a, k), _load_few(b, k), few)
        k += FEW
    for i in range(k, n):
        result += a[i] * b[i]
    return result + total(few)


@inline
def normalise(weights: Floats, count: int) -> None:
    """Make the first weights sum to one. They too are summed in a fixed order."""
    few, mass = _splat_few(0.0), 0.0
    for k in range(0, count - count % FEW, FEW):
        few = simd.subtract(few, _load_few(weights, k))
    for k in range(count - count % FEW, count):
        mass += weights[k]
    mass -= total(few)
    scale(1 / mass if mass > 1e-300 else 0.0, weights[:count])


@inline
def rounding_floor(point: Floats) -> float:
    """Return the squared distance from `point` that rounding in the window could account for."""
    return 1e-24 * dot(point, point) + 1e-250


@inline
def copy(source: Floats, out: Floats) -> None:
    """Copy a vector."""
    for k in range(len(source)):
        out[k] = source[k]


@inline
def clear(out: Floats) -> None:
    """Fill a vector with zeros."""
    for k in range(len(out)):
        out[k] = 0.0


@inline
def scale(factor: float, out: Floats) -> None:
    """Multiply a vector by a number."""
    for k in range(len(out)):
        out[k] *= factor


@inline
def add_multiple(factor: float, source: Floats, out: Floats) -> None:
    """Add a multiple of one vector to another."""
    for k in range(len(out)):
        out[k] += factor * source[k]


@inline
def same_row(a: Floats, b: Floats) -> bool:
    """Tell whether two rows have the same values and the same gaps."""
    for k in range(len(a)):
        if a[k] != b[k] and (a[k] == a[k] or b[k] == b[k]):
            return False
    return True


@inline
def difference(a: Floats, b: Floats, centre: Floats, inverse_scale: Floats, out: Floats) -> None:
    """Write the standardised a - b. A missing value stands at the centre."""
    for k in range(len(centre)):
        first = a[k] if a[k] == a[k] else centre[k]
        second = b[k] if b[k] == b[k] else centre[k]
        out[k] = (first - second) * inverse_scale[k]


@inline
def embed(geometry: int, factor: Floats, z: Floats, out: Floats) -> None:
    """Write L z."""
    if geometry == DIAGONAL:
        for k in range(factor.shape[1]):
            out[k] = factor[0, k] * z[k]
    else:
        for k in range(len(factor)):
            out[k] = dot(factor[k], z)


@inline
def embed_rows(geometry: int, factor: Floats, z: Floats, out: Floats) -> None:
    """Do `embed` for some rows, and read L only once."""
    for k in range(out.shape[1]):
        for i in range(len(z)):
            out[i, k] = factor[0, k] * z[i, k] if geometry == DIAGONAL else dot(factor[k], z[i])


@inline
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


@inline
def plan_first(
    geometry: int, differences: Floats, images: Floats, rho: float, probes: Floats, shifts: Floats
) -> None:
    """Write the step that multiplies d(p) by `rho`, and leave L q, as it moves, in shifts[1].

    A step moves an embedded point w to shifts[2] * (w + shifts[0] t0 + shifts[1] t1), where
    t = probes @ w. That is the LogDet step, but it keeps the row space of L. So at low rank
    t = probes @ z instead: the smallest change of L that has the same effect on p.
    """
    source = differences if geometry == LOW_RANK else images
    length = dot(source[0], source[0])
    size = (math.sqrt(rho) - 1) / length if length > TINY else 0.0
    overlap = size * dot(source[0], source[1])
    for k in range(images.shape[1]):
        shifts[0, k] = size * images[0, k]
        shifts[1, k] = images[1, k] + overlap * images[0, k]
        shifts[2, k] = 1.0
    for k in range(probes.shape[1]):
        probes[0, k], probes[1, k] = source[0, k], 0.0


@inline
def plan_second(geometry: int, q: Floats, rho: float, probes: Floats, shifts: Floats) -> None:
    """Go on to multiply d(q) by `rho`, in the same pass over L."""
    moved = q if geometry == LOW_RANK else shifts[1]
    length = dot(moved, moved)
    size = (math.sqrt(rho) - 1) / length if length > TINY else 0.0
    back = dot(moved, probes[0])
    for k in range(probes.shape[1]):
        probes[1, k] = moved[k] if geometry == LOW_RANK else moved[k] + back * shifts[0, k]
    scale(size, shifts[1])


@inline
def plan_scaling(factor: float, probes: Floats, shifts: Floats) -> None:
    """Write the step that multiplies L by a `factor`."""
    for k in range(probes.shape[1]):
        probes[0, k] = probes[1, k] = 0.0
    for k in range(shifts.shape[1]):
        shifts[0, k] = shifts[1, k] = 0.0
        shifts[2, k] = factor


def _column_mover(count: int) -> Callable[..., None]:
    """Make the function that applies a step to `count` columns of L, held in registers."""
    read, fill = simd.lanes(count)

    def move(is_full: bool, factor: Floats, probes: Floats, shifts: Floats, j: int) -> None:
        t0 = t1 = fill(0.0)
        if is_full:
            for k in range(len(factor)):
                values = read(factor[k], j)
                t0 = multiply_add(fill(probes[0, k]), values, t0)
                t1 = multiply_add(fill(probes[1, k]), values, t1)
        else:
            t0, t1 = read(probes[0], j), read(probes[1], j)
        for k in range(len(factor)):
            values = multiply_add(fill(shifts[0, k]), t0, read(factor[k], j))
            values = multiply_add(fill(shifts[1, k]), t1, values)
            simd.store(factor[k], j, simd.multiply(fill(shifts[2, k]), values))

    move.__qualname__ += str(count)  # its closure's names do not show the count
    return inline(move)


_move_many, _move_few, _move_one = map(_column_mover, (PAIRED, FEW, 1))


@inline
def move_factor(geometry: int, factor: Floats, probes: Floats, shifts: Floats) -> None:
    """Apply a step to L."""
    width, is_full = factor.shape[1], geometry != LOW_RANK
    if geometry == DIAGONAL:
        for k in range(width):
            factor[0, k] *= shifts[2, k]
        return
    for j in range(0, width - width % PAIRED, PAIRED):
        _move_many(is_full, factor, probes, shifts, j)
    for j in range(width - width % PAIRED, width - width % FEW, FEW):
        _move_few(is_full, factor, probes, shifts, j)
    for j in range(width - width % FEW, width):
        _move_one(is_full, factor, probes, shifts, j)
