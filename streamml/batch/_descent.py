"""Batch DRIFT's M-step: its objective, and the paper's two ways to lower it.

Equation numbers are those of Ye, Zhan, Si and Jiang, IJCAI 2017. For a triplet t, p is the anchor
less the target, q is the anchor less the impostor, and A_t = qq' - pp'.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._kernels import random
from .._kernels.state import Floats, Ints
from .._metric import geometry
from .._metric.rules.gaussians import Gaussians
from .._metric.rules.plain_drift import Draws, project, stochastic_step

SHARPNESS = 5.0  # L of the smoothed hinge in Eq. 11, which the paper leaves open
_CHUNK = 2**16  # values that stay in the processor's cache


class Triplets:
    """Triplets of rows. Many share a pair, so each distinct pair is measured once."""

    def __init__(self, X: Floats, triplets: Ints) -> None:
        self.X = X
        self.targets = np.ascontiguousarray(triplets[:, 1])
        # Number each pair by both of its rows, to find the distinct ones.
        numbers = triplets[:, :1] * len(X) + triplets[:, 1:]
        distinct, positions = np.unique(numbers, return_inverse=True)
        self._target_pairs, self._impostor_pairs = np.ascontiguousarray(positions.reshape(-1, 2).T)
        self._anchors, self._others = np.divmod(distinct, len(X))

        self._differences = X[self._anchors] - X[self._others]
        self._chunks = np.array_split(self._differences, 1 + self._differences.size // _CHUNK)
        # The pairs are sorted, so the graph's entries are in their order.
        edges = np.ones(len(distinct)), (self._anchors, self._others)
        self._graph = sparse.csr_array(edges, shape=(len(X), len(X)))

    def __len__(self) -> int:
        return len(self.targets)

    def sides(self, picks: Ints) -> tuple[Floats, Floats]:
        """Return p and q, for some triplets."""
        p = self._differences[self._target_pairs[picks]]
        q = self._differences[self._impostor_pairs[picks]]
        return p, q

    def gaps(self, matrix: Floats) -> Floats:
        """Return each c_t = <M, A_t>: the impostor's squared distance less the target's."""
        distances = np.concatenate([np.vecdot(z @ matrix, z) for z in self._chunks])
        return np.asarray(distances[self._impostor_pairs] - distances[self._target_pairs])

    def gaps_gradient(self, slopes: Floats) -> Floats:
        """Return the sum of slope_t A_t, which is the gradient of `slopes @ gaps(matrix)`.

        That is X' G X for the Laplacian G of the weighted pairs, which needs no outer products.
        """
        pairs = len(self._anchors)
        pushes = np.bincount(self._impostor_pairs, slopes, pairs)
        pulls = np.bincount(self._target_pairs, slopes, pairs)
        weights = pushes - pulls
        self._graph.data = weights

        X = self.X
        degrees = np.bincount(self._anchors, weights, len(X))
        degrees += np.bincount(self._others, weights, len(X))
        cross = X.T @ (self._graph @ X)
        return np.asarray((X.T * degrees) @ X - cross - cross.T)


class Objective:
    """The paper's f2, which is Eq. 10 with the smoothed hinge of Eq. 11, for fixed Gaussians.

    f2(M) = |M|^2 / 2 + lambda2 sum_t log(1 + exp(L (1 - a_t))) / L, where a_t = c_t - <Sigma_j, M>.
    """

    def __init__(
        self, triplets: Triplets, gaussians: Gaussians, dual_sums: Floats, loss_weight: float
    ) -> None:
        self.triplets = triplets
        self.gaussians = gaussians
        self.dual_sums = dual_sums
        self.loss_weight = loss_weight  # lambda2
        # All the Sigma_j have the same eigenvectors (section 3.4), so each is a row of variances.
        self._variances = gaussians.variances(dual_sums)

    def __call__(self, matrix: Floats) -> tuple[float, Callable[[], Floats]]:
        """Return the value, and a function that gives the gradient."""
        triplets = self.triplets
        basis = self.gaussians.basis
        # <Sigma_j, M> is what a target's disturbance adds to its expected distance (Eq. 3).
        expansions = self._variances @ np.einsum("ij,ij->i", basis @ matrix, basis)
        excess = SHARPNESS * (1 - triplets.gaps(matrix) + expansions[triplets.targets])
        # Eq. 11, in a form that cannot overflow.
        tail = np.exp(-np.minimum(np.abs(excess), 50))
        loss = np.sum(np.maximum(excess, 0) + np.log1p(tail)) / SHARPNESS
        value = np.sum(matrix**2) / 2 + self.loss_weight * loss

        def gradient() -> Floats:
            """Return M - sum_t slope_t (A_t - Sigma_j), where slope_t = lambda2 sigmoid(excess)."""
            slopes = self.loss_weight * np.where(excess > 0, 1, tail) / (1 + tail)
            by_target = np.bincount(triplets.targets, slopes, len(expansions))
            covariances = geometry.compose(by_target @ self._variances, basis.T)
            return matrix - triplets.gaps_gradient(slopes) + covariances

        return float(value), gradient


def _projected(matrix: Floats) -> Floats:
    """Return the nearest positive semidefinite matrix."""
    return geometry.compose(*project(matrix))


class Accelerated:
    """The M-step of section 3.3: accelerated projected gradient, with backtracking and restarts."""

    _STEPS = 20  # between two alpha-steps

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix
        self._ahead = matrix  # where the momentum leads, and the next gradient is taken
        self._momentum = 1.0
        self._curvature = 1.0  # one over the step size

    def improve(self, objective: Objective) -> Floats:
        """Take some steps, and return the matrix."""
        for _ in range(self._STEPS):
            stepped = self._gradient_step(objective)
            progress = stepped - self._matrix
            has_overshot = np.sum((stepped - self._ahead) * progress) < 0
            momentum = 1.0 if has_overshot else self._momentum
            self._momentum = (1 + np.sqrt(1 + 4 * momentum**2)) / 2  # Nesterov's sequence
            self._matrix = stepped
            self._ahead = stepped + (momentum - 1) / self._momentum * progress
        return self._matrix

    def _gradient_step(self, objective: Objective) -> Floats:
        """Halve the step until the objective lies below its quadratic model."""
        value, gradient_at = objective(self._ahead)
        gradient = gradient_at()
        # Try a longer step than the last. The term |M|^2 / 2 alone has a curvature of 1.
        self._curvature = max(0.8 * self._curvature, 1.0)
        while True:
            stepped = _projected(self._ahead - gradient / self._curvature)
            move = stepped - self._ahead
            promised = value + np.sum(gradient * move) + self._curvature / 2 * np.sum(move**2)
            reached, _ = objective(stepped)
            if not reached > promised + 1e-12 * value:  # so that NaN ends the search too
                return stepped
            self._curvature *= 2


class Stochastic:
    """The M-step of section 3.4: projected gradient steps on a few triplets at a time.

    Each target is drawn from its Gaussian. By Jensen's inequality, the mean hinge of such draws is
    an upper bound on the hinge of the expected distance in Eq. 10.
    """

    _STEPS = 100  # between two alpha-steps
    _DRAWS = 64  # triplets in a step

    def __init__(self, matrix: Floats, seed: int) -> None:
        self._matrix = matrix
        self._mean = matrix
        self._random = random.seeded(seed)
        self._gradient_mass = 0.0  # the squared norms so far, which set the step size
        self._steps = 0

    def improve(self, objective: Objective) -> Floats:
        """Take some steps, and return a mean of the iterates in which later ones count more."""
        triplets = objective.triplets
        # The paper puts lambda2 on the sum of the losses in Eq. 10, but on their mean here. With
        # lambda2 T on the mean, both solvers have the same problem.
        strength = objective.loss_weight * len(triplets)
        for _ in range(self._STEPS):
            self._steps += 1
            picks = random.integers(self._random, len(triplets), self._DRAWS)
            p, q = triplets.sides(picks)
            dual_sums = objective.dual_sums[triplets.targets[picks]]
            p -= objective.gaussians.sample(dual_sums, self._random)

            drawn = Draws(p, q, margins=1, weights=1)
            longest_step = strength / self._steps  # as suits a strongly convex objective
            stepped, self._gradient_mass = stochastic_step(
                self._matrix, drawn, strength, longest_step, self._gradient_mass
            )
            self._matrix = _projected(stepped)
            self._mean = self._mean + (self._matrix - self._mean) * 4 / (self._steps + 3)
        return self._mean
