"""A softmax model that adds up one curve for each column and class.

Near neighbours blur a step or a bend in one feature, and a few of them are noisy. This model sees
each feature alone, but over all the samples. A curve is a line, and ramps between quantiles.
"""

import math

import numpy as np

from ... import _tuning as tuning
from ..._base.component import Component, array, scalar, scratch
from ..._encoder.scaler import standardise_row
from ..._kernels.linalg import add_multiple, dot
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import flat
from ..._kernels.random import uniform
from ..._kernels.state import Floats, Ints, State, resized

_MOST_WEIGHTS = 2**22  # beyond so many, for very many classes and columns, the model is left out


class Additive(Component):
    """Its weights are by class, then for the line and each ramp, then by column."""

    knots = array(float, "knots d", edited=True, fill=0)  # in standardised units
    steps = scalar(0)
    weights = array(float, "modelled knots d", fill=0)
    biases = array(float, "modelled")
    masses = array(float, "modelled", low=0)  # the squared gradients that set each step size
    # The averages of the iterates, which predict.
    mean_weights = array(float, "modelled knots d", fill=0)
    mean_biases = array(float, "modelled")
    inputs = scratch(float, "knots d")
    row = scratch(float, "d")
    probabilities = scratch(float, "classes")

    def make_room(self, classes: int) -> None:
        """Model so many classes, if memory allows."""
        count = classes * (classes * self.knots.size <= _MOST_WEIGHTS)
        if count != len(self.biases):
            self.convert("modelled", lambda old: resized(old, count))

    def keep_classes(self, codes: Ints) -> None:
        """Keep some classes, whose places become their codes."""
        self.convert("modelled", lambda old: old[codes] if len(old) else old)

    def place_knots(self, z: Floats) -> None:
        """Put the knots at the quantiles of some standardised rows."""
        ranks = np.arange(len(self.knots)) * (len(z) - 1) // max(len(self.knots) - 1, 1)
        self.knots[:] = np.sort(z, axis=0)[ranks]

    def clear(self) -> None:
        """Forget all that was learned."""
        self.convert("modelled", np.zeros_like)
        self.steps = 0


@inline
def _expand(model: Additive, z: Floats) -> None:
    """Write the inputs for a standardised row. A ramp has its mean taken off."""
    knots, inputs, ramps = model.knots, model.inputs, len(model.knots) - 1
    for k in range(len(z)):
        inputs[0, k] = max(-1.0, min(tuning.LINE_WEIGHT * z[k], 1.0))
    for j in range(ramps):
        mean = 1 - (j + 0.5) / ramps
        for k in range(len(z)):
            width = knots[j + 1, k] - knots[j, k]
            height = max(0.0, min((z[k] - knots[j, k]) / width, 1.0)) - mean
            inputs[j + 1, k] = height if width > 0 else 0.0


@inline
def _softmax(model: Additive, weights: Floats, biases: Floats, counts: Ints) -> None:
    """Set the probabilities of the classes that have stored samples."""
    out, top, total = model.probabilities, -math.inf, 0.0
    for code in range(len(biases)):
        out[code] = -math.inf
        if counts[code]:
            out[code] = biases[code] + dot(flat(weights[code]), flat(model.inputs))
            top = max(top, out[code])
    for code in range(len(biases)):
        out[code] = math.exp(out[code] - top) if counts[code] else 0.0
        total += out[code]
    for code in range(len(biases)):
        out[code] /= total


@inline
def predict_additive(model: Additive, z: Floats, counts: Ints) -> None:
    """Set the probabilities for a standardised row. They stay zero if the model is left out."""
    _expand(model, z)
    _softmax(model, model.mean_weights, model.mean_biases, counts)


@inline
def learn_additive(state: State, truth: int, weight: float) -> None:
    """Step on the row that was just predicted, and on a stored one, with AdaGrad's step size."""
    model, memory, scaler = state.additive, state.memory, state.scaler
    inputs, kept = flat(model.inputs), 1 - 1 / tuning.MEMORY
    for is_replay in range(2 * (len(model.biases) > 0)):
        if is_replay:
            slot = int(uniform(state.random) * memory.count)
            truth = int(memory.targets[slot])
            weight = memory.weights[slot] / state.steps.usual_weight
            standardise_row(scaler, memory.rows[slot], model.row)
            _expand(model, model.row)
        _softmax(model, model.weights, model.biases, memory.class_counts)
        length = dot(inputs, inputs) + 1
        for code in range(len(model.biases)):
            slope = weight * (model.probabilities[code] - (code == truth))
            if abs(slope) > tuning.NEGLIGIBLE:
                model.masses[code] = kept * model.masses[code] + slope * slope * length
                step = tuning.ADDITIVE_RATE * slope / math.sqrt(model.masses[code] + length)
                add_multiple(-step, inputs, flat(model.weights[code]))
                model.biases[code] -= step


@inline
def average_additive(model: Additive) -> None:
    """Enter the weights in their averages."""
    model.steps += 1
    share = max(2 / (model.steps + 1), 1 / tuning.ITERATES_AVERAGED)
    weights = flat(model.mean_weights), flat(model.weights)
    for mean, latest in weights, (model.mean_biases, model.biases):
        for k in range(len(mean)):
            mean[k] += share * (latest[k] - mean[k])
