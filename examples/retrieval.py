"""Improve a search from clicks. The simulated user wants regions of the query's own kind."""

import random

from river import datasets

import streamml as sm

samples, rng = list(datasets.ImageSegments()), random.Random(0)
items, queries, unseen = samples[:300], samples[300:2000], samples[2000:]
index = sm.Index()
for number, (x, kind) in enumerate(items):
    index.add(number, x, payload=kind)


def precision():
    wanted = [hit.payload == kind for x, kind in unseen for hit in index.search(x, k=20)]
    return sum(wanted) / len(wanted)


print(f"Precision at 20, standardised Euclidean: {precision():.2f}")
for x, kind in queries:
    shown = index.search(x, k=20)
    # The user looks at the first results more often than at the last.
    seen = [hit for position, hit in enumerate(shown, 1) if rng.random() < position**-0.5]
    index.learn_clicks(x, shown, clicked=[hit for hit in seen if hit.payload == kind])
print(f"Precision at 20, after the clicks:       {precision():.2f}")
print("Like item 0, of another kind:", index.search(0, k=1, where=lambda kind: kind != items[0][1]))
