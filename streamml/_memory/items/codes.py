"""Lower bounds on the distances of an index's items, from 8-bit codes of their rows.

With z a standardised row and M = L'L, a squared distance is |Lq|^2 - 2 (Mq) . z + |Lz|^2. A code
gives the middle term, to within its own error. Only the last term, an item's *norm*, goes stale. A
few steps change M by a multiple of itself and a few squares, each of which is one more product with
the codes. That loosens the bounds a little, so each change also renews some norms in full.

The work is in float32, and every margin for rounding lowers a bound.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._encoder.scaler import Scaler
from ..._kernels.numba_ext.jit import reordering_kernel
from ..._kernels.state import DIAGONAL, Floats, Ints, are_equal, resized
from ..._metric import geometry
from ..._metric.mahalanobis import MahalanobisMetric
from ..samples import chunk_size

# These affect only the speed of a search.
_LEVELS = 127  # of a code, to either side of zero
_PROBES = 32  # directions in which a change of the matrix is looked for
_MOST_SQUARES = 16  # that a change may consist of
_FEW_VECTORS = 16  # beyond so many, BLAS wins even though the codes must be converted for it
_LOOSEST = 0.02  # the share of the norms that a change may leave unexplained
_RENEWALS = 256  # changes, over which all norms are renewed

_EPSILON = float(np.finfo(np.float32).eps)


def _rounding(width: int) -> float:
    """Return a bound on the relative error of a sum of so many products in float32."""
    return _EPSILON * (width + 8)


class _Change(NamedTuple):
    """A new matrix, as growth * old + the sum of weight * axis axis' + a remainder."""

    growth: float
    weights: Floats
    axes: Floats  # as columns
    remainder: Any  # a bound on its norm


class Codes:
    """The codes of some rows, under the scales that they had at the time."""

    def __init__(self, rows: Any, scaler: Scaler, metric: MahalanobisMetric) -> None:
        self.centre = scaler.centre.copy()
        self.scale = scaler.inverse_scale.copy()
        self.has_gaps = False  # a missing value stands at the centre, so its code depends on that
        # The metric that the norms are for.
        self.version = metric.version
        self.geometry = metric.geometry
        self.factor = metric.factor.copy()
        self._matrix: Any = None  # L'L, if the last change needed it
        self._next_renewed = 0

        # For each item. Its z is its code times its unit, to within a length of its error.
        self.count = 0
        self.codes = np.zeros(rows.shape, np.int8)
        self.units = np.zeros(len(rows), np.float32)
        self.errors = np.zeros(len(rows), np.float32)
        self.sizes = np.zeros(len(rows), np.float32)  # |z|^2
        self.norms = np.zeros(len(rows), np.float32)  # a lower bound on |Lz|^2
        self.encode(rows, np.arange(len(rows)))

    def _standardised(self, rows: Any, slots: Ints) -> Iterator[tuple[Ints, Any]]:
        """Yield the slots a chunk at a time, each with its standardised rows."""
        step = chunk_size(rows.shape[1])
        for start in range(0, len(slots), step):
            chunk = slots[start : start + step]
            centred = rows[chunk] - self.centre
            if np.isnan(centred.sum()):
                centred[np.isnan(centred)] = 0
                self.has_gaps = True
            yield chunk, (centred * self.scale).astype(np.float32)

    def encode(self, rows: Any, slots: Ints) -> None:
        """Encode the rows in some slots. `rows` has all the items that there now are."""
        self.count = len(rows)
        if self.count > len(self.codes):
            for name in "codes", "units", "errors", "sizes", "norms":
                setattr(self, name, resized(getattr(self, name), self.count + self.count // 8))
        for chunk, z in self._standardised(rows, slots):
            units = np.abs(z).max(axis=1, initial=1e-30) / _LEVELS
            codes = np.rint(z / units[:, None])
            sizes = np.einsum("ij,ij->i", z, z)
            self.codes[chunk] = codes
            self.units[chunk] = units
            self.sizes[chunk] = sizes
            self._set_norms(chunk, z)
            z -= codes * units[:, None]  # what the code leaves out
            self.errors[chunk] = np.linalg.norm(z, axis=1) + _rounding(z.shape[1]) * np.sqrt(sizes)

    def _set_norms(self, slots: Ints, z: Any) -> None:
        factor: Any = self.factor.astype(np.float32)
        is_diagonal = self.geometry == DIAGONAL
        largest_gain = np.abs(factor).max(initial=0) if is_diagonal else np.linalg.norm(factor)
        margins = _rounding(z.shape[1]) * largest_gain * np.sqrt(self.sizes[slots])
        lengths = np.sqrt(geometry.squared_lengths(self.geometry, factor, z)) - margins
        self.norms[slots] = np.where(np.isfinite(lengths), np.maximum(lengths, 0) ** 2, np.nan)

    def renew(self, rows: Any, slots: Ints) -> None:
        """Measure some norms in full."""
        for chunk, z in self._standardised(rows, slots):
            self._set_norms(chunk, z)

    def _products(self, vectors: Floats) -> Any:
        """Return vectors @ codes.T."""
        codes = self.codes[: self.count]
        vectors = np.ascontiguousarray(vectors, np.float32)
        out = np.empty((len(vectors), self.count), np.float32)
        if len(vectors) <= _FEW_VECTORS:
            multiply_codes(codes, vectors, out)
            return out
        step = chunk_size(codes.shape[1])
        for start in range(0, self.count, step):
            chunk = slice(start, start + step)
            out[:, chunk] = vectors @ codes[chunk].T.astype(np.float32)
        return out

    def follow(self, rows: Any, scaler: Scaler, metric: MahalanobisMetric) -> None:
        """Bring the norms in line with the metric, as it is on the scales of the codes."""
        old_factor = self.factor
        self.version = metric.version
        self.factor = metric.factor * (scaler.inverse_scale / self.scale)
        if are_equal(old_factor, self.factor):
            return
        were_updated = self._update_norms(old_factor)
        renewed = math.ceil(self.count / _RENEWALS) if were_updated else self.count
        slots = np.arange(self._next_renewed, self._next_renewed + renewed) % self.count
        self.renew(rows, slots)
        self._next_renewed = (self._next_renewed + renewed) % self.count

    def _update_norms(self, old_factor: Floats) -> bool:
        """Follow a change by products with the codes. Tell if that was possible, and worthwhile."""
        outputs, width = old_factor.shape
        # Among few items, or with few outputs, new norms cost less than working out the change.
        if self.geometry == DIAGONAL or self.count * outputs <= 4 * width**2:
            self._matrix = None
            return False
        old_matrix = old_factor.T @ old_factor if self._matrix is None else self._matrix
        self._matrix = self.factor.T @ self.factor

        norms = self.norms[: self.count]
        sizes = self.sizes[: self.count]
        stride = 1 + self.count // 256
        tolerance = _LOOSEST * np.nanmedian(norms[::stride] / sizes[::stride])
        change = _explain(old_matrix, self._matrix, negligible=tolerance / _RENEWALS)
        is_explained = change.remainder < tolerance  # and not NaN
        if not is_explained or len(change.weights) > _MOST_SQUARES:
            return False

        norms *= change.growth * (1 - 4 * _EPSILON)
        norms -= np.float32(1.01 * change.remainder) * sizes
        along_axes = self._products(change.axes.T)
        for products, weight in zip(along_axes, change.weights.tolist(), strict=True):
            add_square(products, weight, self.units, self.errors, norms)
        return True

    def bounds(self, queries: Floats) -> Any:
        """Return a lower bound on each query's distance from each item. NaN rules nothing out."""
        q = (queries - self.centre) * self.scale
        Lq = geometry.apply(self.geometry, self.factor, q)
        Mq = Lq * self.factor if self.geometry == DIAGONAL else Lq @ self.factor
        lengths = np.maximum(np.linalg.norm(Mq, axis=1), 1e-300)
        query_norms = (Lq**2).sum(axis=1) * (1 - 1e-9)

        found = self._products(Mq / lengths[:, None])
        items = self.units, self.errors, self.norms[: self.count]
        for i, products in enumerate(found):
            to_bounds(products, float(lengths[i]), float(query_norms[i]), items)
        return found


def _explain(old: Floats, new: Floats, negligible: float) -> _Change:
    """Split a change of the matrix into a growth and a few squares, found by random probes."""
    probes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(old), _PROBES)))[0]
    before = old @ probes
    after = new @ probes
    # A few squares move only a few of these ratios, so their median is the growth.
    ratios = np.linalg.eigvals(np.linalg.pinv(probes.T @ before, 1e-12) @ probes.T @ after).real
    growth = float(np.median(ratios[ratios > 1e-6])) if ratios.max() > 1e-6 else 1.0

    difference = new - growth * old
    span = np.linalg.qr(after - growth * before)[0]
    weights, axes = np.linalg.eigh(span.T @ difference @ span)
    matters = np.abs(weights) > negligible
    weights = weights[matters]
    axes = span @ axes[:, matters]
    remainder = np.linalg.norm(difference - geometry.compose(weights, axes))
    return _Change(growth, weights, axes, remainder + 1e-12 * np.linalg.norm(new))


@reordering_kernel
def multiply_codes(codes: Any, vectors: Any, out: Any) -> None:
    """Write vectors @ codes.T.

    It takes an item from each quarter at a time, as four streams of reads keep the memory busiest.
    Where the quarters run out, the last item is repeated.
    """
    last = len(codes) - 1
    quarter = (len(codes) + 3) // 4
    for item0 in range(quarter):
        item1 = min(item0 + quarter, last)
        item2 = min(item0 + 2 * quarter, last)
        item3 = min(item0 + 3 * quarter, last)
        code0 = codes[item0]
        code1 = codes[item1]
        code2 = codes[item2]
        code3 = codes[item3]
        for row in range(len(vectors)):
            vector = vectors[row]
            sum0 = sum1 = sum2 = sum3 = np.float32(0)
            for k in range(len(vector)):
                sum0 += np.float32(code0[k]) * vector[k]
                sum1 += np.float32(code1[k]) * vector[k]
                sum2 += np.float32(code2[k]) * vector[k]
                sum3 += np.float32(code3[k]) * vector[k]
            out[row, item0] = sum0
            out[row, item1] = sum1
            out[row, item2] = sum2
            out[row, item3] = sum3


@reordering_kernel
def add_square(products: Any, weight: float, units: Any, errors: Any, norms: Any) -> None:
    """Add to each norm the least that `weight` times the square of its item's product can be."""
    for i in range(len(norms)):
        size = abs(units[i] * products[i])
        extreme = max(size - errors[i], 0.0) if weight > 0 else size + errors[i]
        margin = 1e-6 * abs(norms[i])
        norms[i] = (norms[i] + weight * extreme * extreme) - margin


@reordering_kernel
def to_bounds(products: Any, length: float, query_norm: float, items: Any) -> None:
    """Turn products with the direction of Mq, which has some `length`, into bounds on distances."""
    units, errors, norms = items
    for i in range(len(norms)):
        largest_product = units[i] * products[i] + errors[i]
        products[i] = query_norm + norms[i] - 2 * length * largest_product
