"""The autoencoder."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin

from sapwood.estimators import arguments
from sapwood.estimators.networks import TRAINING_PARAMETERS, Auto, NeuralEstimator
from sapwood.learn.folds import holdout_of, lots_by_row
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.runtime.threads import thread_count
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.frames import as_array, as_table

if TYPE_CHECKING:
    from sapwood.neural.reconstruction import Wishes


class Autoencoder(TransformerMixin, NeuralEstimator):
    __doc__ = f"""Learns a code for each row of a mixed table or a pixel matrix, and the way back from it.

    Parameters
    ----------
    latent_dim : int or "auto", default="auto"
        The numbers in a code. "auto" is half the columns, up to 32; with `sparsity`, four times the inputs.
    hidden : tuple of int or "auto", default="auto"
        The encoder's hidden layers, which the decoder mirrors; () is linear. "auto" is (128, 128), or
        (384,) for over 256 inputs, or () with `sparsity`.
    sparsity : float, default=0.0
        The weight of the code's L1 norm beside a row's summed, standardised squared error. Above 0, codes
        are never negative and the decoder's columns have unit length.
    noise : float or "auto", default="auto"
        The corruption of inputs in training. Gaussian: its standard deviation, as a share of the whole range
        for pixels and otherwise of the scale (see `scaling`). Mask and swap: the share of cells. "auto"
        masks 15% of a table's cells, and leaves pixels and networks with no hidden layer alone.
    noise_type : "auto", "gaussian", "mask" or "swap", default="auto"
        With `noise`, "auto" is Gaussian unless there are categories, and then swaps cells between rows.
    scaling : "auto", "columns" or "shared", default="auto"
        Whether each number column is divided by its own standard deviation, or all by one. "auto" shares
        one for pixels (16 columns or more that mostly span one range) and, like PCA, where `hidden` is ()
        and all columns are numbers.
    categorical_features : list of names or positions, or a mask, default=None
        Number columns to take as categories. Text and category columns need no naming.
    {TRAINING_PARAMETERS}

    Attributes
    ----------
    latent_dim_ : int
        The numbers in a code.
    n_dead_units_ : int
        With `sparsity`, the units of the code that were 0 for every training row (of up to 20,000).
    n_epochs_ : int
    validation_loss_ : ndarray
        The held-out loss after each epoch.
    schema_ : Schema
        The columns as they were understood.
    """

    _saved_state = ("n_epochs_", "validation_loss_", "n_dead_units_")

    hidden: tuple[int, ...] | Auto
    sparsity: float
    categorical_features: Any

    def __init__(
        self,
        latent_dim: int | Auto = "auto",
        hidden: tuple[int, ...] | Auto = "auto",
        sparsity: float = 0.0,
        noise: float | Auto = "auto",
        *,
        noise_type: Literal["auto", "gaussian", "mask", "swap"] = "auto",
        scaling: Literal["auto", "columns", "shared"] = "auto",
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
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a table, which may have missing cells. `y` is ignored."""
        from sapwood.neural.cells import schema_for
        from sapwood.neural.reconstruction import fit_autoencoder
        from sapwood.neural.restoring import container_of
        from sapwood.neural.supervised import Split

        plan, wishes, table = self._plan(), self._wishes(), as_table(X)
        rows = encode(schema_for(table, self.categorical_features), table, quiet=True)
        share = self._held_share(rows.n_rows, unasked=wishes.hidden != () or wishes.sparsity > 0)
        held = holdout_of(share).validates(lots_by_row(rows.n_rows, plan.seed, None)) & (share > 0)
        split = Split(np.flatnonzero(~held), np.flatnonzero(held))
        with progress.printing(self.verbose):
            self.model_, history, self.n_dead_units_ = fit_autoencoder(
                rows, wishes, split, container_of(X), plan
            )
        self.validation_loss_, self.n_epochs_, _ = history
        return self

    @property
    def latent_dim_(self) -> int:
        return int(self._model.design.latent_dim)

    def transform(self, X: Any) -> np.ndarray:
        """Rows x `latent_dim_`: each row's code."""
        return np.asarray(self._model.codes(*self._rows(X)))

    def inverse_transform(self, X: Any) -> Any:
        """The rows that these codes stand for, in the columns and the kind of table given to `fit`."""
        from sapwood.neural.restoring import as_new_table

        model, codes = self._model, as_array(X)
        if codes.ndim != 2 or codes.shape[1] != self.latent_dim_ or codes.dtype.kind not in "fiub":
            raise DataError(
                f"Codes must be rows x {self.latent_dim_} numbers, but their shape is {codes.shape}."
            )
        if not np.isfinite(codes).all():
            raise DataError("The codes hold missing or infinite values.")
        values = model.decoded(codes.astype(np.float64), thread_count(self.n_jobs))
        return as_new_table(model.schema, values, model.container)

    def denoise(self, X: Any) -> Any:
        """A copy of `X` with each cell replaced by its reconstruction. Columns that are not encoded stay."""
        return self._repaired(X, only_missing=False)

    def impute(self, X: Any) -> Any:
        """A copy of `X` with its missing cells filled in, and all others untouched."""
        return self._repaired(X, only_missing=True)

    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Each row's mean error a cell: squared and standardised for numbers, log-loss for categories."""
        return np.asarray(self._model.measures(*self._rows(X))[:, 0])

    def anomaly_score(self, X: Any, *, by_column: bool = False) -> np.ndarray:
        """Higher is stranger: a row's reconstruction error plus its code's distance from the middle.

        Over the training rows the two parts average 0.2 and 1. With `by_column`, rows x input columns: each
        column's share of the score, so that a row's add up to it.
        """
        rows, n_threads = self._rows(X)
        return np.asarray(self._model.anomaly_scores(rows, by_column, n_threads))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of a code's numbers: "code_0", "code_1", ..."""
        return np.array([f"code_{unit}" for unit in range(self.latent_dim_)], object)

    def _rows(self, X: Any, *, quiet: bool = False) -> tuple[Encoded, int]:
        return encode(self.schema_, X, quiet=quiet), thread_count(self.n_jobs)

    def _repaired(self, X: Any, *, only_missing: bool) -> Any:
        from sapwood.neural.restoring import with_cells

        # Gaps are no surprise to one who asks to have them filled.
        values = self._model.reconstructed(*self._rows(X, quiet=only_missing))
        if only_missing:
            scales = self._model.scales
            values = np.where(self.schema_.is_category, values, values.clip(scales.lowest, scales.highest))
        return with_cells(X, self.schema_, values, only_missing=only_missing)

    def _wishes(self) -> "Wishes":
        from sapwood.neural.limits import MOST_BLOCKS, MOST_CODE, MOST_UNITS
        from sapwood.neural.reconstruction import Wishes

        def layers(name: str, value: Any) -> tuple[int, ...]:
            sizes = [value] if isinstance(value, int | np.integer) else value
            if not isinstance(sizes, list | tuple) or len(sizes) > MOST_BLOCKS:
                raise SettingError(
                    f"{name} must list up to {MOST_BLOCKS} widths, such as (128, 64), not {value!r}."
                )
            return tuple(arguments.whole(f"Each width in {name}", size, 1, MOST_UNITS) for size in sizes)

        return Wishes(
            self._given("latent_dim", arguments.whole, 1, MOST_CODE),
            self._given("hidden", layers),
            arguments.real("sparsity", self.sparsity, "[0, inf)"),
            self._given("noise", arguments.real, "[0, inf)"),
            self._given("noise_type", arguments.one_of, ("auto", "gaussian", "mask", "swap")),
            self._given("scaling", arguments.one_of, ("auto", "columns", "shared")),
        )

    @staticmethod
    def _model_class() -> type:
        from sapwood.neural.autoencoder import AutoencoderModel

        return AutoencoderModel
