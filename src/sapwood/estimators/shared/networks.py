"""What the neural estimators share. Torch is imported only once one is made."""

import importlib
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn.base import is_classifier

from sapwood.data.dataset import Dataset
from sapwood.data.split import Split
from sapwood.estimators.base import Estimator
from sapwood.estimators.classifier import Classifier
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.learn.intervals.fit import validation_split
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.model.checks import check_network_model, require
from sapwood.model.file.records import from_plain, model_from_plain, to_plain
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.runtime import clock
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import seed_from
from sapwood.runtime.threads import thread_count

if TYPE_CHECKING:
    from sapwood.neural.layers import TransformerConfig
    from sapwood.neural.supervised import NetworkFit, TrainingLabels
    from sapwood.neural.training import TrainerParams

Auto = Literal["auto"]

_MIN_ROWS_TO_STOP_EARLY = 100
_MAX_ROWS_HELD = 20_000


class NeuralEstimator(Estimator):
    """An estimator whose model holds networks."""

    _fitted: Any = None

    @property
    def model_(self) -> Any:
        """A `FittedModel`, or an autoencoder's own record, with its networks set to predict on `device`."""
        if (model := self._fitted) is None:
            raise self._not_fitted()
        from sapwood.neural.devices import prediction_device

        networks: Any = model.scorer if isinstance(model, FittedModel) else model
        networks.on(prediction_device(str(self.device)))
        return model

    @model_.setter
    def model_(self, model: Any) -> None:
        self._fitted = model

    @staticmethod
    def _networks_class() -> type:
        """The record that holds the networks."""
        raise NotImplementedError

    def _keep_arguments(self, given: dict[str, Any]) -> None:
        importlib.import_module("sapwood.neural")  # says how to install the extra, where it is absent
        super()._keep_arguments(given)

    def _trainer_params(self) -> "TrainerParams":
        from sapwood.neural.devices import choose_device, usable_threads
        from sapwood.neural.training import TrainerParams

        limit = checked(self, "time_limit", none=math.inf)
        device = choose_device(self.device)
        return TrainerParams(
            seed_from(self.random_state),
            device,
            usable_threads(device, thread_count(self.n_jobs)),
            epochs=checked(self, "max_epochs"),
            batch_size=checked(self, "batch_size"),
            learning_rate=checked(self, "learning_rate"),
            weight_decay=checked(self, "weight_decay"),
            patience=checked(self, "n_iter_no_change"),
            deadline=clock.monotonic() + limit,
        )

    def _validation_fraction(self, n_rows: int, *, by_default: bool = True) -> float:
        """The share of rows to hold out; 0 for none. Unless `by_default`, "auto" holds none out."""
        share = checked(self, "validation_fraction")
        stops_early = checked(self, "early_stopping")
        if stops_early is None:
            stops_early = share is not None or (by_default and n_rows >= _MIN_ROWS_TO_STOP_EARLY)
        return (share or min(0.1, _MAX_ROWS_HELD / n_rows)) if stops_early else 0.0

    def _to_saved(self) -> Saved:
        saved = super()._to_saved()
        return replace(saved, state=saved.state | {"network": to_plain(self.model_)}, model=None)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        state = dict(saved.state)
        require("network" in state and saved.model is None, "it has no network")
        network = state.pop("network")
        estimator = super()._from_saved(replace(saved, state=state))
        estimator.model_ = estimator._restored(network)
        return estimator

    def _restored(self, plain: Any) -> Any:
        model: Any = from_plain(self._networks_class(), plain)
        model.check()
        return model


class Transformer(NeuralEstimator):
    """A classifier or a regressor whose scorer is transformers."""

    _saved_state = ("n_epochs_", "validation_loss_")

    @property
    def n_estimators_(self) -> int:
        return len(self.model_.scorer.members)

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

        return TrainingLabels.of(dataset, validation, split, self._validation_fraction(dataset.n_rows))

    def _keep(self, fitted: "NetworkFit", dataset: Dataset, split: Split, validation: Dataset | None) -> None:
        self.model_ = fitted.model
        self.validation_loss_, self.n_epochs_, _ = fitted.history
        if not isinstance(self, Regressor):
            return
        if validation is not None:
            dataset, split = validation, validation_split(validation.n_rows, split)
        errors = OutOfFold.of_scored(fitted.held_out[-dataset.n_rows :, None])
        self._keep_errors(dataset, split, errors, is_refitted=False)

    def _restored(self, plain: Any) -> Any:
        model: Any = model_from_plain(self._networks_class(), plain)
        check_network_model(model)
        model.scorer.check()
        require((model.target.classes is not None) == is_classifier(self), "its target is of the wrong kind")
        return model


class NeuralClassifier(Classifier):
    """A classifier whose raw scores are log-odds."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute raw scores, before the sigmoid or softmax.

        Parameters
        ----------
        X : table or sequences
            Rows of the kind seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log-odds of the second; with more, one score for each class.
        """
        return self._decision_scores(X)
