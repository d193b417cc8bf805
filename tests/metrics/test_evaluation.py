import numpy as np
import pytest
from sklearn import metrics

from sapwood.data.labels import Labels
from sapwood.metrics.evaluation import (
    baseline_of,
    classification_scores,
    regression_scores,
)


def by_name(scores):
    return {score.name: score for score in scores}


def classify(random, n_rows, weighted):
    chance = random.uniform(0.1, 0.9, n_rows).round(1)
    codes = (random.random(n_rows) < chance).astype(int)
    weights = random.uniform(0.5, 3, n_rows) if weighted else None
    return Labels(codes, weights), np.column_stack([1 - chance, chance]), [0.4, 0.6]


def regress(random, n_rows, weighted):
    y = random.normal(5, 2, n_rows)
    predicted = y + random.normal(size=n_rows)
    return Labels(y, random.uniform(0.5, 3, n_rows) if weighted else None), predicted, [4.0, 4.5]


@pytest.mark.parametrize("weighted", [False, True])
def test_values_match_scikit_learn(weighted):
    random = np.random.default_rng(0)
    labels, chances, _ = arguments = classify(random, 300, weighted)
    codes, weights = labels.y, labels.weight
    scores, given = by_name(classification_scores(*arguments)), {"sample_weight": weights}
    assert scores["accuracy"].value == pytest.approx(
        metrics.accuracy_score(codes, chances.argmax(1), **given)
    )
    assert scores["log_loss"].value == pytest.approx(metrics.log_loss(codes, chances, **given))
    assert scores["log_loss"].baseline == pytest.approx(metrics.log_loss(codes, [0.6] * 300, **given))
    assert scores["auc"].value == pytest.approx(metrics.roc_auc_score(codes, chances[:, 1], **given))

    labels, predicted, _ = arguments = regress(random, 300, weighted)
    y, weights = labels.y, labels.weight
    scores, given = by_name(regression_scores(*arguments)), {"sample_weight": weights}
    assert scores["rmse"].value == pytest.approx(metrics.root_mean_squared_error(y, predicted, **given))
    assert scores["mae"].baseline == pytest.approx(metrics.mean_absolute_error(y, [4.5] * 300, **given))
    assert scores["r2"].value == pytest.approx(metrics.r2_score(y, predicted, **given))
    assert scores["r2"].baseline == pytest.approx(metrics.r2_score(y, [4.0] * 300, **given))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("draw", "score"), [(classify, classification_scores), (regress, regression_scores)])
def test_standard_errors_match_the_spread_over_samples(draw, score, weighted):
    random = np.random.default_rng(0)
    samples = [score(*draw(random, 300, weighted)) for _ in range(400)]
    for scores in zip(*samples, strict=True):
        spread = np.std([one.value for one in scores])
        assert np.mean([one.standard_error for one in scores]) == pytest.approx(spread, rel=0.12)


def test_what_few_rows_cannot_show_is_left_out():
    one_row = by_name(regression_scores(Labels(np.array([1.0])), np.array([1.0]), [0.0, 0.0]))
    assert {name: score.standard_error for name, score in one_row.items()} == {"rmse": None, "mae": None}
    assert "auc" not in by_name(classification_scores(Labels(np.array([0, 0])), np.eye(2), [0.5, 0.5]))


def test_a_perfect_score_is_exact():
    accuracy = classification_scores(Labels(np.zeros(344, int)), np.tile([1.0, 0.0], (344, 1)), [0.5, 0.5])[0]
    assert (accuracy.value, accuracy.standard_error) == (1, 0)


def test_the_baseline_follows_the_weights():
    weights = np.array([1.0, 1.0, 6.0])
    assert baseline_of(Labels(np.array([0, 0, 2]), weights), 3) == [0.25, 0.0, 0.75]
    assert baseline_of(Labels(np.array([-1, 0, 1]), weights), 2) == [1 / 7, 6 / 7]
    assert baseline_of(Labels(np.array([0.0, 2.0, 9.0]), weights), 0) == [7.0, 9.0]


def test_copies_within_a_group_make_a_score_no_surer():
    random = np.random.default_rng(0)
    codes, chances, copies = random.integers(0, 2, 300), random.random(300), np.repeat(np.arange(300), 5)
    shares = np.column_stack([1 - chances, chances])
    once = [
        *classification_scores(Labels(codes), shares, [0.5, 0.5]),
        *regression_scores(Labels(codes), chances, [0.5, 0.5]),
    ]
    copied = [
        *classification_scores(Labels(codes[copies]), shares[copies], [0.5, 0.5], groups=copies),
        *regression_scores(Labels(codes[copies]), chances[copies], [0.5, 0.5], groups=copies),
    ]
    assert [own.standard_error for own in copied] == pytest.approx(
        [own.standard_error for own in once], rel=0.01
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200, 1e307])
def test_scores_follow_the_targets_scale(scale):
    labels, predicted, typical = regress(np.random.default_rng(0), 50, False)
    plain = regression_scores(labels, predicted, typical)
    scaled = regression_scores(Labels(labels.y * scale), predicted * scale, [own * scale for own in typical])
    for one, other, factor in zip(plain, scaled, (scale, scale, 1), strict=True):
        found = other.value / factor, other.standard_error / factor, other.baseline / factor
        assert found == pytest.approx((one.value, one.standard_error, one.baseline))


def test_a_perfect_ranking_has_an_auc_of_at_most_one():
    for n_rows in range(20, 200):
        chances = np.linspace(0, 1, n_rows)
        auc = classification_scores(
            Labels((chances > 0.7) * 1), np.column_stack([1 - chances, chances]), [0.5, 0.5]
        )[2]
        assert 1 - 1e-12 < auc.value <= 1


def test_the_baseline_auc_is_exactly_a_half():
    codes = (np.arange(300) < 58) * 1
    assert classification_scores(Labels(codes), np.eye(2)[codes], [0.8, 0.2])[2].baseline == 0.5
