"""The plots draw the model's own numbers, on the axes that they are given."""

import numpy as np
import pytest
from helpers import dicts, hits, stream, trained
from matplotlib import pyplot
from river import compose
from scipy.spatial.distance import pdist

import streamml as sm
from streamml import batch, plot


@pytest.fixture
def ax():
    yield pyplot.subplots()[1]
    pyplot.gcf().canvas.draw()
    pyplot.close("all")


def test_importances(ax):
    model = trained(sm.KNNClassifier())
    assert plot.importances(model, top=3, ax=ax) is ax
    names, widths = [t.get_text() for t in ax.get_yticklabels()], ax.containers[0].datavalues
    expected = list(model.learner.feature_importances().items())[:3]
    assert list(zip(names, widths, strict=True))[::-1] == expected


def test_matrix(ax):
    learner = trained(sm.OnlineITML(standardize=False))
    spreads = stream(300)[0].std(axis=0)
    drawn = plot.matrix(learner, ax=ax).images[0].get_array()
    np.testing.assert_allclose(drawn, learner.matrix * np.outer(spreads, spreads), rtol=0.3)
    assert [label.get_text() for label in ax.get_xticklabels()] == learner.features


@pytest.mark.parametrize("y", [None, list("ab" * 15), list(np.linspace(0, 1, 30))])
def test_embedding_shows_learned_distances(ax, y):
    learner, rows = trained(sm.OnlineITML(rank=2)), dicts(stream(30)[0])
    drawn = np.vstack(
        [c.get_offsets() for c in plot.embedding(learner, rows, y, ax=ax).collections]
    )
    np.testing.assert_allclose(np.sort(pdist(drawn)), np.sort(pdist(learner.transform_many(rows))))
    assert plot.embedding(learner, rows, y, learned=False).get_title() == "Before learning"


def test_regret_lies_under_its_bound(ax):
    learner, reports, rng = sm.OnlineITML(hindsight=True), [], np.random.default_rng(0)
    for A, B in rng.normal(size=(4, 2, 100, 3)):
        learner.learn_pairs(A, B, distance=np.linalg.norm((A - B) * [2, 1, 0.5], axis=1))
        reports.append(learner.regret())
    regret, bound = (line.get_ydata() for line in plot.regret(reports, ax=ax).lines)
    assert list(regret) == [report.regret / report.rounds for report in reports]
    assert all(regret <= bound)
    report = learner.regret()
    assert plot.regret(learner).lines[0].get_ydata()[-1] == (report.loss - report.prior_loss) / 400


@pytest.mark.parametrize("hindsight", [True, False])
def test_the_average_regret_of_triplets_falls_under_its_bound(ax, hindsight):
    learner, (A, P, N) = (
        sm.OnlineITML(hindsight=hindsight),
        np.random.default_rng(0).normal(size=(3, 2048, 5)),
    )
    P[:, 0] = A[:, 0] + 0.3 * P[:, 0]
    learner.learn_triplets(A, P, N)
    regret, bound = (line.get_ydata() for line in plot.regret(learner, ax=ax).lines)
    assert all(regret <= bound) and regret[-1] < regret[0] and bound[-1] < bound[0]
    assert (regret[-1] > 0) == hindsight


def test_ellipses(ax):
    learner = trained(sm.OnlineDRIFT())
    outlines = plot.ellipses(learner, features=["f0", "f1"], ax=ax).collections[1]
    areas = [4 * np.linalg.det(i.covariance[:2, :2]) ** 0.5 for i in learner.instances()]
    np.testing.assert_allclose(outlines.get_widths() * outlines.get_heights(), areas)
    assert len(plot.ellipses(batch.DRIFT().fit(*stream(60))).collections[1].get_widths()) == 60


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: plot.matrix(sm.OnlineITML()), "not learned anything"),
        (lambda: plot.importances("model"), "expected an online learner"),
        (lambda: plot.regret(trained(sm.OnlineDRIFT())), "only OnlineITML"),
        (lambda: plot.regret([trained(sm.OnlineITML()).regret()]), "hindsight=True"),
        (lambda: plot.ellipses(trained(sm.OnlineITML())), "expected an OnlineDRIFT"),
        (lambda: plot.ellipses(trained(sm.OnlineDRIFT()), features=["f0"]), "two of"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_pipeline_is_drawn_by_its_model(ax):
    pipeline = compose.Discard("f0") | sm.KNNClassifier()
    hits(pipeline, dicts(stream(50)[0]), stream(50)[1])
    assert len(plot.importances(pipeline, ax=ax).containers[0]) == 5


def test_ellipses_of_an_index_have_an_arrow_for_each_move(ax):
    X = np.random.default_rng(0).normal(size=(6, 2))
    index = sm.Index(sm.OnlineDRIFT())
    index.add_many(range(6), X)
    for _ in range(20):
        index.learn_triplet(0, 1, 2)
    dots, outlines, arrows = plot.ellipses(index, features=[0, 1], ax=ax).collections

    starts = np.c_[arrows.X, arrows.Y]
    moves = np.c_[arrows.U, arrows.V]
    assert np.sort(starts, axis=0) == pytest.approx(np.sort(X, axis=0))
    assert np.asarray(dots.get_offsets()) == pytest.approx(starts + moves)
    assert moves.any(axis=1).tolist() == [True] * 3 + [False] * 3
    widths = outlines.get_widths()
    assert widths[:3].max() < widths[3:].min()  # evidence narrows a Gaussian
