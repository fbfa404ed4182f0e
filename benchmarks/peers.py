"""The models that streamml is compared with, each behind River's `predict_one` and `learn_one`."""

import numpy as np
from river import dummy, neighbors, preprocessing

MEMORY = 5000  # samples, as in our default window


def river_knn(window_size=MEMORY, kind=neighbors.KNNClassifier):
    """River's kNN behind running z-scores. Its search is exact."""
    engine = neighbors.LazySearch(window_size=window_size)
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


class Capy:
    """A CapyMOA classifier behind running z-scores. It takes the stream's labels beforehand.

    SAM-kNN scores its memories while it predicts, so a query carries its label, as it does in
    CapyMOA's own evaluation.
    """

    def __init__(self, name, width, labels, **options):
        from capymoa import classifier, core, stream

        self.labels, self.scores, self.asked = sorted(set(labels)), RunningScores(), 0
        self.codes = [self.labels.index(label) for label in labels]
        rows = np.zeros((len(self.labels), width))
        source = stream.NumpyStream(rows, np.arange(len(rows)), target_type="categorical")
        self.schema, self.wrap = source.get_schema(), core.LabeledInstance.from_array
        self.model = getattr(classifier, name)(self.schema, **options)

    def predict_proba_one(self, x):
        row, self.asked = self.scores(_array(x)), self.asked + 1
        votes = self.model.predict_proba(self.wrap(self.schema, row, self.codes[self.asked - 1]))
        if votes is None or not (total := np.sum(votes)) > 0:
            return {}
        return dict(zip(self.labels, np.asarray(votes) / total, strict=False))

    def learn_one(self, x, y):
        self.scores.learn(row := _array(x))
        self.model.train(self.wrap(self.schema, self.scores(row), self.labels.index(y)))


class PreviousLabel(dummy.NoChangeClassifier):
    def predict_proba_one(self, x):
        return {self.last_class: 1.0}


# Each takes the number of features and the stream's labels.
CLASSIFIERS = {
    "River kNN": lambda d, y: river_knn(),
    "SAM-kNN": lambda d, y: Capy("SAMkNN", d, y, k=5, limit=MEMORY),
    "Streaming Random Patches": lambda d, y: Capy("StreamingRandomPatches", d, y, ensemble_size=30),
    "Previous label": lambda d, y: PreviousLabel(),
}
NEED_JAVA = ["SAM-kNN", "Streaming Random Patches"]
