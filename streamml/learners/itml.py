"""Online information-theoretic metric learning."""

from collections.abc import Hashable
from typing import Any, cast

from .._encoder.prior import checked_matrix
from .._metric.regret.report import Regret, report
from .._metric.rules.itml import ITML, AdaptiveITML, ITMLOptions, PlainITML
from .base import Learner


class OnlineITML(Learner, saved_as="OnlineITML"):
    """Learns a Mahalanobis distance by rank-one LogDet updates, and tracks its regret.

    The method is the online form of Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic
    Metric Learning", ICML 2007.

    Args:
        standardize: Scale each feature by its spread in the stream, so that units do not matter.
            Dense rows of constant norm are embeddings, whose coordinates share one scale.
        prior: The metric to start from and to forget toward: None or "identity",
            "inverse_covariance", a positive definite matrix in the features' units, an r x d
            map to r outputs, or a fitted model. A matrix without names follows the order of the
            first row's numeric features.
        rank: None for a full matrix, "diagonal" for feature weights alone, or the number of
            outputs of a low-rank metric.
        solver: "adaptive" sets its own step sizes and damps outliers; on labelled samples it also
            reweighs features, forgets and watches for concept drift. "plain" does none of that.
        learning_rate: A factor on every step size. For the plain solver, the step size itself.
        similar_within: The distance within which a similar pair should lie. Without either bound,
            the adaptive solver judges pairs against one another, and the plain one takes the 5th
            percentile of the stream's distances under the prior.
        dissimilar_beyond: The distance beyond which a dissimilar pair should lie. By default,
            about 3.5 times a given `similar_within`; for the plain solver, the 95th percentile.
        mining: What `learn_one` learns from: triplets of near "neighbors", or "random" pairs.
        targets: Whether `y` holds "classes" or is "continuous". "auto" means classes, unless the
            targets are numbers, not all whole, that hardly ever repeat.
        window_size: The most labelled samples kept for mining. A kNN's own size overrides it.
        diagonal_rate: The size of the step that reweighs features; 0 turns it off.
        forgetting: The share of the way back to the prior that each labelled sample takes.
        drift_detector: A River drift detector that must confirm a change of concept, on the latest
            prediction errors. None needs no second opinion, and `river.drift.NoDrift()` turns
            detection off.
        hindsight: Keep what `regret` needs to find the best fixed metric. Allows 100 features.
        seed: Seeds the random choices. None acts as 0.
        absent: What a key that is left out of a dict means: "missing" or "zero". "auto" means zero
            for flags, counts, TF-IDF weights and sparse amounts, and else missing.
        output_prefix: Text to put before the name of each output of `transform_one` and
            `transform_many`, so that they differ from the raw features' names in a union.
        kinds: What some features are, by name: "number", "category", "time", or for a
            `PairClassifier` "text". The others' kinds are inferred; see `feature_kinds`.
        landmarks: The number of Nystrom landmarks of an RBF kernel, for a nonlinear distance. They
            are chosen among the first max(256, 2 * landmarks) distinct rows.

    Examples:
        >>> import itertools, streamml as sm
        >>> from river import datasets
        >>> learner = sm.OnlineITML()
        >>> for (a, kind), (b, other) in itertools.pairwise(datasets.ImageSegments()):
        ...     learner.learn_pair(a, b, similar=kind == other)
        >>> status, report = learner.status(), learner.regret()
        >>> round(status.prior_agreement, 2), round(status.agreement, 2)  # before; after learning
        (0.85, 0.89)
        >>> report.capped_loss <= report.bound
        True
    """

    _OPTIONS = ITMLOptions
    _SOLVERS = {"adaptive": AdaptiveITML, "plain": PlainITML}

    def __init__(
        self,
        *,
        standardize: bool = True,
        prior: Any = None,
        rank: int | str | None = None,
        solver: str = "adaptive",
        learning_rate: float = 1.0,
        similar_within: float | None = None,
        dissimilar_beyond: float | None = None,
        mining: str = "neighbors",
        targets: str = "auto",
        window_size: int = 1000,
        diagonal_rate: float = 1.0,
        forgetting: float = 5e-5,
        drift_detector: Any = None,
        hindsight: bool = False,
        seed: int | None = None,
        absent: str = "auto",
        output_prefix: str | None = None,
        kinds: dict[Hashable, str] | None = None,
        landmarks: int | None = None,
    ) -> None:
        self._start(locals())

    def regret(self, comparator: Any = None) -> Regret:
        """Report the loss so far, and the bounds on it that apply.

        Args:
            comparator: A fixed matrix to compare with, in the order and units of `matrix`. Its
                loss is known only with `hindsight=True`.
        """
        if comparator is not None:
            comparator = checked_matrix(comparator, "comparator", definite=False)
        with self._engine.lock:
            parts = self._engine.bound()
            parts.metric.refuse_terms("regret")
            itml = cast(ITML, parts.metric.solver)
            around = parts.metric.surroundings()
            return report(itml.ledger, itml.rounds, around, parts.encoder.measured, comparator)
