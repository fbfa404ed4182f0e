"""Figure 2 of the DRIFT paper, on like data. Needs `batch` and `plot`; writes drift_figure.png."""

import numpy as np
from matplotlib import pyplot

import streamml as sm

# One class lies in two areas, which touch the other class along the first feature.
centres = np.repeat([[-0.5, -1.0], [-0.5, 1.0], [0.5, 0.0]], [150, 150, 300], axis=0)
y = np.repeat([0, 1], 300)
spread = np.where(y[:, None], [0.22, 0.8], [0.22, 0.3])
X = centres + spread * np.random.default_rng(0).normal(size=centres.shape)
model = sm.batch.DRIFT(standardize=False, disturbance=0.01, loss_weight=0.01).fit(X, y)
skeleton = model.skeleton_
print(f"The skeleton holds {len(skeleton)} of {len(X)} instances")

figure, ((a, b), (c, d)) = pyplot.subplots(2, 2, figsize=(10, 9), layout="constrained")
colours = np.array(["tab:blue", "tab:orange"])[y]
a.scatter(*X.T, c=colours, s=8)
b.scatter(*model.transform(X).T, c=colours, s=8)
c.scatter(*X.T, c="0.85", s=8)
c.scatter(*X[skeleton].T, c=colours[skeleton], s=8)
sm.plot.ellipses(model, ax=d)
a.set(title="(a) Instances", aspect="equal", adjustable="datalim")
b.set(title="(b) Projected", aspect="equal", adjustable="datalim")
c.set(title="(c) Skeleton", aspect="equal", adjustable="datalim")
d.set(title="(d) Disturbances, lower left", xlim=(-1.2, 0.4), ylim=(-1.8, -0.2), aspect="equal")
figure.savefig("drift_figure.png", dpi=80)
