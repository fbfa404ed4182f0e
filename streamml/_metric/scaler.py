"""The centre and the scale of each column, estimated from a sample of the stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tuning as tuning
from .._base.checks import LARGEST
from .._base.component import MOST_COUNTED, MOST_MEASURED, Component, Field, Sizes, require
from .._input.columns import Alignment, Layout
from .._kernels import metric as kernels
from .._kernels import state
from .._kernels.numba_ext.jit import entry
from .._kernels.state import Floats, Ints
from . import statistics


def rows_field(path: str, shape: str) -> Field:
    """Describe saved rows, in the user's units."""
    return Field(path, float, shape, -LARGEST, LARGEST, gaps=True)


class Scaler(Component):
    """Holds the arrays of `state.Scaler`."""

    SAVED = {
        "rows_seen": Field("meta.rows", int),
        "rows_sampled": Field("meta.kept", int),
        "stride": Field("meta.stride", int, low=1),
        "next_estimate": Field("meta.next_estimate", int),
        "centre": Field("centre", float, "d", -2 * LARGEST, 2 * LARGEST),
        "inverse_scale": Field("inverse_scale", float, "d", 1 / MOST_MEASURED),
        "is_constant": Field("is_constant", bool, "d"),
        "is_fixed": Field("is_fixed", bool, "d"),
        "is_shared": Field("is_shared", bool, "d"),
        "groups": Field("groups", int, "d"),
        "blank": Field("blank", float, "d", 0, 0, gaps=True),
        "first_varied": Field("first_varied", int, "d", -MOST_COUNTED),
        "last_seen": Field("last_seen", int, "d"),
        "sample": rows_field("sample", "sampled d"),
    }
    EDITED = (
        "meta",
        "centre",
        "inverse_scale",
        "is_constant",
        "is_fixed",
        "is_shared",
        "first_varied",
    )

    def __init__(self) -> None:
        self.meta = state.scalars(state.SCALER, stride=1)
        self.centre, self.inverse_scale, self.blank = np.zeros((3, 0))
        self.is_constant = np.zeros(0, bool)
        self.is_fixed = np.zeros(0, bool)  # columns whose scale is never estimated
        self.is_shared = np.zeros(0, bool)  # the coordinates of an embedding, which have one scale
        self.groups = np.zeros(0, np.int64)  # so have those of a vector, which has a number from 1
        self.first_varied = np.zeros(0, np.int64)  # a row's number, as in `last_seen`
        self.last_seen = np.zeros(0, np.int64)
        self.recent = np.zeros((tuning.SCALE_SAMPLE, 0))

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(len(self.sample) == sizes["sampled"], "the sample and its counter disagree")
        latest = max(self.first_varied.max(initial=0), self.last_seen.max(initial=0))
        require(latest <= self.rows_seen, "a column was seen after the last row")

    def view(self) -> state.Scaler:
        """Return the kernels' view."""
        return state.Scaler(*(getattr(self, name) for name in state.Scaler._fields))

    @property
    def rows_seen(self) -> int:
        """The number of rows observed."""
        return int(self.meta["rows"][0])

    @property
    def sample(self) -> Floats:
        """The rows that the estimates come from."""
        return self.recent[: self.meta["kept"][0]]

    @sample.setter
    def sample(self, rows: Floats) -> None:
        self.recent = np.zeros((tuning.SCALE_SAMPLE, rows.shape[1]))
        self.recent[: len(rows)] = rows

    def absence(self) -> Ints:
        """Return the number of rows since each column was last seen."""
        return self.rows_seen - self.last_seen

    def is_present(self) -> NDArray[np.bool_]:
        """Tell which columns still appear."""
        return self.absence() < tuning.ABSENT_AFTER

    def standardise(self, rows: Floats) -> Floats:
        """Return each row's standardised difference from the centre."""
        arguments = state.usable(rows, float), self.centre, self.inverse_scale, np.empty(rows.shape)
        entry(kernels.standardise, *arguments)(*arguments)
        return arguments[-1]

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

    def reshape(self, layout: Layout, row: Floats, standardize: bool, vectors: Any) -> None:
        """Follow a change of columns. New ones are centred on `row`; `vectors` are slices."""
        self.centre = layout.values(self.centre, np.nan_to_num(row[len(layout.kept) :]))
        self.inverse_scale = layout.values(self.inverse_scale, 1)
        self.blank = layout.values(self.blank, np.where(layout.nominal, 0, np.nan))
        self.blank[layout.zeroed], self.groups = 0, np.zeros(len(self.blank), np.int64)
        for group, span in enumerate(vectors, 1):
            self.groups[span] = group
        self.is_constant = layout.values(self.is_constant, True)
        self.is_fixed = layout.values(
            self.is_fixed, np.array(layout.nominal, bool) | (not standardize)
        )
        self.is_shared = layout.values(self.is_shared, False)
        self.first_varied = layout.values(self.first_varied, self.rows_seen)
        self.last_seen = layout.values(self.last_seen, self.rows_seen)
        self.recent = layout.rows(self.recent)
        self.meta["next_estimate"] = 0

    def fix(self, columns: Ints, inverse_scale: Floats) -> None:
        """Give some columns a scale for good."""
        self.inverse_scale[columns], self.is_fixed[columns] = inverse_scale, True

    def estimate(
        self, incoming: Floats, sample_all: bool, only_new: bool = False
    ) -> tuple[Floats, bool, bool]:
        """Renew the estimates, counting the rows about to be learned.

        With `sample_all`, the next estimate comes before any row has left the sample unseen. With
        `only_new`, a column that has varied before keeps its estimates.
        Return the standardised sample, whether any centre or scale moved, and whether a scale did.
        """
        found = self._adopt(np.vstack([self.sample, incoming]), only_new, are_items=False)
        # An outlier's column may still be constant; the kernel must not ask about this row again.
        self.is_constant &= ~(np.abs(incoming - self.centre) > 0).any(axis=0)
        self._schedule(len(incoming), sample_all)
        return found

    def estimate_from(self, items: Floats) -> tuple[Floats, bool, bool]:
        """Do as `estimate`, from these rows alone, which also become the sample."""
        self.sample = items[: tuning.SCALE_SAMPLE]
        self.meta["kept"] = min(len(items), tuning.SCALE_SAMPLE)
        return self._adopt(items, only_new=False, are_items=True)

    def _adopt(self, whole: Floats, only_new: bool, are_items: bool) -> tuple[Floats, bool, bool]:
        now, is_free = self.rows_seen, self.is_constant | (not only_new)
        rows = statistics.without_outliers(whole)
        mean, scale = statistics.centre_and_scale(rows)
        varies = scale > 0
        self.first_varied[self.is_constant & varies] = now
        # A constant column whose sample agrees on one value takes that value as its centre.
        moved = self.is_constant & (mean == mean) & (mean != self.centre)
        self.is_constant &= ~varies
        settled = (now - self.first_varied >= tuning.SETTLED_AFTER) & (not are_items)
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
        young = tuning.ITEM_SCALE_TOLERANCE if are_items else tuning.YOUNG_SCALE_TOLERANCE
        most = np.where(settled, tuning.SETTLED_SCALE_TOLERANCE, young)
        rescaled = ~self.is_fixed & (np.maximum(ratio, 1 / ratio) > most)
        for shared in groups:
            rescaled[shared] = rescaled[shared].any() or np.ptp(self.inverse_scale[shared]) > 0
        young = tuning.ITEM_CENTRE_TOLERANCE if are_items else tuning.YOUNG_CENTRE_TOLERANCE
        most = np.where(settled, tuning.SETTLED_CENTRE_TOLERANCE, young)
        moved |= rescaled | (np.abs(mean - self.centre) > most * scale) & varies
        self.inverse_scale[rescaled], self.centre[moved] = 1 / scale[rescaled], mean[moved]
        return self.standardise(rows), bool(moved.any()), bool(rescaled.any())

    def _sharing(self) -> list[NDArray[np.bool_]]:
        """Return each set of columns that has one scale."""
        vectors = (self.groups == group for group in range(1, self.groups.max(initial=0) + 1))
        sets = [self.is_shared, *(vector & ~self.is_fixed for vector in vectors)]
        return [shared for shared in sets if shared.any()]

    def _schedule(self, members: int, sample_all: bool) -> None:
        youngest = self.rows_seen - int(self.first_varied.max(initial=0))
        wait = tuning.RESCALE_EVERY * (tuning.CONSTRAINT_PATIENCE if members > 1 else 1)
        wait = min(wait, 2 * youngest) if youngest >= tuning.SETTLED_AFTER else youngest // 2
        self.wait(members + (min(wait, tuning.SCALE_SAMPLE) if sample_all else wait))
        is_full = youngest >= tuning.SCALE_SAMPLE and not sample_all
        self.meta["stride"] = tuning.SCALE_STRIDE if is_full else 1

    def wait(self, rows: int) -> None:
        """Let so many rows pass before the next estimate."""
        self.meta["next_estimate"] = self.rows_seen + rows

    def drop_sample(self) -> None:
        """Forget the sampled rows and keep the estimates, which the next rows will renew."""
        self.meta["kept"], self.meta["stride"] = 0, 1
        self.wait(min(self.rows_seen // 2, tuning.SCALE_SAMPLE))

    def recount(self, rows: int) -> None:
        """Set the number of rows seen, and keep the age of each column."""
        self.first_varied[:] = np.maximum(self.first_varied - (self.rows_seen - rows), 0)
        self.meta["rows"], self.last_seen = rows, np.full_like(self.last_seen, rows)

    def pool(
        self, sources: Sequence["Scaler"], layouts: Sequence[Alignment], shares: Floats
    ) -> Floats:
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
        self.meta["rows"], self.last_seen = seen.sum(), np.full_like(self.last_seen, seen.sum())
        self.first_varied[:] = seen.sum() - np.maximum(ages, 0).sum(axis=0)
        self.meta["next_estimate"] = 0
        return np.asarray(counts)
