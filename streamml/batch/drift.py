"""Batch DRIFT: distance metric learning facilitated by disturbances.

Equation numbers are those of Ye, Zhan, Si and Jiang, IJCAI 2017. A triplet has an anchor i, a
target neighbour j and an impostor k. The target is disturbed by noise e from a distribution p_j,
which is learned with the matrix M (Eq. 4):

    minimise  |M|^2 / 2 + lambda1 sum_j KL(p_j || N(0, lambda I)) + lambda2 sum_t [1 - a_t]+,
    where     a_t = d_M(x_i, x_k) - E d_M(x_i, x_j + e).

Two steps alternate:

- The alpha-step fixes M, and solves the dual of Eq. 5, which is Eq. 8. Each p_j is then a Gaussian
  (Eq. 7), which is the narrower the larger the sum of alpha over the triplets that target j.
- The M-step fixes the Gaussians, and lowers Eq. 10. It is in `_descent.py`.
"""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import checks
from .._kernels.state import Floats, Ints
from .._metric import geometry
from .._metric.rules.gaussians import Gaussians, collapse_threshold
from .._metric.rules.plain_drift import project
from ._base import LinearSolver, all_or_nothing
from ._constraints import nearest_rows, neighbor_triplets
from ._descent import Accelerated, Objective, Stochastic, Triplets

_IDENTITY_SHARES = 0.01, 0.1, 1.0, 10.0  # that `_mended` tries, of the mean eigenvalue


def _accuracy(X: Floats, codes: Ints, matrix: Floats) -> float:
    """Return the share of the three nearest other rows that have a row's class."""
    points = X @ geometry.power(matrix, 0.5)
    neighbors = nearest_rows(points, min(3, len(X) - 1))
    return float(np.mean(codes[neighbors] == codes[:, None]))


def _mended(X: Floats, codes: Ints, matrix: Floats) -> Floats:
    """Add some of the identity to a matrix that has lost most directions, if that clearly helps.

    This is not in the paper. Along a direction in which impostors are nearer than targets, the
    objective is least with no weight at all, even if the direction tells the classes apart.
    """
    values = np.linalg.eigvalsh(matrix)
    directions = np.count_nonzero(values > 1e-3 * values[-1])
    if not values.sum() > 0 or 2 * directions > len(values):
        return matrix
    identity = np.eye(len(matrix))
    mixtures = [matrix + share * values.mean() * identity for share in _IDENTITY_SHARES]
    accuracies = [_accuracy(X, codes, mixture) for mixture in mixtures]
    before = _accuracy(X, codes, matrix)
    after = max(accuracies)
    standard_error = math.sqrt(before * (1 - before) / len(X))
    if after < before + 2 * standard_error + 1e-9:
        return matrix
    warnings.warn(
        f"the best matrix has lost most directions, and {before:.0%} of the neighbours have a "
        f"row's class under it; a part of the identity was added, which makes that {after:.0%}",
        stacklevel=5,
    )
    return mixtures[accuracies.index(after)]


def _span(centred: Floats) -> Floats:
    """Return orthonormal rows that span some centred rows.

    The best matrix is zero outside that span, so fewer rows than features make a small problem.
    """
    rows, features = centred.shape
    if rows < features:
        return np.linalg.svd(centred, full_matrices=False).Vh
    return np.eye(features)


class DRIFT(LinearSolver):
    """Learns a Mahalanobis matrix together with a Gaussian disturbance of each target neighbour.

    This is the method of Ye, Zhan, Si and Jiang, *Learning Mahalanobis Distance Metric: Considering
    Instance Disturbance Helps*, IJCAI 2017. Each iteration takes gradient steps on the matrix, and
    then solves for the Gaussians exactly.

    Args:
        solver: "batch" uses the smoothed hinge of expected distances, and accelerated projected
            gradient. "stochastic" uses the hinge of sampled targets, a few triplets at a time.
        standardize: Scale each feature to unit variance first.
        disturbance: The variance of the prior Gaussian, in standardised units; the paper's lambda.
        kl_weight: The price of narrowing a Gaussian; the paper's lambda 1.
        loss_weight: The price of each violated triplet, for either solver; the paper's lambda 2.
        n_targets: The neighbours of its own class that `fit` takes for each row.
        n_impostors: The neighbours of other classes that it takes.
        max_iter: The most iterations.
        tol: Stop when an iteration changes the objective by less than this share.
        verbose: Print each iteration's change to standard error.
        random_state: Seeds the stochastic solver.

    Attributes:
        matrix_ (ndarray): The matrix, in the features' units.
        components_ (ndarray): A factor of it: `matrix_ == components_.T @ components_`.
        instances_ (ndarray): The rows of `fit`, or the distinct rows of `fit_triplets`.
        triplets_ (ndarray): Positions in `instances_` of each anchor, target and impostor.
        alpha_ (ndarray): Each triplet's dual variable.
        dual_sums_ (ndarray): For each instance, the sum of `alpha_` over triplets that target it.
        skeleton_ (ndarray): Positions of the instances whose dual sum is zero: the reliable ones.
        n_iter_ (int): The number of iterations.
        converged_ (bool): Whether `tol` was reached.

    Examples:
        The accuracy of five nearest neighbours on wines, under the learned metric:

        >>> from sklearn import datasets, model_selection, neighbors, pipeline
        >>> from streamml import batch
        >>> X, y = datasets.load_wine(return_X_y=True)
        >>> knn = neighbors.KNeighborsClassifier()
        >>> model = pipeline.make_pipeline(batch.DRIFT(), knn)
        >>> print(model_selection.cross_val_score(model, X, y).mean().round(2))
        0.97
    """

    def __init__(
        self,
        *,
        solver: str = "batch",
        standardize: bool = True,
        disturbance: float = 0.1,
        kl_weight: float = 0.01,
        loss_weight: float = 0.003,
        n_targets: int = 3,
        n_impostors: int = 10,
        max_iter: int = 50,
        tol: float = 3e-3,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.solver = solver
        self.standardize = standardize
        self.disturbance = disturbance
        self.kl_weight = kl_weight
        self.loss_weight = loss_weight
        self.n_targets = n_targets
        self.n_impostors = n_impostors
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _check_options(self) -> None:
        super()._check_options()
        checks.choice("solver", self.solver, "batch", "stochastic")
        checks.real("disturbance", self.disturbance, 0)
        checks.real("kl_weight", self.kl_weight)
        checks.real("loss_weight", self.loss_weight)
        checks.integer("n_targets", self.n_targets)
        checks.integer("n_impostors", self.n_impostors)

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from class labels, through triplets of Euclidean neighbours."""
        X, codes = self._read_labelled(X, y)
        members = neighbor_triplets(X, codes, self.n_targets, self.n_impostors)
        return self._fit(X, members, codes)

    @all_or_nothing
    def fit_triplets(self, A: Any, P: Any, N: Any) -> Self:
        """Learn that each anchor in `A` is nearer to its row of `P` than to its row of `N`."""
        X, members = self._read_constraints(A=A, P=P, N=N)
        return self._fit(X, members)

    def _fit(self, X: Floats, members: Ints, codes: Ints | None = None) -> Self:
        """Learn from triplets of positions in `X`. With class codes, check the result by them."""
        centred = X - X.mean(axis=0)
        span = _span(centred)
        triplets = Triplets(centred @ span.T, members)
        matrix, gaussians = self._alternate(triplets)
        if codes is not None:
            mended = _mended(triplets.X, codes, matrix)
            if mended is not matrix:
                gaussians = self._alpha_step(triplets, mended).gaussians
        self._warn_of_collapse(triplets, gaussians.spectrum)

        basis = gaussians.basis @ span  # the matrix's eigenvectors, among all the features
        self._gaussians: dict[str, Any] = gaussians._replace(basis=basis)._asdict()
        self._set_factor(geometry.compose(np.sqrt(gaussians.spectrum), basis.T))
        self.instances_ = X * self.scale_ + self.mean_
        self.triplets_ = members
        self.skeleton_ = np.flatnonzero(self.dual_sums_ == 0)
        return self

    def _alternate(self, triplets: Triplets) -> tuple[Floats, Gaussians]:
        """Take M-steps and alpha-steps in turn, from M = I, until the objective settles."""
        matrix = np.eye(triplets.X.shape[1])
        seed = int(np.random.default_rng(self.random_state).integers(2**32))
        m_step = Accelerated(matrix) if self.solver == "batch" else Stochastic(matrix, seed)
        objective = self._alpha_step(triplets, matrix)
        previous = np.inf
        for iteration in range(1, self.max_iter + 1):
            matrix = m_step.improve(objective)
            objective = self._alpha_step(triplets, matrix)
            value, _ = objective(matrix)
            # The value may rise, since the alpha-step takes the hinge as it is, and not smoothed.
            if self._has_converged(iteration, abs(previous - value) / value):
                break
            previous = value
        return matrix, objective.gaussians

    def _alpha_step(self, triplets: Triplets, matrix: Floats) -> Objective:
        """Fit the Gaussians to the matrix, and return the M-step's objective under them.

        The paper maximises Eq. 8 by projected gradient. But it splits into one problem for each
        target, whose slope (Eq. 9) needs only M's eigenvalues (section 3.4). That is solved
        exactly.
        """
        values, vectors = project(matrix)
        basis = np.ascontiguousarray(vectors.T)
        gaussians = Gaussians(values, basis, float(self.disturbance), float(self.kl_weight))
        slack = triplets.gaps(matrix) - 1  # c_t - 1
        limits = np.full(len(triplets), float(self.loss_weight))  # 0 <= alpha_t <= lambda2
        self.alpha_ = gaussians.alphas(triplets.targets, slack, limits)
        self.dual_sums_ = np.bincount(triplets.targets, self.alpha_, len(triplets.X)).astype(float)
        return Objective(triplets, gaussians, self.dual_sums_, self.loss_weight)

    def _warn_of_collapse(self, triplets: Triplets, spectrum: Floats) -> None:
        """Warn if lambda is so wide that no matrix gains on the triplets what it pays for noise."""
        mean_gap = triplets.gaps_gradient(np.full(len(triplets), 1 / len(triplets)))  # of A_t
        threshold = collapse_threshold(mean_gap)
        if self.disturbance >= threshold or spectrum.sum() == 0:
            warnings.warn(
                f"the matrix is at risk of collapsing to zero (its trace is {spectrum.sum():.3g}); "
                f"on these triplets, disturbance should be below {threshold:.3g}",
                stacklevel=2,
            )

    def covariance(self, instance: int) -> Floats:
        """Return the covariance of one of `instances_`, in the features' units."""
        check_is_fitted(self)
        covariance = Gaussians(**self._gaussians).covariance(self.dual_sums_[instance])
        return np.asarray(covariance * self.scale_ * self.scale_[:, None])
