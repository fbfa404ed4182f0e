"""Wide steps in blocks, and the quick ways to read, against the plain ways."""

import pickle

import numpy as np
import pytest

import streamml as sm
from streamml._metric.blocks import WIDE

LEARNERS = [sm.OnlineITML, sm.OnlineDRIFT]


def triplets(count, width):
    anchors, offsets, negatives = np.random.default_rng(0).normal(size=(3, count, width))
    return anchors, anchors + offsets * np.linspace(0.5, 2, width), negatives


def one_at_a_time(learner, members):
    for triplet in zip(*members, strict=True):
        learner.learn_triplet(*triplet)
    return learner


@pytest.mark.parametrize("make", LEARNERS)
def test_a_wide_batch_is_its_single_calls_but_for_rounding(make):
    members = triplets(250, WIDE + 3)
    batch = make()
    batch.learn_triplets(*members)
    single = one_at_a_time(make(), members)

    assert np.abs(single.matrix - np.diag(single.matrix.diagonal())).max() > 1e-3
    assert not np.array_equal(batch.matrix, single.matrix)  # so blocks were taken
    np.testing.assert_allclose(batch.matrix, single.matrix, rtol=0, atol=1e-11)
    assert batch.status() == single.status()


@pytest.mark.parametrize("make", LEARNERS)
def test_just_below_that_width_it_is_bit_for_bit(make):
    members = triplets(60, WIDE - 1)
    batch = make()
    batch.learn_triplets(*members)
    assert np.array_equal(batch.matrix, one_at_a_time(make(), members).matrix)


@pytest.mark.parametrize("make", LEARNERS)
def test_wide_batches_resume_bit_for_bit(make):
    members = np.array(triplets(700, WIDE))
    learner = make()
    learner.learn_triplets(*members[:, :333])
    resumed = pickle.loads(pickle.dumps(learner))
    for each in learner, resumed:
        each.learn_triplets(*members[:, 333:])
    assert np.array_equal(learner.matrix, resumed.matrix)


@pytest.mark.parametrize("size", [3, 4, 11, 60])
@pytest.mark.parametrize("width", [6, WIDE])
def test_a_page_adds_its_gradient_to_the_inverse(size, width):
    query, *shown = np.random.default_rng(size).normal(size=(1 + size, width))
    learner = sm.OnlineITML(standardize=False)
    learner.learn_clicks(query, np.array(shown), np.array(shown[1:2]))

    z = query - np.array(shown)
    distances = (z * z).sum(axis=1)
    tau = distances.mean()
    forecast = np.exp(-3 * distances / tau)
    forecast /= forecast.sum()
    good = np.arange(size) == 1
    multipliers = 0.2 / tau * (good - forecast + 0.05 * good)
    expected = np.linalg.inv(np.eye(width) + (z.T * multipliers) @ z)
    np.testing.assert_allclose(learner.matrix, expected, rtol=0, atol=1e-12)


def test_a_query_that_an_index_moves_is_embedded_where_it_is():
    rng = np.random.default_rng(0)
    items = rng.normal(size=(50, WIDE))
    queries = rng.normal(size=(80, WIDE)) + 3
    near, far = rng.integers(25, size=(2, 80)) + [[0], [25]]
    batch, single = sm.Index(center_queries=True), sm.Index(center_queries=True)
    for index in batch, single:
        index.add_many(range(50), items)
    batch.learn_triplets(queries, near.tolist(), far.tolist())
    one_at_a_time(single, (queries, near.tolist(), far.tolist()))
    np.testing.assert_allclose(batch.learner.matrix, single.learner.matrix, rtol=0, atol=1e-11)


@pytest.mark.parametrize("make", LEARNERS)
def test_plain_rows_teach_what_the_same_rows_as_text_do(make):
    rng = np.random.default_rng(0)
    quick, slow = make(), make()
    for page in rng.normal(size=(120, 6, 4)).tolist():
        page[5] = page[2]  # a result that was shown twice
        rows = [dict(zip("abcd", row, strict=True)) for row in page]
        texts = [{name: f" {value!r} " for name, value in row.items()} for row in rows]
        for learner, (query, *shown), w in (quick, rows, 1.0), (slow, texts, 1):
            learner.learn_clicks(query, shown, shown[:2], w=w)
            learner.learn_triplet(query, shown[2], shown[3], w=w)
    assert np.array_equal(quick.matrix, slow.matrix)
    assert quick.distance(*rows[:2]) == slow.distance(*texts[:2])
    assert quick.transform_one(rows[0]) == slow.transform_one(texts[0])


def test_a_click_on_a_row_that_was_not_shown_is_refused_by_a_ready_learner():
    query, *shown, other = np.random.default_rng(0).normal(size=(6, 3))
    learner = sm.OnlineITML()
    learner.learn_clicks(query, shown, shown[:1])
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match="not among the rows that were shown"):
        learner.learn_clicks(query, shown, [other])
    assert pickle.dumps(learner) == before


def test_a_coded_category_that_came_on_a_page_keeps_its_text():
    learner = sm.OnlineDRIFT(kinds={"shop": "category"})
    rows = [{"shop": f"shop {i}", "price": float(i % 7)} for i in range(600)]
    for start in range(0, len(rows), 4):
        query, *shown = rows[start : start + 4]
        learner.learn_clicks(query, shown, shown[:1])
    assert learner.instances()[-1].x == rows[-3]
