"""Other libraries' tree models as Sapwood estimators."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from sapwood.converters.opening import converted_model
from sapwood.estimators.classifier import Classifier, squeezed
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.boosting_base import BaseGradientBoosting
from sapwood.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.runtime.errors import SapwoodError


def convert(
    model: Any, data: Any = None, *, classes: Sequence[Any] | None = None, target: str | None = None
) -> Any:
    """Convert a LightGBM, XGBoost, CatBoost or scikit-learn tree model, without retraining.

    Parameters
    ----------
    model : fitted model, str or path
        The library's own object; or a file that it wrote as text or JSON. A pickle is never opened.
    data : table, optional
        Rows like those that the model was trained on. They supply the column names and categories that
        the model does not record; an error says when they are needed. If `model` is an object, both
        models predict these rows, and a difference refuses the conversion.
    classes : list, optional
        The class labels in the model's order, where it knows them only as 0, 1, ... The result sorts
        them, as scikit-learn expects; of two, the one listed second is the positive class.
    target : str, optional
        The target's name, for `evaluate` and reports.

    Returns
    -------
    estimator
        A fitted classifier or regressor that predicts, explains, exports, reports and saves.

    Raises
    ------
    ConversionError
        The model holds something that Sapwood cannot reproduce, the file is not such a model, or the
        result differs from the source on `data`.

    Examples
    --------
    >>> import sapwood
    >>> from sklearn.ensemble import GradientBoostingClassifier
    >>> theirs = GradientBoostingClassifier(n_estimators=5).fit([[1], [2], [8], [9]], ["a", "a", "b", "b"])
    >>> sapwood.convert(theirs).predict([[3], [7]]).tolist()
    ['a', 'b']
    """
    converted = converted_model(model, data, classes, target)
    classifies = converted.target.classes is not None
    estimator: TreeEstimator
    if hasattr(model, "tree_"):
        estimator = (DecisionTreeClassifier if classifies else DecisionTreeRegressor)(
            criterion=model.criterion
        )
    else:
        estimator = ConvertedClassifier() if classifies else ConvertedRegressor()
    estimator.model_ = converted
    return estimator


class _Converted(TreeEstimator):
    to_svg, to_text = BaseGradientBoosting.to_svg, BaseGradientBoosting.to_text

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> NoReturn:
        """Refuse to fit, since a converted model keeps no training settings."""
        raise SapwoodError("A converted model cannot be fitted again; fit one of Sapwood's own estimators.")

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table
            Rows with the model's columns.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Node numbers, as in `to_frame`.
        """
        return self.model_.leaves(X, self.n_jobs)


class ConvertedClassifier(Classifier, _Converted):
    """Another library's classifier, from `sapwood.convert`."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute raw scores, before the sigmoid or softmax.

        Parameters
        ----------
        X : table
            Rows with the model's columns.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, one score that is positive for the second. A forest's scores are class shares.
        """
        scores = self.model_.scores(X, self.n_jobs)
        return np.asarray(scores[:, 1] - scores[:, 0]) if scores.shape[1] == 2 else squeezed(scores)


class ConvertedRegressor(Regressor, _Converted):
    """Another library's regressor or ranker, from `sapwood.convert`."""
