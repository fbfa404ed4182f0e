"""Numba's cache, its faults, and compiling ahead of time."""

import shutil
from pathlib import Path

import pytest
from helpers import run_python, state_of, trained
from river import ensemble, preprocessing

import streamml as sm
from streamml._encoder import scaler
from streamml._kernels import linalg
from streamml._kernels.numba_ext import cache

# The smallest kernel that there is. It prints the log, and then its result.
SMALL = """
import logging, sys, numpy as np
logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
logging.getLogger("numba").disabled = True
{}
from streamml._kernels import random
print(random.integers(random.seeded(1), 1000, 3))
"""
SERVICE = """
import numpy as np, streamml as sm
from river.feature_extraction import TFIDF
knn, regressor = sm.KNNClassifier(sm.OnlineDRIFT()), sm.KNNRegressor()
index, matcher, detector = sm.Index(), sm.PairClassifier(), sm.KNNAnomalyDetector()
text, moving = TFIDF() | sm.KNNClassifier(), sm.Index(sm.OnlineDRIFT())
chooser = sm.EachRow(lambda row: row) | sm.TripletClassifier()
sm.warm_up(moving, chooser)
sm.warm_up(knn, regressor, index, matcher, detector, text)

from streamml._kernels.numba_ext import cache
def late(self, signature, context):
    raise AssertionError(f"{self._function} was not warmed up")
cache.Cache.load_overload = late

X = np.random.default_rng(0).normal(size=(1500, 5))
y = (X[:, 0] > 0) == (np.arange(1500) < 900)
for i, (x, label) in enumerate(zip(X, y)):
    row = dict(enumerate(x)) | {"colour": "rgb"[i % 3], "gap": None if i % 5 else 1.5}
    knn.predict_proba_one(row), knn.learn_one(row, label)
    regressor.predict_interval_one(x), regressor.learn_one(x, x[0])
    detector.score_one(x), detector.learn_one(x, label if i % 2 else None)
    matcher.learn_pair(x, X[i - 1], label == y[i - 1])
    chooser.learn_one(triplet := {"anchor": row, "a": row | {0: 1}, "b": row | {1: 2}}, label)
    chooser.predict_one(triplet)
    text.predict_one(words := f"w{i % 400} w{i % 7}"), text.learn_one(words, i % 7 < 3)
knn.predict_proba_many([row]), knn.debug_one(row), knn.learner.instances(), knn.status()
knn.learn_triplet(row, row | {0: 1}, row | {1: 2}), regressor.predict_many(X)
text[-1].learn_pair({"w1": 1.0}, {"w2": 1.0}), text[-1].predict_many([{"w1": 1.0}])
matcher.predict_pairs(X, X[::-1]), regressor.learner.transform_many(X)
index.add_many(range(1500), X.astype(np.float32)), index.learn_triplets(X, X[::-1], -X)
moving.add_many(range(300), X[:300]), moving.learn_triplets([0] * 300, [1] * 300, [2] * 300)
moving.suspects(), moving.search(0), moving.distance(0, 1), regressor.learner.transform_one(x)
print(len(index.search(X[0])), len(index.search_many(X[:9])))
"""


def small(cache, setup="", **environment):
    *log, result = run_python(
        "-c", SMALL.format(setup), NUMBA_CACHE_DIR=str(cache), **environment
    ).splitlines()
    return "\n".join(log), result


def test_a_damaged_cache_costs_one_compile(tmp_path):
    log, result = small(tmp_path)
    assert "compiling random." in log
    assert (files := list(tmp_path.rglob("*.nbc")))
    for file in files:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    log, found = small(tmp_path)
    assert "damaged" in log and "compiling" in log and found == result
    assert small(tmp_path) == ("", result)


def test_damaged_machine_code_costs_one_compile(tmp_path):
    result = small(tmp_path)[1]
    for file in tmp_path.rglob("*.nbc"):
        content = bytearray(file.read_bytes())
        content[len(content) // 8] ^= 255  # within the code, where unpickling notices nothing
        file.write_bytes(content)
    log, found = small(tmp_path)
    assert "checksum" in log and found == result


def test_a_warm_cache_serves_a_zip_in_a_folder_that_is_read_only(tmp_path):
    """A zip has other paths, and times in whole seconds."""
    result = small(tmp_path / "cache")[1]
    shutil.make_archive(tmp_path / "package", "zip", Path(sm.__file__).parents[1], "streamml")
    setup = (
        f"sys.path.insert(0, {str(tmp_path / 'package.zip')!r}); import streamml, os\n"
        "assert '.zip' in streamml.__file__\n"
        "def refuse(event, arguments):\n"
        "    if event == 'os.mkdir' or (event == 'open' and arguments[2] & os.O_CREAT):\n"
        "        raise PermissionError\n"
        "sys.addaudithook(refuse)"
    )
    assert small(tmp_path / "cache", setup) == ("", result)


def test_a_changed_constant_or_callee_is_compiled_anew(monkeypatch):
    def file():
        return cache.Cache(scaler._standardise.py_func)._files("any signature")[0]

    before = file()
    monkeypatch.setattr(scaler, "difference", linalg.gram)
    other = file()
    monkeypatch.setattr(linalg, "TINY", 1.0)
    assert len({before, other, file()}) == 3


def test_a_renamed_private_name_costs_the_cache_alone(tmp_path):
    setup = "import numba; del numba.core.compiler.CompileResult._reduce"
    log, result = small(tmp_path, setup)
    assert "could not be cached" in log and result == small(tmp_path)[1]


def test_a_terminal_is_told_of_a_compile_once(tmp_path):
    setup = "sys.stderr = type('Tty', (), dict(isatty=lambda _: True, write=sys.stdout.write))()"
    setup += "; sys.stderr.flush = sys.stdout.flush"
    assert small(tmp_path, setup)[0].count("streamml is compiling") == 1
    assert small(tmp_path, setup)[0] == ""


def test_turning_the_compiler_off_is_refused_by_name():
    script = "try: import streamml\nexcept ImportError as error: print(error)"
    assert "NUMBA_DISABLE_JIT" in run_python("-c", script, NUMBA_DISABLE_JIT="1")


def test_a_full_disk_is_logged(tmp_path):
    limit = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
    limit += "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    pytest.importorskip("resource")
    log, result = small(tmp_path, limit, PYTHONDONTWRITEBYTECODE="1")
    assert "could not be cached" in log and result == small(tmp_path)[1]


def test_two_kinds_of_processor_share_a_folder(tmp_path):
    other = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    own, generic = small(tmp_path), small(tmp_path, **other)
    assert "compiling" in own[0] and "compiling" in generic[0]
    assert small(tmp_path) == small(tmp_path, **other) == ("", own[1])


def test_nothing_is_compiled_after_a_warm_up():
    assert run_python("-c", SERVICE).split() == ["10", "9"]


def test_a_warm_up_finds_models_in_containers_and_changes_none():
    model = trained(sm.KNNClassifier())
    before = state_of(model)
    sm.warm_up(ensemble.VotingClassifier([preprocessing.StandardScaler() | model, model]))
    sm.warm_up(sm.batch.ITML(), sm.batch.DRIFT(solver="stochastic"), sm.batch.KernelITML())
    assert state_of(model) == before
    with pytest.raises(TypeError, match="holds none"):
        sm.warm_up(preprocessing.StandardScaler())


def test_a_second_process_compiles_nothing(learner_class):
    script = (
        f"import streamml as sm; model = sm.KNNClassifier(sm.{learner_class.__name__}())\n"
        "model.learn_one([0], 0), model.predict_one([1]), model.learn_pair([0], [1])"
    )
    exec(script, {})
    assert "compiling" not in run_python("-c", SMALL.format(script).partition("from streamml")[0])


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    # A file in a folder's place is unwritable even for root, whom permissions do not bind.
    shutil.copytree(
        Path(sm.__file__).parent, tmp_path / "streamml", ignore=lambda *_: ["__pycache__"]
    )
    blocker = tmp_path / "streamml" / "_kernels" / "numba_ext" / "__pycache__"
    blocker.touch()
    script = (
        "import streamml as sm; learner = sm.OnlineITML(standardize=False)\n"
        "learner.learn_pair([0], [1], distance=1); print(sm.__file__, learner.distance([0], [3]))"
    )
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker / "home"))
    printed = run_python("-c", script, cwd=tmp_path, **nowhere)
    assert printed.split() == [str(tmp_path / "streamml" / "__init__.py"), "3.0"]
    assert not list(tmp_path.rglob("*.nb[ic]"))


def test_predicting_on_an_empty_model_compiles_only_the_rows_digest(tmp_path):
    script = "import streamml as sm; print(sm.KNNClassifier().predict_one({'a': 1}))"
    log = run_python(
        "-c", SMALL.format(script).partition("from streamml")[0], NUMBA_CACHE_DIR=str(tmp_path)
    )
    compiling, prediction = log.splitlines()
    assert compiling.startswith("compiling digest.") and prediction == "None"
