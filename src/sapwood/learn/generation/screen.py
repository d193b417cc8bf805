"""Which formulas and keys explain what a pilot's trees leave, on a sample of its own training rows."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from sapwood.data.source import Source
from sapwood.learn.encoders.target import n_statistics
from sapwood.learn.generation.choosing import Candidate, Candidates
from sapwood.learn.generation.gains import NO_COLUMN, SIGNS, Residuals, Scored, score_formulas, score_keys
from sapwood.learn.generation.policy import ScreenPolicy
from sapwood.learn.generation.relatives import telling_means
from sapwood.learn.generation.sample import Pilot, Sample, draw_sample
from sapwood.table.features.keys import row_hashes
from sapwood.table.features.relative import RELATIVES
from sapwood.table.schema import Feature, Schema, formula_feature, key_feature

Formula = tuple[Sequence[int], list[str]]
"""Lines of the sample, and the signs between them."""

MayCombine = Callable[[Iterable[int]], bool]
"""Whether these columns, by their lines in the sample, may be read by one feature."""


def screen(
    source: Source,
    pilot: Pilot,
    policy: ScreenPolicy,
    monotonic: np.ndarray,
    interactions: Sequence[Sequence[int]] = (),
) -> list[Feature]:
    """The formulas and then the keys, each best first."""
    schema, groups = pilot.encoder.schema, list(map(frozenset, interactions))
    gains = schema.by_column(pilot.ensemble.gains(len(schema.features)))
    if not (positions := _strongest_columns(schema, gains, monotonic, 2 * policy.max_columns)):
        return []

    def may_combine(lines: Iterable[int]) -> bool:
        return not groups or any(map({positions[line] for line in lines}.issubset, groups))

    sample, columns = draw_sample(source, pilot, positions, policy), [schema.columns[at] for at in positions]
    n_distinct = [len(np.unique(values)) for values in sample.values]
    amounts = [
        line for line, column in enumerate(columns) if column.kind == "number" and n_distinct[line] > 2
    ]
    groupings = [line for line, column in enumerate(columns) if column.kind == "category"]
    formulas = _formulas(
        sample, amounts[: policy.max_columns], groupings[: policy.max_columns], may_combine, policy
    )

    # A fraction may not come back with the same bits from a float32 or a database, as a key would need.
    repeating = [
        line
        for line, values in enumerate(sample.values)
        if 1 < n_distinct[line] < policy.max_distinct_share * len(values)
        and np.array_equal(values, values.round(), equal_nan=True)
    ][: policy.max_columns]
    n_keys = -(-policy.max_keys // n_statistics(source.targets))
    keys = _clear_keys(sample, repeating, amounts, n_keys, may_combine, policy)
    categories = [line for line in repeating if columns[line].kind == "category"]
    varied = [line for line in categories if n_distinct[line] > policy.many_categories]
    n_further = int(n_keys * sum(gains[positions[line]] for line in varied) / (gains.sum() or 1) + 0.5)
    keys += _keys_of_categories(sample, categories, varied, n_further, may_combine, policy)
    return [
        *(formula_feature([positions[line] for line in lines], signs) for lines, signs in formulas),
        *(key_feature(sorted(positions[line] for line in key)) for key in list(dict.fromkeys(keys))[:n_keys]),
    ]


def _strongest_columns(schema: Schema, gains: np.ndarray, monotonic: np.ndarray, count: int) -> list[int]:
    """Plain numbers and categories, by their gain. A feature of a monotone column would not be monotone."""
    tested = {own.column for own in schema.features if own.operation in ("value", "rank")}
    ranked = (at for at in np.argsort(-gains, kind="stable").tolist() if at in tested and not monotonic[at])
    usable = (
        at for at in ranked if schema.columns[at].is_plain_number or schema.columns[at].kind == "category"
    )
    return list(itertools.islice(usable, count))


def _formulas(
    sample: Sample, lines: list[int], categories: list[int], may_combine: MayCombine, policy: ScreenPolicy
) -> list[Formula]:
    """A candidate is a line, a sign and a line, and perhaps another sign and line.

    Means by category are further lines, after the sample's own.
    """
    if not policy.max_formulas:
        return []
    groupings = filter(may_combine, itertools.product(lines, categories)) if policy.max_means else ()
    means = telling_means(sample, groupings, policy)
    relatives: dict[Candidate, Formula] = {
        (number, SIGNS.index(operation.step.sign), line): ((number, category), [operation.sign])
        for line, (number, category) in enumerate(means, len(sample.values))
        for operation in RELATIVES.values()
    }
    rows = slice(None, None, max(1, round(sample.values.shape[1] / policy.max_formula_rows)))
    with np.errstate(over="ignore"):
        numbers = np.array([own[rows] for own in (*sample.values, *means.values())], np.float32)

    def score(formulas: Sequence[Candidate], residuals: Residuals) -> Scored:
        padded = np.array([(*own, 0, NO_COLUMN, 0, NO_COLUMN)[:5] for own in formulas], np.int64)
        scores, cells = score_formulas(numbers, padded, residuals)
        return Scored(scores - policy.third_column_cost * (padded[:, -1] != NO_COLUMN), cells)

    def extended(formula: Candidate, further: Iterable[int]) -> Iterator[Candidate]:
        for line in further:
            if line not in formula[::2] and may_combine((*formula[::2], line)):
                yield from ((*formula, sign, line) for sign in range(len(SIGNS)))

    def beats_its_number(relative: Candidate) -> bool:
        own, alone = score([relative, relative[:1]], early).scores
        return bool(own > max(alone, 0) + policy.mean_margin)

    found = Candidates(score, early := sample.early.every(rows.step), policy.step)
    pairs = found.add(own for at, line in enumerate(lines) for own in extended((line,), lines[at + 1 :]))
    found.add(filter(beats_its_number, relatives))
    clear_score, min_score = policy.min_formula_scores
    if found.best_score < clear_score:
        return []
    for pair in found.choose(pairs, policy.n_extended, min_score):
        found.add(extended(pair, lines))
    chosen = found.choose(found.scores, policy.max_formulas, min_score)
    return [relatives.get(own, (own[::2], [SIGNS[at] for at in own[1::2]])) for own in chosen]


def _clear_keys(
    sample: Sample,
    lines: list[int],
    amounts: list[int],
    count: int,
    may_combine: MayCombine,
    policy: ScreenPolicy,
) -> list[Candidate]:
    """Those that hold what the trees could not learn. One of the `amounts` may be a key alone."""
    if not (lines and count):
        return []

    def is_allowed(key: Candidate) -> bool:
        return (len(key) > 1 or key[0] in amounts) and may_combine(key)

    found = _scored_keys(sample.values, sample.later, lines, is_allowed, policy)
    clear_score, min_score = policy.min_key_scores
    return found.choose(found.scores, count, min_score) if found.best_score >= clear_score else []


def _keys_of_categories(
    sample: Sample,
    lines: list[int],
    varied: list[int],
    count: int,
    may_combine: MayCombine,
    policy: ScreenPolicy,
) -> list[Candidate]:
    """Those with a column of many categories. Their entries have few rows, so even a like key tells more."""
    if len(lines) < 2 or not count:
        return []

    def is_allowed(key: Candidate) -> bool:
        return len(key) > 1 and not set(key).isdisjoint(varied) and may_combine(key)

    found = _scored_keys(sample.values, sample.early, lines, is_allowed, policy)
    if found.best_score < policy.min_key_scores[0]:
        return []
    return found.choose((key for key, score in found.scores.items() if score > 0), count, -math.inf)


def _scored_keys(
    values: np.ndarray,
    residuals: Residuals,
    lines: list[int],
    is_allowed: Callable[[Candidate], bool],
    policy: ScreenPolicy,
) -> Candidates:
    """Each key is some lines in rising order: all pairs, and the best keys with a further column."""
    hashes = np.zeros(values.shape, np.int64)
    for line in lines:
        own = row_hashes([np.array([line + 0.5]), values[line]])
        hashes[line] = (own ^ own >> np.uint64(32)).view(np.int64)

    def score(keys: Sequence[Candidate], residuals: Residuals) -> Scored:
        padded = np.array([(*key, *[NO_COLUMN] * (len(lines) - len(key))) for key in keys], np.int64)
        return score_keys(hashes, padded, residuals)

    def add(keys: Iterable[Iterable[int]]) -> list[Candidate]:
        return found.add(filter(is_allowed, (tuple(sorted(set(key))) for key in keys)))

    found = Candidates(score, residuals, policy.step)
    latest = add(itertools.combinations_with_replacement(lines, 2))
    for _ in range(2, policy.max_key_columns):
        latest = add(
            (*key, line) for key in found.choose(latest, policy.n_extended, -math.inf) for line in lines
        )
    # Rows that agree in all columns, or in all but one, may be of one entity.
    add([lines, *itertools.combinations(lines, max(len(lines) - 1, 1))])
    return found
