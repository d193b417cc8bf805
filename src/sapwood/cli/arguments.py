"""Arguments that several commands share."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter, validators

from sapwood.runtime.errors import SettingError

if TYPE_CHECKING:
    from sapwood.distributed.cluster import Cluster

MOST_WORKERS = 256

Flag = Annotated[bool, Parameter(show_default=False)]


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
    """

    sheet: str | None = None
    no_header: Flag = False
    header_row: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None


@Parameter(name="*", group=Group("Using a cluster", sort_key=2))
@dataclass(frozen=True)
class ClusterFlags:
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

    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=MOST_WORKERS))] = None
    scheduler: str | None = None
    timeout: Annotated[float, Parameter(validator=validators.Number(gt=0))] = 120.0

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise SettingError("Give --workers for a cluster on this machine, or --scheduler, not both.")

    @property
    def is_wanted(self) -> bool:
        return self.workers is not None or self.scheduler is not None

    @contextmanager
    def connect(self) -> Iterator["Cluster | None"]:
        if not self.is_wanted:
            yield None
            return
        from sapwood.distributed.cluster import Cluster, local_client, remote_client

        with (
            local_client(self.workers)
            if self.workers
            else remote_client(self.scheduler or "", self.timeout) as client
        ):
            yield Cluster(client, self.timeout)


def check_destinations(outputs: Mapping[str, Path | None], *inputs: Path) -> None:
    """`check_destination` for the path of each flag, no two of which may be one file."""
    flags: dict[Path, str] = {}
    for flag, out in outputs.items():
        if out is not None:
            check_destination(out, *inputs, flag=flag)
            if (other := flags.setdefault(out.resolve(), flag)) != flag:
                raise SettingError(f"{other} and {flag} both name {out}; give each a file of its own.")


def check_destination(out: Path, *inputs: Path, flag: str = "--out") -> None:
    """Refuse, before any work is done, a file that cannot be written or that is one of the inputs."""
    if out.is_char_device() or out.is_fifo():
        return
    if out.is_dir():
        raise SettingError(f"{flag} names the folder {out}; give the name of a file.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in inputs):
        raise SettingError(f"Writing {out} would replace an input file; choose another {flag}.")
    if flag == "--report" and out.suffix.lower() not in ("", ".html", ".htm"):
        raise SettingError(f"--report writes a web page, so name an .html file, not {out}.")
    folder = out.resolve().parent
    if not folder.is_dir():
        raise SettingError(f"The folder {out.parent} does not exist; create it or choose another {flag}.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SettingError(f"The folder {folder} is not writable; choose another {flag}.")
