"""What a released streamml saved opens whole, and goes on learning."""

import gzip
import json
import pickle

import numpy as np
import pinned_models as pinned
import pytest
from saved_models import FOLDER

import streamml as sm
from streamml._persistence.upgrade import VERSION

FOLDERS = {int(folder.name[1:]): folder / "pinned" for folder in sorted(FOLDER.iterdir())}
FILES = [
    (version, file.stem)
    for version, folder in FOLDERS.items()
    for file in sorted(folder.glob("*.gz"))
    if not file.name.startswith("results")
]
# scikit-learn warns of any pickle from another of its versions.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def opened(version, file, folder):
    """Return what a file holds, and the answers that it gave when it was saved."""
    content = gzip.decompress((FOLDERS[version] / f"{file}.gz").read_bytes())
    expected = json.loads((FOLDERS[version] / "answers.json").read_text())[file.split(".")[0]]
    if file.endswith(".pickle"):
        return pickle.loads(content), expected
    (folder / file).write_bytes(content)
    return sm.load(folder / file), expected


@pytest.mark.parametrize(("version", "file"), FILES)
def test_a_file_opens_whole_and_goes_on_learning(version, file, tmp_path):
    name, (model, answers) = file.split(".")[0], opened(version, file, tmp_path)
    found = pinned.answers(model, name)
    assert found.keys() == answers.keys()
    for what, expected in answers.items():
        # That release overstated a nominal feature's share, and showed stale Gaussians.
        if version == 1 and (what == "importances" or (name, what) == ("drift-plain", "gaussians")):
            continue
        is_text = any(isinstance(value, str) for value in expected)
        assert found[what] == (expected if is_text else pytest.approx(expected, 1e-6, 1e-9)), what
    if name in pinned.WRAPPED:
        for i in range(pinned.SAVED_AT, pinned.SAVED_AT + 40):
            model.learn_one(pinned.row(i), "new")
        assert model.predict_one(pinned.row(i)) == "new"
    elif name not in pinned.SOLVERS:
        for i in range(pinned.SAVED_AT, pinned.SAVED_AT + 200):
            pinned.step(name, model, i)
        matrix = pinned.answers(model, name)["matrix"]
        assert np.isfinite(matrix).all() and matrix != found["matrix"]


@pytest.mark.parametrize("version", FOLDERS)
def test_results_unpickle(version, tmp_path):
    results, (matrix, loss) = opened(version, "results.pickle", tmp_path)
    assert isinstance(results["projection"], sm.Projection)
    assert isinstance(results["regret"], sm.Regret)
    assert pinned.numbers(results["projection"].matrix) == pytest.approx(matrix)
    assert results["regret"].loss == loss


def test_the_current_format_has_files():
    assert list(FOLDERS) == list(range(1, VERSION + 1))
