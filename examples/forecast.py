"""Forecast the flow in a pipeline six hours ahead from raw timestamps, with intervals."""

from river import datasets

import streamml as sm

AHEAD = 6  # hourly readings; a target is known only so many rows after it was predicted
times, flows = zip(*datasets.WaterFlow(), strict=True)  # each time is {"Time": a datetime}
series = [
    (times[i] | {"latest": flows[i - AHEAD - 1]}, flows[i]) for i in range(AHEAD + 1, len(flows))
]
model, errors, plain, inside = sm.KNNRegressor(delay=AHEAD), [], [], []
for i in range(AHEAD, len(series)):
    x, flow = series[i]
    if i > 200:
        low, high = model.predict_interval_one(x, confidence=0.9)
        errors.append(abs(model.predict_one(x) - flow))
        plain.append(abs(x["latest"] - flow))
        inside.append(low <= flow <= high)
    model.learn_one(*series[i - AHEAD])

print(f"Mean absolute error:         {sum(errors) / len(errors):.2f} l/s")
print(f"Repeating the last reading:  {sum(plain) / len(plain):.2f} l/s")
print(f"The error that status gives: {model.status().error:.2f} l/s")
print(f"Within the 90% intervals:    {sum(inside) / len(inside):.0%}")
