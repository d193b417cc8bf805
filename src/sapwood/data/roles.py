"""What a table's columns are for: the features, the target, and per-row inputs such as weights.

A new input is a field of `Roles`. Give `train` a keyword of that name (and `evaluate`, if scoring needs it);
the flags, the reading, the splitting and the call to `fit` follow. If a loss or a metric needs its values,
it is also a field of `Labels`, with a reader in `ROW_INPUTS`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from sapwood.data.gaps import Gap
from sapwood.data.split import Ordering
from sapwood.runtime.errors import DataError


class Role(NamedTuple):
    argument: str  # its field in `Roles`, and its name in an estimator's `fit`
    is_feature: bool = False
    is_categorical: bool = False
    guides_splits: bool = False  # an estimator without inner splits may go without it
    is_in_model: bool = False  # `fit` gets its name, and the model reads it from every table
    if_absent: str | None = None  # what `evaluate` warns of, where its table lacks the column


def _role(keyword: str, **traits: Any) -> Any:
    """`keyword` is its name in `train`, and `traits` are fields of `Role`."""
    return field(default=None, metadata={"keyword": keyword, "traits": traits})


@dataclass(frozen=True)
class Roles:
    """The names of the columns that are read. A role that `is_in_model` is also among the `features`."""

    features: tuple[str, ...]
    target: str
    weight: str | None = _role("weight", if_absent="every row counts the same")
    groups: str | None = _role("group", is_categorical=True, guides_splits=True)
    time: str | None = _role("time", is_feature=True, guides_splits=True)
    offset: str | None = _role("offset", is_feature=True, is_in_model=True)
    exposure: str | None = _role("exposure", is_feature=True, is_in_model=True)
    query: str | None = _role("query", is_categorical=True)
    event: str | None = _role("event", is_categorical=True)
    gap: Gap | None = field(default=None, kw_only=True)

    @classmethod
    def among(
        cls,
        columns: Sequence[str],
        target: str,
        by_role: Mapping[str, str],
        ignore: Collection[str],
        gap: Gap | None,
    ) -> "Roles":
        """The roles in a table with these columns. `by_role` names a column for some keys of `ROLES`."""
        others = [name for role, name in by_role.items() if not ROLES[role].is_feature]
        in_model = {name for role, name in by_role.items() if ROLES[role].is_in_model}
        excluded = {target, *ignore, *others} - in_model
        if not (features := tuple(name for name in columns if name not in excluded)):
            raise DataError(f"The table has no column left from which to predict {target!r}.")
        return cls(features, target, gap=gap).naming(by_role)

    def naming(self, by_role: Mapping[str, str | None]) -> "Roles":
        """With other columns for some keys of `ROLES`."""
        names: dict[str, Any] = {ROLES[role].argument: name for role, name in by_role.items()}
        return replace(self, **names)

    @property
    def by_role(self) -> dict[str, str]:
        """The columns that are named, under the keys of `ROLES`."""
        names = {role: getattr(self, spec.argument) for role, spec in ROLES.items()}
        return {role: name for role, name in names.items() if name is not None}

    @property
    def by_argument(self) -> dict[str, str]:
        return {ROLES[role].argument: name for role, name in self.by_role.items()}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.features, self.target, *self.by_role.values()]))

    @property
    def kept_whole(self) -> str | None:
        """The column of the groups that no split cuts. A time keeps queries whole by itself."""
        return self.query if self.groups is None and self.time is None else self.groups

    @property
    def ordering(self) -> Ordering:
        return "time" if self.time is not None else "rows" if self.kept_whole is None else "groups"

    def without_features(self) -> "Roles":
        return replace(self, features=())


ROLES = {
    own.metadata["keyword"]: Role(own.name, **own.metadata["traits"]) for own in fields(Roles) if own.metadata
}
