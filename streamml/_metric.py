"""A learner's metric: the scale of each column, the prior, and the learned factor."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _geometry, _prior, _scaling
from ._kernels import metric as kernels
from ._kernels import state
from ._kernels.jit import entry
from ._kernels.state import ABSENT_AFTER, DIAGONAL, FULL, JOURNAL, LOW_RANK, Floats, Ints
from ._options import Options
from ._schema import Layout

_SAMPLE = 256  # rows that the estimates come from
_STRIDE = 7  # once the sample is full, it takes one row in so many, to span a longer time
_WARM_UP = 1000  # rows after which a column's scale is settled
_CALIBRATE_EVERY = 2048
_CONSTRAINT_PATIENCE = 8  # times as many rows for pairs and triplets, whose rounds cost far less
_PROBES = 256
_FEWEST = 32  # values that it takes to overrule a settled estimate
# A new estimate of a scale is adopted only when it is off by these factors, since each adoption
# changes the metric and restarts the regret accounts.
_YOUNG_TOLERANCE, _SETTLED_TOLERANCE = 1.25, 10.0
_SPREAD_TOLERANCE = 1.15


class Metric:
    """Holds the arrays of `state.Metric`, and does the work on them that needs LAPACK."""

    _root: tuple[int, Floats] = (-1, np.zeros(0))

    def __init__(self, options: Options) -> None:
        geometry = options.geometry
        self.meta = state.scalars(state.METRIC, geometry=geometry, stride=1, level=1.0)
        rows = options.rank if geometry == LOW_RANK else geometry == DIAGONAL
        self.factor, self.prior = np.zeros((2, int(rows or 0), 0))
        self.centre, self.gain, self.blank = np.zeros((3, 0))
        self.flat = np.zeros(0, bool)
        self.fixed = np.zeros(0, bool)  # columns whose gain is never estimated
        self.born = np.zeros(0, np.int64)  # the row at which each column first varied
        self.last_seen = np.zeros(0, np.int64)
        self.recent = np.zeros((_SAMPLE, 0))
        self.differences = np.zeros((0, 0))  # typical ones, standardised, free of outliers
        self._new_journal()

    def _new_journal(self) -> None:
        self.probes = np.zeros((JOURNAL, 2, len(self.gain)))
        self.shifts = np.zeros((JOURNAL, 3, self.size))

    def __getstate__(self) -> dict[str, Any]:
        derived = "_root", "probes", "shifts"
        values = {name: value for name, value in vars(self).items() if name not in derived}
        return values | {"recent": self.sample}

    def __setstate__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)
        self.recent = np.pad(self.recent, [(0, _SAMPLE - len(self.recent)), (0, 0)])
        self._new_journal()

    def arrays(self) -> state.Metric:
        """Return the kernels' view."""
        return state.Metric(*(getattr(self, name) for name in state.Metric._fields))

    @property
    def geometry(self) -> int:
        """The form of the factor."""
        return int(self.meta["geometry"][0])

    @property
    def version(self) -> int:
        """A number that rises by one with each step, and by more with any other change."""
        return int(self.meta["version"][0])

    @property
    def rows_seen(self) -> int:
        """The number of rows observed."""
        return int(self.meta["rows"][0])

    @property
    def size(self) -> int:
        """The length of an embedded point."""
        return len(self.factor) if self.geometry == LOW_RANK else len(self.gain)

    @property
    def sample(self) -> Floats:
        """The rows that the estimates come from."""
        return self.recent[: self.meta["kept"][0]]

    @property
    def start(self) -> Floats:
        """The prior's factor, at the level that exact distances have set."""
        return self.prior * np.sqrt(self.meta["level"][0])

    def standardise(self, rows: Floats) -> Floats:
        """Return each row's standardised difference from the centre."""
        arguments = state.usable(rows), self.centre, self.gain, np.empty(rows.shape)
        entry(kernels.standardise, *arguments)(*arguments)
        return arguments[-1]

    def offsets(self, row: Floats, others: Floats) -> Floats:
        """Return the standardised differences of rows, subtracting before scaling for precision."""
        first, second = (np.where(np.isnan(r), self.centre, r) for r in (row, others))
        return (first - second) * self.gain

    def distances(self, row: Floats, others: Floats) -> Floats:
        """Return the ordinary distances from a row to others."""
        z = self.offsets(row, others)
        return np.sqrt(_geometry.squared_lengths(self.geometry, self.factor, z))

    def parts(self, row: Floats, others: Floats) -> Floats:
        """Split each squared distance among the columns, halving every cross term."""
        z = self.offsets(row, others)
        images = _geometry.apply(self.geometry, self.factor, z)
        return images**2 if self.geometry == DIAGONAL else z * (images @ self.factor)

    def output_factor(self) -> Floats:
        """Return the factor whose outputs move least between updates: symmetric, if it is full."""
        if self.geometry != FULL:
            return self.factor
        if self._root[0] != self.version:
            self._root = self.version, _geometry.symmetric(self.factor)
        return self._root[1]

    def set_factor(self, factor: Floats) -> None:
        """Change the factor other than by a step; embeddings must then be made afresh."""
        self.factor[:] = factor
        self.meta["version"] += JOURNAL + 1

    def reshape(self, layout: Layout, row: Floats, options: Options) -> None:
        """Follow a change of columns. New ones start at the prior, centred on `row`."""
        old, added = len(layout.kept), len(layout.like)
        if self.geometry == FULL:
            if old < len(self.gain):
                kept = (_geometry.symmetric(f[:, layout.kept]) for f in (self.factor, self.prior))
                self.factor, self.prior = kept
            self.factor, self.prior = (np.pad(f, (0, added)) for f in (self.factor, self.prior))
            self.prior[old:, old:] = np.eye(added)
        else:
            new = np.ones((1, added))
            if self.geometry == LOW_RANK:
                seed = [options.seed or 0, self.rows_seen]
                new = _prior.random_columns(len(self.factor), added, seed)
            self.factor, self.prior = layout.values(self.factor, 0), layout.values(self.prior, new)
        self.factor[:, old:] = self.start[:, old:]
        self.centre = layout.values(self.centre, np.nan_to_num(row[old:]))
        self.gain = layout.values(self.gain, 1)
        self.blank = layout.values(self.blank, np.where(layout.nominal, 0, np.nan))
        self.flat = layout.values(self.flat, True)
        self.fixed = layout.values(self.fixed, np.array(layout.nominal) | (not options.standardize))
        self.born = layout.values(self.born, self.rows_seen)
        self.last_seen = layout.values(self.last_seen, self.rows_seen)
        self.recent = layout.rows(self.recent)
        self.differences = layout.values(self.differences, 0)
        self._new_journal()
        self.meta["next_calibration"] = 0
        if not self.meta["typical"][0]:
            self.meta["near"], self.meta["typical"], self.meta["far"] = (old + added) * np.r_[
                1, 2, 4
            ]
        self.set_factor(self.factor)

    def adopt_prior(self, options: Options, columns: Ints, prior_columns: Ints) -> None:
        """Set the block of some columns from the matching columns of a given prior."""
        assert options.prior is not None and not isinstance(options.prior, str)
        gain, factor = _prior.standardised(options.prior, self.geometry, len(self.factor))
        self.gain[columns], self.fixed[columns] = gain[prior_columns], True
        block = factor[:, prior_columns]
        if self.geometry == FULL:
            self.prior[np.ix_(columns, columns)] = _geometry.symmetric(block)
        else:
            self.prior[:, columns] = block
        self.factor[:, columns] = self.start[:, columns]

    def calibrate(self, incoming: Floats, options: Options) -> bool:
        """Renew the estimates, counting the rows about to be learned. Tell if the metric changed.

        The factor stays as it is in standardised terms, so what was learned survives a rescaling.
        """
        meta, now = self.meta[0], self.rows_seen
        rows = np.vstack([self.sample, incoming])
        rows = _scaling.without_outliers(rows)
        mean, scale = _scaling.centre_and_scale(rows)
        varies = scale > 0
        self.born[self.flat & varies] = now
        # A flat column whose sample agrees on one value takes that value as its centre.
        moved = self.flat & (mean == mean) & (mean != self.centre)
        self.flat &= ~varies
        settled = now - self.born >= _WARM_UP
        varies &= ~settled | ((rows == rows).sum(axis=0) >= _FEWEST)
        ratio = np.where(varies, scale * self.gain, 1.0)
        tolerance = np.where(settled, _SETTLED_TOLERANCE, _YOUNG_TOLERANCE)
        rescaled = ~self.fixed & (np.maximum(ratio, 1 / ratio) > tolerance)
        moved |= (
            rescaled | (np.abs(mean - self.centre) > np.where(settled, 0.5, 0.1) * scale) & varies
        )
        self.gain[rescaled], self.centre[moved] = 1 / scale[rescaled], mean[moved]
        # An outlier's column may still be flat; the kernel must not ask about the same row again.
        self.flat &= ~(np.abs(incoming - self.centre) > 0).any(axis=0)

        z, factor = self.standardise(rows), None
        if options.whitens and now < _WARM_UP:
            factor = self._whiten(z)
        if factor is None and (now >= _WARM_UP or not options.adaptive):
            factor = _geometry.repaired(self.geometry, self.factor, self.start)
        if factor is not None or moved.any():
            self.set_factor(self.factor if factor is None else factor)
        if len(z) >= min(now, _FEWEST):
            self._probe(z)
        youngest = now - int(self.born.max(initial=0))
        wait = _CALIBRATE_EVERY * (_CONSTRAINT_PATIENCE if len(incoming) > 1 else 1)
        wait = min(wait, 2 * youngest) if youngest >= _WARM_UP else youngest // 2
        meta["next_calibration"] = now + len(incoming) + wait
        meta["stride"] = _STRIDE if youngest >= _SAMPLE else 1
        return factor is not None or bool(rescaled.any())

    def _whiten(self, z: Floats) -> Floats:
        """Renew the inverse-covariance prior; return the factor with the same steps on top."""
        covariance, old = _scaling.shrunk_covariance(z - z.mean(axis=0)), self.prior.copy()
        if self.geometry == DIAGONAL:
            self.prior[0] = covariance.diagonal() ** -0.5
            return self.factor / old * self.prior
        self.prior[:] = _geometry.whitening(covariance)
        return self.factor @ np.linalg.solve(old, self.prior)

    def _probe(self, z: Floats) -> None:
        """Take differences between scattered rows, and the bounds for pairs from them."""
        first = np.arange(min(_PROBES, len(z) * (len(z) - 1) // 2))
        second = (first + 1 + first * 7919 % max(len(z) - 1, 1)) % len(z)
        differences = z[first % len(z)] - z[second]
        distances = _geometry.squared_lengths(self.geometry, self.prior, differences)
        self.differences = differences[:: 1 + len(first) // 65].copy()
        if bounds := _scaling.percentile_bounds(distances):
            self.meta["near"], self.meta["typical"], self.meta["far"] = bounds

    def _is_present(self) -> NDArray[np.bool_]:
        return self.rows_seen - self.last_seen < ABSENT_AFTER

    def _with_usual_spread(self) -> tuple[float, Floats]:
        """Return the scale, and the factor, that give typical differences their prior length."""
        differences = self.differences * self._is_present()
        now, usual = (
            _geometry.apply(self.geometry, f, differences) for f in (self.factor, self.prior)
        )
        found, wanted = np.vdot(now, now), np.vdot(usual, usual) * self.meta["level"][0]
        scale = math.sqrt(wanted / found) if min(found, wanted) > 1e-200 else 1.0
        varied = np.asarray(differences.any(axis=0))
        return scale, _geometry.rescaled(self.geometry, self.factor, varied, scale)

    def restore_spread(self) -> bool:
        """Undo a change of overall scale, which mined steps do not keep. Tell if there was one."""
        scale, factor = self._with_usual_spread()
        if 1 / _SPREAD_TOLERANCE < scale < _SPREAD_TOLERANCE:
            return False
        self.set_factor(factor)
        return True

    def forget(self, share: float) -> None:
        """Restore the spread, and move toward the prior.

        An absent feature is spared: nothing could teach it again what it forgot.
        """
        factor, shares = self._with_usual_spread()[1], np.where(self._is_present(), share, 0.0)
        self.set_factor(_geometry.forget(self.geometry, factor, self.start, shares))

    def drop_sample(self) -> None:
        """Forget the sampled rows and keep the estimates, which the next rows will renew."""
        self.differences = self.differences[:0]
        self.meta["kept"], self.meta["stride"] = 0, 1
        self.meta["next_calibration"] = self.rows_seen + min(self.rows_seen // 2, _SAMPLE)

    def variances(self) -> Floats:
        """Return each standardised column's variance; 1 if it varied once and is absent now."""
        if len(self.sample) < min(self.rows_seen, _FEWEST) or not self.rows_seen:
            return np.where(self.flat, 0.0, 1.0)
        rows = _scaling.without_outliers(self.sample)
        absent = np.isnan(rows).all(axis=0)
        rows = np.where(absent, 0.0, rows)
        return np.where(absent, ~self.flat, np.nanvar(rows, axis=0) * self.gain**2)
