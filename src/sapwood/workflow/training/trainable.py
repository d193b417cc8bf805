"""All that `train` asks of an estimator. What else it may ask stands in the family's `Capabilities`."""

from typing import Any, Protocol, Self

from sapwood.model.fitted import FittedModel


class Trainable(Protocol):
    """`train` changes a fitted estimator only by giving it another `model_`."""

    model_: FittedModel

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **row_inputs: Any) -> Self: ...

    def set_params(self, **params: Any) -> Self: ...


class Deciding(Trainable, Protocol):
    """A classifier of two classes."""

    pos_label: Any
