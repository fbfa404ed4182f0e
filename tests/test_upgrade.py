"""What a released streamml saved opens whole, and goes on learning."""

import gzip
import json
import pickle

import numpy as np
import pinned_models as pinned
import pytest
from saved_models import FOLDER

import streamml as sm

PINNED = FOLDER / "v1" / "pinned"
EXPECTED = json.loads((PINNED / "answers.json").read_text())
FILES = [f"{name}.sml" for name in pinned.MODELS]
FILES += [f"{name}.pickle" for name in pinned.MODELS | pinned.WRAPPED | pinned.SOLVERS]
# scikit-learn warns of any pickle from another of its versions.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def opened(file, folder):
    content = gzip.decompress((PINNED / f"{file}.gz").read_bytes())
    if file.endswith(".pickle"):
        return pickle.loads(content)
    (folder / file).write_bytes(content)
    return sm.load(folder / file)


@pytest.mark.parametrize("file", FILES)
def test_a_version_1_file_opens_whole_and_goes_on_learning(file, tmp_path):
    name, model = file.split(".")[0], opened(file, tmp_path)
    found = pinned.answers(model)
    assert found.keys() == EXPECTED[name].keys()
    for what, expected in EXPECTED[name].items():
        if (name, what) == ("drift-plain", "gaussians"):
            continue  # format 1's release showed them before their alpha-step
        is_text = any(isinstance(value, str) for value in expected)
        assert found[what] == (expected if is_text else pytest.approx(expected, 1e-6, 1e-9)), what
    if name in pinned.MODELS:
        for i in range(pinned.SAVED_AT, pinned.SAVED_AT + 200):
            pinned.step(name, model, i)
        matrix = pinned.answers(model)["matrix"]
        assert np.isfinite(matrix).all() and matrix != found["matrix"]
    elif name in pinned.WRAPPED:
        for i in range(pinned.SAVED_AT, pinned.SAVED_AT + 40):
            model.learn_one(pinned.row(i), "new")
        assert model.predict_one(pinned.row(0)) == "new"


def test_version_1_results_unpickle(tmp_path):
    results = opened("results.pickle", tmp_path)
    assert isinstance(results["projection"], sm.Projection)
    assert isinstance(results["regret"], sm.Regret)
    matrix, loss = EXPECTED["results"]
    assert pinned.numbers(results["projection"].matrix) == pytest.approx(matrix)
    assert results["regret"].loss == loss
