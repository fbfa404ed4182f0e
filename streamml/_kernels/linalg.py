"""Vector arithmetic, and the standardising, embedding and stepping that rest on it.

The Mahalanobis matrix is LᵀL, where L is the *factor*. A standardised row z has the *image* L z,
and a difference p has the squared length d(p) = |L p|².

A *step* changes L, and is written down so that stored images can follow it later. It moves an
image w to

    shifts[2] * (w + shifts[0] t0 + shifts[1] t1),   where (t0, t1) = probes @ w.

That is a change of rank two, and then a factor on each coordinate. Such a step keeps the row space
of L, which a low-rank L must be able to leave. So there (t0, t1) = probes @ z instead: the smallest
change of L that has the same effect on the constraint.
"""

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
    size = len(a)
    done = 0
    result = 0.0
    # Long vectors first, then short ones, then single values.
    if size >= LANES:
        long_sums = simd.splat(0.0)
        while done + LANES <= size:
            long_sums = multiply_add(simd.load(a, done), simd.load(b, done), long_sums)
            done += LANES
        result = total(long_sums)
    short_sums = _splat_few(0.0)
    while done + FEW <= size:
        short_sums = multiply_add(_load_few(a, done), _load_few(b, done), short_sums)
        done += FEW
    for k in range(done, size):
        result += a[k] * b[k]
    return result + total(short_sums)


@inline
def normalise(weights: Floats, count: int) -> None:
    """Make the first `count` weights sum to one. They too are summed in a fixed order."""
    vectors_end = count - count % FEW
    negated_sums = _splat_few(0.0)  # `simd` has a subtraction, and no addition
    for k in range(0, vectors_end, FEW):
        negated_sums = simd.subtract(negated_sums, _load_few(weights, k))
    mass = 0.0
    for k in range(vectors_end, count):
        mass += weights[k]
    mass -= total(negated_sums)
    inverse_mass = 1 / mass if mass > 1e-300 else 0.0
    scale(inverse_mass, weights[:count])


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
        if a[k] != b[k] and not (math.isnan(a[k]) and math.isnan(b[k])):
            return False
    return True


@inline
def difference(a: Floats, b: Floats, centre: Floats, inverse_scale: Floats, out: Floats) -> None:
    """Write the standardised a - b. A missing value stands at the centre."""
    for k in range(len(centre)):
        first = centre[k] if math.isnan(a[k]) else a[k]
        second = centre[k] if math.isnan(b[k]) else b[k]
        out[k] = (first - second) * inverse_scale[k]


@inline
def embed(geometry: int, factor: Floats, z: Floats, out: Floats) -> None:
    """Write the image L z. A diagonal L is stored as one row."""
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
            if geometry == DIAGONAL:
                out[i, k] = factor[0, k] * z[i, k]
            else:
                out[i, k] = dot(factor[k], z[i])


@inline
def gram(p: Floats, q: Floats) -> float:
    """Return the Gram determinant |p|² |q|² - (p . q)².

    That difference cancels when p and q are nearly parallel. So it is taken as |p|² times the
    squared length of the part of q that is orthogonal to p.
    """
    p_squared = dot(p, p)
    if p_squared < TINY:
        return 0.0
    along = dot(p, q) / p_squared
    across_squared = 0.0
    for k in range(len(p)):
        across = q[k] - along * p[k]
        across_squared += across * across
    return p_squared * across_squared


@inline
def _stretch_size(direction: Floats, rho: float) -> float:
    """Return the s for which I + s u uᵀ multiplies the squared length of a direction u by `rho`."""
    squared_length = dot(direction, direction)
    if squared_length > TINY:
        return (math.sqrt(rho) - 1) / squared_length
    return 0.0


@inline
def plan_first(
    geometry: int, differences: Floats, images: Floats, rho: float, probes: Floats, shifts: Floats
) -> None:
    """Write the step that multiplies d(p) by `rho`, which at full rank is the LogDet projection.

    `differences` holds p and q, and `images` holds L p and L q. The image that q has after this
    step is left in shifts[1], for `plan_second`.
    """
    probed = differences if geometry == LOW_RANK else images
    size = _stretch_size(probed[0], rho)
    overlap = size * dot(probed[0], probed[1])
    for k in range(images.shape[1]):
        shifts[0, k] = size * images[0, k]
        shifts[1, k] = images[1, k] + overlap * images[0, k]
        shifts[2, k] = 1.0
    for k in range(probes.shape[1]):
        probes[0, k] = probed[0, k]
        probes[1, k] = 0.0


@inline
def plan_second(geometry: int, q: Floats, rho: float, probes: Floats, shifts: Floats) -> None:
    """Extend the step of `plan_first`, so that it then multiplies d(q) by `rho`."""
    direction = q if geometry == LOW_RANK else shifts[1]
    size = _stretch_size(direction, rho)
    overlap = dot(direction, probes[0])
    for k in range(probes.shape[1]):
        if geometry == LOW_RANK:
            probes[1, k] = direction[k]
        else:
            # Both probes read an image as it was before the step, so this one must add what the
            # first half of the step does to it.
            probes[1, k] = direction[k] + overlap * shifts[0, k]
    scale(size, shifts[1])


@inline
def plan_scaling(factor: float, probes: Floats, shifts: Floats) -> None:
    """Write the step that multiplies L by a `factor`."""
    for k in range(probes.shape[1]):
        probes[0, k] = 0.0
        probes[1, k] = 0.0
    for k in range(shifts.shape[1]):
        shifts[0, k] = 0.0
        shifts[1, k] = 0.0
        shifts[2, k] = factor


@inline
def move_image(geometry: int, probes: Floats, shifts: Floats, z: Floats, image: Floats) -> None:
    """Apply a step to the image of `z`."""
    probed = z if geometry == LOW_RANK else image
    t0 = dot(probes[0], probed)
    t1 = dot(probes[1], probed)
    for k in range(len(image)):
        image[k] = shifts[2, k] * (image[k] + shifts[0, k] * t0 + shifts[1, k] * t1)


def _column_mover(count: int) -> Callable[..., None]:
    """Make the function that applies a step to `count` columns of L, held in registers.

    Column j of L is the image of the j-th unit vector, so it moves as any image does.
    """
    load, splat = simd.lanes(count)

    def move(is_full: bool, factor: Floats, probes: Floats, shifts: Floats, start: int) -> None:
        t0 = splat(0.0)
        t1 = splat(0.0)
        if is_full:
            for k in range(len(factor)):
                values = load(factor[k], start)
                t0 = multiply_add(splat(probes[0, k]), values, t0)
                t1 = multiply_add(splat(probes[1, k]), values, t1)
        else:
            t0 = load(probes[0], start)
            t1 = load(probes[1], start)
        for k in range(len(factor)):
            values = load(factor[k], start)
            values = multiply_add(splat(shifts[0, k]), t0, values)
            values = multiply_add(splat(shifts[1, k]), t1, values)
            values = simd.multiply(splat(shifts[2, k]), values)
            simd.store(factor[k], start, values)

    move.__qualname__ += str(count)  # each variant needs a symbol of its own
    return inline(move)


_move_many = _column_mover(PAIRED)
_move_few = _column_mover(FEW)
_move_one = _column_mover(1)


@inline
def move_factor(geometry: int, factor: Floats, probes: Floats, shifts: Floats) -> None:
    """Apply a step to L."""
    width = factor.shape[1]
    if geometry == DIAGONAL:
        for k in range(width):
            factor[0, k] *= shifts[2, k]
        return
    is_full = geometry != LOW_RANK
    many_end = width - width % PAIRED
    few_end = width - width % FEW
    for start in range(0, many_end, PAIRED):
        _move_many(is_full, factor, probes, shifts, start)
    for start in range(many_end, few_end, FEW):
        _move_few(is_full, factor, probes, shifts, start)
    for start in range(few_end, width):
        _move_one(is_full, factor, probes, shifts, start)
