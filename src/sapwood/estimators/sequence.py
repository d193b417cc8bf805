"""Transformers for sentences, DNA and time series."""

import os
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
from sklearn.base import TransformerMixin

from sapwood.data.gaps import with_gap
from sapwood.data.split import split_of
from sapwood.estimators.classifier import Classifier, decision_function
from sapwood.estimators.parameters import checks
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.networks import Auto, Precision, Transformer, trainer_params
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.table.frames import RawTable, as_table
from sapwood.table.schema import Column, Schema

if TYPE_CHECKING:
    from sapwood.neural.sequence.inputs import Sequences
    from sapwood.neural.sequence.transformer import SequenceScorer
    from sapwood.neural.supervised import NetworkFit, TrainingLabels
    from sapwood.neural.training import TrainerParams
    from sapwood.plots.attention import Attention

Tokens = Literal["auto", "characters", "subwords"]

# Targets and weights are checked as a table's are, with a blank column in place of the sequences.
_BLANK = Schema((Column("x0", "number", "float"),), (), named=False)


class _SequenceTransformer(TransformerMixin, Transformer, auto_wrap_output_keys=None):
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
        """Fit the model to texts or time series.

        A column named by `groups` or `time` is not part of the sequence.

        Parameters
        ----------
        X : sequences or table
            Strings, an array of shape (n_rows, n_steps[, n_channels]), or a list of series of any lengths. A
            table has one text column, or one numeric column for each step.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        X_val : sequences, table or None, default=None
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
        from sapwood.neural.sequence.inputs import read_sequences

        params = trainer_params(self)
        names = tuple(own for own in (groups, time) if isinstance(own, str))
        sequences = read_sequences(X, aside=names)
        blank = np.zeros((len(sequences), 1))
        dataset = self._dataset(blank, y, sample_weight, _BLANK)
        split = split_of(dataset, params.seed, X if names else blank, groups, with_gap(time, gap))
        training = sequences = sequences.take(dataset.kept)
        more = None if X_val is None else read_sequences(X_val, sequences.schema)
        blank_val = None if more is None else np.zeros((len(more), 1))
        validation = self._validation_rows(dataset, blank_val, y_val, sample_weight_val)
        if more is not None and validation is not None:
            sequences = sequences.then(more.take(validation.kept))
        with progress.printing(self.verbose):
            fitted = self._fit(training, sequences, self._training_labels(dataset, validation, split), params)
        self._keep(fitted, dataset, split, validation)
        return self

    def transform(self, X: Any, *, per_token: bool = False) -> Any:
        """Embed each sequence as the mean of its last-layer token embeddings.

        Parameters
        ----------
        X : sequences or table
            Rows of the kind seen in `fit`.
        per_token : bool, default=False
            Whether to return each token's embedding instead of the mean.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            The networks' embeddings, concatenated. With `per_token`, a list with one array of shape
            (n_tokens, n_dimensions) for each row.
        """
        return self._scorer.embeddings(X, per_token, self.n_jobs)

    def attention(self, x: Any, *, member: int = 0) -> "Attention":
        """Compute one network's attention weights for one text or series.

        Parameters
        ----------
        x : str or array-like
            One text or one series.
        member : int, default=0
            The index of the network.

        Returns
        -------
        Attention
            Has `tokens`, `to_svg()` and `weights` of shape (n_layers, n_heads, n_tokens, n_tokens), whose
            rows sum to 1.
        """
        from sapwood.neural.sequence.inputs import read_sequences

        model = self._scorer
        if checks.whole("member", member, 0) >= len(model.members):
            raise SettingError(f"member must be below the {len(model.members)} networks, not {member}.")
        rows = x if model.patches is None and np.ndim(x) else [x]
        if len(rows) != 1:
            raise DataError(f"attention takes one text, but got {len(rows):,}.")
        return model.attention(read_sequences(rows, model.schema), member)

    @property
    def _scorer(self) -> "SequenceScorer":
        return cast("SequenceScorer", self.model_.scorer)

    def _fit(
        self, training: "Sequences", sequences: "Sequences", labels: "TrainingLabels", params: "TrainerParams"
    ) -> "NetworkFit":
        """`sequences` are the `training` ones, then any that the user gave to validate."""
        from sapwood.neural.limits import MAX_PATCH_SIZE, MAX_TOKENS
        from sapwood.neural.sequence.pretrained import fit_pretrained
        from sapwood.neural.sequence.tokens import learn_patches
        from sapwood.neural.sequence.transformer import fit_sequences
        from sapwood.neural.sequence.vocabulary import learn_vocabulary

        config, rate, n_members = self._network_arguments()
        max_length = checked(self, "max_length", MAX_TOKENS)
        unit = checked(self, "tokens")
        patch_size = checked(self, "patch_size", MAX_PATCH_SIZE)
        fine_tune = checked(self, "fine_tune")
        if self.pretrained is not None:
            if sequences.texts is None:
                raise DataError("A pretrained encoder reads text, but these rows hold numbers.")
            return fit_pretrained(sequences, self.pretrained, max_length, fine_tune, labels, rate, params)
        if fine_tune:
            raise SettingError("fine_tune needs a model to start from; name one with pretrained.")
        tokenizer = (
            learn_patches(training.series or [], patch_size)
            if training.texts is None
            else learn_vocabulary(training.texts, unit, max_length)
        )
        return fit_sequences(sequences, tokenizer, max_length, labels, config, rate, n_members, params)

    def _as_table(self, X: Any) -> RawTable:
        """The rows as a table, for the methods that change one column at a time."""
        from sapwood.neural.sequence.inputs import read_sequences

        texts = read_sequences(X, self.schema_).texts
        if texts is not None:
            return as_table({self.schema_.columns[0].name: texts})
        if len(self.schema_.columns) == 1:
            raise DataError("This needs a table, which series of several channels or lengths are not.")
        return as_table(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @staticmethod
    def _networks_class() -> type:
        from sapwood.neural.sequence.transformer import SequenceScorer

        return SequenceScorer


class SequenceTransformerClassifier(Classifier, _SequenceTransformer):
    """A transformer for classification on text, DNA or time series.

    Needs the `neural` extra.

    Parameters
    ----------
    pretrained : str, path or None, default=None
        A BERT, RoBERTa or DistilBERT text encoder: its name on the Hugging Face hub, or its folder. It brings
        its own tokenizer and size, and is one network. The saved model holds all of it.
    fine_tune : bool, default=False
        Whether the pretrained encoder is trained too. Otherwise only a linear head is fitted, with a
        cross-validated penalty, and the settings for epochs, learning rate and time do not apply.
    tokens : "auto", "characters" or "subwords", default="auto"
        How text is tokenized. "auto" uses characters if the text has almost no spaces. Subwords ignore case.
    patch_size : int or "auto", default="auto"
        The number of time steps in one token of a series, up to 256. "auto" gives about 32 tokens.
    max_length : int, default=512
        The maximum number of tokens in a row, up to 4,096. A warning counts the truncated rows.
    width : int, default=64
        The embedding size of a token; a multiple of `n_heads`.
    n_heads : int, default=4
        The number of attention heads.
    n_blocks : int, default=2
        The number of transformer blocks.
    dropout : float, default=0.1
        The dropout rate.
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
    >>> from sapwood import SequenceTransformerClassifier
    >>> X = ["ACGTGC", "TTATAA", "GGCGCA", "ATTAGT"] * 10
    >>> y = ["high", "low"] * 20
    >>> model = SequenceTransformerClassifier(n_estimators=1, max_epochs=5, random_state=0).fit(X, y)
    >>> model.predict_proba(["GCGCGC"]).shape
    (1, 2)
    """

    decision_function = decision_function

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
        precision: Precision = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class SequenceTransformerRegressor(Regressor, _SequenceTransformer):
    """A transformer for regression on text, DNA or time series.

    Needs the `neural` extra.

    Parameters
    ----------
    pretrained : str, path or None, default=None
        A BERT, RoBERTa or DistilBERT text encoder: its name on the Hugging Face hub, or its folder. It brings
        its own tokenizer and size, and is one network. The saved model holds all of it.
    fine_tune : bool, default=False
        Whether the pretrained encoder is trained too. Otherwise only a linear head is fitted, with a
        cross-validated penalty, and the settings for epochs, learning rate and time do not apply.
    tokens : "auto", "characters" or "subwords", default="auto"
        How text is tokenized. "auto" uses characters if the text has almost no spaces. Subwords ignore case.
    patch_size : int or "auto", default="auto"
        The number of time steps in one token of a series, up to 256. "auto" gives about 32 tokens.
    max_length : int, default=512
        The maximum number of tokens in a row, up to 4,096. A warning counts the truncated rows.
    width : int, default=64
        The embedding size of a token; a multiple of `n_heads`.
    n_heads : int, default=4
        The number of attention heads.
    n_blocks : int, default=2
        The number of transformer blocks.
    dropout : float, default=0.1
        The dropout rate.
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
    >>> from sapwood import SequenceTransformerRegressor
    >>> X = ["ACGTGC", "TTATAA", "GGCGCA", "ATTAGT"] * 10
    >>> y = [0.7, 0.0, 0.8, 0.2] * 10
    >>> model = SequenceTransformerRegressor(n_estimators=1, max_epochs=5, random_state=0).fit(X, y)
    >>> model.predict(["GCGCGC", "ATATAT"]).shape
    (2,)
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
        precision: Precision = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())
