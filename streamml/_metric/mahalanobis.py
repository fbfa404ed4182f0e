"""A learner's metric on standardised rows: the prior, and the learned factor."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._base.checks import require
from .._base.component import Component, Sizes, array, scalar
from .._base.options import Options
from .._encoder import prior as priors
from .._encoder.columns import Layout
from .._kernels.linalg import difference, dot, embed
from .._kernels.numba_ext.jit import inline, kernel
from .._kernels.state import DIAGONAL, FULL, JOURNAL, LOW_RANK, Floats, Ints, are_equal
from . import geometry
from .prior import percentile_bounds, random_columns, shrunk_covariance

_DIFFERENCES_MEASURED = 256
_DIFFERENCES_KEPT = 65
_MOST_DIFFERENCE_VALUES = 2**16  # so that very wide rows keep fewer
_SCATTER = 7919  # a prime, to pair rows that lie far apart in the sample


class MahalanobisMetric(Component):
    """The distance |L z|^2, and the work on the factor L that needs LAPACK."""

    geometry = scalar(FULL, saved=False)
    is_prior_identity = scalar(False, saved=False)
    version = scalar(0)  # it rises with each change of the factor
    age = scalar(0)  # labelled samples since the start, or since the concept changed
    level = scalar(1.0, low=1e-300)  # the factor on all distances that exact ones have set
    near = scalar(0.0, low=0)  # percentiles of the distances under the prior
    typical = scalar(0.0, low=0)
    far = scalar(0.0, low=0)
    factor = array(float, "factor_rows d", edited=True)  # one row, if it is diagonal
    prior = array(float, "factor_rows d", edited=True)
    differences = array(float, "differences d", fill=0)  # typical ones, standardised
    is_prior_settled = scalar(False)  # so that it follows principal components no more
    # The journal of the steps that the window is behind by, and then the next; see
    # linalg.plan_first.
    probes = array(float, "steps 2 d", saved=False)
    shifts = array(float, "steps 3 r", saved=False)
    _root: tuple[int, Floats] = (-1, np.zeros(0))

    def __init__(self, options: Options) -> None:
        super().__init__(factor_rows=options.factor_rows)
        self.geometry = options.geometry
        self._new_journal()

    def _new_journal(self) -> None:
        self.probes = np.zeros((JOURNAL, 2, self.width))
        self.shifts = np.zeros((JOURNAL, 3, self.size))

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        sizes["factor_rows"] = sizes["d"] if self.geometry == FULL else len(self.factor)
        super().restore(saved, sizes)
        if self.geometry == DIAGONAL:
            require(self.prior.all(), "the prior is singular")
        elif self.geometry == FULL:
            require(geometry.is_regular(self.prior), "the prior is singular")
        self._new_journal()
        sizes["r"] = self.size

    def inspect_prior(self, options: Options) -> None:
        """Note whether the prior is the identity, and will stay so until the columns change."""
        is_identity = self.geometry == FULL and are_equal(self.prior, np.eye(self.width))
        self.is_prior_identity = is_identity and not options.whitens

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.factor.shape[1])

    @property
    def size(self) -> int:
        """The length of an embedded point."""
        return len(self.factor) if self.geometry == LOW_RANK else self.width

    @property
    def start(self) -> Floats:
        """The prior's factor, at the level that exact distances have set."""
        return self.prior * np.sqrt(self.level)

    def embed(self, z: Floats) -> Floats:
        """Return the embeddings of standardised rows."""
        return geometry.apply(self.geometry, self.factor, z)

    def lengths(self, z: Floats) -> Floats:
        """Return the ordinary lengths of standardised differences."""
        return np.sqrt(geometry.squared_lengths(self.geometry, self.factor, z))

    def length(self, a: Floats, b: Floats, centre: Floats, inverse_scale: Floats) -> float:
        """Return the ordinary distance between two vectors, under some scales."""
        work = np.empty((2, max(self.factor.shape)))
        return _length(self.geometry, self.factor, a, b, centre, inverse_scale, work)

    def output(self, a: Floats, centre: Floats, inverse_scale: Floats) -> list[float]:
        """Return a vector's image under the `output_factor`."""
        work = np.empty((2, max(self.factor.shape)))
        _length(self.geometry, self.output_factor(), a, centre, centre, inverse_scale, work)
        return work[1, : self.size].tolist()

    def parts(self, z: Floats, features: Mapping[Hashable, list[int]]) -> dict[Hashable, Floats]:
        """Return the squared lengths that each feature's columns would make on their own."""
        return {
            name: geometry.squared_lengths(self.geometry, self.factor[:, places], z[..., places])
            for name, places in features.items()
        }

    def output_factor(self) -> Floats:
        """Return the factor whose outputs move least between updates: symmetric, if it is full."""
        if self.geometry != FULL:
            return self.factor
        if self._root[0] != self.version:
            self._root = self.version, geometry.symmetric(self.factor)
        return self._root[1]

    def set_factor(self, factor: Floats) -> None:
        """Change the factor other than by a step; embeddings must then be made afresh."""
        self.factor[:] = factor
        self.version += 1

    def take_columns(self, layout: Layout, seed: list[int]) -> None:
        """Follow a change of columns, whose new ones come last. They start at the prior."""
        old = len(layout.kept)
        added = len(layout.new)
        self.reshape(layout)
        self.prior = self._kept(self.prior, layout)
        if self.geometry == FULL:
            self.prior[old:, old:] = np.eye(added)
        elif self.geometry == LOW_RANK:
            self.prior[:, old:] = random_columns(len(self.prior), added, seed)
        else:
            self.prior[:, old:] = 1
        self.factor = self.reshaped(self.factor, layout)
        self._new_journal()
        if not self.typical:  # two standardised rows differ by 2 in the square of each column
            self.typical = 2 * self.width
            self.near = self.typical / 2
            self.far = 2 * self.typical
        self.set_factor(self.factor)

    def _kept(self, factor: Floats, layout: Layout) -> Floats:
        """Return a factor on the columns that stay, with zeros for the new ones."""
        if self.geometry != FULL:
            return layout.values(factor, 0)
        if len(layout.kept) < len(factor):
            factor = geometry.symmetric(factor[:, layout.kept])
        return np.pad(factor, (0, len(layout.new)))

    def reshaped(self, factor: Floats, layout: Layout) -> Floats:
        """Convert a factor from before a change of columns. The prior must have followed it."""
        factor = self._kept(factor, layout)
        old = len(layout.kept)
        factor[:, old:] = self.start[:, old:]
        return factor

    def adopt_prior(self, columns: Ints, block: Floats) -> None:
        """Start some columns from the matching columns of a given prior's factor."""
        if self.geometry == FULL:
            self.prior[np.ix_(columns, columns)] = geometry.symmetric(block)
        else:
            self.prior[:, columns] = block
        self.factor[:, columns] = self.start[:, columns]

    def seeks_components(self, options: Options) -> bool:
        """Tell whether the prior is still moving toward the data's principal components."""
        is_ours = options.adaptive and not priors.size_of(options.prior)
        return self.geometry == LOW_RANK and is_ours and not self.is_prior_settled

    def turn_prior(self, z: Floats) -> Floats:
        """Turn the prior to the principal axes; return the factor with the same steps on top."""
        old = self.prior.copy()
        self.prior[:] = geometry.principal_factor(z - z.mean(axis=0), old)
        return self.factor + (self.prior - old) * np.sqrt(self.level)

    def whiten(self, z: Floats) -> Floats:
        """Renew the inverse-covariance prior; return the factor with the same steps on top."""
        covariance = shrunk_covariance(z - z.mean(axis=0))
        old = self.prior.copy()
        if self.geometry == DIAGONAL:
            self.prior[0] = covariance.diagonal() ** -0.5
            return self.factor / old * self.prior
        self.prior[:] = geometry.whitening(covariance)
        return self.factor @ np.linalg.solve(old, self.prior)

    def measure_differences(self, z: Floats) -> None:
        """Take differences between scattered rows, and the bounds for pairs from them."""
        first = np.arange(min(_DIFFERENCES_MEASURED, len(z) * (len(z) - 1) // 2))
        second = (first + 1 + first * _SCATTER % max(len(z) - 1, 1)) % len(z)
        differences = z[first % len(z)] - z[second]
        distances = geometry.squared_lengths(self.geometry, self.prior, differences)
        affordable = 1 + _MOST_DIFFERENCE_VALUES // max(self.width, 1)
        stride = 1 + len(first) // min(_DIFFERENCES_KEPT, len(z) + 1, affordable)
        self.differences = differences[::stride].copy()
        if bounds := percentile_bounds(distances):
            self.near, self.typical, self.far = bounds

    def _with_usual_spread(self, is_present: Any) -> Floats:
        """Return the factor that gives typical differences their prior length."""
        differences = self.differences * is_present
        now = self.embed(differences)
        usual = geometry.apply(self.geometry, self.prior, differences)
        found = np.vdot(now, now)
        wanted = np.vdot(usual, usual) * self.level
        scale = math.sqrt(wanted / found) if min(found, wanted) > 1e-200 else 1.0
        varied = np.asarray(differences.any(axis=0))
        return geometry.rescaled(self.geometry, self.factor, varied, scale)

    def shrink(self, share: float) -> None:
        """Keep a share of what the steps have added to the inverse of the prior."""
        self.set_factor(geometry.shrunk(self.geometry, self.factor, self.start, share))

    def forget(self, share: float, is_present: Any) -> None:
        """Restore the spread, and move toward the prior.

        An absent feature is spared: nothing could teach it again what it forgot.
        """
        factor = self._with_usual_spread(is_present)
        shares = np.where(is_present, share, 0.0)
        self.set_factor(geometry.forget(self.geometry, factor, self.start, shares))


@kernel
def _length(
    geometry: int,
    factor: Floats,
    a: Floats,
    b: Floats,
    centre: Floats,
    inverse_scale: Floats,
    work: Floats,
) -> float:
    """Return the length of the standardised a - b. Leave that in work[0], and its image in [1]."""
    image = work[1, : len(a) if geometry == DIAGONAL else len(factor)]
    z = work[0, : len(a)]
    difference(a, b, centre, inverse_scale, z)
    embed(geometry, factor, z, image)
    return math.sqrt(dot(image, image))


@inline
def prior_length(metric: MahalanobisMetric, z: Floats, image: Floats) -> float:
    """Return a standardised difference's squared length under the prior. `image` is scratch."""
    if metric.is_prior_identity:
        return metric.level * dot(z, z)
    embed(metric.geometry, metric.prior, z, image)
    return metric.level * dot(image, image)
