"""Transformers for sentences, DNA and time series."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin

from sapwood.estimators import arguments
from sapwood.estimators.networks import (
    TRANSFORMER_PARAMETERS,
    Auto,
    NeuralClassifier,
    NeuralRegressor,
    Transformer,
)
from sapwood.learn.folds import draw_lots
from sapwood.model.store import Saved
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.table.frames import RawTable, as_table
from sapwood.table.schema import Column, Schema

if TYPE_CHECKING:
    from sapwood.neural.pictures import Attention
    from sapwood.neural.sequences import Sequences
    from sapwood.neural.supervised import Fitted, Study
    from sapwood.neural.training import Plan

Tokens = Literal["auto", "characters", "subwords"]

# Targets and weights are checked as a table's are, with a blank column in place of the sequences.
_BLANK = Schema((Column("x0", "number", "float"),), (), named=False)

_SHARED_PARAMETERS = f"""pretrained : str, path or None, default=None
        A BERT-type encoder for text: its name on the Hugging Face hub, or its folder. It brings its own
        tokens and size, and is one network. The saved model holds all of it.
    fine_tune : bool, default=False
        Whether a pretrained encoder is trained too. Otherwise only a linear head is fitted, with a
        cross-validated penalty, and the settings of epochs, rates and time do not apply.
    tokens : "auto", "characters" or "subwords", default="auto"
        How text is split. "auto" takes characters where there are next to no spaces. Subwords ignore case.
    patch_size : int or "auto", default="auto"
        The steps of a series that make one token, up to 256. "auto" makes about 32 tokens.
    max_length : int, default=512
        The most tokens read from a row, up to 4,096. A warning counts the rows that are cut.
    width : int, default=64
        The size of a token's embedding; a multiple of `n_heads`.
    n_heads : int, default=4
    n_blocks : int, default=2
    dropout : float, default=0.1
    {TRANSFORMER_PARAMETERS}"""


class _SequenceTransformer(TransformerMixin, Transformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    pretrained: str | os.PathLike[str] | None
    fine_tune: bool
    tokens: Tokens
    patch_size: int | Auto
    max_length: int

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
    ) -> Self:
        """Fit to strings, to an array of rows x steps [x channels], or to a list of series of any lengths.

        A table holds one text column, or a number column for each step. `X_val` and `y_val`, if given, stop
        training and are never trained on. Otherwise some rows are held out: whole `groups`, or the latest
        by `time`, each a value a row or the name of a column, which is then no part of the sequence.
        """
        from sapwood.neural.sequences import read_sequences

        plan = self._plan()
        names = tuple(own for own in (groups, time) if isinstance(own, str))
        sequences = read_sequences(X, aside=names)
        blank = np.zeros((len(sequences), 1))
        dataset = self._dataset(blank, y, sample_weight, _BLANK)
        lots = draw_lots(dataset, plan.seed, X if names else blank, groups, time)
        training = sequences = sequences.take(dataset.kept)
        more = None if X_val is None else read_sequences(X_val, sequences.schema)
        blank_val = None if more is None else np.zeros((len(more), 1))
        validation = self._validation_rows(dataset, blank_val, y_val, sample_weight_val)
        if more is not None and validation is not None:
            sequences = sequences.then(more.take(validation.kept))
        with progress.printing(self.verbose):
            fitted = self._fit(training, sequences, self._study(dataset, validation, lots), plan)
        self._keep(fitted, validation or dataset, None)
        return self

    def transform(self, X: Any, *, per_token: bool = False) -> Any:
        """Rows x embedding: the mean of each row's last-layer tokens, with the networks' side by side.

        With `per_token`, a list that holds each row's tokens x embedding.
        """
        return self._model.embeddings(X, per_token, self.n_jobs)

    def attention(self, x: Any, *, member: int = 0) -> "Attention":
        """How one network reads one string or series: `.tokens`, `.weights` and `.to_svg()`.

        The weights are layers x heads x tokens x tokens, and each of their rows sums to 1.
        """
        from sapwood.neural.sequences import read_sequences

        model = self._model
        if (arguments.whole("member", member, 0)) >= len(model.members):
            raise SettingError(f"member must be below the {len(model.members)} networks, not {member}.")
        rows = x if model.patches is None and np.ndim(x) else [x]
        if len(rows) != 1:
            raise DataError(f"attention takes one text, but got {len(rows):,}.")
        attention: Attention = model.attention(read_sequences(rows, model.schema), member)
        return attention

    def _fit(self, training: "Sequences", sequences: "Sequences", study: "Study", plan: "Plan") -> "Fitted":
        """`sequences` are the `training` ones, then any that the user gave to validate."""
        from sapwood.neural.limits import LONGEST_PATCH, MOST_TOKENS
        from sapwood.neural.pretrained import fit_pretrained
        from sapwood.neural.sequence import fit_sequences
        from sapwood.neural.tokens import learn_patches
        from sapwood.neural.vocabulary import learn_vocabulary

        shape, rate, n_members = self._network_arguments()
        max_length = arguments.whole("max_length", self.max_length, 1, MOST_TOKENS)
        unit = self._given("tokens", arguments.one_of, ("auto", "characters", "subwords"))
        patch_size = self._given("patch_size", arguments.whole, 1, LONGEST_PATCH)
        fine_tune = arguments.flag("fine_tune", self.fine_tune)
        if self.pretrained is not None:
            if sequences.texts is None:
                raise DataError("A pretrained encoder reads text, but these rows hold numbers.")
            return fit_pretrained(sequences, self.pretrained, max_length, fine_tune, study, rate, plan)
        if fine_tune:
            raise SettingError("fine_tune needs a model to start from; name one with pretrained.")
        reader = (
            learn_patches(training.series or [], patch_size)
            if training.texts is None
            else learn_vocabulary(training.texts, unit, max_length)
        )
        return fit_sequences(sequences, reader, max_length, study, shape, rate, n_members, plan)

    def _as_table(self, X: Any) -> RawTable:
        """The rows as a table, for the methods that change one column at a time."""
        from sapwood.neural.sequences import read_sequences

        texts = read_sequences(X, self.schema_).texts
        if texts is not None:
            return as_table({self.schema_.columns[0].name: texts})
        if len(self.schema_.columns) == 1:
            raise DataError("This needs a table, which series of several channels or lengths are not.")
        return as_table(X)

    def _to_saved(self) -> Saved:
        saved = super()._to_saved()
        source = None if self.pretrained is None else os.fspath(self.pretrained)
        return replace(saved, arguments=saved.arguments | {"pretrained": source})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @staticmethod
    def _model_class() -> type:
        from sapwood.neural.sequence import SequenceModel

        return SequenceModel


class SequenceTransformerClassifier(NeuralClassifier, _SequenceTransformer):
    __doc__ = f"""A transformer that reads a text or a series, for two or more classes.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    {_SHARED_PARAMETERS}
    """

    def __init__(
        self,
        *,
        pretrained: str | os.PathLike[str] | None = None,
        fine_tune: bool = False,
        tokens: Tokens = "auto",
        patch_size: int | Auto = "auto",
        max_length: int = 512,
        width: int = 64,
        n_heads: int = 4,
        n_blocks: int = 2,
        dropout: float = 0.1,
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
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())


class SequenceTransformerRegressor(NeuralRegressor, _SequenceTransformer):
    __doc__ = f"""A transformer that reads a text or a series, for a number.

    Parameters
    ----------
    {_SHARED_PARAMETERS}
    """

    def __init__(
        self,
        *,
        pretrained: str | os.PathLike[str] | None = None,
        fine_tune: bool = False,
        tokens: Tokens = "auto",
        patch_size: int | Auto = "auto",
        max_length: int = 512,
        width: int = 64,
        n_heads: int = 4,
        n_blocks: int = 2,
        dropout: float = 0.1,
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
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())
