"""The Gaussians of an index's items, by their ids: the work in Python around `rules.means`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._base.checks import are_distinct, require
from .._base.component import Component, Sizes, part, plain, scalar
from .._encoder.columns import Column, Layout
from .._encoder.events import Encoded
from .._kernels.numba_ext.jit import entry
from .._kernels.state import TRIPLET, Floats, Ints, resized
from .learned import LearnedMetric
from .rules.buffer import DRIFT
from .rules.drift import AdaptiveDRIFT
from .rules.means import NO_ITEM, Answers, Means, review, solve, variance_share
from .rules.means import Said as Said

_GONE = -2  # as a place, while an item's answers are being dropped


class Suspect(NamedTuple):
    """An answer that the others contradict.

    Attributes:
        ids: Those of its rows, with None for a row that had none. A triplet gives its anchor,
            positive and negative, and a pair its two. A page gives its query, the clicked result
            that lies farthest, and the skipped one that lies nearest.
        alpha: Its dual variable, from 0 to 1: how sure the index is that it is wrong, given where
            all the answers have put the items.

    Examples:
        >>> import streamml as sm
        >>> index = sm.Index(sm.OnlineDRIFT())
        >>> index.add_many(["ant", "bee", "cow"], [{"size": 1}, {"size": 2}, {"size": 9}])
        >>> index.learn_triplet("ant", "bee", "cow")
        >>> index.learn_triplet("bee", "cow", "ant")
        >>> index.suspects(1)[0].ids
        ('bee', 'cow', 'ant')
    """

    ids: tuple[Hashable, ...]
    alpha: float


class Member(NamedTuple):
    """A row of an answer."""

    id: Hashable  # None, if it has none
    row: Encoded


def can_move(metric: LearnedMetric) -> bool:
    """Tell whether a metric's solver gives items Gaussians with means."""
    return isinstance(metric.solver, AdaptiveDRIFT)


class ItemGaussians(Component):
    """The means and dual sums of the items that feedback has named, and the latest answers.

    An item that no answer has named has the prior Gaussian, which takes no memory. Python makes
    each change on a twin that it returns, or else in room that is not yet in use. So an exception
    cannot leave a change half made.
    """

    ids: list[Hashable] = plain([], are_distinct)  # by place
    means: Means = part(Means)
    answers: Answers = part(Answers)
    # The learner's, when they were last followed.
    erasures = scalar(0)
    last_restart = scalar(0)

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[Hashable, int] = {}
        self._columns: list[Column] = []

    def restore_under(self, saved: dict[str, Any], metric: LearnedMetric) -> None:
        """Check saved state, and take it. It has the columns of the metric."""
        self._columns = metric.encoder.columns
        self.restore(saved, {"d": len(self._columns)})

    def _restored(self, sizes: Sizes) -> None:
        require(len(self.ids) == self.means.count, "the Gaussians and their ids differ in number")
        require((self.answers.places < len(self.ids)).all(), "an answer has an unknown item")
        self.places = {item_id: place for place, item_id in enumerate(self.ids)}

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"ids": self.ids[: self.means.count]}

    # Following the learner.

    def following(self, metric: LearnedMetric) -> "ItemGaussians":
        """Return them under the learner's present columns, erasures and preferences."""
        found = self
        if found.last_restart != metric.last_restart:  # the moves were of an earlier preference
            found = ItemGaussians()
            found.last_restart = metric.last_restart

        columns = metric.encoder.columns
        if found._columns is not columns:  # noqa: SLF001
            found = found._in_columns(columns, metric)  # noqa: SLF001

        if found.erasures != metric.erasures:  # a row without an id may be the one that is gone
            found = found.copy()
            found.answers = found.answers.keeping(~found.answers.that_have(NO_ITEM))
            found.answers.rows = metric.encoder.rederived(found.answers.rows)
            found.erasures = metric.erasures
        return found

    def _in_columns(self, columns: list[Column], metric: LearnedMetric) -> Self:
        twin = self.copy()
        twin._columns = columns  # noqa: SLF001
        if columns != self._columns:
            twin.reshape(Layout(self._columns, columns))
            twin.answers.rows = metric.encoder.rederived(twin.answers.rows)
        return twin

    def without(self, ids: Sequence[Hashable]) -> Self:
        """Return them without some items' Gaussians, and without the answers that name those."""
        gone = [self.places[item_id] for item_id in ids if item_id in self.places]
        if not gone:
            return self
        is_kept = np.ones(self.means.count, bool)
        is_kept[gone] = False
        new_places = np.r_[np.where(is_kept, np.cumsum(is_kept) - 1, _GONE), NO_ITEM]

        twin = self.copy()
        twin.answers.places = new_places[self.answers.places[: self.answers.count]]
        twin.answers = twin.answers.keeping(~twin.answers.that_have(_GONE))
        twin.means.convert("places", lambda old: old[: self.means.count][is_kept])
        twin.means.count = int(is_kept.sum())
        twin.ids = [self.ids[place] for place in np.flatnonzero(is_kept)]
        twin.places = {item_id: place for place, item_id in enumerate(twin.ids)}
        return twin

    # Learning.

    def narrow_targets(self, ids: Sequence[Hashable], metric: LearnedMetric) -> None:
        """Have the solver draw the next answer's candidates from these items' Gaussians."""
        narrowed = _drift(metric).narrowed
        narrowed[:] = 0
        for candidate, item_id in enumerate(ids[: len(narrowed)]):
            narrowed[candidate] = 1 - variance_share(self.dual_sum(item_id))

    def learn(self, said: Said, members: Sequence[Member], metric: LearnedMetric) -> None:
        """Move the items that an answer names, and take the α-step if that is due."""
        answers = self.answers = self.answers.with_room(len(members))
        start = answers.count
        anchor = members[0].row.document
        for entry_number, (item_id, row) in enumerate(members, start):
            answers.places[entry_number] = self._place(item_id)
            answers.rows[entry_number] = row.vector
            answers.by_terms[entry_number] = metric.between_documents(anchor, row.document)
        own = slice(start, start + len(members))
        answers.moves[own] = answers.alphas[own] = answers.sizes[own] = 0
        answers.sizes[start] = len(members)
        answers.kinds[start] = said.kind
        answers.goals[start] = said.goal
        answers.weights[start] = said.weight

        drift = _drift(metric)
        self._run(solve, metric, len(members), np.array([start]), drift.options.rate)
        if self.means.since_refresh >= drift.refresh_every:
            self.alpha_step(metric)

    def may_move(self, metric: LearnedMetric) -> list[Hashable]:
        """Return the items that an α-step may move during the next `learn`."""
        if self.means.since_refresh + 1 < _drift(metric).refresh_every:
            return []
        places = np.unique(self.answers.places[: self.answers.count])
        return [self.ids[place] for place in places[places != NO_ITEM].tolist()]

    def alpha_step(self, metric: LearnedMetric) -> None:
        """Solve the latest answers again, from where the items are now."""
        options = _drift(metric).options
        starts = self.answers.starts()[-options.buffer_size :]
        self._run(solve, metric, self._largest_answer(), starts, options.rate)
        self.means.since_refresh = 0

    def _place(self, item_id: Hashable) -> int:
        """Return an item's place, and give it one if it has none."""
        if item_id is None:
            return NO_ITEM
        if item_id not in self.places:
            means = self.means
            place = len(self.places)
            if place >= len(means.dual_sums):
                grown = means.copy()
                grown.convert("places", lambda old: resized(old, place + place // 4 + 16))
                means = self.means = grown
            self.ids[place:] = [item_id]
            means.count = place + 1
            self.places[item_id] = place
        return self.places[item_id]

    def _largest_answer(self) -> int:
        return int(self.answers.sizes[: self.answers.count].max(initial=0))

    def _run(
        self, kernel: Callable[..., None], metric: LearnedMetric, members: int, *arguments: Any
    ) -> None:
        """Call a kernel, with working memory for answers of so many members."""
        means = self.means
        dense = metric.dense
        sides = 2 * members
        has_columns = (len(means.difference), len(means.image)) == (dense.width, dense.size)
        if len(means.points) < sides or not has_columns:
            means.allocate({"sides": sides, "d": dense.width, "r": dense.size})
        parts = means, self.answers, dense, metric.encoder.scaler
        handles = [each.handle() for each in parts]
        entry(kernel, *handles, *arguments)(*handles, *arguments)

    # Questions.

    def dual_sum(self, item_id: Hashable) -> float:
        """Return the sum of the α of the answers that have named an item."""
        place = self.places.get(item_id)
        return 0.0 if place is None else float(self.means.dual_sums[place])

    def covariance(self, item_id: Hashable, metric: LearnedMetric) -> Floats:
        """Return that of an item's Gaussian, in the user's units."""
        variances = _drift(metric).prior_variances(metric.surroundings())
        return np.diag(variances * variance_share(self.dual_sum(item_id)))

    def shifts(self, ids: Sequence[Hashable]) -> tuple[Ints, Floats]:
        """Return the positions of those among some ids that have moved, and their means."""
        places = np.array([self.places.get(item_id, NO_ITEM) for item_id in ids], np.int64)
        moved = np.flatnonzero(places != NO_ITEM)
        return moved, self.means.shifts(places[moved])

    def distance_moved(self, item_id: Hashable, metric: LearnedMetric) -> float:
        """Return the learned length of an item's mean."""
        shifts = self.shifts([item_id])[1] * metric.encoder.scaler.inverse_scale
        return float(metric.dense.lengths(shifts).sum())

    def suspects(self, count: int, metric: LearnedMetric) -> list[Suspect]:
        """Return so many of the latest answers, the most contradicted first."""
        _drift(metric)
        answers = self.answers
        found = np.zeros(answers.count)
        if answers.count:
            self._run(review, metric, self._largest_answer(), found)
        starts = answers.starts()
        worst = starts[np.argsort(-found[starts], kind="stable")[:count]]
        return [Suspect(self._named(start, found), float(found[start])) for start in worst]

    def _named(self, start: int, distances: Floats) -> tuple[Hashable, ...]:
        """Return the ids that stand for an answer."""
        answers = self.answers
        entries = list(range(start, start + answers.sizes[start]))
        if answers.kinds[start] >= TRIPLET:
            first_other = 1 + max(int(answers.goals[start]), 1)
            chosen, others = entries[1:first_other], entries[first_other:]
            entries = [start, max(chosen, key=distances.item)]
            if others:
                entries.append(min(others, key=distances.item))
        places = answers.places[entries].tolist()
        return tuple(None if place == NO_ITEM else self.ids[place] for place in places)


def _drift(metric: LearnedMetric) -> AdaptiveDRIFT:
    solver = metric.solver
    if not isinstance(solver, AdaptiveDRIFT):
        have = "solver='plain'" if isinstance(solver, DRIFT) else "an OnlineITML"
        raise TypeError(
            f"only DRIFT gives items Gaussians, and this index has {have}; make it as "
            "Index(OnlineDRIFT())"
        )
    return solver
