"""What a table's columns are for: the features, the target, and per-row inputs such as weights.

A new input is a field of `Roles`. Give `train` a keyword of that name (and `evaluate`, if scoring needs it);
the flags, the reading, the splitting and the call to `fit` follow.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from sapwood.data.gaps import Gap
from sapwood.data.split import Ordering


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

    def __post_init__(self) -> None:
        if self.groups is None and self.time is None:  # splits keep queries whole
            object.__setattr__(self, "groups", self.query)

    @property
    def columns(self) -> list[str]:
        names = [*self.features, self.target, *(getattr(self, role.argument) for role in ROLES.values())]
        return list(dict.fromkeys(name for name in names if name is not None))

    @property
    def ordering(self) -> Ordering:
        return "time" if self.time is not None else "rows" if self.groups is None else "groups"

    def without_features(self) -> "Roles":
        return replace(self, features=())


ROLES = {
    own.metadata["keyword"]: Role(own.name, **own.metadata["traits"]) for own in fields(Roles) if own.metadata
}
