"""What the user says about the columns that are not plain features, and how each is then read."""

from dataclasses import dataclass, field, replace

import polars as pl

from sapwood.data.gaps import Gap
from sapwood.data.roles import ROLES, Roles
from sapwood.runtime.errors import SettingError
from sapwood.workflow.frontend import option
from sapwood.workflow.tables import InputFile
from sapwood.workflow.targets import read_class_labels


@dataclass(frozen=True)
class ColumnOptions:
    """`by_role` names a column for some of the keys of `ROLES`.

    `finds_structure` is whether copies, a date and entities are looked for, to split by. With
    `ignores_if_present`, the table may lack some of `ignore`.
    """

    target: str
    by_role: dict[str, str]
    ignore: list[str]
    categorical: list[str]
    task: str | None
    text: list[str] = field(default_factory=list)
    gap: Gap | None = field(default=None, kw_only=True)
    event_value: str | None = field(default=None, kw_only=True)
    finds_structure: bool = field(default=True, kw_only=True)
    ignores_if_present: bool = field(default=False, kw_only=True)
    # The columns of segments. They do not change the model, so a checkpoint does not record them.
    by: list[str] = field(default_factory=list, kw_only=True, repr=False)

    def as_named_in(self, table: InputFile) -> "ColumnOptions":
        """The same options, with each column as the table spells it."""
        target = table.column_name(self.target)
        ignore = table.column_names(self.ignore, if_present=self.ignores_if_present)
        ignore = [name for name in ignore if not (self.ignores_if_present and name == target)]
        categorical = table.column_names(self.categorical)
        by_role = {role: table.column_name(name) for role, name in self.by_role.items()}
        text = self.text if self.text == ["auto"] else table.column_names(self.text)
        uses = [*by_role.items(), *(("ignore", name) for name in ignore)]
        for keyword, name in [*uses, *(("categorical", name) for name in categorical)]:
            if name in text:
                raise SettingError(
                    f"Column {name!r} cannot be in both {option('text')} and {option(keyword)}."
                )
        for keyword, name in [*uses, *(("text", name) for name in text)]:
            if name == target:
                raise SettingError(f"The target {target!r} cannot also be in {option(keyword)}.")
        task = self.task or ("classification" if target in categorical else None)
        return replace(
            self,
            target=target,
            by_role=by_role,
            ignore=ignore,
            categorical=categorical,
            task=task,
            text=text,
            by=table.column_names(self.by),
        )

    @property
    def read_as_categories(self) -> list[str]:
        """Not a group that is also the time, say: any type tells groups apart, but text has no order."""
        typed = {name for role, name in self.by_role.items() if not ROLES[role].is_categorical}
        return self.categorical + [name for name in self.by_role.values() if name not in typed]

    def needs(self, name: str) -> bool:
        return name not in self.ignore or name in self.by_role.values() or name in self.by

    def read(self, table: InputFile, name: str) -> pl.Series:
        if name in self.read_as_categories:
            return table.as_categories(name)
        if name == self.target and self.task == "classification":
            return read_class_labels(table, name)
        return table.read(name)

    def roles_among(self, columns: list[str]) -> Roles:
        return Roles.among(columns, self.target, self.by_role, self.ignore, self.gap)
