"""The models that streamml is compared with, each behind River's `predict_one` and `learn_one`."""

import collections
import warnings

import numpy as np
from river import dummy, forest, neighbors, preprocessing


def river_knn(engine=None, kind=neighbors.KNNClassifier):
    """River's kNN behind running z-scores. The engine is exact search unless another is given."""
    engine = neighbors.LazySearch(window_size=1000) if engine is None else engine
    return preprocessing.StandardScaler() | kind(n_neighbors=5, engine=engine)


class RunningScores:
    """Z-scores of arrays, from the rows so far."""

    def __init__(self):
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def learn(self, row):
        self.count += 1
        gap = row - self.mean
        self.mean = self.mean + gap / self.count
        self.squares = self.squares + gap * (row - self.mean)

    def __call__(self, rows):
        spread = np.sqrt(self.squares / max(self.count, 1))
        return (rows - self.mean) / np.where(spread > 0, spread, np.inf)


def _array(x):
    return np.fromiter(x.values(), float, len(x))


class Refitted:
    """A kNN whose batch metric learner is refitted on the window every 500 samples."""

    def __init__(self, make):
        self.make, self.scores, self.projection = make, RunningScores(), None
        self.rows, self.labels = np.zeros(0), [None] * 1000

    def predict_one(self, x):
        count = min(self.scores.count, 1000)
        if not count:
            return None
        gaps = self.scores(self.rows[:count]) - self.scores(_array(x))
        distances = np.linalg.norm(
            gaps if self.projection is None else gaps @ self.projection, axis=1
        )
        votes = collections.Counter()
        for slot in np.argsort(distances)[:5]:
            votes[self.labels[slot]] += 1 / max(distances[slot], 1e-12)
        return votes.most_common(1)[0][0]

    def learn_one(self, x, y):
        if not self.rows.size:
            self.rows = np.zeros((1000, len(x)))
        slot = self.scores.count % 1000
        self.rows[slot], self.labels[slot] = _array(x), y
        self.scores.learn(self.rows[slot])
        if self.scores.count % 500 == 0:
            self._refit(min(self.scores.count, 1000))

    def _refit(self, count):
        Z, y = (
            self.scores(self.rows[:count]),
            np.unique(self.labels[:count], return_inverse=True)[1],
        )
        if not y.any():
            return
        _, values, axes = np.linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
        span = axes[values > 1e-4 * values[0]].T  # LFDA fails on collinear features
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            components = self.make().fit(Z @ span, y).components_.real
        if np.isfinite(components).all():
            self.projection = span @ components.T


def refitted_nca():
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    return Refitted(lambda: NeighborhoodComponentsAnalysis(init="identity", max_iter=20))


def refitted_lfda():
    from metric_learn import LFDA

    return Refitted(LFDA)


class Capy:
    """A CapyMOA classifier behind running z-scores. It takes the stream's labels beforehand.

    SAM-kNN scores its memories while it predicts, so a query carries its label, as it does in
    CapyMOA's own evaluation.
    """

    def __init__(self, name, width, labels, **options):
        from capymoa import classifier, core, stream

        self.labels, self.scores = sorted(set(labels)), RunningScores()
        self.codes = [self.labels.index(label) for label in labels]
        rows = np.zeros((len(self.labels), width))
        source = stream.NumpyStream(rows, np.arange(len(rows)), target_type="categorical")
        self.schema, self.wrap = source.get_schema(), core.LabeledInstance.from_array
        self.model = getattr(classifier, name)(self.schema, **options)

    def predict_one(self, x):
        query = self.wrap(self.schema, self.scores(_array(x)), self.codes[self.scores.count])
        code = self.model.predict(query)
        return None if code is None else self.labels[code]

    def learn_one(self, x, y):
        self.scores.learn(row := _array(x))
        self.model.train(
            self.wrap(self.schema, self.scores(row), self.codes[self.scores.count - 1])
        )


# Each takes the number of features and the stream's labels.
CLASSIFIERS = {
    "River kNN": lambda d, y: river_knn(),
    "River kNN, SWINN": lambda d, y: river_knn(neighbors.SWINN(maxlen=1000, seed=0)),
    "River ARF": lambda d, y: forest.ARFClassifier(seed=0),
    "SAM-kNN": lambda d, y: Capy("SAMkNN", d, y, k=5, limit=1000),
    "Refitted NCA": lambda d, y: refitted_nca(),
    "Refitted LFDA": lambda d, y: refitted_lfda(),
    "Previous label": lambda d, y: dummy.NoChangeClassifier(),
}
