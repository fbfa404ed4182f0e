"""Pictures of what a learner has learned. They need the `plot` extra.

Each function draws on `ax`, or on a new figure if that is None, and returns the axes. Where a
learner is expected, a model that has one will do.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from river import compose

from ._base import checks
from ._encoder import arguments
from ._engine.components import Components
from ._kernels.state import Floats
from ._metric.regret.report import Regret
from .learners.base import Learner, engine_of, is_learner
from .neighbors.index import Index, most_moved

checks.installed("plot", "matplotlib")

from matplotlib import pyplot  # noqa: E402
from matplotlib.axes import Axes  # noqa: E402
from matplotlib.collections import EllipseCollection  # noqa: E402

__all__ = ["ellipses", "embedding", "importances", "matrix", "regret", "reliability", "span"]

_MOST_LABELS = 30
_MOST_ITEMS = 200


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _learner(model: Any) -> Learner:
    if isinstance(model, compose.Pipeline):  # the last of our models among its steps
        steps = reversed(model.steps.values())
        model = next((step for step in steps if is_learner(getattr(step, "learner", step))), model)
    learner = getattr(model, "learner", model)
    if not is_learner(learner):
        kind = type(model).__name__
        raise TypeError(f"expected an online learner or a model that has one, not a {kind}")
    if not learner.features:
        raise ValueError("the learner has not learned anything yet")
    return learner


def importances(learner: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the `top` features' importances as bars."""
    checks.integer("top", top)
    shares = list(_learner(learner).feature_importances().items())[:top][::-1]
    ax = _axes(ax)
    ax.barh(range(len(shares)), [share for _, share in shares])
    ax.set_yticks(range(len(shares)), [str(name) for name, _ in shares])
    ax.set(xlabel="share in which rows are near", title="Feature importances")
    return ax


def matrix(learner: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the matrix in units of each column's spread: in their own, a few entries hide the rest.

    Of many columns it shows those that weigh most.
    """
    learner = _learner(learner)
    engine = engine_of(learner)
    with engine.lock:
        values = engine.bound().metric.matrix(is_standardised=True)
        names = list(map(str, learner.features))
        spreads = engine.bound().encoder.spreads()
    values = values * spreads * spreads[:, None]
    shown = np.sort(np.argsort(-values.diagonal(), kind="stable")[:_MOST_LABELS])
    values = values[np.ix_(shown, shown)]
    labels = [names[i][:24] for i in shown]

    ax = _axes(ax)
    limit = np.quantile(values.diagonal(), 0.9) or 1.0
    image = ax.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, extend="max")
    size = "small" if 2 * len(shown) < _MOST_LABELS else "xx-small"
    ax.set_xticks(range(len(shown)), labels, rotation=90, fontsize=size)
    ax.set_yticks(range(len(shown)), labels, fontsize=size)
    part = f", {len(shown)} of {len(names)} columns" if len(shown) < len(names) else ""
    ax.set_title(f"Learned matrix{part}")
    return ax


def _standardised(parts: Components, X: Any) -> Floats:
    return parts.encoder.standardise(parts.encoder.encode_many(X).vectors)


def _principal_axes(points: Floats) -> Floats:
    """Return the first two, as rows. Points on a line get a second one of zeros."""
    axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:2]
    return np.pad(axes, [(0, 2 - len(axes)), (0, 0)])


def _principal_plane(points: Floats) -> Floats:
    return (points - points.mean(axis=0)) @ _principal_axes(points).T


def embedding(
    learner: Any, X: Any, y: Any = None, *, learned: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw rows on their two principal axes, coloured by `y`.

    With `learned=False` the rows are only standardised, which gives the view before learning.
    """
    learner = _learner(learner)
    points = learner.transform_many(X) if learned else engine_of(learner).ask(_standardised, X)
    plane = _principal_plane(np.asarray(points))
    labels: Any = [None] * len(plane) if y is None else arguments.sequence(y, len(plane), "y")
    classes = sorted(set(labels), key=str)

    ax = _axes(ax)
    if len(classes) > 20 and not any(isinstance(label, str) for label in classes):
        ax.figure.colorbar(ax.scatter(plane[:, 0], plane[:, 1], c=labels, s=8), ax=ax, label="y")
    else:
        for label in classes:
            chosen = plane[[own == label for own in labels]]
            ax.scatter(chosen[:, 0], chosen[:, 1], s=8, label=str(label))
        if 1 < len(classes) <= 10:
            ax.legend(fontsize="small")
    ax.set_aspect("equal", adjustable="datalim")
    title = "After learning" if learned else "Before learning"
    ax.set(xlabel="first principal axis", ylabel="second principal axis", title=title)
    return ax


def regret(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the average regret, which falls as rounds pass, under its bound.

    With `hindsight=True` that is the regret against the report's `comparator`, the best fixed
    matrix once its divergence from the prior counts. Else it is against the prior, and falls below
    zero as soon as learning pays.

    Args:
        source: An `OnlineITML`, its `Regret` report, or a list of reports that were taken over
            time with `hindsight=True`.
        ax: Where to draw.
    """
    if isinstance(source, Sequence):
        rounds, regrets, bounds = _reported_regrets(source)
        against = "the best matrix so far"
    else:
        report = _report(source)
        rounds, against_prior, regrets, bounds = np.array(report.trajectory).T
        against = "the best regularised matrix" if report.basis == "replay" else "the prior"
        if np.isnan(regrets).all():  # the bound is for a comparator whose past is not known
            regrets, bounds = against_prior, regrets
            against = "the prior"

    ax = _axes(ax)
    ax.grid(axis="y", color="0.9")
    ax.plot(rounds, regrets / rounds, label=f"regret against {against}")
    if not np.isnan(bounds).all():
        ax.plot(rounds, bounds / rounds, "--", label="its proved bound")
    ax.set(xlabel="round", ylabel="regret per round", title="Average regret")
    ax.legend(fontsize="small")
    return ax


def _report(source: Any) -> Regret:
    if not isinstance(source, Regret):
        learner = _learner(source)
        if not hasattr(learner, "regret"):
            raise TypeError("only OnlineITML tracks its regret")
        source = learner.regret()
    if source.trajectory is None:
        raise ValueError("the report is from streamml 0.1; take a new one from the learner")
    return source


def _reported_regrets(reports: Sequence[Regret]) -> Floats:
    """Return the rounds, the regrets and their bounds, as rows."""
    points = []
    for report in reports:
        if report.regret is not None and report.compared:
            # The bound is on the capped loss of all the rounds, and this is what it implies.
            is_bounded = report.bound is not None and report.basis != "window"
            slack = (report.bound or 0.0) - report.capped_loss if is_bounded else np.nan
            per_round = report.rounds / len(report.compared)
            points.append([report.rounds, report.regret * per_round, report.regret + slack])
    if not points or len(points) < len(reports):
        raise ValueError("the reports must come from a learner with hindsight=True")
    return np.array(points).T


class _Gaussians(NamedTuple):
    """Some instances in a plane."""

    axes: list[str]
    centres: Floats
    covariances: Floats
    dual_sums: Floats
    origins: Floats | None = None  # where the features put them, if they have moved


def ellipses(model: Any, *, features: Sequence[Any] | None = None, ax: Axes | None = None) -> Axes:
    """Draw DRIFT's instances with one standard deviation of their Gaussians, coloured by dual sum.

    An index's items are drawn where they have moved to, at the end of an arrow from where their
    features put them. Of very many, those that moved most are drawn.

    Args:
        model: An `Index` with an `OnlineDRIFT`, an `OnlineDRIFT`, or a fitted `batch.DRIFT`.
        features: The two features to draw. By default, an index is drawn in the principal plane
            of its learned positions, and the others in their first two features.
        ax: Where to draw.
    """
    drawn = _of_items(model, features) if isinstance(model, Index) else _of_rows(model, features)
    ax = _axes(ax)
    across, up = drawn.centres.T
    dots = ax.scatter(across, up, c=drawn.dual_sums, s=14, cmap="plasma", zorder=3)
    colours = dots.to_rgba(drawn.dual_sums)

    values, vectors = np.linalg.eigh(drawn.covariances)
    widths, heights = 2 * np.sqrt(np.maximum(values, 0)).T
    angles = np.degrees(np.arctan2(vectors[:, 1, 0], vectors[:, 0, 0]))
    outlines = EllipseCollection(
        widths, heights, angles, units="xy", offsets=drawn.centres, offset_transform=ax.transData
    )
    # The more there are, the fainter, so that the instances stay visible through them.
    outlines.set(facecolor=colours, edgecolor="none", alpha=min(0.25, 12 / len(colours)))
    ax.add_collection(outlines)

    title = "Learned disturbances"
    if drawn.origins is not None:
        moves = drawn.centres - drawn.origins
        in_data_units: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
        ax.quiver(
            *drawn.origins.T, *moves.T, color="0.75", width=0.002, headwidth=6, **in_data_units
        )
        ax.update_datalim(drawn.origins)
        ax.autoscale_view()
        title = "Where feedback has moved the items"
    ax.figure.colorbar(dots, ax=ax, label="dual sum: the pressure of the feedback")
    ax.set(xlabel=drawn.axes[0], ylabel=drawn.axes[1], title=title)
    return ax


def _two_columns(names: list[Any], features: Sequence[Any] | None) -> list[int]:
    chosen = list(names[:2] if features is None else features)
    if len(chosen) != 2 or not all(name in names for name in chosen):
        raise ValueError(f"features must be two of {names}")
    return [names.index(name) for name in chosen]


def _of_rows(model: Any, features: Sequence[Any] | None) -> _Gaussians:
    """Return the instances of an offline solver, or those in a learner's buffer."""
    covariances: Any
    if hasattr(model, "dual_sums_"):
        names = model.export().features
        points = model.instances_
        dual_sums = model.dual_sums_
        covariances = map(model.covariance, range(len(points)))
    else:
        learner: Any = getattr(model, "learner", model)
        instances = learner.instances() if hasattr(learner, "instances") else []
        if not instances:
            raise ValueError("expected an OnlineDRIFT that has learned, or a fitted batch.DRIFT")
        names = learner.features
        rows, dual_sums, covariances, _ = zip(*instances, strict=True)
        points = engine_of(learner).ask(lambda parts: parts.encoder.encode_many(rows).vectors)

    columns = _two_columns(names, features)
    in_plane = np.array([covariance[np.ix_(columns, columns)] for covariance in covariances])
    axes = [str(names[column]) for column in columns]
    return _Gaussians(axes, points[:, columns], in_plane, np.array(dual_sums))


def _of_items(index: Index, features: Sequence[Any] | None) -> _Gaussians:
    """Return an index's items, in the plane of two features or of their positions."""
    learner = _learner(index)
    with engine_of(learner).lock:
        ids, origins, centres = most_moved(index, _MOST_ITEMS)
        if not ids:
            raise ValueError("the index has no items")
        items = [index.instance(item_id) for item_id in ids]
        factor = engine_of(learner).bound().metric.linear_map()

    if features is None:
        axes = ["first principal axis", "second principal axis"]
        projection = _principal_axes(centres @ factor.T) @ factor
    else:
        axes = list(map(str, features))
        projection = np.eye(centres.shape[1])[_two_columns(learner.features, features)]
    covariances = np.array(
        [projection * item.covariance.diagonal() @ projection.T for item in items]
    )
    dual_sums = np.array([item.dual_sum for item in items])
    return _Gaussians(axes, centres @ projection.T, covariances, dual_sums, origins @ projection.T)


def reliability(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often a classifier's predictions were right, against their probability.

    It spans about the last 10,000 samples, each predicted before it was learned.
    """
    bins = engine_of(_learner(model)).ask(lambda parts: parts.memory.reliability())
    if not bins.any():
        raise ValueError("the model has not predicted any class yet")
    counts, given, hits = bins[bins[:, 0] > 0].T
    probabilities = given / counts
    shares = hits / counts

    # Wilson's interval, at about 95%, so that a bin with few predictions does not mislead.
    middles = (hits + 2) / (counts + 4)
    margins = 2 * np.sqrt(counts * shares * (1 - shares) + 1) / (counts + 4)

    ax = _axes(ax)
    ax.plot([0, 1], [0, 1], ":", color="0.4", label="calibrated")
    ax.vlines(probabilities, middles - margins, middles + margins, alpha=0.35, label="95% interval")
    ax.plot(probabilities, shares, "o", label="model")
    for probability, top, count in zip(probabilities, middles + margins, counts, strict=True):
        ax.annotate(f"{count:,.0f}", (probability, top + 0.015), ha="center", fontsize="x-small")
    ax.set(xlim=(0, 1.04), ylim=(0, 1.08), title="Reliability, with the number of predictions")
    ax.set(xlabel="probability given", ylabel="share that was right")
    ax.legend(fontsize="small", loc="lower right")
    return ax


def span(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the memory over time: the span in use, the samples kept, and the changes of concept."""
    learner = _learner(model)
    now = learner.status()
    spans = engine_of(learner).ask(lambda parts: parts.memory.span_history())
    latest = now.samples_seen, now.span, now.samples_stored, now.samples_aside
    samples, *curves = np.vstack([spans, latest]).T

    ax = _axes(ax)
    for label, curve in zip(("span in use", "stored", "set aside"), curves, strict=True):
        ax.plot(samples, curve, label=label)
    for change in now.changes:
        ax.axvline(change, linestyle=":", color="0.5")
    ax.set(xlabel="samples seen", ylabel="samples", title="Memory")
    ax.legend(fontsize="small")
    return ax
