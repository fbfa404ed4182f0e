"""From a table of made-up shops to clusters of duplicates, with 100 labels."""

import random

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import streamml as sm

rng = random.Random(0)


def word():
    return "".join(rng.choice("bdklmnrst") + rng.choice("aeiou") for _ in range(3)).title()


def typed(text):
    place = rng.randrange(len(text))
    return text if rng.random() < 0.5 else text[:place] + text[place + 1 :]


table, truth = [], []
for shop in range(300):
    name, street = f"{word()} {rng.choice(['Books', 'Bakery', 'Cycles'])}", f"{word()} Road"
    for _ in range(rng.choice([1, 1, 2, 3])):
        table.append({"name": typed(name), "street": typed(street) if rng.random() < 0.9 else ""})
        truth.append(shop)

# Candidates: each record with its three nearest, by character trigrams.
texts = [" ".join(record.values()) for record in table]
vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(texts)
nearest = NearestNeighbors(n_neighbors=3).fit(vectors).kneighbors(return_distance=False)
pairs = np.array(sorted({(min(i, j), max(i, j)) for i, row in enumerate(nearest) for j in row}))


def records(some):
    return [table[i] for i in some[:, 0]], [table[j] for j in some[:, 1]]


# Labels: 20 random pairs, and then the most uncertain. `truth` stands in for whoever is asked.
matcher, unasked, picks = sm.PairClassifier(), pairs, rng.sample(range(len(pairs)), 20)
for _ in range(5):
    asked, unasked = unasked[picks], np.delete(unasked, picks, axis=0)
    matcher.learn_pairs(*records(asked), [truth[i] == truth[j] for i, j in asked])
    picks = matcher.most_uncertain(*records(unasked), 20)

# Clusters: the records that matches connect.
matches = pairs[np.array(matcher.predict_pairs(*records(pairs)))]
graph = coo_array((np.ones(len(matches)), matches.T), shape=(len(table), len(table)))
count, clusters = connected_components(graph, directed=False)

score = adjusted_rand_score(truth, clusters)
print(f"{len(table)} records of 300 shops make {count} clusters")
print(f"Adjusted Rand index: {score:.2f}; by equal text: {adjusted_rand_score(truth, texts):.2f}")
assert score > 0.9
