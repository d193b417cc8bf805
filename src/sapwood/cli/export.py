"""`sapwood export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, flags_from
from sapwood.workflow.commands import export as library


@flags_from(library.export)
def export(
    model: Path, /, *, out: Path | None = None, reading: FileFlags | None = None, **keywords: Any
) -> None:
    """Write a tree model as SQL or ONNX, an additive one as a table, or one tree as rules, a picture or text.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    out
        The file to write. By default text is printed, and `m.sapwood` gives `m.onnx` in the current folder.
    """
    if out is None and keywords["to"] == "onnx":
        out = Path(f"{model.stem}.onnx")
    content, *remarks = library.export(model, out=out, **keywords, **asdict(reading or FileFlags()))
    for remark in filter(None, remarks):
        (terminal.note if out is None else terminal.say)(remark)
    if out is None:
        terminal.exact_output().write(content)
    else:
        terminal.note(f"Wrote {out}")
