"""Which rows are held out to score a model."""

from dataclasses import dataclass

import numpy as np

from sapwood.data.roles import Roles
from sapwood.data.split import N_FOLD_IDS, Holdout, Ordering, holdout_of
from sapwood.runtime.seeds import mix, uniforms

_MIN_ROWS = 10
_SHARE = 0.2
_ENOUGH_ROWS, _MIN_WIDE_ROWS, _ENOUGH_CELLS = 200_000, 20_000, 2**24
# A table is fitted once if this share of it holds so many rows, and so many outside the largest class.
_STEADY_ROWS, _STEADY_UNCOMMON_ROWS, _SPARE_SHARE = 15_000, 1000, 0.04
# With fewer rows in all, or outside the largest class, a fifth gives too rough a score: the standard error
# of an accuracy, or of a recall, passes 0.02 or 0.07. A long table is not fitted six times unasked.
FEW_ROWS, _FEW_UNCOMMON_ROWS, _UNCOMMON_REACH = 2000, 200, 10


@dataclass(frozen=True)
class ScoringSplit:
    """A fifth of the rows; of a long table, only as many as give a steady score.

    `roles` name the columns that it follows, whether the user gave them or `train` found them.
    `uncommon_share` of the rows lie outside the largest class, or have an event or an amount.
    """

    roles: Roles
    n_rows: int
    user_seed: int
    keeps_copies: bool = False
    uncommon_share: float = 0.0

    @property
    def seed(self) -> int:
        """Differs from the model's seed, so that its inner holdout is independent of this one."""
        return mix(self.user_seed, 1)

    @property
    def is_spared(self) -> bool:
        """Whether so few rows are held out that the scored model is kept, with no second fit."""
        return self.ordering == "rows" and self._steady_rows <= _SPARE_SHARE * self.n_rows

    @property
    def is_rough(self) -> bool:
        """Whether a fifth is too few rows for a steady score, so that the default is to cross-validate."""
        has_few_uncommon = 0 < self.uncommon_share * self.n_rows < _FEW_UNCOMMON_ROWS
        return _MIN_ROWS <= self.n_rows < FEW_ROWS * (_UNCOMMON_REACH if has_few_uncommon else 1)

    @property
    def _steady_rows(self) -> int:
        return round(max(_STEADY_ROWS, _STEADY_UNCOMMON_ROWS / max(self.uncommon_share, 1e-12)))

    @property
    def enough_rows(self) -> int:
        if self.is_spared:
            return self._steady_rows
        return min(_ENOUGH_ROWS, max(_MIN_WIDE_ROWS, _ENOUGH_CELLS // len(self.roles.columns)))

    @property
    def holdout(self) -> Holdout:
        if self.n_rows < _MIN_ROWS:
            return Holdout()
        return holdout_of(min(_SHARE, self.enough_rows / self.n_rows))

    def is_scored(self, fold_ids: np.ndarray, first_row: int) -> np.ndarray:
        """The held-out rows; a sample of them where even the smallest holdout is too large."""
        expected = self.n_rows * self.holdout.stop / N_FOLD_IDS
        is_drawn = uniforms(self.seed, first_row, len(fold_ids)) * expected < 2 * self.enough_rows
        return np.asarray(self.holdout.validates(fold_ids) & is_drawn)

    @property
    def ordering(self) -> Ordering:
        return "groups" if self.keeps_copies and self.roles.time is None else self.roles.ordering

    def __str__(self) -> str:
        return self._by_roles() + self._of_copies

    def in_folds(self, count: int) -> str:
        """What a cross-validation's folds follow, in words."""
        roles, gap = self.roles, "" if self.roles.gap is None else ", after a gap"
        if roles.time is not None:
            held = "later rows" if roles.kept_whole is None else f"new groups of {roles.kept_whole!r}"
            return f"{count} folds of {held} by {roles.time!r}, with rolling origins{gap}{self._of_copies}"
        if roles.kept_whole is not None:
            return f"{count} folds of whole groups of {roles.kept_whole!r}{self._of_copies}"
        return f"{count} random folds{self._of_copies}"

    @property
    def _of_copies(self) -> str:
        return ", with copies kept together" if self.keeps_copies else ""

    def _by_roles(self) -> str:
        share = self.holdout.stop / N_FOLD_IDS
        amount = "fifth" if share == _SHARE else f"{share:.1%}"
        roles, gap = self.roles, "" if self.roles.gap is None else ", after a gap"
        if roles.kept_whole is not None and roles.time is not None:
            return f"new groups of {roles.kept_whole!r} in the latest {amount} by {roles.time!r}{gap}"
        if roles.kept_whole is not None:
            return f"whole groups of {roles.kept_whole!r}, drawn at random"
        if roles.time is not None:
            return f"the latest {amount} of the rows by {roles.time!r}{gap}"
        return f"a random {amount} of the rows"
