"""Everything that the commands show. Users' text passes through `inert`, and never through markup."""

import io
import re
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import IO

from rich.cells import cell_len

from sapwood.runtime.display import Table
from sapwood.runtime.progress import compiling, reporting
from sapwood.workflow.frontend import Frontend

_NOTE_WIDTH = 100
# Control characters, and the marks that reorder the text around them.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """The text with anything that a terminal would obey spelled out instead."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(line: str = "") -> None:
    """A line of the result, on stdout."""
    print(inert(line))


def note(line: str) -> None:
    """A line about the work, on stderr."""
    print(inert(line), file=sys.stderr, flush=True)


def show_table(rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns, never wrapped or cut, so that they survive a pipe or a narrow window."""
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print(("  " + "  ".join(padded)).rstrip())


def show_parts(parts: Iterable[str | Table]) -> None:
    """The sentences and tables of a result, each after an empty line."""
    for part in parts:
        say()
        if heading := part.title if isinstance(part, Table) else part:
            say(heading)
        if isinstance(part, Table):
            show_table([part.header, *part.rows])
            for line in textwrap.wrap(part.note, _NOTE_WIDTH):
                say(line)


def exact_output() -> IO[bytes]:
    """Stdout for a result such as CSV or SQL: exact for a pipe or a file, and inert for a terminal."""
    return _Inert() if sys.stdout.isatty() else sys.stdout.buffer


class _Inert(io.BytesIO):
    """Shows whole lines as they are written."""

    def write(self, lines: bytes) -> int:  # type: ignore[override]
        for line in lines.decode().removesuffix("\n").split("\n"):
            say(line)
        return len(lines)


def tolerate_any_text() -> None:
    """Escape what the locale cannot encode, rather than fail after the work is done."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def warning_printer() -> Callable[..., None]:
    """A `warnings.showwarning` that prints each message once, as a plain sentence."""
    shown: set[str] = set()

    def show(message: object, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"Warning: {message}")

    return show


@contextmanager
def progress(title: str, *, in_logs: bool = True) -> Iterator[None]:
    """Show how far the work in the block has come: a bar on a terminal, and one line in a log."""
    if not sys.stderr.isatty():
        if in_logs:
            note(f"{title}...")
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    words, count = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[count]}"))
    columns = (words, BarColumn(), count, TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task, stages = bars.add_task(title, total=None, count=""), [""]

        def update(stage: str, done: int, total: int | None) -> None:
            nonlocal task
            bars.update(kernels, visible=False)
            if stage != stages[-1]:  # a bar that has had a total cannot go back to having none
                stages.append(stage)
                bars.remove_task(task)
                task = bars.add_task(inert(f"{title}: {stage}"), total=total, count="")
            bars.update(task, completed=done, total=total, count=f"{done:,}")

        kernels = bars.add_task(
            "Compiling for this processor, once", total=None, count="", start=False, visible=False
        )

        def show_compiling(done: int, total: int) -> None:
            bars.start_task(kernels)
            bars.update(kernels, completed=done, total=total, count=f"{done} of {total}", visible=True)

        token = compiling.set(show_compiling)
        try:
            with reporting(update):
                yield
        finally:
            compiling.reset(token)


class TerminalFrontend(Frontend):
    """Shows the library's progress on stderr, and spells its options as flags."""

    def step(self, title: str, *, in_logs: bool = True) -> AbstractContextManager[None]:
        return progress(title, in_logs=in_logs)

    def note(self, message: str) -> None:
        note(message)

    def option(self, name: str, value: object = None) -> str:
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            return " ".join(f"{flag} {key}={own}" for key, own in value.items())
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
