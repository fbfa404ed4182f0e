"""Learn from text, flags, numbers and gaps as they come, with no encoder or imputer."""

import random

from river import compose, evaluate, metrics, neighbors, preprocessing

import streamml as sm

rng, orders = random.Random(0), []
for _ in range(2000):
    carrier, express = rng.choice(["post", "courier", "freight"]), rng.random() < 0.5
    grams = rng.uniform(50, 20_000)
    late = (carrier == "post" and grams > 8000) or (carrier == "freight") == express
    x = {"carrier": carrier, "express": express, "grams": grams, "colour": rng.choice("rgbyk")}
    x |= {"shop": f"shop {rng.randrange(12)}", "price": rng.uniform(5, 500)}
    if rng.random() < 0.1:
        del x["price"]
    orders.append((x, late))

words = compose.SelectType(str) | preprocessing.OneHotEncoder()
numbers = compose.SelectType(float, bool) | preprocessing.StandardScaler()
models = {
    "streamml": sm.KNNClassifier(),
    "River, encoded kNN": words + numbers
    | neighbors.KNNClassifier(engine=neighbors.LazySearch(1000)),
}
for name, model in models.items():
    score = evaluate.progressive_val_score(orders, model, metrics.Accuracy())
    print(f"{name:19} accuracy {score.get():.1%}")
shares = models["streamml"].learner.feature_importances()
print(", ".join(f"{name} {share:.0%}" for name, share in shares.items()))
