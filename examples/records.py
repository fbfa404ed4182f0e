"""Match made-up product listings from 200 labels, asking about the most uncertain pairs."""

import random

from river import metrics

import streamml as sm

rng = random.Random(0)


def product():
    name = rng.choice(["Acme", "Nordic", "Vela"]), rng.choice(["kettle", "toaster", "blender"])
    return *name, f"{rng.choice('KTX')}-{rng.randrange(100, 999)}", rng.uniform(20, 90)


def listing(brand, kind, code, price):
    words = [brand, kind, rng.choice([code, code.replace("-", "")])]
    words += rng.sample(["new", "steel", "black", "sale", "compact"], rng.randrange(3))
    title = " ".join(rng.sample(words, len(words)))
    price = round(price * rng.uniform(0.9, 1.1), 2) if rng.random() < 0.7 else None
    return {"title": rng.choice([title, title.upper()]), "price": price}


same = [rng.random() < 0.1 for _ in range(2000)]
firsts = [product() for _ in same]
A = [listing(*first) for first in firsts]
B = [listing(*(first if match else product())) for first, match in zip(firsts, same, strict=True)]

matcher, unasked = sm.PairClassifier(), list(range(1000))
for _ in range(10):
    picks = matcher.most_uncertain([A[i] for i in unasked], [B[i] for i in unasked], 20)
    for i in [unasked[pick] for pick in picks]:
        matcher.learn_pair(A[i], B[i], similar=same[i])
        unasked.remove(i)

score, plain = metrics.F1(), metrics.F1()
for a, b, match in zip(A[1000:], B[1000:], same[1000:], strict=True):
    score.update(match, matcher.predict_pair(a, b))
    plain.update(match, len(set(a["title"].lower().split()) & set(b["title"].lower().split())) > 2)
print(f"F1, learned from 200 labels: {score.get():.2f}")
print(f"F1, three words in common:   {plain.get():.2f}")
print(a, b, matcher.explain_pair(a, b), sep="\n")
