import pickle

import numpy as np
import pytest

from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import AS_UNSEEN, Axis
from sapwood.model.checks import check_ensemble
from sapwood.model.predictors.numpy_predictor import NumpyPredictor
from sapwood.table.encoding import encode
from tests.model.additive.tables import mixed_rows, random_model


def test_a_value_on_an_edge_is_in_the_band_below():
    values = np.array([-np.inf, 1, 1.5, 2, 3, np.inf, np.nan])
    assert Axis(0, np.array([1.0, 2.0])).lines_of(values).tolist() == [0, 0, 1, 1, 2, 2, 3]


def test_missing_and_unseen_categories_have_their_own_lines():
    axis = Axis(0, bands=np.array([1, 0, AS_UNSEEN, 1], np.int32))
    assert axis.lines_of(np.array([0, 1, 2, 3, np.nan, -1])).tolist() == [1, 0, 3, 1, 2, 3]


@pytest.mark.parametrize("link", ["identity", "softmax"])
@pytest.mark.parametrize("seed", range(3))
def test_the_trees_give_the_bits_of_the_tables(link, seed):
    model = random_model(link, seed)
    check_ensemble(model.ensemble, model.schema)
    rows = encode(model.schema, mixed_rows(500, 9, towns="abcdefgh"), quiet=True)
    expected = model.scorer.looked_up(rows.block())
    assert np.array_equal(NumpyPredictor(model.ensemble).scores(rows.block()), expected)
    assert np.array_equal(model.encoded_scores(rows, 1), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).encoded_scores(rows, 1), expected)


def test_a_trees_gains_add_up_to_the_variance_of_its_term():
    model = random_model()
    gains = np.bincount(model.ensemble.tree_of_node, model.ensemble.nodes.gain)
    squares = np.array([(term.rows * term.effects[..., 0] ** 2).sum() for term in model.scorer.terms])
    np.testing.assert_allclose(gains / gains.sum(), squares / squares.sum())


def test_a_model_without_terms_gives_its_intercept():
    schema = random_model().schema
    scores = AdditiveScorer(np.array([1.5]), ()).scores(schema, mixed_rows(3, 0), 1)
    assert scores.tolist() == [[1.5]] * 3
