"""The offline solvers as citizens of scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from helpers import dicts, squared, stream
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from streamml import batch

LINEAR = [
    batch.ITML(random_state=0),
    batch.DRIFT(),
    batch.DRIFT(solver="stochastic", max_iter=5, random_state=0),
]
SOLVERS = [*LINEAR, batch.KernelITML(n_constraints=60, random_state=0)]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_check_estimator(solver):
    results = check_estimator(solver)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize(
    "solver, name, values",
    [
        (batch.ITML(random_state=0), "gamma", [1e-9, 1.0]),
        (batch.KernelITML(n_constraints=100, random_state=0), "kernel_gamma", [100.0, 0.01]),
        (batch.DRIFT(kl_weight=1e9), "disturbance", [100.0, 0.1]),
    ],
    ids=["itml", "kernel", "drift"],
)
def test_grid_search(solver, name, values):
    key = f"{type(solver).__name__.lower()}__{name}"
    search = GridSearchCV(make_pipeline(solver, KNeighborsClassifier()), {key: values}, cv=2)
    assert search.fit(*stream(240, 8)).best_params_[key] == values[1]


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_progress_and_the_warning_about_convergence(solver, capsys):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = clone(solver).set_params(max_iter=2, tol=0, verbose=True).fit(*stream(80))
    assert (model.n_iter_, model.converged_) == (2, False)
    assert capsys.readouterr().err.count("iteration") == 2


@pytest.mark.parametrize("solver", LINEAR, ids=repr)
@pytest.mark.parametrize("named", [False, True])
def test_a_fitted_solver_is_a_prior(solver, learner_class, named):
    X, y = stream(200)
    model = clone(solver).fit(pd.DataFrame(dicts(X)) if named else X, y)
    expected = np.sqrt(squared(X[0] - X[1], model.matrix_))
    assert learner_class(prior=model).distance(*dicts(X[:2])) == pytest.approx(expected, rel=1e-3)
    np.testing.assert_allclose(model.export().transform(X), model.transform(X), atol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_a_refused_fit_leaves_the_last_one(solver):
    X, y = stream(80)
    model = clone(solver).fit(X, y)
    before = model.transform(X)
    for call, message in [
        (lambda: model.fit(X[:, :2], np.zeros(80)), "more than one class"),
        (lambda: model.fit(1e40 * X[:, :2], y), "rescale"),
        (lambda: model.fit_triplets(X[:, :2], X[:, :2], X[:9, :2]), "numbers of rows differ"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        np.testing.assert_array_equal(model.transform(X), before)


def test_a_fitted_prior_must_have_the_same_columns():
    X, y = stream(200, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    warm = batch.ITML(prior=batch.ITML(random_state=0).fit(frame, y), random_state=0)
    assert warm.fit(frame, y).matrix_ == pytest.approx(warm.fit(X, y).matrix_)
    for other in frame[list("cba")], frame.rename(columns={"a": "z"}):
        with pytest.raises(ValueError, match=r"prior is for the features \['a', 'b', 'c'\]"):
            warm.fit(other, y)


def test_a_fitted_prior_survives_a_clone():
    X, y = stream(40, 2)
    solver = batch.ITML(prior=batch.ITML(random_state=0).fit(X, y), random_state=0)
    np.testing.assert_allclose(clone(solver).fit(X, y).matrix_, solver.fit(X, y).matrix_)
