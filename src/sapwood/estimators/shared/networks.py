"""What the neural estimators share. Torch is imported only once one is made."""

import importlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from sklearn.base import is_classifier

from sapwood.data.dataset import Dataset
from sapwood.data.split import Split
from sapwood.estimators.base import Estimator
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.learn.intervals.fit import validation_split
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.model.checks import check_network_model, require
from sapwood.model.file.records import model_from_plain, to_plain
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.runtime import clock
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import seed_from
from sapwood.runtime.threads import thread_count

if TYPE_CHECKING:
    from sapwood.neural.layers import TransformerConfig
    from sapwood.neural.sequence.transformer import SequenceScorer
    from sapwood.neural.supervised import NetworkFit, NetworkScorer, TrainingLabels
    from sapwood.neural.table.transformer import TableScorer
    from sapwood.neural.training import TrainerParams
    from sapwood.neural.weights import HoldsNetworks

Auto = Literal["auto"]
Precision = Literal["auto", "float32", "bfloat16"]

_MIN_ROWS_TO_STOP_EARLY = 100
_MAX_ROWS_HELD = 20_000


def require_torch() -> None:
    importlib.import_module("sapwood.neural")  # says how to install the extra, where it is absent


def set_device(networks: "HoldsNetworks", estimator: Estimator) -> None:
    """Follow the `device` and `precision` arguments, which may have changed since the fit."""
    from sapwood.neural.devices import prediction_device

    networks.on(prediction_device(str(estimator.device)), checked(estimator, "precision"))


def trainer_params(estimator: Estimator) -> "TrainerParams":
    from sapwood.neural.devices import choose_device, usable_threads
    from sapwood.neural.training import TrainerParams

    limit = checked(estimator, "time_limit", none=math.inf)
    device = choose_device(estimator.device)
    return TrainerParams(
        seed_from(estimator.random_state),
        device,
        usable_threads(device, thread_count(estimator.n_jobs)),
        epochs=checked(estimator, "max_epochs"),
        batch_size=checked(estimator, "batch_size"),
        learning_rate=checked(estimator, "learning_rate"),
        weight_decay=checked(estimator, "weight_decay"),
        patience=checked(estimator, "n_iter_no_change"),
        deadline=clock.monotonic() + limit,
        precision=checked(estimator, "precision"),
    )


def validation_fraction(estimator: Estimator, n_rows: int, *, by_default: bool = True) -> float:
    """The share of rows to hold out; 0 for none. Unless `by_default`, "auto" holds none out."""
    share = checked(estimator, "validation_fraction")
    stops_early = checked(estimator, "early_stopping")
    if stops_early is None:
        stops_early = share is not None or (by_default and n_rows >= _MIN_ROWS_TO_STOP_EARLY)
    return (share or min(0.1, _MAX_ROWS_HELD / n_rows)) if stops_early else 0.0


def with_network(saved: Saved) -> Saved:
    """A file holds a model of networks among the state, and not in the place of trees."""
    return replace(saved, state=saved.state | {"network": to_plain(saved.model)}, model=None)


def without_network(saved: Saved) -> tuple[Saved, Any]:
    """Undoes `with_network`, but leaves the model as plain data."""
    state = dict(saved.state)
    require("network" in state and saved.model is None, "it has no network")
    network = state.pop("network")
    return replace(saved, state=state), network


class Transformer(Estimator):
    """A classifier or a regressor whose scorer is transformers."""

    _saved_state = ("n_epochs_", "validation_loss_")
    _fitted: FittedModel | None = None

    @property
    def model_(self) -> FittedModel:
        if self._fitted is None:
            raise self._not_fitted()
        set_device(cast("NetworkScorer", self._fitted.scorer), self)
        return self._fitted

    @model_.setter
    def model_(self, model: FittedModel) -> None:
        self._fitted = model

    @property
    def n_estimators_(self) -> int:
        return len(cast("TableScorer | SequenceScorer", self.model_.scorer).members)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the target of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        object
            A class label or a number.
        """
        return self.model_.predict_one(row)

    @staticmethod
    def _networks_class() -> type:
        """The class of its scorer."""
        raise NotImplementedError

    def _keep_arguments(self, given: dict[str, Any]) -> None:
        require_torch()
        super()._keep_arguments(given)

    def _network_arguments(self) -> tuple["TransformerConfig", float, int | None]:
        """The shape, the dropout rate and the number of members."""
        from sapwood.neural.layers import TransformerConfig
        from sapwood.neural.limits import MAX_BLOCKS, MAX_MEMBERS, MAX_WIDTH

        width = checked(self, "width", MAX_WIDTH)
        if width % (n_heads := checked(self, "n_heads")):
            raise SettingError(f"width must be a multiple of n_heads, but they are {width} and {n_heads}.")
        return (
            TransformerConfig(width, n_heads, checked(self, "n_blocks", MAX_BLOCKS), 2 * width),
            checked(self, "dropout"),
            checked(self, "n_estimators", MAX_MEMBERS),
        )

    def _validation_rows(self, dataset: Dataset, X_val: Any, y_val: Any, weight: Any) -> Dataset | None:
        if X_val is None and y_val is None:
            return None
        if X_val is None or y_val is None:
            raise DataError("X_val and y_val must be given together.")
        if checked(self, "early_stopping") is False:
            raise SettingError("X_val and y_val are for early stopping, but early_stopping is False.")
        return self._dataset(X_val, y_val, weight, dataset.schema, dataset.targets)

    def _training_labels(
        self, dataset: Dataset, validation: Dataset | None, split: Split
    ) -> "TrainingLabels":
        from sapwood.neural.supervised import TrainingLabels

        return TrainingLabels.of(dataset, validation, split, validation_fraction(self, dataset.n_rows))

    def _keep(self, fitted: "NetworkFit", dataset: Dataset, split: Split, validation: Dataset | None) -> None:
        self.model_ = fitted.model
        self.validation_loss_, self.n_epochs_, _ = fitted.history
        if not isinstance(self, Regressor):
            return
        if validation is not None:
            dataset, split = validation, validation_split(validation.n_rows, split)
        errors = OutOfFold.of_scored(fitted.held_out[-dataset.n_rows :, None])
        self._keep_errors(dataset, split, errors, is_refitted=False)

    def _to_saved(self) -> Saved:
        return with_network(super()._to_saved())

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        saved, network = without_network(saved)
        estimator = super()._from_saved(saved)
        model: Any = model_from_plain(cls._networks_class(), network)
        check_network_model(model)
        model.scorer.check()
        is_right_kind = (model.target.classes is not None) == is_classifier(estimator)
        require(is_right_kind, "its target is of the wrong kind")
        estimator.model_ = model
        return estimator
