"""What a released streamml saved opens whole, and goes on learning."""

import gzip
import json
import pickle

import numpy as np
import pinned_models as pinned
import pytest
from helpers import ROOT, run_python
from saved_models import FOLDER

import streamml as sm
from streamml._persistence.upgrade import VERSION

PATHS = [path.relative_to(FOLDER).as_posix() for path in sorted(FOLDER.glob("*/*/*.gz"))]
RESULTS = [path for path in PATHS if "results" in path]
FILES = [path for path in PATHS if path not in RESULTS]
# scikit-learn warns of any pickle from another of its versions.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def opened(path, folder):
    """Return a file's name, what it holds, and the answers that it gave when it was saved."""
    file = FOLDER / path
    name, content = file.name.split(".")[0], gzip.decompress(file.read_bytes())
    expected = json.loads(file.with_name("answers.json").read_text())[name]
    if ".pickle" in file.suffixes:
        return name, pickle.loads(content), expected
    (folder / name).write_bytes(content)
    return name, sm.load(folder / name), expected


def check_error(found, expected):
    assert found[0] < 1.1 * expected[0]


def check_importances(found, expected):
    assert np.argmax(found) == np.argmax(expected)
    assert found == pytest.approx(expected, abs=0.5) and sum(found) == pytest.approx(1)


def check_score(found, expected):
    assert found == pytest.approx(expected, abs=0.15)


def check_prediction(found, expected):
    assert found == pytest.approx(expected, rel=0.1)


def check_gaussians(found, expected):
    """The widest is the prior's. The others were saved as of an earlier α-step."""
    assert len(found) == len(expected) and max(found[1::2]) == pytest.approx(max(expected[1::2]))


def looser_check(name, what, version):
    """Return the check for an answer that an old format computed by another formula, if it did."""
    if version >= 3:
        return None
    has_fixed_vote = name == "regressor-median"
    if what == "prediction" and name.startswith("regressor") and not has_fixed_vote:
        return check_prediction
    if (name, what, version) == ("drift-plain", "gaussians", 1):
        return check_gaussians
    return {"error": check_error, "importances": check_importances, "score": check_score}.get(what)


def has_other_vote(name, version):
    """Tell whether a model's vote now weighs its voters by other schemes."""
    has_fixed_vote = name in ("classifier-low-rank", "classifier-diagonal", "regressor-median")
    return version < 3 and name.startswith(("classifier", "regressor")) and not has_fixed_vote


def check_vote(model, name, answers):
    """The same samples vote, and the class that won has its share to within 0.2."""
    voters = model.neighbors_one(pinned.query(name))
    old_weights = dict(zip(answers["neighbors"], answers["weights"], strict=True))
    old = np.array([old_weights.pop(repr((n.x, n.y, n.age))) for n in voters])
    new = np.array([n.weight for n in voters])
    assert not old_weights and new.sum() == pytest.approx(1)
    if name.startswith("classifier"):
        has_won = np.array([n.y == answers["prediction"][0] for n in voters])
        assert new[has_won].sum() == pytest.approx(old[has_won].sum(), abs=0.2)


@pytest.mark.parametrize("path", FILES)
def test_a_file_opens_whole_and_goes_on_learning(path, tmp_path):
    version, (name, model, answers) = int(path[1]), opened(path, tmp_path)
    found = pinned.answers(model, name)
    assert found.keys() == answers.keys()
    if version < 4 and "regret" in answers:  # the proof begins a new range
        rounds, loss, _, best_loss = answers["regret"]
        answers["regret"] = [rounds, loss, loss, best_loss]
    for what, expected in answers.items():
        if what in ("neighbors", "weights") and has_other_vote(name, version):
            check_vote(model, name, answers)
            continue
        if check := looser_check(name, what, version):
            check(found[what], expected)
            continue
        is_text = any(isinstance(value, str) for value in expected)
        assert found[what] == (expected if is_text else pytest.approx(expected, 1e-6, 1e-9)), what
    if "neighbors" in answers:  # whoever votes now, those samples are there, and as far away
        stored = model.neighbors_one(pinned.query(name), 10_000)
        distances = {repr((n.x, n.y, n.age)): n.distance for n in stored}
        assert [distances[n] for n in answers["neighbors"]] == pytest.approx(answers["distances"])
    if name in pinned.WRAPPED:
        for i in range(pinned.SAVED_AT, pinned.SAVED_AT + 40):
            model.learn_one(pinned.row(i), "new")
        assert model.predict_one(pinned.row(i)) == "new"
    elif name not in pinned.SOLVERS:
        steps = 200 if ".sml" in path else 30  # the pickle beside it holds the same state
        for i in range(pinned.SAVED_AT, pinned.SAVED_AT + steps):
            pinned.step(name, model, i)
        matrix = pinned.answers(model, name)["matrix"]
        assert np.isfinite(matrix).all() and matrix != found["matrix"]


@pytest.mark.parametrize("path", RESULTS)
def test_results_unpickle(path, tmp_path):
    _, results, (matrix, loss) = opened(path, tmp_path)
    assert all(type(found).__name__.lower() == name for name, found in results.items())
    assert isinstance(results["projection"], sm.Projection)
    assert isinstance(results["regret"], sm.Regret)
    assert pinned.numbers(results["projection"].matrix) == pytest.approx(matrix)
    assert results["regret"].loss == loss


@pytest.mark.parametrize("path", [path for path in FILES if "classifier-codes" in path])
def test_features_that_were_listed_as_nominal_open_as_declared_categories(path, tmp_path):
    learner = opened(path, tmp_path)[1].learner
    assert learner.kinds == {7: "category"}
    assert learner.feature_kinds()[7] == "category"
    assert not hasattr(learner, "nominal")


@pytest.mark.parametrize("path", [path for path in FILES if "v1/pinned/itml." in path])
def test_the_first_formats_nominal_option_leaves_no_attribute(path, tmp_path):
    assert not hasattr(opened(path, tmp_path)[1], "nominal")


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("_input.frames", "ArrayRow"),
        ("_input.frames", "SparseRow"),
        ("_input.frames", "TextKeyed"),
        ("_input.reader", "TooManyFeaturesError"),
        ("_input.sparse", "SparseRow"),
        ("_input.values", "Category"),
        ("_input.values", "Stray"),
        ("_values", "Category"),
    ],
)
def test_a_private_class_unpickles_from_its_released_path(module, name):
    found = pickle.loads(f"cstreamml.{module}\n{name}\n.".encode())
    assert found.__name__ == name
    assert found.__module__.startswith("streamml._encoder.")


@pytest.mark.parametrize("factor", [0.5, 2])
def test_no_tuned_constant_decides_whether_a_file_is_valid(factor, tmp_path):
    script = (
        f"import sys; sys.path.append({str(ROOT / 'benchmarks')!r}); import tunable\n"
        "numbers = {n: v for n, v in tunable.DEFAULTS.items() if type(v) in (int, float)}\n"
        "assert len(numbers) > 100\n"
        f"tunable.install({{n: type(v)(v * {factor}) or 1 for n, v in numbers.items()}})\n"
        "import pathlib, test_upgrade as t\n"
        f"print(len([t.opened(path, pathlib.Path({str(tmp_path)!r})) for path in t.FILES]))"
    )
    assert run_python("-c", script).split() == [str(len(FILES))]


def test_every_released_format_has_files():
    assert {int(path[1]) for path in FILES} >= set(range(1, VERSION))
