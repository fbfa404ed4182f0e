"""Lower bounds on the distances of an index's items, from 8-bit codes of their rows.

With z a standardised row and M = L'L, a squared distance is |Lq|^2 - 2 (Mq) . z + |Lz|^2. A code
gives the middle term, to within its own error. Only the last term, an item's *norm*, goes stale. A
few steps change M by a multiple of itself and a few squares, each of which is one more product with
the codes. That loosens the bounds a little, so each change also renews some norms in full.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._encoder.scaler import Scaler
from ..._kernels.numba_ext.jit import reordering_kernel
from ..._kernels.state import DIAGONAL, Floats, Ints, are_equal, resized
from ..._metric import geometry
from ..._metric.mahalanobis import MahalanobisMetric
from ..samples import chunk_size

_STEPS = 127  # of a code, to either side of zero
_ROUNDING = float(np.finfo(np.float32).eps)
_PROBES = 32  # directions in which a change of the matrix is looked for
_LOOSEST = 0.02  # the share of the norms that a change may leave unexplained
_RENEWALS = 256  # changes, over which all norms are renewed


class Codes:
    """The codes of some rows, under the scales that they had at the time."""

    def __init__(self, rows: Any, scaler: Scaler, metric: MahalanobisMetric) -> None:
        self.centre, self.scale = scaler.centre.copy(), scaler.inverse_scale.copy()
        self.version, self.geometry = metric.version, metric.geometry
        self.factor = metric.factor.copy()
        self.has_gaps, self.turn, self.count = False, 0, 0
        self.codes = np.zeros(rows.shape, np.int8)
        # A row is its code times its unit, to within its error. A norm is a lower bound.
        self.units, self.errors, self.sizes, self.norms = np.zeros((4, len(rows)), np.float32)
        self._matrix: Any = None
        self.encode(rows, np.arange(len(rows)))

    def _standardised(self, rows: Any, slots: Ints) -> Iterator[tuple[Ints, Any]]:
        step = chunk_size(rows.shape[1])
        for start in range(0, len(slots), step):
            z = rows[slots[start : start + step]] - self.centre
            if np.isnan(z.sum()):
                z[np.isnan(z)], self.has_gaps = 0, True
            yield slots[start : start + step], (z * self.scale).astype(np.float32)

    def encode(self, rows: Any, slots: Ints) -> None:
        """Take the rows in some slots, of all those that there now are."""
        if (count := len(rows)) > len(self.codes):
            for name in "codes", "units", "errors", "sizes", "norms":
                setattr(self, name, resized(getattr(self, name), count + count // 8))
        self.count, rounding = count, _ROUNDING * (rows.shape[1] + 8)
        for some, z in self._standardised(rows, slots):
            units = np.abs(z).max(axis=1, initial=1e-30) / _STEPS
            self.codes[some] = codes = np.rint(z / units[:, None])
            self.units[some], self.sizes[some] = units, np.einsum("ij,ij->i", z, z)
            self._measure(some, z)
            z -= codes * units[:, None]
            self.errors[some] = np.linalg.norm(z, axis=1) + rounding * np.sqrt(self.sizes[some])

    def _measure(self, slots: Ints, z: Any) -> None:
        factor: Any = self.factor.astype(np.float32)
        is_diagonal = self.geometry == DIAGONAL
        largest = np.abs(factor).max(initial=0) if is_diagonal else np.linalg.norm(factor)
        slack = _ROUNDING * (z.shape[1] + 8) * largest * np.sqrt(self.sizes[slots])
        lengths = np.sqrt(geometry.squared_lengths(self.geometry, factor, z)) - slack
        self.norms[slots] = np.where(np.isfinite(lengths), np.maximum(lengths, 0) ** 2, np.nan)

    def renew(self, rows: Any, slots: Ints) -> None:
        """Measure some norms in full."""
        for some, z in self._standardised(rows, slots):
            self._measure(some, z)

    def _each(self, *names: str) -> tuple[Any, ...]:
        return tuple(getattr(self, name)[: self.count] for name in names)

    def _products(self, vectors: Floats) -> Any:
        out, codes = np.empty((len(vectors), self.count), np.float32), self.codes[: self.count]
        vectors = np.ascontiguousarray(vectors, np.float32)
        if len(vectors) <= _PROBES // 2:
            multiply_codes(codes, vectors, out)
            return out
        for start in range(0, self.count, step := chunk_size(codes.shape[1])):
            out[:, start : start + step] = vectors @ codes[start : start + step].T.astype("f")
        return out

    def follow(self, rows: Any, scaler: Scaler, metric: MahalanobisMetric) -> None:
        """Bring the norms in line with the metric, as it is on the scales of the codes."""
        old, self.version = self.factor, metric.version
        self.factor, share = metric.factor * (scaler.inverse_scale / self.scale), self.count
        if are_equal(old, self.factor):
            return
        # Among few items, or with few outputs, new norms cost less than working out the change.
        is_dear = self.geometry != DIAGONAL and 4 * len(old.T) ** 2 < self.count * len(old)
        before, self._matrix = self._matrix, self.factor.T @ self.factor if is_dear else None
        if is_dear and self._shift(old.T @ old if before is None else before, self._matrix):
            share = -(-self.count // _RENEWALS)
        self.renew(rows, np.arange(self.turn, self.turn + share) % self.count)
        self.turn = (self.turn + share) % self.count

    def _shift(self, old: Floats, new: Floats) -> bool:
        """Follow a change of the matrix by products, if those explain it. Tell if they did."""
        probes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(old), _PROBES)))[0]
        before, after = old @ probes, new @ probes
        ratios = np.linalg.eigvals(np.linalg.pinv(probes.T @ before, 1e-12) @ probes.T @ after).real
        growth = float(np.median(ratios[ratios > 1e-6])) if ratios.max() > 1e-6 else 1.0
        change, span = new - growth * old, np.linalg.qr(after - growth * before)[0]
        weights, axes = np.linalg.eigh(span.T @ change @ span)
        units, errors, sizes, norms = self._each("units", "errors", "sizes", "norms")
        usual = np.nanmedian(norms[:: 1 + self.count // 256] / sizes[:: 1 + self.count // 256])
        matters = np.abs(weights) > _LOOSEST * usual / _RENEWALS
        weights, axes = weights[matters], span @ axes[:, matters]
        rest = np.linalg.norm(change - geometry.compose(weights, axes))
        rest += 1e-12 * np.linalg.norm(new)
        if not rest < _LOOSEST * usual or len(weights) > _PROBES // 2:
            return False
        norms *= growth * (1 - 4 * _ROUNDING)
        norms -= np.float32(1.01 * rest) * sizes
        for products, weight in zip(self._products(axes.T), weights.tolist(), strict=True):
            add_square(products, weight, units, errors, norms)
        return True

    def bounds(self, queries: Floats) -> Any:
        """Return a lower bound on each query's distance from each item. NaN rules nothing out."""
        images = geometry.apply(self.geometry, self.factor, (queries - self.centre) * self.scale)
        pulls = images * self.factor if self.geometry == DIAGONAL else images @ self.factor
        lengths = np.maximum(np.linalg.norm(pulls, axis=1), 1e-300)
        found, constants = self._products(pulls / lengths[:, None]), (images**2).sum(axis=1)
        for own, length, constant in zip(found, lengths.tolist(), constants.tolist(), strict=True):
            to_bounds(own, length, constant * (1 - 1e-9), self._each("units", "errors", "norms"))
        return found


@reordering_kernel
def multiply_codes(codes: Any, vectors: Any, out: Any) -> None:
    """Write vectors @ codes.T. Four streams of reads keep the memory busiest."""
    last, quarter = len(codes) - 1, (len(codes) + 3) // 4
    for i in range(quarter):
        j, k, m = min(i + quarter, last), min(i + 2 * quarter, last), min(i + 3 * quarter, last)
        first, second, third, fourth = codes[i], codes[j], codes[k], codes[m]
        for row in range(len(vectors)):
            vector = vectors[row]
            a = b = c = d = np.float32(0)
            for at in range(len(vector)):
                a += np.float32(first[at]) * vector[at]
                b += np.float32(second[at]) * vector[at]
                c += np.float32(third[at]) * vector[at]
                d += np.float32(fourth[at]) * vector[at]
            out[row, i], out[row, j], out[row, k], out[row, m] = a, b, c, d


@reordering_kernel
def add_square(products: Any, weight: float, units: Any, errors: Any, norms: Any) -> None:
    """Add to each norm the least that `weight` times the square of its item's product can be."""
    for i in range(len(norms)):
        size = abs(units[i] * products[i])
        extreme = max(size - errors[i], 0.0) if weight > 0 else size + errors[i]
        norms[i] = (norms[i] + weight * extreme * extreme) - 1e-6 * abs(norms[i])


@reordering_kernel
def to_bounds(products: Any, length: float, constant: float, items: Any) -> None:
    """Turn products with the direction of Mq, which has some `length`, into bounds on distances."""
    units, errors, norms = items
    for i in range(len(norms)):
        products[i] = constant + norms[i] - 2 * length * (units[i] * products[i] + errors[i])
