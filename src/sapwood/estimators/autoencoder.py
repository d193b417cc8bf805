"""The autoencoder."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn.base import OutlierMixin, TransformerMixin

from sapwood.data.split import fold_ids_by_row, holdout_of
from sapwood.estimators.base import Estimator
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.shared.networks import (
    Auto,
    Precision,
    require_torch,
    set_device,
    trainer_params,
    validation_fraction,
    with_network,
    without_network,
)
from sapwood.model.file.records import from_plain
from sapwood.model.file.store import Saved
from sapwood.model.training_summary import column_summary
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SapwoodError
from sapwood.runtime.seeds import RandomState
from sapwood.runtime.threads import thread_count
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.frames import as_array, as_table

if TYPE_CHECKING:
    from sapwood.neural.autoencoder.network import AutoencoderModel
    from sapwood.neural.autoencoder.training import AutoencoderParams


class Autoencoder(OutlierMixin, TransformerMixin, Estimator):
    """An autoencoder for embeddings, imputation, denoising and anomaly detection.

    Takes a table of mixed columns with missing values, or a matrix of pixels. Needs the `neural` extra.

    Parameters
    ----------
    latent_dim : int or "auto", default="auto"
        The size of the embedding. "auto" is half the columns, up to 32; with `sparsity`, four times the
        inputs.
    hidden : tuple of int or "auto", default="auto"
        The widths of the encoder's hidden layers, which the decoder mirrors; () is linear. "auto" is (128,
        128), or (384,) for over 256 inputs, or () with `sparsity`.
    sparsity : float, default=0.0
        The L1 penalty on the embedding, relative to a row's summed, standardised squared error. Above 0,
        embeddings are non-negative and the decoder's columns have unit length.
    noise : float or "auto", default="auto"
        How much inputs are corrupted in training. For Gaussian noise, the standard deviation as a fraction of
        the range (pixels) or of the scale (see `scaling`). For mask and swap noise, the fraction of cells.
        "auto" masks 15% of a table's cells, and adds no noise to pixels or without a hidden layer.
    noise_type : "auto", "gaussian", "mask" or "swap", default="auto"
        The kind of corruption. If `noise` is given, "auto" is "swap" with categorical columns, else
        "gaussian".
    scaling : "auto", "columns" or "shared", default="auto"
        Whether each numeric column is divided by its own standard deviation, or all by the same one. "auto"
        is "shared" for pixels (16 or more columns that mostly span one range) and, like PCA, if `hidden` is
        () and all columns are numeric.
    contamination : float or "auto", default="auto"
        The fraction of training rows that `predict` calls outliers, up to 0.5. "auto" sets the threshold at
        Tukey's upper fence on the cube roots of their scores, which flags few rows of a clean table.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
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
    latent_dim_ : int
        The size of the embedding.
    n_dead_units_ : int
        With `sparsity`: the number of latent units that were 0 on every training row (of up to 20,000).
    offset_ : float
        The value of `score_samples` below which a row is an outlier.
    n_epochs_ : int
        The number of epochs that ran.
    validation_loss_ : ndarray
        The validation loss after each epoch.
    schema_ : Schema
        The name, kind and categories inferred for each column, in `schema_.columns`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        The column names seen in `fit`, if the table had names.

    Examples
    --------
    >>> from sapwood import Autoencoder
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York", None] * 20}
    >>> model = Autoencoder(latent_dim=2, max_epochs=5, random_state=0).fit(X)
    >>> model.transform(X).shape
    (60, 2)
    """

    _saved_state = ("n_epochs_", "validation_loss_", "n_dead_units_", "offset_")
    _fitted: "AutoencoderModel | None" = None

    def __init__(
        self,
        latent_dim: int | Auto = "auto",
        hidden: tuple[int, ...] | Auto = "auto",
        sparsity: float = 0.0,
        noise: float | Auto = "auto",
        *,
        noise_type: Literal["auto", "gaussian", "mask", "swap"] = "auto",
        scaling: Literal["auto", "columns", "shared"] = "auto",
        contamination: float | Auto = "auto",
        categorical_features: Any = None,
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
        require_torch()
        self._keep_arguments(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the autoencoder to a table, which may have missing values.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        y : None, default=None
            Ignored.

        Returns
        -------
        Self
            The fitted estimator.
        """
        from sapwood.neural.autoencoder.postprocessing import table_kind_of
        from sapwood.neural.autoencoder.preprocessing import schema_for
        from sapwood.neural.autoencoder.training import fit_autoencoder, outlier_threshold
        from sapwood.neural.supervised import HoldoutSplit

        params, requested, table = trainer_params(self), self._autoencoder_params(), as_table(X)
        contamination = checked(self, "contamination")
        rows = encode(schema_for(table, self.categorical_features), table, quiet=True)
        share = validation_fraction(
            self, rows.n_rows, by_default=requested.hidden != () or requested.sparsity > 0
        )
        held = holdout_of(share).validates(fold_ids_by_row(rows.n_rows, params.seed, None)) & (share > 0)
        split = HoldoutSplit(np.flatnonzero(~held), np.flatnonzero(held))
        with progress.printing(self.verbose):
            model, history, n_dead_units = fit_autoencoder(rows, requested, split, table_kind_of(X), params)
        self.offset_ = -outlier_threshold(model.anomaly_scores(rows, False, params.n_threads), contamination)
        model.facts.summary = column_summary(rows)
        self.model_, self.n_dead_units_ = model, n_dead_units
        self.validation_loss_, self.n_epochs_, _ = history
        return self

    @property  # type: ignore[override]
    def model_(self) -> "AutoencoderModel":
        if self._fitted is None:
            raise self._not_fitted()
        set_device(self._fitted, self)
        return self._fitted

    @model_.setter
    def model_(self, model: "AutoencoderModel") -> None:
        self._fitted = model

    @property
    def latent_dim_(self) -> int:
        return int(self.model_.config.latent_dim)

    def transform(self, X: Any) -> np.ndarray:
        """Embed each row.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, latent_dim_)
            The embeddings.
        """
        return np.asarray(self.model_.embeddings(*self._rows(X)))

    def inverse_transform(self, X: Any) -> Any:
        """Decode embeddings into rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, latent_dim_)
            The embeddings.

        Returns
        -------
        table
            The reconstructed rows, with the columns and the table type given to `fit`.
        """
        from sapwood.neural.autoencoder.postprocessing import as_new_table

        model, embeddings = self.model_, as_array(X)
        if (
            embeddings.ndim != 2
            or embeddings.shape[1] != self.latent_dim_
            or embeddings.dtype.kind not in "fiub"
        ):
            raise DataError(
                f"Codes must be rows x {self.latent_dim_} numbers, but their shape is {embeddings.shape}."
            )
        if not np.isfinite(embeddings).all():
            raise DataError("The codes hold missing or infinite values.")
        values = model.decoded(embeddings.astype(np.float64), thread_count(self.n_jobs))
        return as_new_table(model.schema, values, model.table_kind)

    def denoise(self, X: Any) -> Any:
        """Replace each cell with its reconstruction.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        table
            A copy of `X`. Columns that the autoencoder does not encode are unchanged.
        """
        return self._repaired(X, only_missing=False)

    def impute(self, X: Any) -> Any:
        """Fill in missing values.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        table
            A copy of `X` in which only the missing cells have changed.
        """
        return self._repaired(X, only_missing=True)

    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Compute each row's mean reconstruction error over its cells.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Standardised squared error for numeric columns, and log-loss for categorical ones.
        """
        return np.asarray(self.model_.anomaly_parts(*self._rows(X))[:, 0])

    def anomaly_score(self, X: Any, *, by_column: bool = False) -> np.ndarray:
        """Score how anomalous each row is; higher is more anomalous.

        The score is the reconstruction error plus the embedding's distance from the centre. Over the training
        rows, the two parts average 0.2 and 1.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        by_column : bool, default=False
            Whether to return each column's contribution to the score.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_columns)
            The scores or, with `by_column`, contributions that add up to them.
        """
        rows, n_threads = self._rows(X)
        return np.asarray(self.model_.anomaly_scores(rows, by_column, n_threads))

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how normal each row is, as scikit-learn's `IsolationForest` does.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The negative of `anomaly_score`; lower is more anomalous.
        """
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row relative to the threshold that `contamination` set.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            `score_samples` minus `offset_`; negative for outliers.
        """
        scores = self.score_samples(X)
        if not hasattr(self, "offset_"):
            raise SapwoodError(
                "This autoencoder was saved by an earlier Sapwood, so it has no threshold for outliers. "
                "Fit it again, or set offset_ to the lowest value of score_samples that counts as normal."
            )
        return np.asarray(scores - self.offset_)

    def predict(self, X: Any) -> np.ndarray:  # type: ignore[override]
        """Label each row as an inlier or an outlier.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            1 for an inlier, and -1 for an outlier.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the embedding's dimensions.

        Parameters
        ----------
        input_features : array-like or None, default=None
            Ignored.

        Returns
        -------
        ndarray of str
            "code_0", "code_1" and so on.
        """
        return np.array([f"code_{unit}" for unit in range(self.latent_dim_)], object)

    def _rows(self, X: Any, *, quiet: bool = False) -> tuple[Encoded, int]:
        return encode(self.schema_, X, quiet=quiet), thread_count(self.n_jobs)

    def _repaired(self, X: Any, *, only_missing: bool) -> Any:
        from sapwood.neural.autoencoder.postprocessing import with_cells

        # A user who asks for imputation needs no warning about missing values.
        values = self.model_.reconstructed(*self._rows(X, quiet=only_missing))
        if only_missing:
            scales = self.model_.scales
            values = np.where(self.schema_.is_category, values, values.clip(scales.minimum, scales.maximum))
        return with_cells(X, self.schema_, values, only_missing=only_missing)

    def _autoencoder_params(self) -> "AutoencoderParams":
        from sapwood.neural.autoencoder.training import AutoencoderParams
        from sapwood.neural.limits import MAX_BLOCKS, MAX_LATENT_DIM, MAX_UNITS

        return AutoencoderParams(
            checked(self, "latent_dim", MAX_LATENT_DIM),
            checked(self, "hidden", MAX_BLOCKS, MAX_UNITS),
            checked(self, "sparsity"),
            checked(self, "noise"),
            checked(self, "noise_type"),
            checked(self, "scaling"),
        )

    @staticmethod
    def _networks_class() -> type:
        from sapwood.neural.autoencoder.network import AutoencoderModel

        return AutoencoderModel

    def _to_saved(self) -> Saved:
        return with_network(super()._to_saved())

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        saved, network = without_network(saved)
        autoencoder = super()._from_saved(saved)
        model: AutoencoderModel = from_plain(cls._networks_class(), network)
        model.check()
        autoencoder.model_ = model
        return autoencoder
