"""Batch information-theoretic metric learning."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._base import checks
from .._encoder import arguments
from .._encoder import prior as priors
from .._kernels import linalg
from .._kernels.linalg import TINY, copy, dot, embed, move_factor, plan_first
from .._kernels.numba_ext.jit import kernel
from .._kernels.state import FULL, Floats, Ints
from .._metric import geometry
from .._metric.prior import percentile_bounds, shrunk_covariance, standardised
from .._metric.rules.goal import pair_bounds
from .._metric.rules.hinge import hinge_step
from ._base import LinearSolver, Solver, all_or_nothing

_BOUND_PAIRS = 20_000


@kernel
def _sweep_pairs(factor: Floats, pairs: Any, gamma: float, duals: Floats, work: Floats) -> float:
    """Project on each pair in turn, and return the total change of the duals.

    The pairs have differences, signs (+1 if similar, else -1), and slack, which starts at the
    bounds. `work` has shape (8, d).
    """
    differences, signs, slack = pairs
    images, probes, shifts = work[0:2], work[2:4], work[4:7]
    linalg.clear(images[1])
    change, share = 0.0, 1.0 if math.isinf(gamma) else gamma / (gamma + 1)
    for c in range(len(differences)):
        embed(FULL, factor, differences[c], images[0])
        distance = dot(images[0], images[0])
        if distance < TINY:
            continue
        alpha = min(duals[c], signs[c] * share * (1 / distance - 1 / slack[c]))
        if alpha != 0:
            duals[c] -= alpha
            slack[c] = 1 / (1 / slack[c] + signs[c] * alpha / gamma)
            change += abs(alpha)
            plan_first(FULL, images, images, 1 / (1 - signs[c] * alpha * distance), probes, shifts)
            move_factor(FULL, factor, probes, shifts)
    return change


@kernel
def _sweep_triplets(
    factor: Floats, differences: Floats, margin: float, limit: float, duals: Floats, work: Floats
) -> float:
    """Do the same for d(p) + margin <= d(q), with each dual in [0, limit].

    Giving back a part of a dual is the step on the reversed constraint.
    """
    images, probes, shifts, spare = work[0:2], work[2:4], work[4:7], work[7]
    change = 0.0
    for c in range(len(differences)):
        embed(FULL, factor, differences[c, 0], images[0])
        embed(FULL, factor, differences[c, 1], images[1])
        a, b = dot(images[0], images[0]), dot(images[1], images[1])
        sign, room = 1.0, limit - duals[c]
        if a - b + margin < 0:
            sign, room, a, b = -1.0, duals[c], b, a
            copy(images[0], spare)
            copy(images[1], images[0])
            copy(spare, images[1])
        if room > 0 and a - b + sign * margin > 0:
            area = linalg.gram(images[0], images[1])
            rho_p, rho_q, _, theta = hinge_step(a, b, area, sign * margin, room)
            duals[c] += sign * theta
            change += theta
            plan_first(FULL, images, images, rho_p, probes, shifts)
            linalg.plan_second(FULL, images[1], rho_q, probes, shifts)
            move_factor(FULL, factor, probes, shifts)
    return change


def _random_pairs(codes: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw pairs of rows, half within a class and half across; return them and their signs."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, size = (np.cumsum(sizes) - sizes)[codes[order]], sizes[codes[order]]
    within = rng.choice(np.flatnonzero(size > 1), count - count // 2)
    shift = within - starts[within] + rng.integers(1, size[within])
    across = rng.integers(len(codes), size=count // 2)
    others = starts[across] + rng.integers(size[across], len(codes))
    first = np.r_[within, across]
    second = np.r_[starts[within] + shift % size[within], others % len(codes)]
    mixed = rng.permutation(count)
    signs = np.r_[np.ones(len(within)), -np.ones(len(across))]
    return order[np.c_[first, second]][mixed], signs[mixed]


class Bregman(Solver, abc.ABC):
    """ITML's sweeps over constraints, in coordinates that a subclass chooses."""

    gamma: float
    margin: float
    n_constraints: int | None
    similar_within: float | None
    dissimilar_beyond: float | None
    random_state: Any

    @abc.abstractmethod
    def _coordinates(self, X: Floats) -> tuple[Floats, Floats]:
        """Return the rows' coordinates, and the prior's factor there."""

    @abc.abstractmethod
    def _set_factor(self, factor: Floats) -> None:
        """Keep the result."""

    def _check_options(self) -> None:
        super()._check_options()
        checks.real("gamma", self.gamma, high=np.inf)
        checks.real("margin", self.margin)
        checks.bounds(self.similar_within, self.dissimilar_beyond)
        checks.integer("n_constraints", self.n_constraints, 2, or_none=True)

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from class labels, through random pairs within and across the classes."""
        X, codes = self._labelled(X, y)
        rng = np.random.default_rng(self.random_state)
        count = self.n_constraints or min(20 * (int(codes.max()) + 1) ** 2, 100_000)
        return self._fit_pairs(X, *_random_pairs(codes, count, rng))

    @all_or_nothing
    def fit_pairs(self, A: Any, B: Any, similar: Any) -> Self:
        """Learn from the pairs of corresponding rows of `A` and `B`."""
        verdicts = arguments.per_row(arguments.similar, similar, len(A), "similar")
        return self._fit_pairs(*self._members(A=A, B=B), 2 * verdicts - 1)

    @all_or_nothing
    def fit_triplets(self, A: Any, P: Any, N: Any) -> Self:
        """Learn that each anchor in `A` is nearer to its row of `P` than to its row of `N`."""
        X, triplets = self._members(A=A, P=P, N=N)
        if np.isinf(self.gamma):
            raise ValueError("gamma must be finite for triplets, which may contradict each other")
        points, factor = self._coordinates(X)
        differences = np.ascontiguousarray(points[triplets[:, :1]] - points[triplets[:, 1:]])
        margin, limit = float(self.margin), self.gamma / self.margin
        sweep = functools.partial(_sweep_triplets, factor, differences, margin, limit)
        return self._solve(factor, len(triplets), sweep)

    def _fit_pairs(self, X: Floats, pairs: Ints, signs: Floats) -> Self:
        points, factor = self._coordinates(X)
        differences = np.ascontiguousarray(points[pairs[:, 0]] - points[pairs[:, 1]])
        near, far = self._bounds(points @ factor.T)
        self.bounds_ = np.sqrt([near, far])
        slack, gamma = np.where(signs > 0, near, far), float(self.gamma)

        def sweep(duals: Floats, work: Floats) -> float:
            change = _sweep_pairs(factor, (differences, signs, slack), gamma, duals, work)
            if np.isfinite(gamma):
                return change
            # Contradictory pairs make the duals grow without end, and so look settled.
            distances = geometry.squared_lengths(FULL, factor, differences)
            excess = np.max(signs * (distances / slack - 1), where=distances > 0, initial=0)
            return max(change, excess * duals.sum())

        return self._solve(factor, len(pairs), sweep)

    def _bounds(self, points: Floats) -> tuple[float, float]:
        """Return the squared bounds: as given, or percentiles of the distances under the prior."""
        near, far = (self.similar_within or 0.0) ** 2, (self.dissimilar_beyond or 0.0) ** 2
        if near and far:
            return near, far
        count = min(_BOUND_PAIRS, 4_000_000 // points.shape[1])
        first, second = np.random.default_rng(0).integers(len(points), size=(2, count))
        if len(points) ** 2 <= 2 * count:
            first, second = np.triu_indices(len(points), 1)
        distances = ((points[first] - points[second]) ** 2).sum(axis=1)
        low, _, high = percentile_bounds(distances) or (1.0, 1.0, 1.0)
        return pair_bounds(near, far, low, high)

    def _solve(self, factor: Floats, count: int, sweep: Callable[[Floats, Floats], float]) -> Self:
        duals, work = np.zeros(count), np.zeros((8, len(factor)))
        for iteration in range(1, self.max_iter + 1):
            change = sweep(duals, work)
            if not np.isfinite(change) or not np.isfinite(factor).all():
                raise ValueError("the constraints cannot all be met; use a finite, smaller gamma")
            if self._is_done(iteration, change / (duals.sum() or 1.0)):
                break
        self.duals_ = duals
        self._set_factor(factor)
        return self


class ITML(LinearSolver, Bregman):
    """Finds the Mahalanobis matrix nearest to a prior, in LogDet divergence, under constraints.

    Args:
        standardize: Scale each feature to unit variance first.
        prior: None or "identity", "inverse_covariance", a matrix in the features' units, or a
            fitted model. One that has names must have the columns of `X`, in their order.
        gamma: The price of slack. Infinity allows none, and needs pairs that can all be met.
        similar_within: The distance within which a similar pair should lie. By default, the 5th
            percentile of the distances under the prior.
        dissimilar_beyond: The distance beyond which a dissimilar pair should lie. By default,
            the 95th percentile.
        margin: For triplets, the gap to ask for between the two squared distances.
        n_constraints: The number of pairs that `fit` draws. By default 20 c^2, for c classes.
        max_iter: The most sweeps over the constraints.
        tol: Stop when a sweep changes the duals by less than this share of their sum.
        verbose: Print each sweep's change to standard error.
        random_state: Seeds the pairs that `fit` draws.

    Attributes:
        matrix_ (ndarray): The matrix, in the features' units.
        components_ (ndarray): A factor of it: `matrix_ == components_.T @ components_`.
        bounds_ (ndarray): The two distances that were used for pairs.
        duals_ (ndarray): Each constraint's dual variable.
        n_iter_ (int): The number of sweeps.
        converged_ (bool): Whether `tol` was reached.

    Examples:
        >>> from sklearn import datasets, model_selection, neighbors, pipeline
        >>> from streamml import batch
        >>> X, y = datasets.load_wine(return_X_y=True)
        >>> knn = neighbors.KNeighborsClassifier()
        >>> model = pipeline.make_pipeline(batch.ITML(random_state=0), knn)
        >>> print(model_selection.cross_val_score(model, X, y).mean().round(2))
        0.98
    """

    def __init__(
        self,
        *,
        standardize: bool = True,
        prior: Any = None,
        gamma: float = 1.0,
        similar_within: float | None = None,
        dissimilar_beyond: float | None = None,
        margin: float = 1.0,
        n_constraints: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self._start(locals())

    def _coordinates(self, X: Floats) -> tuple[Floats, Floats]:
        prior, factor = priors.frozen(self.prior), np.eye(X.shape[1])
        if prior is not None and not isinstance(prior, str):
            if priors.size_of(prior) != X.shape[1]:
                raise ValueError(f"prior is for {priors.size_of(prior)} features, not {X.shape[1]}")
            self._check_names(prior)
            inverse_scale, factor = standardised(prior, FULL, 0)
            scales = inverse_scale * self.scale_
            if self.standardize:
                scales[priors.constant_in(prior)] = 1.0
            factor = factor * scales
        elif prior == "inverse_covariance":
            factor = geometry.whitening(shrunk_covariance(X - X.mean(axis=0)))
        return X, np.ascontiguousarray(factor)

    def _check_names(self, prior: Any) -> None:
        """Refuse columns that are not the prior's, in its order, as scikit-learn's models do."""
        given, own = priors.names_of(prior), getattr(self, "feature_names_in_", None)
        if given is not None and own is not None and given != own.tolist():
            raise ValueError(
                f"prior is for the features {given}, not {own.tolist()}; pass those columns, in "
                "that order"
            )
