"""From sequences to what a network takes: for each row, token numbers or patches of steps."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.checks import is_vector, require
from sapwood.neural.limits import LONGEST_PATCH, MOST_CHANNELS
from sapwood.neural.sequences import Sequences
from sapwood.neural.vocabulary import UNKNOWN, Vocabulary
from sapwood.runtime.errors import DataError, counted, listed, warn

_WANTED_PATCHES = 32
_FARTHEST = 100.0  # standard deviations


class Row(NamedTuple):
    """A row's input, of one token or more, and its tokens' names."""

    values: np.ndarray
    names: list[str]
    is_cut: bool
    unknown: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Patches:
    """A series' token is a run of `size` steps: their standardised values, and which are missing."""

    size: int
    centre: np.ndarray
    spread: np.ndarray

    @property
    def n_inputs(self) -> int:
        return 2 * self.size * len(self.centre)

    def row(self, steps: np.ndarray, most: int) -> Row:
        if len(steps) and steps.shape[1] != len(self.centre):
            raise DataError(
                f"The model's series have {counted(len(self.centre), 'channel')}, not {steps.shape[1]}."
            )
        kept = steps[: most * self.size]
        padded = np.full((max(math.ceil(len(kept) / self.size), 1) * self.size, len(self.centre)), np.nan)
        if len(kept):
            with np.errstate(over="ignore"):
                padded[: len(kept)] = ((kept - self.centre) / self.spread).clip(-_FARTHEST, _FARTHEST)
        values = np.stack([np.nan_to_num(padded), np.isnan(padded)], -1, dtype=np.float32)
        ends = [(start, min(start + self.size, len(kept)) - 1) for start in range(0, len(kept), self.size)]
        names = [f"{first}" if first == last else f"{first}-{last}" for first, last in ends]
        return Row(values.reshape(-1, self.n_inputs), names or [""], len(kept) < len(steps))

    def check(self) -> None:
        fits = is_vector(self.centre, "f8") and is_vector(self.spread, "f8", len(self.centre))
        require(fits and 0 < len(self.centre) <= MOST_CHANNELS, "its channels do not match")
        require(
            np.isfinite([self.centre, self.spread]).all() and self.spread.min() > 0, "a scale is unusable"
        )
        require(0 < self.size <= LONGEST_PATCH, "its patches have an impossible size")


def learn_patches(series: list[np.ndarray], size: int | None) -> Patches:
    steps = np.concatenate([own for own in series if len(own)] or [np.zeros((1, 1))])
    longest = max(map(len, series))
    usual = int(np.quantile(list(map(len, series)), 0.9))
    wanted = min(max(math.ceil(usual / _WANTED_PATCHES), 1), LONGEST_PATCH)
    return Patches(min(size or wanted, max(longest, 1)), *centre_and_spread(steps))


def centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation over its finite values. No spread is 0."""
    finite = np.isfinite(values)
    values, counts = np.where(finite, values, 0), np.maximum(finite.sum(axis=0), 1)
    unit = np.abs(values).max(axis=0)
    unit[unit == 0] = 1  # and in these units no square overflows
    centre = (values / unit).sum(axis=0) / counts
    spread = np.sqrt((((values / unit - centre) * finite) ** 2).sum(axis=0) / counts)
    return centre * unit, np.where(spread * unit > 0, spread, 1) * unit


@dataclass(frozen=True, eq=False)
class Wordpieces:
    """A pretrained model's tokenizer, as the JSON that the `tokenizers` library reads."""

    definition: str

    def __getstate__(self) -> dict[str, str]:
        return {"definition": self.definition}

    @functools.cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        try:
            tokenizer = Tokenizer.from_str(self.definition)
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"its tokenizer cannot be read ({error})") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # so that "[SEP]" in a user's text stays text
        return tokenizer

    def row(self, text: str, most: int) -> Row:
        start = text[: 100 * most]
        pieces = self.tokenizer.encode(start.encode(errors="replace").decode(), add_special_tokens=False)
        room = max(most - self.tokenizer.num_special_tokens_to_add(False), 0)
        is_cut = len(pieces) > room or len(start) < len(text)
        pieces.truncate(room)
        pieces = self.tokenizer.post_process(pieces)
        return Row(np.array(pieces.ids[:most] or [0], np.int32), pieces.tokens[:most] or [""], is_cut)


Reader = Vocabulary | Patches | Wordpieces


def rows_of(reader: Reader, sequences: Sequences, most: int) -> Iterator[Row]:
    if isinstance(reader, Patches):
        yield from (reader.row(steps, most) for steps in sequences.series or ())
    elif isinstance(reader, Wordpieces):
        yield from (reader.row(text, most) for text in sequences.texts or ())
    else:
        for text in sequences.texts or ():
            tokens = reader.split(text, most + 1)
            names, numbers = tokens[:most], reader.number(tokens[:most])
            unknown = tuple(name for name, number in zip(names, numbers, strict=True) if number == UNKNOWN)
            yield Row(np.array(numbers or [UNKNOWN], np.int32), names or [""], len(tokens) > most, unknown)


def tokenise(reader: Reader, sequences: Sequences, most: int, *, fitting: bool = False) -> list[np.ndarray]:
    """Each row's input. Warnings count the rows that were cut, and those with unknown characters."""
    inputs, n_cut, n_strange = [], 0, 0
    strangers: dict[str, None] = {}
    for row in rows_of(reader, sequences, most):
        inputs.append(row.values)
        n_cut, n_strange = n_cut + row.is_cut, n_strange + bool(row.unknown)
        strangers.update(dict.fromkeys(row.unknown))
    if n_cut:
        warn(f"Cut {counted(n_cut, 'row')} to the first {most:,} tokens, which is max_length.")
    if n_strange and not fitting:
        warn(f"Training never saw some characters of {counted(n_strange, 'row')}: {listed(strangers, 5)}.")
    return inputs


def padded(inputs: list[np.ndarray], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These rows' inputs as one array, and rows x tokens of which are real."""
    chosen = [inputs[row] for row in rows.tolist()]
    lengths = np.array(list(map(len, chosen)))
    present = np.arange(lengths.max()) < lengths[:, None]
    values = np.zeros((*present.shape, *chosen[0].shape[1:]), chosen[0].dtype)
    values[present] = np.concatenate(chosen)
    return values, present
