"""A softmax model that adds up one curve for each column and class.

Near neighbours blur a step or a bend in one feature, and a few of them are noisy. This model sees
each feature alone, but over all the samples. A curve is a line, plus ramps between quantiles.

A few curves cannot tell thousands of categories apart by their codes. So each value of a coded
feature also has an *effect* of its own on each class, in a hashed table of a fixed size.

Costs are in points of accuracy, on streams and on tables. Without the model: about -0.5, -0.5.
Without its averaging: 0, -0.11. Without its replay of a stored row: 0, -0.19.
"""

import math

import numpy as np

from ..._base.checks import require
from ..._base.component import Component, Sizes, array, scalar, scratch
from ..._base.tuned import Tuned
from ..._encoder.columns import CODE_UNIT, CODE_WIDTH
from ..._encoder.scaler import Scaler, standardise_row
from ..._kernels.linalg import add_multiple, dot
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import flat
from ..._kernels.random import uniform
from ..._kernels.state import Floats, Ints, resized
from ..state import ClassVoteState

RAMPS: Tuned[int] = 8  # in each curve. Halved: within noise
LINE_WEIGHT: Tuned[float] = 0.3  # the line's input, for each standardised unit
ADDITIVE_RATE: Tuned[float] = 2.0  # AdaGrad's step size. Halved: within noise
ADAGRAD_MEMORY: Tuned[int] = 1000  # steps over which a class's squared gradients fade
ITERATES_AVERAGED: Tuned[int] = 25  # the span of the running mean of the weights
NEGLIGIBLE_SLOPE: Tuned[float] = 0.005  # a smaller one takes no step; a bound on the work
EFFECT_RATE: Tuned[float] = 1.0  # AdaGrad's step size for the effect of a category

# The size of the table of effects, which is a bound on memory, and the steps of its hash. Primes.
_EFFECTS = 65_521
_HASH_BASE = 1021
_CLASS_STRIDE = 7919
_MOST_WEIGHTS = 2**22  # beyond so many, for very many classes and columns, the model is left out


class Additive(Component):
    """The model. Its weights are by class, then for the line and each ramp, then by column."""

    knots = array(float, "knots d", edited=True, fill=0)  # the ramps' ends, in standardised units
    steps = scalar(0)  # iterates that were averaged
    weights = array(float, "modelled knots d", fill=0)
    biases = array(float, "modelled")
    masses = array(float, "modelled", low=0)  # the squared gradients that set each step size
    # The averages of the iterates, which predict.
    mean_weights = array(float, "modelled knots d", fill=0)
    mean_biases = array(float, "modelled")
    effects = array(float, "effects")  # none, unless a feature is coded
    effect_masses = array(float, "effects", low=0)
    code_starts = array(int, "coded", saved=False)  # the first column of each coded feature
    inputs = scratch(float, "knots d")  # of the row at hand
    keys = scratch(int, "coded")  # where its categories' effects on the first class are
    strengths = scratch(float, "coded")  # their inputs
    row = scratch(float, "d")  # one that is replayed, standardised
    probabilities = scratch(float, "classes")

    def _restored(self, sizes: Sizes) -> None:
        require(len(self.effects) in (0, _EFFECTS), "the table of effects has another size")

    def take_codes(self, starts: list[int]) -> int:
        """Give effects to the coded features that start at some columns. Return their number."""
        if not len(self.biases):
            starts = []
        self.code_starts = np.array(starts, int)
        if starts and not len(self.effects):
            self.convert("effects", lambda old: resized(old, _EFFECTS))
        return len(starts)

    def make_room(self, classes: int) -> None:
        """Model so many classes, or none if that takes too much memory."""
        modelled = classes if classes * self.knots.size <= _MOST_WEIGHTS else 0
        if modelled != len(self.biases):
            self.convert("modelled", lambda old: resized(old, modelled))

    def keep_classes(self, codes: Ints) -> None:
        """Keep some classes, whose places become their codes."""
        if len(self.biases):
            self.convert("modelled", lambda old: old[codes])
        if len(codes) and codes[-1] >= len(codes):  # the effects are hashed by the old codes
            self.convert("effects", np.zeros_like)

    def place_knots(self, z: Floats) -> None:
        """Put the knots at evenly spaced quantiles of some standardised rows."""
        ramps = max(len(self.knots) - 1, 1)
        ranks = np.arange(len(self.knots)) * (len(z) - 1) // ramps
        self.knots[:] = np.sort(z, axis=0)[ranks]

    def clear(self) -> None:
        """Forget all that was learned."""
        self.convert("modelled", np.zeros_like)
        self.convert("effects", np.zeros_like)
        self.steps = 0


@inline
def _set_inputs(model: Additive, z: Floats) -> None:
    """Write the line's and the ramps' values at a standardised row."""
    knots = model.knots
    inputs = model.inputs
    for k in range(len(z)):
        inputs[0, k] = max(-1.0, min(LINE_WEIGHT * z[k], 1.0))
    ramps = len(knots) - 1
    for j in range(ramps):
        # The knots are quantiles, so a ramp's mean over the data is known, and can be taken off.
        mean_height = 1 - (j + 0.5) / ramps
        for k in range(len(z)):
            width = knots[j + 1, k] - knots[j, k]
            height = max(0.0, min((z[k] - knots[j, k]) / width, 1.0))
            inputs[j + 1, k] = height - mean_height if width > 0 else 0.0


@inline
def _set_keys(model: Additive, scaler: Scaler, row: Floats) -> None:
    """Find the effects of a row's coded categories.

    Each counts as much as its code does, so that ids which never repeat add no noise.
    """
    for feature in range(len(model.code_starts)):
        start = model.code_starts[feature]
        key = feature
        strength = 0.0
        if abs(row[start]) > 0:  # it is no gap
            strength = min(scaler.inverse_scale[start], 1.0)
            for k in range(start, start + CODE_WIDTH):
                key = (key * _HASH_BASE + int(row[k] / CODE_UNIT)) % _EFFECTS
        model.keys[feature] = key
        model.strengths[feature] = strength


@inline
def _effect_place(model: Additive, feature: int, code: int) -> int:
    return (model.keys[feature] + code * _CLASS_STRIDE) % _EFFECTS


@inline
def _softmax(model: Additive, weights: Floats, biases: Floats, class_counts: Ints) -> None:
    """Set the probabilities for the inputs, among the classes that have stored samples."""
    out = model.probabilities
    best_logit = -math.inf
    for code in range(len(biases)):
        if class_counts[code]:
            out[code] = biases[code] + dot(flat(weights[code]), flat(model.inputs))
            for feature in range(len(model.keys)):
                effect = model.effects[_effect_place(model, feature, code)]
                out[code] += model.strengths[feature] * effect
            best_logit = max(best_logit, out[code])
    total = 0.0
    for code in range(len(biases)):
        out[code] = math.exp(out[code] - best_logit) if class_counts[code] else 0.0
        total += out[code]
    for code in range(len(biases)):
        out[code] /= total


@inline
def predict_additive(state: ClassVoteState) -> None:
    """Set the probabilities for the query. They stay zero if the model is left out."""
    model = state.additive
    _set_inputs(model, state.query.standardised)
    _set_keys(model, state.scaler, state.query.row)
    _softmax(model, model.mean_weights, model.mean_biases, state.memory.class_counts)


@inline
def _step_effects(model: Additive, truth: int, weight: float) -> None:
    """Step the effects at hand on the log loss. Each has a step size of its own."""
    for feature in range(len(model.keys)):
        for code in range(len(model.biases)):
            wanted = 1.0 if code == truth else 0.0
            slope = weight * (model.probabilities[code] - wanted)
            if model.strengths[feature] > 0 and abs(slope) > NEGLIGIBLE_SLOPE:
                place = _effect_place(model, feature, code)
                model.effect_masses[place] += slope * slope
                step = EFFECT_RATE / math.sqrt(model.effect_masses[place] + 1)
                model.effects[place] -= step * slope


@inline
def _adagrad_step(model: Additive, truth: int, weight: float, class_counts: Ints) -> None:
    """Step on the log loss of the inputs at hand. Each class has a step size of its own."""
    _softmax(model, model.weights, model.biases, class_counts)
    inputs = flat(model.inputs)
    squared_length = dot(inputs, inputs) + 1  # with the bias's input
    kept = 1 - 1 / ADAGRAD_MEMORY
    for code in range(len(model.biases)):
        wanted = 1.0 if code == truth else 0.0
        slope = weight * (model.probabilities[code] - wanted)
        if abs(slope) > NEGLIGIBLE_SLOPE:
            model.masses[code] = kept * model.masses[code] + slope * slope * squared_length
            step = ADDITIVE_RATE * slope / math.sqrt(model.masses[code] + squared_length)
            add_multiple(-step, inputs, flat(model.weights[code]))
            model.biases[code] -= step


@inline
def learn_additive(state: ClassVoteState, truth: int, weight: float) -> None:
    """Step on the row that was just predicted, and then on a random stored one."""
    model = state.additive
    memory = state.memory
    if not len(model.biases):
        return
    for is_replay in range(2):  # a loop, so that the step is compiled once
        if is_replay:
            slot = int(uniform(state.random) * memory.count)
            truth = int(memory.targets[slot])
            weight = memory.weights[slot] / state.steps.usual_weight
            standardise_row(state.scaler, memory.rows[slot], model.row)
            _set_inputs(model, model.row)
            _set_keys(model, state.scaler, memory.rows[slot])
        _adagrad_step(model, truth, weight, memory.class_counts)
        if not is_replay:  # a rare value's effect would learn its few rows by heart
            _step_effects(model, truth, weight)


@inline
def average_additive(model: Additive) -> None:
    """Enter the weights in their averages, in which later iterates count more."""
    model.steps += 1
    share = max(2 / (model.steps + 1), 1 / ITERATES_AVERAGED)
    weights = flat(model.mean_weights), flat(model.weights)
    biases = model.mean_biases, model.biases
    for mean, latest in weights, biases:
        for k in range(len(mean)):
            mean[k] += share * (latest[k] - mean[k])
