"""The ranker against LightGBM, and its promises about queries."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

from sapwood import DataError, GradientBoostingRanker, SettingError
from sapwood.learn.boosting import context
from tests.data.streaming.tables import SETTLED


@pytest.fixture(scope="module")
def searches():
    """Each query has its own level of relevance, so only the order within it can be learned."""
    random, n_rows = np.random.default_rng(0), 1500
    query, (a, b, noise) = np.sort(random.integers(100, size=n_rows)), random.integers(20, size=(3, n_rows))
    y = np.digitize(a + (b - 10) ** 2 / 8 + noise / 2 + query % 3 * 3, [18, 25, 32])
    return pl.DataFrame({"q": [f"q{own}" for own in query], "a": a, "b": b}), y, query


def ranker(**arguments):
    return GradientBoostingRanker(**{"n_estimators": 20, "random_state": 0} | arguments)


def test_it_ranks_as_lightgbm_does(searches):
    lightgbm = pytest.importorskip("lightgbm")
    X, y, query = searches
    X = X.drop("q").to_numpy()
    peer = lightgbm.LGBMRanker(n_estimators=30, num_leaves=6, lambdarank_truncation_level=32, verbose=-1)
    theirs = peer.fit(X, y, group=np.bincount(query)).booster_.predict(X)
    model = ranker(n_estimators=30, max_leaf_nodes=6).fit(X, y, query=query)
    assert np.corrcoef(model.predict(X), theirs)[0, 1] > 0.99
    assert model.predict(X).std() == pytest.approx(theirs.std(), rel=0.1)
    ours, peers = (
        np.mean(
            [
                ndcg_score([2 ** y[rows] - 1], [own[rows]], k=10)
                for rows in np.eye(100, dtype=bool)[query].T
                if y[rows].any()
            ]
        )
        for own in (model.predict(X), theirs)
    )
    assert model.score(X, y, query=query) == pytest.approx(ours)
    assert ours > peers - 0.01


def test_a_name_values_and_any_order_of_rows_give_one_model(searches):
    X, y, query = searches
    named, order = ranker().fit(X, y, query="q"), np.random.default_rng(0).permutation(len(y))
    shuffled = ranker().fit(X.drop("q")[order], y[order], query=query[order])
    np.testing.assert_allclose(named.predict(X.drop("q")), shuffled.predict(X), atol=1e-6)
    assert named.schema_.columns[0].set_aside == "the query"
    assert named.score(X, y) == named.score(X, y, query=query)


@pytest.mark.parametrize("split", [None, "groups", "time"])
def test_holdouts_and_target_encodings_keep_queries_whole(searches, monkeypatch, split):
    X, y, query = searches
    fit, found = context.fit_target_encoder, []

    def recording(source, *arguments):
        encoder = fit(source, *arguments)
        found.append(encoder.encoded(source.batch()).folds)
        return encoder

    monkeypatch.setattr(context, "fit_target_encoder", recording)
    model = ranker(**SETTLED, early_stopping=True, tree_shape="best_first", categorical_features=[2])
    model.fit(X, y, query="q", **{split: query // 2} if split else {})
    assert model.schema_.columns[2].kind == "category"
    assert len(found) == 2
    for folds in found:
        assert len(set(folds)) > 4
        assert len(set(zip(query, folds, strict=True))) == 100


def test_validation_sets_stop_it_by_any_depth(searches):
    X, y, query = searches
    model = ranker(**SETTLED, scoring="ndcg_at_3", n_iter_no_change=2, max_leaf_nodes=4)
    model.fit(X[:1000], y[:1000], "q", X_val=[X[1000:], X[:500]], y_val=[y[1000:], y[:500]])
    curves = model.history_["validation"]
    assert curves["ndcg_at_3"].argmax() + 1 == model.n_estimators_
    assert curves["ndcg_at_10"][model.n_estimators_ - 1] == pytest.approx(model.score(X[1000:], y[1000:]))
    X = X.drop("q")
    model.fit(X[:1000], y[:1000], query[:1000], X_val=X[1000:], y_val=y[1000:], query_val=query[1000:])
    np.testing.assert_allclose(model.history_["validation"]["ndcg_at_10"], curves["ndcg_at_10"])
    with pytest.raises(SettingError, match="query_val"):
        model.fit(X, y, query, X_val=X, y_val=y)


def test_one_query_is_ranked_but_not_split(searches):
    X, y, query = searches[0].drop("q"), *searches[1:]
    assert ranker().fit(X, y, query * 0).score(X, y, query) > 0.8
    with pytest.raises(DataError, match="same query"):
        ranker(early_stopping=True).fit(X, y, query * 0)


@pytest.mark.parametrize(
    ("arguments", "change", "message"),
    [
        ({}, {"query": None}, "needs each row's query"),
        ({}, {"query": "qq"}, "'qq'"),
        ({}, {"query": [15] * 100}, "but query has 100"),
        ({}, {"query": [None] + [1] * 1499}, "query is missing in 1 row"),
        ({}, {"query": range(1500)}, "no order to learn"),
        ({}, {"y": np.arange(1500) % 3 - 1}, "from 0 to 30.*holds -1"),
        ({}, {"y": np.arange(1500)}, "from 0 to 30.*holds 31"),
        ({}, {"time": np.arange(1500)}, "would divide it"),
        ({"scoring": "r2"}, {}, "ndcg_at_5"),
        ({"loss": "rank:ndcg"}, {}, "writes that as loss='lambdarank'"),
        ({"loss": max}, {}, "loss must be one of"),
    ],
)
@pytest.mark.filterwarnings("ignore::sapwood.SchemaWarning")
def test_what_cannot_be_ranked_is_refused(searches, arguments, change, message):
    with pytest.raises((DataError, SettingError), match=message):
        ranker(**arguments).fit(**{"X": searches[0], "y": searches[1], "query": "q"} | change)
