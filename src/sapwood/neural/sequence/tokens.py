"""Tokenizing: each row becomes token ids or patches of steps, and rows are padded into batches."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sapwood.model.checks import is_vector, require
from sapwood.model.trees.ensemble import spans
from sapwood.neural.devices import RowIndex, row_indices
from sapwood.neural.limits import MAX_CHANNELS, MAX_PATCH_SIZE
from sapwood.neural.sequence.inputs import Sequences
from sapwood.neural.sequence.pretrained_tokenizer import PretrainedTokenizer
from sapwood.neural.sequence.vocabulary import UNKNOWN, Vocabulary
from sapwood.runtime.errors import DataError, counted, listed, warn

_TARGET_PATCHES = 32
_MAX_Z_SCORE = 100.0  # standard deviations


class TokenizedRow(NamedTuple):
    """A row's input, of one token or more, and its tokens' names."""

    values: np.ndarray
    names: list[str]
    is_truncated: bool
    unknown: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Patches:
    """A series' token is a run of `size` steps: their standardised values, and which are missing."""

    size: int
    mean: np.ndarray
    std: np.ndarray

    @property
    def n_inputs(self) -> int:
        return 2 * self.size * len(self.mean)

    def row(self, steps: np.ndarray, max_length: int) -> TokenizedRow:
        if len(steps) and steps.shape[1] != len(self.mean):
            raise DataError(
                f"The model's series have {counted(len(self.mean), 'channel')}, not {steps.shape[1]}."
            )
        kept = steps[: max_length * self.size]
        padded = np.full((max(math.ceil(len(kept) / self.size), 1) * self.size, len(self.mean)), np.nan)
        if len(kept):
            with np.errstate(over="ignore"):
                padded[: len(kept)] = ((kept - self.mean) / self.std).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        values = np.stack([np.nan_to_num(padded), np.isnan(padded)], -1, dtype=np.float32)
        ends = [(start, min(start + self.size, len(kept)) - 1) for start in range(0, len(kept), self.size)]
        names = [f"{first}" if first == last else f"{first}-{last}" for first, last in ends]
        return TokenizedRow(values.reshape(-1, self.n_inputs), names or [""], len(kept) < len(steps))

    def check(self) -> None:
        fits = is_vector(self.mean, "f8") and is_vector(self.std, "f8", len(self.mean))
        require(fits and 0 < len(self.mean) <= MAX_CHANNELS, "its channels do not match")
        require(np.isfinite([self.mean, self.std]).all() and self.std.min() > 0, "a scale is unusable")
        require(0 < self.size <= MAX_PATCH_SIZE, "its patches have an impossible size")


def learn_patches(series: list[np.ndarray], size: int | None) -> Patches:
    steps = np.concatenate([own for own in series if len(own)] or [np.zeros((1, 1))])
    longest = max(map(len, series))
    usual = int(np.quantile(list(map(len, series)), 0.9))
    wanted = min(max(math.ceil(usual / _TARGET_PATCHES), 1), MAX_PATCH_SIZE)
    return Patches(min(size or wanted, max(longest, 1)), *mean_and_std(steps))


def mean_and_std(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation over its finite values. A standard deviation is never 0."""
    finite = np.isfinite(values)
    values, counts = np.where(finite, values, 0), np.maximum(finite.sum(axis=0), 1)
    unit = np.abs(values).max(axis=0)
    unit[unit == 0] = 1  # dividing by it keeps squares from overflowing
    mean = (values / unit).sum(axis=0) / counts
    std = np.sqrt((((values / unit - mean) * finite) ** 2).sum(axis=0) / counts)
    return mean * unit, np.where(std * unit > 0, std, 1) * unit


AnyTokenizer = Vocabulary | Patches | PretrainedTokenizer


def tokenized_rows(tokenizer: AnyTokenizer, sequences: Sequences, max_length: int) -> Iterator[TokenizedRow]:
    if isinstance(tokenizer, Patches):
        yield from (tokenizer.row(steps, max_length) for steps in sequences.series or ())
    elif isinstance(tokenizer, PretrainedTokenizer):
        for text in sequences.texts or ():
            ids, names, is_truncated = tokenizer.encode(text, max_length)
            yield TokenizedRow(np.array(ids or [0], np.int32), names or [""], is_truncated)
    else:
        for text in sequences.texts or ():
            tokens = tokenizer.split(text, max_length + 1)
            names, ids = tokens[:max_length], tokenizer.ids(tokens[:max_length])
            unknown = tuple(name for name, token in zip(names, ids, strict=True) if token == UNKNOWN)
            yield TokenizedRow(
                np.array(ids or [UNKNOWN], np.int32), names or [""], len(tokens) > max_length, unknown
            )


def tokenize(
    tokenizer: AnyTokenizer, sequences: Sequences, max_length: int, *, fitting: bool = False
) -> list[np.ndarray]:
    """Each row's input. Warnings count the rows that were cut, and those with unknown characters."""
    inputs, n_truncated, n_with_unseen = [], 0, 0
    unseen: dict[str, None] = {}
    for row in tokenized_rows(tokenizer, sequences, max_length):
        inputs.append(row.values)
        n_truncated, n_with_unseen = n_truncated + row.is_truncated, n_with_unseen + bool(row.unknown)
        unseen.update(dict.fromkeys(row.unknown))
    if n_truncated:
        warn(
            f"Cut {counted(n_truncated, 'row')} to the first {max_length:,} tokens, which is max_length.",
            kind="truncated_sequences",
        )
    if n_with_unseen and not fitting:
        warn(
            f"Training never saw some characters of {counted(n_with_unseen, 'row')}: {listed(unseen, 5)}.",
            kind="unseen_characters",
        )
    return inputs


class PackedSequences:
    """The rows' inputs, end to end in one tensor on a device."""

    def __init__(self, inputs: list[np.ndarray], device: torch.device) -> None:
        self.lengths = np.fromiter(map(len, inputs), np.int64, len(inputs))
        self._values = torch.from_numpy(np.concatenate(inputs or [np.zeros(0, np.float32)])).to(device)
        self._lengths = torch.from_numpy(self.lengths).to(device)
        self._first = np.cumsum(self.lengths) - self.lengths
        self._starts = torch.from_numpy(self._first).to(device)

    @functools.cached_property
    def first_copies(self) -> np.ndarray:
        """For each row, the first row with the same input."""
        values, seen = self._values.cpu().numpy(), dict[bytes, int]()
        keys = (
            values[first : first + size].tobytes()
            for first, size in zip(self._first, self.lengths, strict=True)
        )
        return np.array([seen.setdefault(key, row) for row, key in enumerate(keys)], np.int64)

    def padded(self, rows: RowIndex | np.ndarray) -> tuple[Tensor, Tensor]:
        """These rows' inputs, padded with zeros, and a rows x tokens mask that is false for padding."""
        if not isinstance(rows, RowIndex):
            (rows,) = row_indices([rows], self._values.device)
        steps = torch.arange(int(self.lengths[rows.host].max()), device=self._values.device)
        mask = steps < self._lengths[rows.device][:, None]
        values = self._values[(self._starts[rows.device][:, None] + steps) * mask]
        return values * (mask if values.ndim == 2 else mask[..., None]), mask

    def joined(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """These rows' inputs end to end, and each token's position in its row."""
        lengths = self.lengths[rows]
        places = np.stack([spans(self._first[rows], lengths), spans(np.zeros_like(lengths), lengths)])
        tokens, positions = torch.from_numpy(places).to(self._values.device)
        return self._values[tokens], positions
