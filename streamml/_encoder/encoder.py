"""The encoder: raw rows become vectors and documents, under columns that follow the stream."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.context import Context
from .._base.tuned import Tuned
from .._kernels.numba_ext.handle import Handle
from .._kernels.state import Floats, Ints
from . import absence, admission, categories, erasure, lifting, overlap, pooling, prior_columns
from . import prior as priors
from .codes import CODE_WIDTH, Code, Codebook, distinct
from .columns import Cells, Layout, code_columns
from .encoding import Encoding
from .erasure import Erasure as Erasure
from .erasure import Identity as Identity
from .events import ColumnChange, Document, NewTerms, Pooling, PriorMatch, ScaleChange, StoredRows
from .overlap import may_be_apart as may_be_apart
from .reader import Reader as Reader
from .reader import TooManyFeaturesError as TooManyFeaturesError
from .reader import check_size
from .tables import NumericTable, Table

# Rows between two looks at the scales while there are only terms; a bound on the work.
LONGEST_IDLE_WAIT: Tuned[int] = 4096
# Entries of the codebook that may belong to no stored row, beside as many as do; a bound on memory.
SPARE_CATEGORIES: Tuned[int] = 4096


class Encoder(Encoding):
    """Owns the kinds of features, categories, times, scales and landmarks.

    It knows nothing of metrics or windows. Where a change depends on vectors that are kept
    elsewhere, they are passed in. A method that changes columns or scales returns an event, which
    all that keep vectors must follow before they are used again.
    """

    def connect(self, context: Context) -> None:
        """Take the place of the encoder that this is a copy of."""
        self.context = context

    def handles(self) -> dict[str, Handle]:
        """Return what kernels see of this part, by their names for it."""
        return {"scaler": self.scaler.handle()}

    # Columns.

    def check_first_rows(self, tables: Sequence[Table]) -> None:
        """Refuse first rows that a given prior, or another option, cannot be matched with."""
        prior_columns.check_first_rows(self.schema, self.options, tables)

    def check_comparable(self, members: Sequence[Cells]) -> None:
        """Refuse a constraint whose rows have no feature in common."""
        overlap.check_rows(self.schema, members)

    def check_all_comparable(self, tables: Sequence[Table]) -> None:
        """Do that for each constraint of a mini-batch."""
        overlap.check_tables(self.schema, tables)

    def may_pass_limit(self, tables: Sequence[Table]) -> bool:
        """Tell whether learning some rows could pass the limit on features."""
        widths: dict[Hashable, int] = {}
        for table in tables:
            widths |= table.widths()
        schema = self.schema
        added = sum(width for name, width in widths.items() if name not in schema)
        if not all(isinstance(table, NumericTable) for table in tables):
            # Once the room for categories is used up, each may still take a code's columns.
            may_be_nominal = widths.keys() - schema.numbers.keys() - schema.spans.keys()
            added += (CODE_WIDTH - 1) * len(may_be_nominal)
        return added > 0 and schema.n_features + added > self.options.most_features

    def _check_size(self) -> None:
        """Refuse too many features. Categories count as such once the room for them is used up."""
        beyond_room = max(self.schema.n_further_columns - self.options.category_room, 0)
        check_size(self.schema.n_features + beyond_room, *self.options.limit)

    def admit(
        self, members: Sequence[Cells], stored: StoredRows, are_samples: bool = False
    ) -> ColumnChange | None:
        """Fit the columns to rows that are about to be learned."""
        schema = self.schema
        left_out = {name for cells in members for name in schema.left_out(cells)}
        dormant = [] if self.has_items else admission.dormant_columns(self.scaler, stored.in_use)
        plan = admission.Admission(schema, self.scaler, self.context, members).plan(stored, dormant)
        change = None
        if plan is not None:
            layout = schema.change(plan.retired, plan.new, plan.zeros)
            self._check_size()
            centre = np.fmax.reduce(self.vectors(members), axis=0)  # any value that is no gap
            change = self._follow(layout, centre, plan.by_position, plan.new_terms, are_samples)
        if left_out and self.rows_seen >= absence.ABSENCE_JUDGED_AFTER:
            schema.update(unjudged=[name for name in schema.unjudged if name not in left_out])
        return change

    def _follow(
        self,
        layout: Layout,
        centre: Floats | float = 0.0,
        by_position: bool = False,
        new_terms: NewTerms | None = None,
        are_samples: bool = False,
    ) -> ColumnChange:
        """Bring the scales and the backlog in line with the schema, and describe the change."""
        self.scaler.take_columns(layout, centre, self.options.standardize)
        self.scaler.damp_cycles(layout, are_samples and self.options.reweighs_features)
        if not self.is_linear:
            lifting.fix_scales(self.scaler, layout)
        self.backlog.reshape(layout)
        self.context.is_bound = False
        prior_match = prior_columns.match(self.options.prior, layout, by_position)
        return ColumnChange(layout, prior_match, new_terms)

    # The codebook. `stored` are the rows whose categories may have to be shown.

    def stored_categories(self, stored: StoredRows) -> list[str]:
        """Return the coded categories that a file must hold, and no others."""
        return sorted(self._codebook_for([stored.in_use, stored.set_aside]).values())

    def prune_codebook(self, stored: StoredRows, incoming: Floats) -> None:
        """Drop the categories of rows that are gone, once those are most of the codebook."""
        schema = self.schema
        most_in_use = len(schema.coded) * (len(stored.stamps) + len(incoming))
        if schema.columns and len(schema.codebook) > 2 * most_in_use + SPARE_CATEGORIES:
            holders = [stored.in_use, stored.set_aside, incoming.reshape(-1, self.width)]
            schema.update(codebook=self._codebook_for(holders))

    def _codebook_for(self, holders: list[Floats]) -> Codebook:
        in_use: set[Code] = set()
        for span in self.schema.coded.values():
            for rows in [*holders, self.backlog.rows]:
                in_use |= distinct(rows[:, span])
        return self.schema.codebook.only(in_use)

    # Scales.

    def take_prior_scales(self, match: PriorMatch, inverse_scales: Floats) -> None:
        """Fix new columns at a given prior's scales, but for those that it never saw vary."""
        scaler = self.scaler
        was_constant = np.isin(match.given, priors.constant_in(self.options.prior))
        takes_scale = ~was_constant | scaler.is_fixed[match.columns]
        columns = match.columns[takes_scale]
        scaler.inverse_scale[columns] = inverse_scales[match.given[takes_scale]]
        scaler.is_fixed[columns] = True

    def review_scales(self, incoming: Floats, samples: int) -> ScaleChange | None:
        """Do the periodic work that the loops ask for, before they take the `incoming` vectors."""
        categories.warn_of_unseen_names(self.schema, self.rows_seen, self.context)
        ring = self.scaler.recent
        change = None
        if self.schema.columns:
            change = self.estimate_scales(incoming, samples)
        else:
            self.scaler.wait(max(len(incoming), min(self.rows_seen, LONGEST_IDLE_WAIT)))
        if self.scaler.recent is not ring:
            self.context.is_bound = False
        return change

    def estimate_scales(self, incoming: Floats, samples: int) -> ScaleChange:
        """Renew the scales from the sampled and the incoming vectors.

        Rows that pass do not change the scales that an index's items have set, unless so many
        `samples` are stored that they outnumber the items.
        """
        is_free = not self.has_items or samples > self.items_in_scales
        sample, has_moved, is_rescaled = self.scaler.estimate(incoming, not is_free)
        return ScaleChange(sample, has_moved, is_rescaled, is_from_items=False, is_free=is_free)

    def expect_items(self) -> None:
        """Keep every column from now on, since an index's items may use any."""
        self.has_items = True

    def scale_to_items(self, sample: Floats, items: int) -> ScaleChange:
        """Take the scales from a sample of so many items alone."""
        standardised, has_moved, is_rescaled = self.scaler.replace(sample)
        self.items_in_scales = items
        self.context.is_bound = False
        return ScaleChange(standardised, has_moved, is_rescaled, is_from_items=True, is_free=True)

    # The backlog, while the columns are provisional.

    @property
    def backlog_size(self) -> int:
        """The number of samples and constraints that will be taught again."""
        return len(self.backlog.sizes)

    def keep(self, members: Floats, feedback: Floats, identities: Ints | None) -> None:
        """Put a sample, which has one identity, or a constraint in the backlog."""
        size = 0
        if identities is None:
            size = len(members)
            identities = np.zeros((1, 2), np.int64)
        self.backlog.extend(rows=members, feedback=[feedback], sizes=[size], identities=identities)

    def convert_kept_targets(self, place: int, convert: Callable[[Floats], list[float]]) -> None:
        """Convert the targets of the backlog's samples, which have this place in their feedback."""
        is_sample = self.backlog.sizes == 0
        feedback = self.backlog.feedback
        feedback[is_sample, place] = convert(feedback[is_sample, place])

    def can_settle(self) -> bool:
        """Tell whether the backlog is enough to choose the final columns from."""
        landmarks = self.options.landmarks or 0
        return bool(self.schema.columns) and lifting.have_enough(self.backlog.rows, landmarks)

    def succeed(self, provisional: "Encoder") -> ColumnChange:
        """Take the final columns for another encoder's features. This one must be new."""
        self.schema = provisional.schema.copy()
        self.has_items = provisional.has_items
        landmarks = self.options.landmarks or 0
        centre = lifting.settle(
            self.schema, provisional.scaler, provisional.backlog.rows, landmarks
        )
        return self._follow(self.layout_from(None), centre)

    def replay(self, provisional: "Encoder") -> Iterator[tuple[Floats, Floats, Ints | None]]:
        """Yield what the encoder that this one succeeded had kept, as `keep` took it."""
        layout = self.layout_from(provisional)
        for members, feedback, identity in provisional.backlog.entries():
            identities = None if identity is None else identity[None].copy()
            yield self.schema.lifted(layout.rows(members)), feedback.copy(), identities

    # Erasing. `elsewhere` holds the vectors that others still keep.

    def read_erased(self, x: Any) -> Cells:
        """Read a raw row that is to be erased, whatever has become of its columns."""
        return erasure.read_leniently(lambda row: self.reader().row(row), x)

    def identify(self, x: Any) -> Identity:
        """Describe such a row."""
        return erasure.identify(self.schema, x, self.read_erased(x), is_decoded=False)

    def identify_decoded(self, cells: Cells) -> Identity:
        """Do that for a row that was read back from its columns."""
        return erasure.identify(self.schema, cells, cells, is_decoded=True)

    def gather(
        self,
        vectors: Floats,
        documents: Sequence[Document],
        features: Sequence[Mapping[Hashable, Any]],
        is_decoded: bool = False,
    ) -> Erasure:
        """Collect the values of rows that are to be erased."""
        return erasure.gather(self.schema, self.scaler, vectors, documents, features, is_decoded)

    def erase(self, identities: Sequence[Identity], erased: Erasure) -> None:
        """Erase every copy of some rows."""
        self.scaler.erase(erased.matches)
        backlog = self.backlog
        is_sample, digests = backlog.digests()
        is_gone = erased.matches(backlog.rows) & ~is_sample
        for identity in identities:
            is_sure, may_be = identity.compare(digests, backlog.rows)
            is_gone |= is_sure | may_be
        backlog.erase(is_gone)
        erasure.drop_noted_values(self.schema, erased)
        self.context.is_bound = False

    def _remaining(self, elsewhere: Sequence[Floats]) -> list[Floats]:
        return [*elsewhere, self.scaler.sample, self.backlog.rows]

    def erase_from_landmarks(self, erased: Erasure, elsewhere: Sequence[Floats]) -> bool:
        """Move the kernel off erased rows. Tell whether kept vectors must now be `rederived`."""
        if self.is_linear:
            return False
        kernel = self.schema.landmarks
        kernel.centre = kernel.centre.copy()  # a twin for a rollback shares it
        has_moved = erasure.replace_centres(kernel.centre, erased, self._remaining(elsewhere))
        if has_moved:
            kernel.move_to(kernel.rows)
        for gone in np.flatnonzero(erased.matches(kernel.rows)):
            lifting.move_landmarks(self.schema, np.arange(len(kernel.rows)) == gone)
            has_moved = True
        if has_moved:
            self.scaler.recent = self.rederived(self.scaler.recent)
        return has_moved

    def erase_from_centres(
        self, erased: Erasure, elsewhere: Sequence[Floats]
    ) -> ScaleChange | None:
        """Move the centres that are erased values."""
        scaler = self.scaler
        if not erasure.replace_centres(scaler.centre, erased, self._remaining(elsewhere)):
            return None
        sample = scaler.standardise(scaler.sample)
        return ScaleChange(sample, True, is_rescaled=False, is_from_items=False, is_free=False)

    def erase_names(self, erased: Erasure, elsewhere: Sequence[Floats]) -> ColumnChange | None:
        """Drop the erased categories and features that no other row has."""
        remaining = self._remaining(elsewhere)
        unused = erasure.unused_columns(self.schema, erased, remaining, self.has_items)
        if not unused:
            return None
        return self._follow(self.schema.change(unused, []))

    def rescale_without_erased(self, samples: int) -> ScaleChange | None:
        """Renew the scales from the sampled rows that are left, if there are any."""
        sample = self.scaler.sample
        if not sample.size:
            return None
        return self.estimate_scales(sample[:0], samples)

    def drop_rows(self) -> None:
        """Forget every kept row, and keep the columns and the scales."""
        self.scaler.drop_sample()
        self.backlog.erase(slice(None))
        self.context.is_bound = False

    # Merging.

    @staticmethod
    def check_mergeable(encoders: Sequence["Encoder"]) -> None:
        """Refuse encoders whose vectors cannot be brought into one space."""
        schemas = [encoder.schema for encoder in encoders]
        is_any_waiting = any(encoder.is_provisional for encoder in encoders)
        pooling.check_same_landmarks(schemas, is_any_waiting)
        pooling.check_same_kinds(schemas)

    @property
    def zeros(self) -> list[Hashable]:
        """The features whose absence means zero."""
        return self.schema.zeros

    def turn_into_terms(self, names: Collection[Hashable], stored: StoredRows) -> ColumnChange:
        """Have terms from now on, and make terms of any of these features that have columns."""
        new_terms = absence.start_terms(self.schema, names, stored)
        retired = [places[0] for name, places in self.schema.places.items() if name in names]
        return self._follow(self.schema.change(retired, []), new_terms=new_terms)

    def features_to_code(self, others: Sequence["Encoder"]) -> list[Hashable]:
        """Return the features that all must have coded, before their columns are united."""
        schemas = [self.schema, *(other.schema for other in others)]
        return pooling.features_to_code(schemas, self.options.category_room)

    def code(self, names: Sequence[Hashable]) -> ColumnChange | None:
        """Give a code to those of some nominal features that have a column for each value."""
        schema = self.schema
        uncoded = [name for name in names if name in schema and name not in schema.coded]
        if not uncoded:
            return None
        retired = [place for name in uncoded for place in categories.replaced_by_code(schema, name)]
        new = [column for name in uncoded for column in code_columns(name)]
        return self._follow(schema.change(retired, new))

    def take_columns_of(
        self, others: Sequence["Encoder"], zeros: Sequence[Hashable]
    ) -> ColumnChange | None:
        """Add the columns of other encoders, and let the absence of some features mean zero."""
        schema = self.schema
        theirs = [other.schema for other in others]
        for other in theirs:
            schema.codebook.update(other.codebook)
            schema.update(forms=other.forms | schema.forms)
        new = pooling.missing_columns(schema, theirs)
        if not new and schema.zero_set.issuperset(zeros):
            return None
        layout = schema.change([], new, [*schema.zeros, *zeros])
        self._check_size()
        return self._follow(layout)

    def merge(self, sources: Sequence["Encoder"], shares: Floats) -> Pooling | None:
        """Take the scales of several streams together, if there are any columns."""
        self.has_items = False
        self.context.is_bound = False
        if not self.schema.columns:
            self.recount(sum(source.rows_seen for source in sources))
            return None
        layouts = [self.layout_from(source) for source in sources]
        weights = self.scaler.pool([source.scaler for source in sources], layouts, shares)
        return Pooling(layouts, weights)

    def recount(self, rows: int) -> None:
        """Set the number of rows seen."""
        self.scaler.recount(rows)
        self.context.is_bound = False
