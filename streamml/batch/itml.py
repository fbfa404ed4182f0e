"""Batch information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, ICML 2007).

With d_A(z) = z'Az for the difference z of a pair, and D the LogDet divergence, the problem is

    minimise    D(A, A0) + gamma D(diag(xi), diag(xi0))
    subject to  d_A(z_c) <= xi_c  for each similar pair c, where xi0_c = u,
                d_A(z_c) >= xi_c  for each dissimilar pair c, where xi0_c = l.

The slack xi lets a bound give way, at the price gamma. Bregman's method projects on one constraint
at a time, which is coordinate ascent on the dual. A projection is the rank-one update

    A <- A + beta A z z' A.

Here it is made on a factor L of A = L'L, so that rounding cannot make a distance negative.
"""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._base import checks
from .._encoder import arguments
from .._encoder import prior as priors
from .._kernels import linalg
from .._kernels.linalg import TINY, copy, dot, embed, move_factor, plan_first, plan_second
from .._kernels.numba_ext.jit import kernel
from .._kernels.state import FULL, Floats, Ints
from .._metric import geometry
from .._metric.prior import percentile_bounds, shrunk_covariance, standardised
from .._metric.rules.goal import pair_bounds
from .._metric.rules.hinge import hinge_step
from ._base import LinearSolver, Solver, all_or_nothing
from ._constraints import random_pairs

_MOST_DRAWN = 100_000  # pairs that `fit` draws by default
# The default bounds come from a sample of at most so many pairs, with so many values in all.
_SAMPLED_PAIRS = 20_000
_SAMPLED_VALUES = 4_000_000


class _Pairs(NamedTuple):
    """The constraints on pairs."""

    differences: Floats  # z
    signs: Floats  # delta: +1 if similar, and -1 if not
    slack: Floats  # xi, which the sweeps change


class _Triplets(NamedTuple):
    """The constraints d_A(p) + margin <= d_A(q)."""

    differences: Floats  # from each anchor: p to its positive, and q to its negative
    margin: float
    largest_dual: float  # the price of a unit of violation


class _Work(NamedTuple):
    """Room for one update, since kernels do not allocate. See `linalg.plan_first`."""

    images: Floats  # L p and L q
    probes: Floats
    shifts: Floats
    spare: Floats


@kernel
def _sweep_pairs(factor: Floats, pairs: _Pairs, gamma: float, duals: Floats, work: _Work) -> float:
    """Project on each pair in turn, and return the total change of the duals."""
    images, probes, shifts, _ = work
    slack = pairs.slack
    linalg.clear(images[1])  # a pair has no second difference
    # A projection moves 1/p by -delta alpha, and 1/xi by delta alpha / gamma. They meet if alpha is
    # this share of the gap between them. The half that is often used is right only for gamma = 1.
    share = 1.0 if math.isinf(gamma) else gamma / (gamma + 1)
    change = 0.0
    for c in range(len(pairs.differences)):
        embed(FULL, factor, pairs.differences[c], images[0])
        p = dot(images[0], images[0])  # d_A(z)
        if p < TINY:  # no matrix can part equal rows
            continue
        # A violated pair has alpha < 0. One that is met gives back up to all of its dual.
        delta = pairs.signs[c]
        alpha = min(duals[c], delta * share * (1 / p - 1 / slack[c]))
        if alpha == 0:
            continue
        duals[c] -= alpha
        slack[c] = 1 / (1 / slack[c] + delta * alpha / gamma)
        change += abs(alpha)
        # The update with beta = delta alpha / (1 - delta alpha p) multiplies p by rho.
        rho = 1 / (1 - delta * alpha * p)
        plan_first(FULL, images, images, rho, probes, shifts)
        move_factor(FULL, factor, probes, shifts)
    return change


@kernel
def _sweep_triplets(factor: Floats, triplets: _Triplets, duals: Floats, work: _Work) -> float:
    """Project on each triplet in turn, and return the total change of the duals.

    A projection adds theta (pp' - qq') to the inverse of A, and theta to the dual. Giving back a
    part of a dual is the same step on the reversed constraint.
    """
    images, probes, shifts, spare = work
    change = 0.0
    for c in range(len(triplets.differences)):
        embed(FULL, factor, triplets.differences[c, 0], images[0])
        embed(FULL, factor, triplets.differences[c, 1], images[1])
        near = dot(images[0], images[0])
        far = dot(images[1], images[1])
        direction = 1.0
        room = triplets.largest_dual - duals[c]
        if near - far + triplets.margin < 0:  # it is met, so reverse it
            direction = -1.0
            room = duals[c]
            near, far = far, near
            copy(images[0], spare)
            copy(images[1], images[0])
            copy(spare, images[1])
        margin = direction * triplets.margin
        if room > 0 and near - far + margin > 0:
            gram = linalg.gram(images[0], images[1])
            rho_near, rho_far, _, theta = hinge_step(near, far, gram, margin, room)
            duals[c] += direction * theta
            change += theta
            plan_first(FULL, images, images, rho_near, probes, shifts)
            plan_second(FULL, images[1], rho_far, probes, shifts)
            move_factor(FULL, factor, probes, shifts)
    return change


def _sampled_distances(points: Floats) -> Floats:
    """Return the squared distances of all pairs of points, or of a fixed sample if that is less."""
    count = min(_SAMPLED_PAIRS, _SAMPLED_VALUES // points.shape[1])
    if len(points) ** 2 <= 2 * count:
        first, second = np.triu_indices(len(points), 1)
    else:
        first, second = np.random.default_rng(0).integers(len(points), size=(2, count))
    return ((points[first] - points[second]) ** 2).sum(axis=1)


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
        """Return the rows' coordinates, and the factor of the prior A0 there."""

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
        X, codes = self._read_labelled(X, y)
        classes = int(codes.max()) + 1
        count = self.n_constraints or min(20 * classes**2, _MOST_DRAWN)  # the authors' 20 c^2
        pairs, signs = random_pairs(codes, count, np.random.default_rng(self.random_state))
        return self._fit_pairs(X, pairs, signs)

    @all_or_nothing
    def fit_pairs(self, A: Any, B: Any, similar: Any) -> Self:
        """Learn from the pairs of corresponding rows of `A` and `B`."""
        verdicts = arguments.per_row(arguments.similar, similar, len(A), "similar")
        X, pairs = self._read_constraints(A=A, B=B)
        return self._fit_pairs(X, pairs, signs=2 * verdicts - 1)

    @all_or_nothing
    def fit_triplets(self, A: Any, P: Any, N: Any) -> Self:
        """Learn that each anchor in `A` is nearer to its row of `P` than to its row of `N`."""
        X, members = self._read_constraints(A=A, P=P, N=N)
        if np.isinf(self.gamma):
            raise ValueError("gamma must be finite for triplets, which may contradict each other")
        points, factor = self._coordinates(X)
        differences = np.ascontiguousarray(points[members[:, :1]] - points[members[:, 1:]])
        triplets = _Triplets(differences, float(self.margin), float(self.gamma / self.margin))
        sweep = functools.partial(_sweep_triplets, factor, triplets)
        return self._solve(factor, len(members), sweep)

    def _fit_pairs(self, X: Floats, pairs: Ints, signs: Floats) -> Self:
        points, factor = self._coordinates(X)
        differences = np.ascontiguousarray(points[pairs[:, 0]] - points[pairs[:, 1]])
        near, far = self._bounds(points @ factor.T)
        self.bounds_ = np.sqrt([near, far])
        constraints = _Pairs(differences, signs, slack=np.where(signs > 0, near, far))
        gamma = float(self.gamma)

        def sweep(duals: Floats, work: _Work) -> float:
            change = _sweep_pairs(factor, constraints, gamma, duals, work)
            if np.isfinite(gamma):
                return change
            # Without slack, contradictory pairs make the duals grow without end, so that their
            # relative change looks settled. The worst relative violation must be small too.
            distances = geometry.squared_lengths(FULL, factor, differences)
            violations = signs * (distances / constraints.slack - 1)
            worst = np.max(violations, where=distances > 0, initial=0)
            return max(change, worst * duals.sum())

        return self._solve(factor, len(pairs), sweep)

    def _bounds(self, points: Floats) -> tuple[float, float]:
        """Return u and l: as given, or the 5th and 95th percentiles of the prior's d_A."""
        near = (self.similar_within or 0.0) ** 2
        far = (self.dissimilar_beyond or 0.0) ** 2
        if near and far:
            return near, far
        low, _, high = percentile_bounds(_sampled_distances(points)) or (1.0, 1.0, 1.0)
        return pair_bounds(near, far, low, high)

    def _solve(self, factor: Floats, count: int, sweep: Callable[[Floats, _Work], float]) -> Self:
        """Sweep over so many constraints until the duals settle. A sweep changes `factor`."""
        duals = np.zeros(count)
        size = len(factor)
        work = _Work(
            images=np.zeros((2, size)),
            probes=np.zeros((2, size)),
            shifts=np.zeros((3, size)),
            spare=np.zeros(size),
        )
        for iteration in range(1, self.max_iter + 1):
            change = sweep(duals, work)
            if not np.isfinite(change) or not np.isfinite(factor).all():
                raise ValueError("the constraints cannot all be met; use a finite, smaller gamma")
            if self._has_converged(iteration, change / (duals.sum() or 1.0)):
                break
        self.duals_ = duals
        self._set_factor(factor)
        return self


class ITML(LinearSolver, Bregman):
    """Finds the Mahalanobis matrix nearest to a prior, in LogDet divergence, under constraints.

    This is the method of Davis, Kulis, Jain, Sra and Dhillon, *Information-Theoretic Metric
    Learning*, ICML 2007.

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
        The accuracy of five nearest neighbours on wines, under the learned metric:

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
        self.standardize = standardize
        self.prior = prior
        self.gamma = gamma
        self.similar_within = similar_within
        self.dissimilar_beyond = dissimilar_beyond
        self.margin = margin
        self.n_constraints = n_constraints
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _coordinates(self, X: Floats) -> tuple[Floats, Floats]:
        prior = priors.frozen(self.prior)
        if prior is not None and not isinstance(prior, str):
            factor = self._factor_of(prior, X.shape[1])
        elif prior == "inverse_covariance":
            factor = geometry.whitening(shrunk_covariance(X - X.mean(axis=0)))
        else:
            factor = np.eye(X.shape[1])
        return X, np.ascontiguousarray(factor)

    def _factor_of(self, prior: Any, width: int) -> Floats:
        """Return the factor, on standardised rows, of a prior that is in the features' units."""
        if priors.size_of(prior) != width:
            raise ValueError(f"prior is for {priors.size_of(prior)} features, not {width}")
        self._check_names(prior)
        inverse_scale, factor = standardised(prior, FULL, 0)
        scales = inverse_scale * self.scale_
        if self.standardize:
            scales[priors.constant_in(prior)] = 1.0  # the prior never saw these features' units
        return factor * scales

    def _check_names(self, prior: Any) -> None:
        """Refuse columns that are not the prior's, in its order, as scikit-learn's models do."""
        expected = priors.names_of(prior)
        given = getattr(self, "feature_names_in_", None)
        if expected is not None and given is not None and expected != given.tolist():
            raise ValueError(
                f"prior is for the features {expected}, not {given.tolist()}; pass those columns, "
                "in that order"
            )
