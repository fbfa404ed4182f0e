"""Place 60 foods from answers about their taste alone, draw them, and find the careless answers.

The foods and the answers are made up. The features are noise, so all that is known of a food comes
from the triplets.
"""

import numpy as np
from matplotlib import pyplot

import streamml as sm

rng = np.random.default_rng(0)
flavours = {"sweet": (2, 0), "salty": (-1, 2), "sour": (-1, -2)}
taste = {
    f"{flavour} {number}": np.array(centre) + 0.7 * rng.normal(size=2)
    for flavour, centre in flavours.items()
    for number in range(20)
}
foods = list(taste)


def true_answer():
    """Return three foods: one, the one of two others that tastes more like it, and the last."""
    anchor, *two = (foods[i] for i in rng.choice(len(foods), 3, replace=False))
    near, far = sorted(two, key=lambda food: np.linalg.norm(taste[food] - taste[anchor]))
    return anchor, near, far


def agreement(index, answers):
    return np.mean([index.distance(a, near) < index.distance(a, far) for a, near, far in answers])


features = rng.normal(size=(len(foods), 4))
fixed, moving = sm.Index(sm.OnlineITML()), sm.Index(sm.OnlineDRIFT())
for index in fixed, moving:
    index.add_many(foods, features)

careless = set()
for _ in range(4000):
    anchor, near, far = true_answer()
    if rng.random() < 0.05:
        near, far = far, near
        careless.add((anchor, near, far))
    for index in fixed, moving:
        index.learn_triplet(anchor, near, far)

new_answers = [true_answer() for _ in range(500)]
print(f"ITML, on the features alone, foresees {agreement(fixed, new_answers):.0%} of new answers")
print(f"DRIFT, which moves the items, foresees {agreement(moving, new_answers):.0%}\n")

for suspect in moving.suspects(5):
    anchor, near, far = suspect.ids
    verdict = "was careless" if suspect.ids in careless else "was right"
    print(f"doubt {suspect.alpha:.2f}: '{anchor} is more like {near} than {far}' {verdict}")

figure = sm.plot.ellipses(moving).figure
figure.savefig("placed_items.png", dpi=90)
pyplot.close(figure)
print("\nThe picture is in placed_items.png")
