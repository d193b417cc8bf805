"""Tokenizing text into characters, or into subwords learned by byte-pair encoding."""

import functools
import heapq
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sapwood.runtime.threads import stop_if_cancelled

Unit = Literal["characters", "subwords"]

UNKNOWN = 0
"""The id of an unknown token, and of an empty text."""

_MAX_WORD_LENGTH = 32
_WORD = re.compile(rf"\w{{1,{_MAX_WORD_LENGTH}}}|\S")
_MAX_TOKENS = 8_000
_MAX_WORDS = 50_000
_MAX_TEXTS = 100_000
_MIN_USES = 5


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`tokens[0]` stands for the unknown. A subword that starts a word starts with a space."""

    unit: Unit
    tokens: tuple[str, ...]

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def split(self, text: str, max_length: int) -> list[str]:
        """The first `max_length` tokens; within a word, the longest known part comes first."""
        if self.unit == "characters":
            return list(text[:max_length])
        return list(
            itertools.islice(itertools.chain.from_iterable(map(self._parts, _words(text))), max_length)
        )

    def ids(self, tokens: list[str]) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in tokens]

    def _parts(self, word: str) -> Iterator[str]:
        while word:
            size = next((size for size in range(len(word), 1, -1) if word[:size] in self._ids), 1)
            yield word[:size]
            word = word[size:]


def learn_vocabulary(texts: Sequence[str], unit: Unit | None, max_length: int) -> Vocabulary:
    """With no `unit` given, texts that have next to no spaces, such as DNA, are read by character."""
    texts = [text[: 8 * max_length] for text in texts[:: 1 + len(texts) // _MAX_TEXTS]]
    if unit is None:
        n_spaces = sum(len(text.split()) - 1 for text in texts if text)
        unit = "subwords" if n_spaces > 0.02 * sum(map(len, texts)) else "characters"
    counts: Counter[str] = Counter()
    for text in texts:
        stop_if_cancelled()
        counts.update(text if unit == "characters" else _words(text))
    if unit == "characters":
        return Vocabulary(unit, ("", *(letter for letter, _ in counts.most_common(_MAX_TOKENS))))
    return Vocabulary(unit, ("", *_subwords(dict(counts.most_common(_MAX_WORDS)))))


def _words(text: str) -> Iterator[str]:
    return (" " + match[0].lower() for match in _WORD.finditer(text))


def _subwords(counts: dict[str, int]) -> list[str]:
    """Byte-pair encoding: start from letters, and keep joining the pair of neighbours that is commonest."""
    words = {word: [word[:2], *word[2:]] for word in counts}
    letters: Counter[str] = Counter()
    uses: Counter[tuple[str, str]] = Counter()
    holders: dict[tuple[str, str], set[str]] = defaultdict(set)

    def tally(word: str, sign: int) -> set[tuple[str, str]]:
        for pair in itertools.pairwise(words[word]):
            uses[pair] += sign * counts[word]
            holders[pair].add(word)
        return set(itertools.pairwise(words[word]))

    for word in words:
        tally(word, 1)
        for letter in (*word, word[:2]):
            letters[letter] += counts[word]
    tokens = dict.fromkeys(letter for letter, _ in letters.most_common(_MAX_TOKENS // 2))
    heap = sorted((-count, pair) for pair, count in uses.items())
    while heap and len(tokens) < _MAX_TOKENS and -heap[0][0] >= _MIN_USES:
        stop_if_cancelled()
        count, pair = heapq.heappop(heap)
        if -count != uses[pair]:  # a later entry has its present count
            continue
        tokens["".join(pair)] = None
        changed: set[tuple[str, str]] = set()
        for word in list(holders[pair]):
            changed |= tally(word, -1)
            words[word] = _joined(words[word], pair)
            changed |= tally(word, 1)
        for other in changed:
            heapq.heappush(heap, (-uses[other], other))
    return list(tokens)


def _joined(parts: list[str], pair: tuple[str, str]) -> list[str]:
    joined: list[str] = []
    for part in parts:
        if joined and (joined[-1], part) == pair:
            joined[-1] += part
        else:
            joined.append(part)
    return joined
