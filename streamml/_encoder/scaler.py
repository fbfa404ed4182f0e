"""The centre and the scale of each column, estimated from a sample of the stream."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tuning as tuning
from .._base.checks import LARGEST, MOST_COUNTED, MOST_MEASURED, require
from .._base.component import Component, Sizes, array, rows_field, scalar
from .._kernels.linalg import copy, difference
from .._kernels.numba_ext.jit import inline, kernel
from .._kernels.state import Floats, Ints, resized, usable
from . import statistics
from .columns import Layout, column_kind
from .values import CATEGORY, TIME, VECTOR


class Scaler(Component):
    """The centre and the scale of each column, and the rows that they are estimated from."""

    rows_seen = scalar(0)
    rows_sampled = scalar(0)
    stride = scalar(1, low=1)
    next_estimate = scalar(0)
    centre = array(float, "d", low=-2 * LARGEST, high=2 * LARGEST, edited=True)  # also for a gap
    inverse_scale = array(float, "d", low=1 / MOST_MEASURED, edited=True, fill=1)
    is_constant = array(bool, "d", edited=True, fill=True)  # it has shown one value only
    is_rising = array(bool, "d", fill=False)  # nearly always, from one row to the next
    is_fixed = array(bool, "d", edited=True)  # its scale is never estimated
    is_shared = array(bool, "d", edited=True, fill=False)  # an embedding has one scale
    groups = array(int, "d", low=-1)  # so have each vector's, numbered from 1; a clock has -1
    blank = array(float, "d", low=0, high=0, gaps=True)  # no sighting: 0 for a category, else NaN
    first_varied = array(int, "d", low=-MOST_COUNTED, edited=True)  # a row's number
    last_seen = array(int, "d")
    recent = rows_field("sampled d")  # a ring, which grows with the rows to come

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"recent": self.sample.copy()}

    def _restored(self, sizes: Sizes) -> None:
        count = len(self.recent)
        require(min(self.rows_sampled, 1) <= count <= self.rows_sampled, "the sample is miscounted")
        if count == self.rows_sampled:  # the ring has not gone round yet
            self.sample = self.recent
        latest = max(self.first_varied.max(initial=0), self.last_seen.max(initial=0))
        require(latest <= self.rows_seen, "a column was seen after the last row")

    @property
    def sample(self) -> Floats:
        """The rows that the estimates come from."""
        return self.recent[: self.rows_sampled]

    @sample.setter
    def sample(self, rows: Floats) -> None:
        wanted = max(len(rows) + self.next_estimate - self.rows_seen, tuning.FEWEST_VALUES)
        self.recent = resized(rows, max(min(wanted, tuning.SCALE_SAMPLE), len(rows)))

    def absence(self) -> Ints:
        """Return the number of rows since each column was last seen."""
        return self.rows_seen - self.last_seen

    def is_present(self) -> NDArray[np.bool_]:
        """Tell which columns still appear."""
        return self.absence() < tuning.ABSENT_AFTER

    def standardise(self, rows: Floats) -> Floats:
        """Return each row's standardised difference from the centre."""
        z = np.empty(rows.shape)
        _standardise(usable(rows, float), self.centre, self.inverse_scale, z)
        return z

    def offsets(self, row: Floats, others: Floats) -> Floats:
        """Return the standardised differences of rows, subtracting before scaling for precision."""
        first, second = (np.where(np.isnan(r), self.centre, r) for r in (row, others))
        return (first - second) * self.inverse_scale

    def variances(self) -> Floats:
        """Return each standardised column's variance; 1 if it varied once and is absent now."""
        if len(self.sample) < min(self.rows_seen, tuning.FEWEST_VALUES) or not self.rows_seen:
            return np.where(self.is_constant, 0.0, 1.0)
        rows = statistics.without_outliers(self.sample)
        absent = np.isnan(rows).all(axis=0)
        rows = np.where(absent, 0.0, rows)
        return np.where(absent, ~self.is_constant, np.nanvar(rows, axis=0) * self.inverse_scale**2)

    def take_columns(self, layout: Layout, row: Any, standardize: bool) -> None:
        """Follow a change of columns. New ones are centred on `row`.

        Categories and the cycles of a time have no unit, so they keep their scale.
        """
        kinds = np.array([column_kind(column) for column in layout.columns])
        firsts = np.array([column[1:2] == (0,) for column in layout.columns], bool)
        is_vector, is_time = kinds == VECTOR, kinds == TIME
        self.reshape(layout)
        self.centre = layout.values(self.centre, np.nan_to_num(row))
        self.blank = layout.values(self.blank, np.where(kinds == CATEGORY, 0, np.nan))
        self.blank[layout.zeroed], self.blank[layout.blanked] = 0, np.nan
        self.groups = np.cumsum(firsts & is_vector) * is_vector - (firsts & is_time)
        is_fixed = np.where(is_time, ~firsts, (kinds == CATEGORY) | (not standardize))
        self.is_fixed = layout.values(self.is_fixed, is_fixed)
        self.first_varied = layout.values(self.first_varied, self.rows_seen)
        self.last_seen = layout.values(self.last_seen, self.rows_seen)
        self.next_estimate = 0

    def estimate(self, incoming: Floats, only_new: bool) -> tuple[Floats, bool, bool]:
        """Renew the estimates, counting the rows about to be learned, and schedule the next.

        With `only_new`, a column that has varied before keeps its estimates.
        Return the standardised sample, whether any centre or scale moved, and whether a scale did.
        """
        found = self._adopt(np.vstack([self.sample, incoming]), only_new, are_items=False)
        # An outlier's column may still be constant; the kernel must not ask about this row again.
        self.is_constant &= ~(np.abs(incoming - self.centre) > 0).any(axis=0)
        youngest = self.rows_seen - int(self.first_varied.max(initial=0))
        self.wait(len(incoming) + min(youngest, tuning.RESCALE_EVERY))
        self.stride = tuning.SCALE_STRIDE if youngest >= tuning.SCALE_SAMPLE else 1
        return found

    def replace(self, items: Floats) -> tuple[Floats, bool, bool]:
        """Do as `estimate`, from these rows alone, which also become the sample."""
        self.sample = items[: tuning.SCALE_SAMPLE]
        self.rows_sampled = min(len(items), tuning.SCALE_SAMPLE)
        return self._adopt(items, only_new=False, are_items=True)

    def _adopt(self, whole: Floats, only_new: bool, are_items: bool) -> tuple[Floats, bool, bool]:
        now, is_free = self.rows_seen, self.is_constant | (not only_new)
        rows = statistics.without_outliers(whole)
        mean, scale = statistics.centre_and_scale(rows)
        varies = scale > 0
        self.is_rising = statistics.are_rising(whole) & (not are_items)
        scale[self.is_rising & (self.groups < 0)] *= tuning.CLOCK_DAMPING
        self.first_varied[self.is_constant & varies] = now
        # A constant column whose sample agrees on one value takes that value as its centre.
        moved = self.is_constant & (mean == mean) & (mean != self.centre)
        self.is_constant &= ~varies
        settled = (now - self.first_varied >= tuning.MEMORY) & (not are_items)
        varies &= is_free & (~settled | ((rows == rows).sum(axis=0) >= tuning.FEWEST_VALUES))
        if not settled.any() and is_free.all():
            loose = ~self.is_fixed & (self.groups == 0)
            self.is_shared = loose & statistics.have_constant_length(whole[:, loose])
        groups = []
        for shared in self._sharing():
            varies[shared] = is_estimated = varies[shared].any() and is_free[shared].all()
            if is_estimated:
                scale[shared] = np.sqrt(np.mean(scale[shared] ** 2))
                groups.append(shared)
        ratio = np.where(varies, scale * self.inverse_scale, 1.0)
        # Each adoption restarts the regret ledger, so a settled scale stays unless it is far off.
        most = np.where(settled, tuning.SCALE_TOLERANCE, 1.0)
        rescaled = ~self.is_fixed & (np.maximum(ratio, 1 / ratio) > most)
        for shared in groups:
            rescaled[shared] = rescaled[shared].any() or np.ptp(self.inverse_scale[shared]) > 0
        moved |= rescaled | (np.abs(mean - self.centre) > 0.5 * settled * scale) & varies
        self.inverse_scale[rescaled], self.centre[moved] = 1 / scale[rescaled], mean[moved]
        return self.standardise(rows), bool(moved.any()), bool(rescaled.any())

    def _sharing(self) -> list[NDArray[np.bool_]]:
        """Return each set of columns that has one scale."""
        vectors = (self.groups == group for group in range(1, self.groups.max(initial=0) + 1))
        sets = [self.is_shared, *(vector & ~self.is_fixed for vector in vectors)]
        return [shared for shared in sets if shared.any()]

    def wait(self, rows: int) -> None:
        """Let so many rows pass before the next estimate."""
        self.next_estimate = self.rows_seen + rows
        needed = min(self.rows_sampled + rows, tuning.SCALE_SAMPLE)
        if self.rows_sampled <= len(self.recent) < needed:
            self.sample = self.sample

    def drop_sample(self) -> None:
        """Forget the sampled rows and keep the estimates, which the next rows will renew."""
        self.rows_sampled, self.stride = 0, 1
        self.wait(min(self.rows_seen // 2, tuning.SCALE_SAMPLE))

    def erase(self, is_gone: Callable[[Floats], Any]) -> None:
        """Take some rows out of the sample."""
        if (found := is_gone(self.sample)).any():
            self.sample = kept = self.sample[~found]
            self.rows_sampled = len(kept)

    def recount(self, rows: int) -> None:
        """Set the number of rows seen, and keep the age of each column."""
        self.first_varied[:] = np.maximum(self.first_varied - (self.rows_seen - rows), 0)
        self.rows_seen, self.last_seen = rows, np.full_like(self.last_seen, rows)
        self.wait(max(self.next_estimate - rows, 0))

    def pool(self, sources: list["Scaler"], layouts: list[Layout], shares: Floats) -> Floats:
        """Take the estimates of several streams together. Return each one's weight by column."""

        def gathered(name: str, fill: Any) -> Any:
            pairs = zip(sources, layouts, strict=True)
            return np.array([layout.values(getattr(s, name), fill) for s, layout in pairs])

        inverse_scales, centres = gathered("inverse_scale", 1.0), gathered("centre", np.nan)
        # A feature that never varied has taught its learner nothing, unless that holds for all.
        varied, known = ~gathered("is_constant", True), centres == centres
        counts = np.where(varied.any(axis=0), varied, known) * shares[:, None]
        counts /= counts.sum(axis=0)
        centres = np.nan_to_num(centres)
        self.centre[:] = (counts * centres).sum(axis=0)
        variances = (counts * (inverse_scales**-2.0 + (centres - self.centre) ** 2)).sum(axis=0)
        self.is_shared = (gathered("is_shared", False) | ~known).all(axis=0)
        for shared in self._sharing():
            variances[shared] = variances[shared].mean()
        self.inverse_scale[~self.is_fixed] = variances[~self.is_fixed] ** -0.5
        self.is_constant[:] = ~varied.any(axis=0)
        seen = np.array([source.rows_seen for source in sources])
        ages = seen[:, None] - gathered("first_varied", MOST_COUNTED)
        self.rows_seen, self.last_seen = seen.sum(), np.full_like(self.last_seen, seen.sum())
        self.first_varied[:] = seen.sum() - np.maximum(ages, 0).sum(axis=0)
        self.next_estimate = 0
        return np.asarray(counts)


@kernel
def _standardise(rows: Floats, centre: Floats, inverse_scale: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        difference(rows[i], centre, centre, inverse_scale, out[i])


@inline
def standardise_row(scaler: Scaler, row: Floats, out: Floats) -> None:
    """Write a row's standardised difference from the centre."""
    difference(row, scaler.centre, scaler.centre, scaler.inverse_scale, out)


@inline
def is_absent(scaler: Scaler, column: int) -> bool:
    """Tell whether a column's feature has stopped appearing."""
    return scaler.rows_seen - scaler.last_seen[column] >= tuning.ABSENT_AFTER


@inline
def observe(scaler: Scaler, rows: Floats) -> bool:
    """Record rows for the scale estimates, or return False if those must be renewed first."""
    stale = scaler.rows_seen + len(rows) > scaler.next_estimate
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            stale |= scaler.is_constant[k] & (abs(rows[i, k] - scaler.centre[k]) > 0)
    if stale:
        return False
    for i in range(len(rows)):
        scaler.rows_seen += 1
        now = scaler.rows_seen
        for k in range(rows.shape[1]):
            if (rows[i, k] == rows[i, k]) & (rows[i, k] != scaler.blank[k]):
                scaler.last_seen[k] = now
        if now % scaler.stride == 0:
            copy(rows[i], scaler.recent[scaler.rows_sampled % len(scaler.recent)])
            scaler.rows_sampled += 1
    return True
