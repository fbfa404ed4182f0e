"""A learner's whole state, and the upkeep that its compiled loops hand back to Python."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _prior
from ._accounts import Accounts
from ._buffer import Buffer
from ._concept_drift import Watch
from ._kernels import random, state
from ._kernels.handle import Handle
from ._kernels.lanes import LANES
from ._kernels.state import DIAGONAL, TICK_EVERY, YOUTH, Floats
from ._metric import Metric
from ._options import Options
from ._schema import Cells, Column, Layout, Schema, column_name, natural_order
from ._settings import make_settings
from ._targets import Targets
from ._window import Window

_DORMANT_AFTER, _MOST_DORMANT = 2000, 32
_FORGOTTEN_AFTER_DRIFT = 0.9


class Role(NamedTuple):
    """What the model that owns a learner needs of its window."""

    targets: str
    window_size: int
    neighbors: int = 5
    vote: int = state.ADAPTIVE


class Core:
    """The parts of a learner, and `state`, the view of them that kernels take."""

    _SAVED = ("role", "keeps_columns", "random", "units")
    _PARTS = ("schema", "metric", "window", "targets", "watch", "accounts", "buffer")

    def __init__(self, options: Options) -> None:
        self.options = options
        self.role = Role(options.targets, int(options.window_size))
        self.keeps_columns = False  # set by an Index, whose items need every column for good
        self.random = random.seeded(options.seed or 0)
        self.units = np.zeros(4, state.UNIT)
        self.schema = Schema(options.nominal or ())
        self.metric = Metric(options)
        self.window = Window(options.window_size)
        self.targets = Targets(options.targets)
        self.watch = Watch()
        self.accounts = Accounts(options.hindsight)
        self.buffer = Buffer(options.buffer_size)
        self.bind()

    def parts(self) -> dict[str, Any]:
        """Return all that was learned, uncopied."""
        return {name: getattr(self, name) for name in (*self._SAVED, *self._PARTS)}

    def restore(self, parts: dict[str, Any]) -> None:
        """Take over parts. Their arrays may be read-only, if they were unpickled."""
        vars(self).update(parts)
        for part in self, *(parts[name] for name in self._PARTS):
            for name, value in vars(part).items():
                if isinstance(value, np.ndarray):
                    vars(part)[name] = state.usable(value)
        self.bind()

    def bind(self) -> None:
        """Rebuild `state`, after options changed or an array was replaced."""
        width, size, capacity = len(self.schema.columns), self.metric.size, len(self.window.rows)
        continuous = self.targets.kind == "continuous"
        settings = make_settings(self.options, self.role.vote, continuous, self.metric.prior)
        neighbors = min(self.role.neighbors, max(capacity, 1))
        scratch = state.Scratch(
            meta=state.scalars(state.ASKED, version=-1),
            asked=np.zeros(width),
            point=np.zeros(size),
            distances=np.zeros(capacity),
            masked=np.zeros((2, capacity)),
            nearest=np.zeros(neighbors, np.int64),
            votes=np.zeros((7, neighbors)),
            mined=np.zeros(state.MOST_MINED, np.int64),
            pulls=np.zeros(state.MOST_MINED),
            growth=np.zeros(size),
            differences=np.zeros((2, width)),
            images=np.zeros((2, size)),
            wide=np.zeros(max(width, size)),
            lanes=np.zeros((2, LANES)),
        )
        metric, window = self.metric.arrays(), self.window.arrays()
        self.state = Handle(state.State(settings, self.random, self.units, metric, window, scratch))
        self.own = Handle((self.buffer if self.options.is_drift else self.accounts).arrays())

    def take_role(self, role: Role) -> None:
        """Serve another model, keeping the latest points that fit."""
        if role.targets not in (self.targets.kind, "auto"):
            self.targets.become(role.targets, self.window)
        self.role = role
        if role.window_size != self.window.size or self.window.is_cramped():
            self.window.rearrange(role.window_size, role.window_size)
            self.window.embed(self.metric)
        self.bind()

    def admit(self, members: Sequence[Cells]) -> Layout | None:
        """Give columns to the new features and categories of rows about to be learned."""
        schema, options = self.schema, self.options
        new = list(dict.fromkeys(column for cells in members for column in schema.unknown(cells)))
        by_position = self.is_waiting_for_prior() and any(len(column) == 1 for column in new)
        if not by_position or all(isinstance(column[0], int) for column in new):
            new.sort(key=lambda column: (natural_order(column[0]), column[1:]))
        schema.warn_mistyped(new)
        retired: list[int] = []
        for column in schema.crowded(new, options.category_room):
            schema.warn_crowded(column)
            siblings = set(schema.categories.get(column[0], {}).values()) - set(retired)
            stale = [place for place in self._dormant() if place in siblings]
            if stale and schema.has_waited(column):
                retired.append(stale[0])
            else:
                new.remove(column)
        if not new:
            return None
        wanted = {name for cells in members for name in cells}
        dormant = [place for place in self._dormant() if schema.columns[place][0] not in wanted]
        layout = schema.change({*retired, *dormant[:-_MOST_DORMANT]}, new)
        rows = np.array([schema.vector(cells) for cells in members], float)
        self._reshape(layout, np.fmax.reduce(rows, axis=0), new, by_position)
        return layout

    def drop_rows(self) -> None:
        """Forget every stored row, and keep what was learned from them."""
        self.metric.drop_sample()
        self.window.clear()
        self.buffer.clear()
        self.rebuild()

    def recount(self, ancestor: "Core", added: int) -> None:
        """Correct the clocks of a merger of copies of `ancestor` that saw `added` rows in all."""
        metric, rows = self.metric, ancestor.metric.rows_seen + added
        metric.born[:] = np.maximum(metric.born - (metric.rows_seen - rows), 0)
        metric.meta["rows"], metric.last_seen[:] = rows, rows
        self.window.meta["age"] = np.minimum(self.window.meta["age"], rows)

    def is_waiting_for_prior(self) -> bool:
        """Tell whether a prior without names has yet to meet the features that it is for."""
        prior = self.options.prior
        return not self.schema.numbers and _prior.size_of(prior) > 0 and not _prior.names_of(prior)

    def _dormant(self) -> list[int]:
        """Return the columns that no stored point uses, longest unseen first."""
        if self.keeps_columns:
            return []
        absence = self.metric.rows_seen - self.metric.last_seen
        order = np.argsort(-absence, kind="stable")
        candidates = order[absence[order] > _DORMANT_AFTER]
        stored = self.window.rows[: len(self.window), candidates]
        used = (stored == stored) & (stored != self.metric.blank[candidates])
        return list(candidates[~used.any(axis=0)].tolist())

    def _reshape(self, layout: Layout, row: Floats, new: list[Column], by_position: bool) -> None:
        options, first = self.options, len(layout.kept)
        self.metric.reshape(layout, row, options)
        names = {name: j for j, name in enumerate(_prior.names_of(options.prior) or ())}
        if by_position:
            names = {name: j for j, name in enumerate(self.schema.numbers)}
        matches = [(first + i, names[n]) for i, n in enumerate(map(column_name, new)) if n in names]
        if matches:
            self.metric.adopt_prior(options, *np.array(matches).T)
        self.window.rows = layout.rows(self.window.rows)
        self.accounts.reshape(layout, self.metric.factor)
        self.buffer.reshape(layout, self.metric)
        self.rebuild()

    def rebuild(self) -> None:
        """Bring every part in line with a metric whose arrays were replaced."""
        self.window.embed(self.metric)
        self.accounts.restart()
        if self.options.is_drift:
            self.buffer.rebase(self.metric, self.options)
        self.bind()

    def upkeep(self, due: int, incoming: Floats) -> None:
        """Do the work that a loop asked for. `incoming` holds the rows it will take next."""
        metric, options, version = self.metric, self.options, self.metric.version
        if due & state.CALIBRATE and self.schema.columns:
            if metric.calibrate(incoming[0], options):
                self.accounts.restart()
            if options.is_drift and metric.rows_seen < options.refresh_every:
                self.buffer.rebase(metric, options)  # so that there is noise before a refresh
        elif due & state.CALIBRATE:
            metric.meta["next_calibration"] = metric.rows_seen + incoming.shape[1]
        if due & state.FOLD:
            self.accounts.fold()
        if due & state.PROJECT:
            self.buffer.projected_step(metric, options, self.random)
        if due & state.REFRESH:
            self.buffer.refresh(metric, options)
        rearranged = bool(due & state.TICK) and self._tick()
        if rearranged or metric.version != version:
            self.window.embed(metric)
        if rearranged:
            self.bind()

    def _tick(self) -> bool:
        """Follow the concept; tell whether `state` must be rebuilt."""
        window, keep = self.window, self.window.size
        rebind = self.targets.upkeep(window)
        if self.options.adaptive and self.schema.columns:
            if since := self.watch.update(window.errors, self.options.drift_detector):
                keep, window.meta["age"] = since, 0
                self.buffer.clear()
                self.metric.forget(_FORGOTTEN_AFTER_DRIFT)
                self.accounts.restart()
            elif self._tidy():
                self.accounts.restart()
        if keep < len(window) or window.is_cramped():
            window.rearrange(window.size, keep)
            return True
        return rebind

    def _tidy(self) -> bool:
        """Forget a little, or restore the metric's scale, if that is due; tell if it changed."""
        options, ticks = self.options, self.window.samples // TICK_EVERY
        mines_triplets, young = options.mining == "neighbors", self.window.meta[0]["age"] < YOUTH
        # Work that is cubic in the embedding's size waits until it is cheap per sample.
        cubic = 0 if options.geometry == DIAGONAL else self.metric.size // 16
        period = max(4 if young else 8, cubic)
        if ticks % period == 0 and (mines_triplets or options.forgetting):
            self.metric.forget(1 - (1 - options.forgetting) ** (period * TICK_EVERY))
            return True
        return mines_triplets and (young or ticks % 2 == 0) and self.metric.restore_spread()
