"""Learn a distance from triplets of images. Then race both learners against River's own kNN."""

import time

from river import datasets, evaluate, metrics, neighbors, preprocessing

import streamml as sm

print("Loading the compiled code; the first run compiles it, for both learners.", flush=True)
samples = list(datasets.ImageSegments())

# Each triplet asks which of two images is more like a third. It is predicted, and then learned.
chooser = sm.TripletClassifier(sm.OnlineITML(hindsight=True))
triplets = sm.iter_triplets(samples, seed=0)
score = evaluate.progressive_val_score(triplets, chooser, metrics.Accuracy())
report = chooser.learner.regret()
print(f"\n{report.rounds:,} triplets: accuracy {score.get():.1%}")
print(f"loss {report.loss:.0f}, where not learning would have lost {report.prior_loss:.0f}")
print(f"regret {report.regret:.0f}, against the best fixed metric in hindsight\n", flush=True)

models = {
    "streamml, OnlineITML": sm.KNNClassifier(),
    "streamml, OnlineDRIFT": sm.KNNClassifier(sm.OnlineDRIFT()),
    "River, scaled kNN": preprocessing.StandardScaler()
    | neighbors.KNNClassifier(engine=neighbors.LazySearch(1000)),
}


def accuracy(model, samples):
    right = 0
    for x, y in samples:
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    return right / len(samples)


for model in models.values():
    accuracy(model.clone(), samples)  # untimed, since some loops are first needed late

for name, model in models.items():
    start = time.perf_counter()
    score = accuracy(model, samples)
    speed = len(samples) / (time.perf_counter() - start)
    print(f"{name:22} accuracy {score:.1%} {speed:8,.0f} samples/s")
