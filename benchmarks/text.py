"""Spam in SMS messages, beside naive Bayes, and the cost of a larger vocabulary."""

import harness
import numpy as np
import pandas as pd
from river import naive_bayes
from river.feature_extraction import TFIDF, BagOfWords
from sklearn.metrics import f1_score, roc_auc_score

import streamml as sm


def frozen():
    return sm.KNNClassifier(sm.OnlineITML(learning_rate=1e-12))


MODELS = {
    "`TFIDF`, kNN": lambda: TFIDF() | sm.KNNClassifier(),
    "`BagOfWords`, kNN": lambda: BagOfWords() | sm.KNNClassifier(),
    "`TFIDF`, kNN with equal weights": lambda: TFIDF() | frozen(),
    "`BagOfWords`, kNN with equal weights": lambda: BagOfWords() | frozen(),
    "`BagOfWords`, `MultinomialNB`": lambda: BagOfWords() | naive_bayes.MultinomialNB(),
}


def probabilities(make, texts, y):
    model, found = make(), []
    for text, label in zip(texts, y, strict=True):
        found.append(model.predict_proba_one(text).get(True, 0.0))
        model.learn_one(text, label)
    return np.array(found)


def with_vocabulary(words):
    """Return a run over 8,000 texts of 15 words each, drawn from so many."""
    drawn = np.random.default_rng(0).integers(words, size=(8000, 15))
    texts = [" ".join(f"w{word}" for word in row) for row in drawn.tolist()]
    return lambda: probabilities(MODELS["`TFIDF`, kNN"], texts, (drawn[:, 0] % 2 == 0).tolist())


if __name__ == "__main__":
    frame = pd.read_csv(harness.arguments(__doc__, data=True).data / "text" / "sms.csv.gz")
    texts, y, rows = frame["text"].tolist(), (frame["label"] == "spam").tolist(), []
    runs = {name: lambda make=make: probabilities(make, texts, y) for name, make in MODELS.items()}
    for name, run in runs.items():
        found, time = run()[500:], harness.ratio(run, runs["`BagOfWords`, `MultinomialNB`"], 3)
        scores = f1_score(y[500:], found > 0.5), roc_auc_score(y[500:], found)
        rows.append([name, *scores, f"{time:.2f}"])
    harness.table(["SMS", "F1", "ROC AUC", "Time / naive Bayes"], rows, digits=3)
    growth = harness.ratio(with_vocabulary(100_000), with_vocabulary(10_000), 3)
    print(f"A row with 100,000 words takes {growth:.2f} times as long as one with 10,000.")
