"""Transformers for tables."""

from typing import TYPE_CHECKING, Any, Self

from sapwood.data.dataset import Dataset
from sapwood.data.gaps import with_gap
from sapwood.data.source import MemorySource
from sapwood.data.split import Split, split_of
from sapwood.estimators.classifier import Classifier, decision_function
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.networks import Auto, Precision, Transformer, trainer_params
from sapwood.learn.source_summary import keep_source_summary
from sapwood.runtime import progress
from sapwood.runtime.seeds import RandomState

if TYPE_CHECKING:
    from sapwood.neural.table.blend import FoldNetworks


class _TableTransformer(Transformer):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        """Fit the model to a table and its target.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        X_val : table or None, default=None
            Validation rows for early stopping. They are never trained on.
        y_val : array-like or None, default=None
            The target of each validation row.
        sample_weight_val : array-like or None, default=None
            The weight of each validation row.
        groups : array-like, str or None, default=None
            Each row's group, or a column's name. Validation splits keep a group's rows together.
        time : array-like, str or None, default=None
            Each row's time, or a column's name. Validation rows are then later than training rows.
        gap : number, duration, str or None, default=None
            The time left out before the validation rows, such as "7d". For dates, a bare number is days.

        Returns
        -------
        Self
            The fitted estimator.
        """
        time = with_gap(time, gap)
        from sapwood.neural.table.transformer import fit_table

        params, network = trainer_params(self), self._network_arguments()
        dataset = self._dataset(X, y, sample_weight)
        validation = self._validation_rows(dataset, X_val, y_val, sample_weight_val)
        split = split_of(dataset, params.seed, X, groups, time)
        labels = self._training_labels(dataset, validation, split)
        with progress.printing(self.verbose):
            fitted = fit_table(dataset, validation.features if validation else None, labels, *network, params)
        keep_source_summary(fitted.model, MemorySource(dataset, *split), params.n_threads)
        self._keep(fitted, dataset, split, validation)
        return self

    @staticmethod
    def _networks_class() -> type:
        from sapwood.neural.table.transformer import TableScorer

        return TableScorer


class TableTransformerClassifier(Classifier, _TableTransformer):
    """A transformer for classification on tables, with one token for each column.

    Needs the `neural` extra.

    Parameters
    ----------
    width : int, default=32
        The embedding size of a column's token; a multiple of `n_heads`.
    n_heads : int, default=2
        The number of attention heads.
    n_blocks : int, default=2
        The number of transformer blocks.
    dropout : float, default=0.1
        The dropout rate.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    class_weight : dict, "balanced" or None, default=None
        Weights of the classes, which multiply `sample_weight`.
    n_estimators : int or "auto", default="auto"
        The number of networks averaged, each with its own validation rows. "auto" is 1 to 5, more for less
        data.
    max_epochs : int or "auto", default="auto"
        The maximum number of epochs, which the learning rate schedule spans. "auto" follows the data's size.
    batch_size : int or "auto", default="auto"
        The number of rows in a mini-batch.
    learning_rate : float or "auto", default="auto"
        The peak learning rate of AdamW.
    weight_decay : float or "auto", default="auto"
        The weight decay of AdamW.
    early_stopping : bool or "auto", default="auto"
        Whether validation rows choose the epoch whose weights are kept. "auto" means yes, from 100 rows up.
    validation_fraction : float or "auto", default="auto"
        The fraction of rows held out for early stopping. "auto" is a tenth, up to 20,000 rows.
    n_iter_no_change : int or "auto", default="auto"
        The number of epochs without improvement before stopping.
    time_limit : float or None, default=None
        The seconds after which training stops and keeps the best weights so far.
    device : str, default="auto"
        The torch device for training and prediction. "auto" is CUDA, else Apple's MPS, else the CPU.
    precision : "auto", "float32" or "bfloat16", default="auto"
        The precision of products in training and in a pretrained encoder. "auto" is bfloat16 for a wide
        network on a device that has it.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    pos_label : class label or None, default=None
        Of two classes, the one that thresholds, constraints, metrics and explanations refer to. None takes 1,
        True or "yes", and of other labels the rarer.

    Attributes
    ----------
    n_estimators_ : int
        The number of networks in the model.
    n_epochs_ : int
        The number of epochs that the first network ran.
    validation_loss_ : ndarray
        The first network's validation loss after each epoch.
    classes_ : ndarray
        The sorted class labels.
    n_classes_ : int
        The number of classes.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    schema_ : Schema
        The name, kind and categories inferred for each column, in `schema_.columns`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        The column names seen in `fit`, if the table had names.

    Examples
    --------
    >>> from sapwood import TableTransformerClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = TableTransformerClassifier(n_estimators=1, max_epochs=5, random_state=0).fit(X, y)
    >>> model.predict_proba(X).shape
    (60, 2)
    """

    decision_function = decision_function

    def __init__(
        self,
        *,
        width: int = 32,
        n_heads: int = 2,
        n_blocks: int = 2,
        dropout: float = 0.1,
        categorical_features: Any = None,
        class_weight: Any = None,
        n_estimators: int | Auto = "auto",
        max_epochs: int | Auto = "auto",
        batch_size: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        weight_decay: float | Auto = "auto",
        early_stopping: bool | Auto = "auto",
        validation_fraction: float | Auto = "auto",
        n_iter_no_change: int | Auto = "auto",
        time_limit: float | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class TableTransformerRegressor(Regressor, _TableTransformer):
    """A transformer for regression on tables, with one token for each column.

    Needs the `neural` extra.

    Parameters
    ----------
    width : int, default=32
        The embedding size of a column's token; a multiple of `n_heads`.
    n_heads : int, default=2
        The number of attention heads.
    n_blocks : int, default=2
        The number of transformer blocks.
    dropout : float, default=0.1
        The dropout rate.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    n_estimators : int or "auto", default="auto"
        The number of networks averaged, each with its own validation rows. "auto" is 1 to 5, more for less
        data.
    max_epochs : int or "auto", default="auto"
        The maximum number of epochs, which the learning rate schedule spans. "auto" follows the data's size.
    batch_size : int or "auto", default="auto"
        The number of rows in a mini-batch.
    learning_rate : float or "auto", default="auto"
        The peak learning rate of AdamW.
    weight_decay : float or "auto", default="auto"
        The weight decay of AdamW.
    early_stopping : bool or "auto", default="auto"
        Whether validation rows choose the epoch whose weights are kept. "auto" means yes, from 100 rows up.
    validation_fraction : float or "auto", default="auto"
        The fraction of rows held out for early stopping. "auto" is a tenth, up to 20,000 rows.
    n_iter_no_change : int or "auto", default="auto"
        The number of epochs without improvement before stopping.
    time_limit : float or None, default=None
        The seconds after which training stops and keeps the best weights so far.
    device : str, default="auto"
        The torch device for training and prediction. "auto" is CUDA, else Apple's MPS, else the CPU.
    precision : "auto", "float32" or "bfloat16", default="auto"
        The precision of products in training and in a pretrained encoder. "auto" is bfloat16 for a wide
        network on a device that has it.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.

    Attributes
    ----------
    n_estimators_ : int
        The number of networks in the model.
    n_epochs_ : int
        The number of epochs that the first network ran.
    validation_loss_ : ndarray
        The first network's validation loss after each epoch, as a fraction of the target's variance.
    schema_ : Schema
        The name, kind and categories inferred for each column, in `schema_.columns`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        The column names seen in `fit`, if the table had names.

    Examples
    --------
    >>> from sapwood import TableTransformerRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = TableTransformerRegressor(n_estimators=1, max_epochs=5, random_state=0).fit(X, y)
    >>> model.predict(X).shape
    (60,)
    """

    def __init__(
        self,
        *,
        width: int = 32,
        n_heads: int = 2,
        n_blocks: int = 2,
        dropout: float = 0.1,
        categorical_features: Any = None,
        n_estimators: int | Auto = "auto",
        max_epochs: int | Auto = "auto",
        batch_size: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        weight_decay: float | Auto = "auto",
        early_stopping: bool | Auto = "auto",
        validation_fraction: float | Auto = "auto",
        n_iter_no_change: int | Auto = "auto",
        time_limit: float | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())


def fold_networks(dataset: Dataset, split: Split, seed: int, n_threads: int) -> "FoldNetworks":
    """Auto's member: one network with the default arguments for each fold."""
    from sapwood.neural.table.blend import FoldNetworks

    kind = TableTransformerRegressor if dataset.targets[0].classes is None else TableTransformerClassifier
    defaults = kind(n_estimators=1, random_state=seed, n_jobs=n_threads)
    return FoldNetworks(dataset, split, defaults._network_arguments(), trainer_params(defaults), n_threads)
