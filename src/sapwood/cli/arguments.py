"""Arguments that several commands share."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from sapwood.runtime.errors import SettingError
from sapwood.workflow.clusters import MAX_WORKERS, TIMEOUT, ClusterOptions
from sapwood.workflow.commands.keywords import (
    CellValue,
    ClassLabel,
    ColumnNames,
    FoldCount,
    MetricName,
    OptionalPath,
    Span,
)

Command = Callable[..., None]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))]
SetFlag = Annotated[list[str] | None, Parameter(name="--set")]
Flag = Annotated[bool, Parameter(show_default=False)]

_FLAG_TYPES: dict[Any, Any] = {
    ColumnNames: list[str] | None,
    OptionalPath: Path | None,
    bool: Flag,
    Span: str | None,
    FoldCount: str | None,
    MetricName: str | None,
    CellValue: Annotated[str | None, Parameter(allow_leading_hyphen=True)],
    ClassLabel: Annotated[str | None, Parameter(name="--positive", allow_leading_hyphen=True)],
}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


@Parameter(name="*", group=Group("Reading the file", sort_key=1))
@dataclass(frozen=True)
class FileFlags:
    """How to read a file that leaves something open.

    Parameters
    ----------
    sheet
        The workbook sheet to read, by name.
    no_header
        The first row is data, not column names.
    header_row
        The row that holds the column names, counted from 1.
    separator
        The character between cells, or `tab`.
    decimal
        The decimal mark of numbers such as 1,234.
    date_format
        The spelling of dates such as 01/02/2024, for example `%d/%m/%Y`.
    missing
        A cell that means "no value", in place of NA, ? and the like. Repeat for several.
    encoding
        The encoding of text that is not UTF-8, UTF-16 or Windows-1252, such as `mac_roman`.
    """

    sheet: str | None = None
    no_header: Flag = False
    header_row: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    encoding: str | None = None

    def given(self) -> dict[str, Any]:
        return {
            name: value for name, value in asdict(self).items() if value is not None and value is not False
        }


@Parameter(name="*", group=Group("Using a cluster", sort_key=2))
@dataclass(frozen=True)
class ClusterFlags(ClusterOptions):
    """Where to do the work, if not in this process.

    Parameters
    ----------
    workers
        Start this many worker processes on this machine.
    scheduler
        The address of a running Dask scheduler, such as tcp://host:8786.
    timeout
        The seconds to wait for a scheduler, or while there are no workers, before giving up.
    """

    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=MAX_WORKERS))] = None
    scheduler: str | None = None
    timeout: Annotated[float, Parameter(validator=validators.Number(gt=0))] = TIMEOUT


def flags_from(
    function: Callable[..., Any], groups: Mapping[str, str] | None = None
) -> Callable[[Command], Command]:
    """Give a command's `**keywords` a flag for each keyword of a library function, with its help.

    A parameter that the command declares or describes itself takes precedence. `groups` has headings
    for the help, each with its parameters' names between spaces.
    """

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own["keywords"]
        skipped = {"data", "reading", *(field.name for field in fields(ClusterFlags))}
        derived = {
            name: one.replace(
                kind=one.KEYWORD_ONLY, annotation=_FLAG_TYPES.get(one.annotation, one.annotation)
            )
            for name, one in inspect.signature(function).parameters.items()
            if name not in skipped
        }
        parameters = sorted((derived | own).values(), key=lambda one: one.kind)
        for position, (heading, names) in enumerate((groups or {}).items()):
            grouped = Parameter(group=Group(heading, sort_key=position - len(groups or {})))
            parameters = [
                one.replace(annotation=Annotated[one.annotation, grouped])
                if one.name in names.split()
                else one
                for one in parameters
            ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in parameters}
        command.__doc__ = inspect.getdoc(command) or ""
        for name, text in re.findall(r"^(\w+) : .*((?:\n {4}.+)+)", inspect.getdoc(function) or "", re.M):
            if name in derived and f"\n{name}\n" not in command.__doc__:
                more = " Repeat the flag, or separate names with commas."
                command.__doc__ += f"\n{name}{text}" + more * (derived[name].annotation == list[str] | None)
        return command

    return decorate


def check_share(_: object, share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise ValueError("Give a share between 0 and 1, such as 0.9 for 90%.")


def parse_settings(assignments: Iterable[str] | None) -> dict[str, Any]:
    """`name=value` texts as arguments. A value is a Python literal, or else a word."""
    settings = {}
    for assignment in assignments or ():
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise SettingError(f"--set takes name=value, such as learning_rate=0.05, not {assignment!r}.")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            if text.startswith(("{", "[")):
                raise SettingError(
                    f"--set cannot read {text!r}; put quotes around names, and around the whole, "
                    "as in \"monotonic_cst={'size': 1}\"."
                ) from None
            value = _WORDS.get(text.lower(), text)
        settings[name.replace("-", "_")] = value
    return settings
