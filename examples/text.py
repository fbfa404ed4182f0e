"""Route made-up support messages by their words, beside naive Bayes."""

import random

from river import evaluate, metrics, naive_bayes
from river.feature_extraction import TFIDF, BagOfWords

import streamml as sm

TOPICS = {
    "billing": ["invoice", "refund", "charged", "card", "payment", "receipt", "price", "account"],
    "delivery": ["parcel", "courier", "late", "address", "tracking", "damaged", "arrived", "order"],
    "login": ["password", "locked", "reset", "code", "email", "account", "browser", "username"],
}
rng, chatter, messages = random.Random(0), [f"word{i}" for i in range(3000)], []
for _ in range(2000):
    topic = rng.choice(list(TOPICS))
    words = rng.sample(TOPICS[topic], 2) + rng.choices(chatter, k=10)
    messages.append((" ".join(words), topic))

knn = TFIDF() | sm.KNNClassifier()
for name, model in ("streamml", knn), ("Naive Bayes", BagOfWords() | naive_bayes.MultinomialNB()):
    score = evaluate.progressive_val_score(messages, model, metrics.Accuracy())
    print(f"{name:12} accuracy {score.get():.1%}")
print("Words that matter:", *list(knn[-1].learner.feature_importances())[:8])
print(knn.predict_one("my parcel is late"))
