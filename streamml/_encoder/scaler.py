"""The centre and the scale of each column, estimated from a sample of the stream.

The estimates are renewed at growing intervals, and not with each row. New ones change every
distance and restart the regret ledger, so those of a column that has *settled*, by varying for long
enough, stay unless they are far off.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.checks import LARGEST, MOST_COUNTED, MOST_MEASURED, require
from .._base.component import Component, Sizes, array, rows_field, scalar
from .._base.tuned import Tuned
from .._kernels.linalg import copy, difference
from .._kernels.numba_ext.jit import inline, kernel
from .._kernels.state import Floats, Ints, resized, usable
from . import codes, statistics
from .columns import Layout, column_kind, is_code
from .values import CATEGORY, TIME, VECTOR

# Halving these three and `OUTLIER_FACTOR` costs 0.05 points of accuracy on streams, 0.19 on tables.
SCALE_SAMPLE: Tuned[int] = 256  # rows that the estimates come from
SCALE_STRIDE: Tuned[int] = 7  # a full sample takes one row in so many, to span a longer time
SCALE_TOLERANCE: Tuned[float] = 10.0  # the factor by which a settled scale may be off

SCALE_SETTLES_AFTER: Tuned[int] = 1000  # rows since a column first varied
RESCALE_EVERY: Tuned[int] = 4096  # the most rows between two estimates; a bound on the work
# Guards.
VALUES_TO_OVERRULE: Tuned[int] = 32  # that it takes to change a settled estimate
ROWS_FOR_VARIANCES: Tuned[int] = 32  # a sample that was cut to fewer gives none
CLOCK_DAMPING: Tuned[float] = 10.0  # widens the scale of a time that only rises, lest it take over
ABSENT_AFTER: Tuned[int] = 32  # rows without a feature, after which its weight is left as it is

# The weight that a time's cycles start with. Among samples it is little, since labels can raise it
# at a stroke. Feedback raises it only by steps: where the hour decides, 2,000 triplets reach an
# agreement of 0.92 from a weight of 1, 0.88 from 0.5, and 0.47 from 0.1.
CYCLE_WEIGHT_FOR_SAMPLES: Tuned[float] = 0.1
CYCLE_WEIGHT: Tuned[float] = 0.5

_SMALLEST_RING = 32  # rows
# Values of `Scaler.groups`, beside the numbers of the vectors.
_UNGROUPED = 0
_CLOCK = -1  # the order of a time
_CODE = -2  # a coordinate of a category's code

Mask = NDArray[np.bool_]


class Renewal(NamedTuple):
    """What came of renewing the estimates."""

    sample: Floats  # the rows that they come from, standardised and without outliers
    has_moved: bool  # whether any centre or scale changed
    has_rescaled: bool  # whether any scale did


class Scaler(Component):
    """The centre and the scale of each column, and the rows that they are estimated from."""

    rows_seen = scalar(0)
    rows_sampled = scalar(0)
    stride = scalar(1, low=1)  # one row in so many is sampled
    next_estimate = scalar(0)  # it is due when `rows_seen` would pass this
    centre = array(float, "d", low=-2 * LARGEST, high=2 * LARGEST, edited=True)  # also for a gap
    inverse_scale = array(float, "d", low=1 / MOST_MEASURED, edited=True, fill=1)
    is_constant = array(bool, "d", edited=True, fill=True)  # it has shown one value only
    is_rising = array(bool, "d", fill=False)  # nearly always, from one row to the next
    is_fixed = array(bool, "d", edited=True)  # its scale is never estimated
    # The coordinates of an embedding have one scale, which keeps its geometry. They are either
    # separate features, which are `is_shared`, or a vector, whose number from 1 is in `groups`.
    is_shared = array(bool, "d", edited=True, fill=False)
    groups = array(int, "d", low=_CODE)
    # The value that does not count as seeing the column: 0 for a category or a count, else NaN.
    blank = array(float, "d", low=0, high=0, gaps=True)
    first_varied = array(int, "d", low=-MOST_COUNTED, edited=True)  # a row's number
    last_seen = array(int, "d")  # likewise
    recent = rows_field("sampled d")  # the sample, in a ring that grows with the rows to come

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"recent": self.sample.copy()}  # without the ring's spare room

    def _restored(self, sizes: Sizes) -> None:
        count = len(self.recent)
        require(min(self.rows_sampled, 1) <= count <= self.rows_sampled, "the sample is miscounted")
        if count == self.rows_sampled:  # the ring has not gone round yet
            self._make_ring(self.recent)
        latest = max(self.first_varied.max(initial=0), self.last_seen.max(initial=0))
        require(latest <= self.rows_seen, "a column was seen after the last row")
        require(np.sum(self.groups == _CODE) % codes.CODE_WIDTH == 0, "a code is not whole")

    # Using the estimates

    def absence(self) -> Ints:
        """Return the number of rows since each column was last seen."""
        return self.rows_seen - self.last_seen

    def is_present(self) -> Mask:
        """Tell which columns still appear."""
        return self.absence() < ABSENT_AFTER

    def standardise(self, rows: Floats) -> Floats:
        """Return each row's standardised difference from the centre."""
        z = np.empty(rows.shape)
        _standardise(usable(rows, float), self.centre, self.inverse_scale, z)
        return z

    def offsets(self, row: Floats, others: Floats) -> Floats:
        """Return the standardised differences of rows, subtracting before scaling for precision."""
        first = np.where(np.isnan(row), self.centre, row)
        second = np.where(np.isnan(others), self.centre, others)
        return (first - second) * self.inverse_scale

    def variances(self) -> Floats:
        """Return each standardised column's variance. Without data it is 1, or 0 if constant."""
        assumed = np.where(self.is_constant, 0.0, 1.0)
        if not self.rows_seen or len(self.sample) < min(self.rows_seen, ROWS_FOR_VARIANCES):
            return assumed
        rows = statistics.without_outliers(self.sample)
        is_empty = np.isnan(rows).all(axis=0)
        rows = np.where(is_empty, 0.0, rows)  # or `nanvar` would warn
        measured = np.nanvar(rows, axis=0) * self.inverse_scale**2
        return np.where(is_empty, assumed, measured)

    # The sample

    @property
    def sample(self) -> Floats:
        """The rows that the estimates come from."""
        return self.recent[: self.rows_sampled]

    @sample.setter
    def sample(self, rows: Floats) -> None:
        self._make_ring(rows)

    def _make_ring(self, rows: Floats) -> None:
        """Put rows in a new ring, with room for those that will come before the next estimate."""
        rows_to_come = self.next_estimate - self.rows_seen
        size = max(len(rows) + rows_to_come, _SMALLEST_RING)
        size = min(size, SCALE_SAMPLE)
        self.recent = resized(rows, max(size, len(rows)))

    def wait(self, rows: int) -> None:
        """Let so many rows pass before the next estimate."""
        self.next_estimate = self.rows_seen + rows
        has_gone_round = self.rows_sampled > len(self.recent)
        needed = min(self.rows_sampled + rows, SCALE_SAMPLE)
        if not has_gone_round and len(self.recent) < needed:
            self._make_ring(self.sample)

    def drop_sample(self) -> None:
        """Forget the sampled rows and keep the estimates, which the next rows will renew."""
        self.rows_sampled = 0
        self.stride = 1
        self.wait(min(self.rows_seen // 2, SCALE_SAMPLE))

    def erase(self, is_gone: Callable[[Floats], Mask]) -> None:
        """Take some rows out of the sample."""
        gone = is_gone(self.sample)
        if gone.any():
            kept = self.sample[~gone]
            self._make_ring(kept)
            self.rows_sampled = len(kept)

    # Changes of columns

    def take_columns(self, layout: Layout, row: ArrayLike, standardize: bool) -> None:
        """Follow a change of columns. New ones are centred on `row`."""
        kinds = np.array([column_kind(column) for column in layout.columns])
        is_category = kinds == CATEGORY
        is_vector = kinds == VECTOR
        is_time = kinds == TIME
        is_first = np.array([column[1:2] == (0,) for column in layout.columns], bool)
        is_clock = is_time & is_first
        is_coded = np.array(list(map(is_code, layout.columns)), bool)

        self.reshape(layout)
        self.centre = layout.values(self.centre, np.nan_to_num(row))
        self.first_varied = layout.values(self.first_varied, self.rows_seen)
        self.last_seen = layout.values(self.last_seen, self.rows_seen)
        self.next_estimate = 0

        self.blank = layout.values(self.blank, np.where(is_category, 0, np.nan))
        self.blank[layout.zeroed] = 0
        self.blank[layout.blanked] = np.nan

        vector_numbers = np.cumsum(is_vector & is_first)
        self.groups = np.where(is_vector, vector_numbers, _UNGROUPED)
        self.groups[is_clock] = _CLOCK
        self.groups[is_coded] = _CODE

        # Categories and the cycles of a time have no unit, so they keep their scale. A clock
        # counts seconds, which is never the unit that a user means. A code has its own rule.
        is_fixed = (is_category | is_time) if standardize else np.ones(len(kinds), bool)
        is_fixed[is_clock | is_coded] = False
        self.is_fixed = layout.values(self.is_fixed, is_fixed)

    def damp_cycles(self, layout: Layout, for_samples: bool) -> None:
        """Start the cycles of any new time with little weight, since most prove to be idle."""
        weight = CYCLE_WEIGHT_FOR_SAMPLES if for_samples else CYCLE_WEIGHT
        for place, column in layout.new.items():
            if column_kind(column) == TIME and column[1] > 0:
                self.inverse_scale[place] = weight

    # Renewing the estimates

    def estimate(self, incoming: Floats, only_new: bool) -> Renewal:
        """Renew the estimates, counting the rows about to be learned, and schedule the next.

        With `only_new`, a column that has varied before keeps its estimates.
        """
        renewal = self._renew(np.vstack([self.sample, incoming]), only_new, are_items=False)
        # An outlier's column may still be constant; the kernel must not ask about this row again.
        differs = np.abs(incoming - self.centre) > 0
        self.is_constant &= ~differs.any(axis=0)
        # The next estimate comes when the youngest column is twice as old.
        youngest_age = self.rows_seen - int(self.first_varied.max(initial=0))
        self.wait(len(incoming) + min(youngest_age, RESCALE_EVERY))
        self.stride = SCALE_STRIDE if youngest_age >= SCALE_SAMPLE else 1
        return renewal

    def replace(self, items: Floats) -> Renewal:
        """Renew the estimates from an index's items alone, which also become the sample."""
        self._make_ring(items[:SCALE_SAMPLE])
        self.rows_sampled = min(len(items), SCALE_SAMPLE)
        return self._renew(items, only_new=False, are_items=True)

    def _renew(self, given: Floats, only_new: bool, are_items: bool) -> Renewal:
        """Estimate from some rows. Items have no order in time, so they never rise or settle."""
        nowhere = np.zeros(len(self.centre), bool)
        may_change = self.is_constant.copy() if only_new else ~nowhere
        rows = statistics.without_outliers(given)
        mean, scale = statistics.centre_and_scale(rows)
        self.is_rising = nowhere.copy() if are_items else statistics.are_rising(given)
        scale[self.is_rising & (self.groups == _CLOCK)] *= CLOCK_DAMPING
        self._scale_codes(given, scale)

        # A constant column whose sample agrees on one value takes that value as its centre.
        has_new_value = self.is_constant & ~np.isnan(mean) & (mean != self.centre)
        varies = scale > 0
        self.first_varied[self.is_constant & varies] = self.rows_seen
        self.is_constant &= ~varies

        ages = self.rows_seen - self.first_varied
        is_settled = nowhere if are_items else ages >= SCALE_SETTLES_AFTER
        has_many_values = (~np.isnan(rows)).sum(axis=0) >= VALUES_TO_OVERRULE
        is_estimated = varies & may_change & (~is_settled | has_many_values)
        if may_change.all() and not is_settled.any():
            self._find_embedding(given)
        embeddings = self._share_scales(scale, is_estimated, may_change)

        is_rescaled = self._needs_scale(scale, is_estimated, is_settled, embeddings)
        allowed_shift = np.where(is_settled, 0.5 * scale, 0.0)
        has_shifted = is_estimated & (np.abs(mean - self.centre) > allowed_shift)
        is_moved = has_new_value | is_rescaled | has_shifted
        self.inverse_scale[is_rescaled] = 1 / scale[is_rescaled]
        self.centre[is_moved] = mean[is_moved]
        return Renewal(self.standardise(rows), bool(is_moved.any()), bool(is_rescaled.any()))

    def _scale_codes(self, rows: Floats, scale: Floats) -> None:
        """Weigh each code by how often its values repeat, in place.

        The code of a value that no other row has is only noise, so that of an id all but vanishes.
        """
        for places in np.flatnonzero(self.groups == _CODE).reshape(-1, codes.CODE_WIDTH):
            varying = places[scale[places] > 0]
            scale[varying] = codes.repeated_share(rows[:, places]) ** -0.5

    def _find_embedding(self, rows: Floats) -> None:
        """Decide whether the separate numeric features are the coordinates of one embedding."""
        is_separate = ~self.is_fixed & (self.groups == _UNGROUPED)
        if statistics.have_constant_length(rows[:, is_separate]):
            self.is_shared = is_separate
        else:
            self.is_shared = np.zeros_like(is_separate)

    def _embeddings(self) -> list[Mask]:
        """Return each set of columns that has one scale."""
        embeddings = [self.is_shared]
        for number in range(1, self.groups.max(initial=0) + 1):
            embeddings.append((self.groups == number) & ~self.is_fixed)
        return [columns for columns in embeddings if columns.any()]

    def _share_scales(self, scale: Floats, is_estimated: Mask, may_change: Mask) -> list[Mask]:
        """Make each embedding's columns agree in `scale` and in `is_estimated`, in place.

        Return the embeddings that have an estimate.
        """
        estimated = []
        for columns in self._embeddings():
            has_estimate = is_estimated[columns].any() and may_change[columns].all()
            is_estimated[columns] = has_estimate
            if has_estimate:
                scale[columns] = np.sqrt(np.mean(scale[columns] ** 2))
                estimated.append(columns)
        return estimated

    def _needs_scale(
        self, scale: Floats, is_estimated: Mask, is_settled: Mask, embeddings: list[Mask]
    ) -> Mask:
        """Tell which columns take their new scale. An embedding's do so all together."""
        ratio = np.where(is_estimated, scale * self.inverse_scale, 1.0)
        tolerance = np.where(is_settled, SCALE_TOLERANCE, 1.0)
        is_needed = ~self.is_fixed & (np.maximum(ratio, 1 / ratio) > tolerance)
        for columns in embeddings:
            is_uneven = np.ptp(self.inverse_scale[columns]) > 0
            is_needed[columns] = is_uneven or is_needed[columns].any()
        return is_needed

    # Merging

    def recount(self, rows: int) -> None:
        """Set the number of rows seen, and keep the age of each column."""
        dropped = self.rows_seen - rows
        self.first_varied[:] = np.maximum(self.first_varied - dropped, 0)
        self.rows_seen = rows
        self.last_seen = np.full_like(self.last_seen, rows)
        self.wait(max(self.next_estimate - rows, 0))

    def pool(self, sources: list["Scaler"], layouts: list[Layout], shares: Floats) -> Floats:
        """Take the estimates of several streams together. Return each one's weight by column.

        Args:
            sources: The scaler of each stream.
            layouts: The change from each one's columns to those of this scaler.
            shares: How much each stream counts.
        """

        def stacked(field: str, fill: float) -> NDArray[Any]:
            """Return a row for each source, with `fill` in the columns that it lacks."""
            pairs = zip(sources, layouts, strict=True)
            return np.array([layout.values(getattr(each, field), fill) for each, layout in pairs])

        centres = stacked("centre", np.nan)
        has_column = ~np.isnan(centres)
        has_varied = ~stacked("is_constant", True)
        # A feature that never varied has taught its learner nothing, unless that holds for all.
        weights = np.where(has_varied.any(axis=0), has_varied, has_column) * shares[:, None]
        weights /= weights.sum(axis=0)
        self.is_constant[:] = ~has_varied.any(axis=0)
        self.is_shared = (stacked("is_shared", False) | ~has_column).all(axis=0)

        # The variance of a mixture is that within its parts, plus that between their centres.
        centres = np.nan_to_num(centres)
        self.centre[:] = (weights * centres).sum(axis=0)
        within = stacked("inverse_scale", 1.0) ** -2.0
        between = (centres - self.centre) ** 2
        variances = (weights * (within + between)).sum(axis=0)
        for columns in self._embeddings():
            variances[columns] = variances[columns].mean()
        self.inverse_scale[~self.is_fixed] = variances[~self.is_fixed] ** -0.5

        # A column's age is the sum of its ages in the sources.
        rows_seen = np.array([source.rows_seen for source in sources])
        ages = np.maximum(rows_seen[:, None] - stacked("first_varied", MOST_COUNTED), 0)
        self.rows_seen = rows_seen.sum()
        self.last_seen = np.full_like(self.last_seen, self.rows_seen)
        self.first_varied[:] = self.rows_seen - ages.sum(axis=0)
        self.next_estimate = 0
        return np.asarray(weights)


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
    return scaler.rows_seen - scaler.last_seen[column] >= ABSENT_AFTER


@inline
def observe(scaler: Scaler, rows: Floats) -> bool:
    """Record rows for the scale estimates, or return False if those must be renewed first.

    That is when their time has come, or when a column that was constant shows a second value.
    """
    # The loops over the columns use & and |, which need no jumps and so become vector code.
    is_stale = scaler.rows_seen + len(rows) > scaler.next_estimate
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            differs = abs(rows[i, k] - scaler.centre[k]) > 0  # a gap does not
            is_stale |= scaler.is_constant[k] & differs
    if is_stale:
        return False

    for i in range(len(rows)):
        scaler.rows_seen += 1
        now = scaler.rows_seen
        for k in range(rows.shape[1]):
            is_given = not math.isnan(rows[i, k])
            if is_given & (rows[i, k] != scaler.blank[k]):
                scaler.last_seen[k] = now
        if now % scaler.stride == 0:
            slot = scaler.rows_sampled % len(scaler.recent)
            copy(rows[i], scaler.recent[slot])
            scaler.rows_sampled += 1
    return True
