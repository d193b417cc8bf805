import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sapwood import GradientBoostingClassifier, GradientBoostingRegressor


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        kind(n_estimators=10, learning_rate=0.3, n_jobs=1)
        for kind in (GradientBoostingClassifier, GradientBoostingRegressor)
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
