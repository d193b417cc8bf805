"""The checkpoint of `train`, which only a run with the same table and options may resume."""

import hashlib
from pathlib import Path

from sapwood import __version__
from sapwood.learn.checkpoint import Checkpoint
from sapwood.runtime.errors import SettingError, counted
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.models import ModelSpec
from sapwood.workflow.tables import InputFile

_WITHOUT_EFFECT = ("n_jobs", "verbose")  # on the model, so a resumed fit may change them


def open_checkpoint(
    path: Path, source: list[Path] | InputFile, model: ModelSpec, *options: object
) -> Checkpoint:
    """`options` are all that decides the model, beside the table and the estimator's arguments."""
    for name, value in model.arguments.items():
        if callable(value) or (name == "callbacks" and value):
            raise SettingError(
                f"{option('checkpoint')} cannot go with a function in {name}, "
                "since a resumed fit could not tell whether the function has changed."
            )
    arguments = sorted(
        (name, repr(own)) for name, own in model.arguments.items() if name not in _WITHOUT_EFFECT
    )
    identity = hashlib.sha256(repr((__version__, model.name, arguments, options)).encode())
    if isinstance(source, InputFile):
        frame = source.source.frame
        identity.update(repr(frame.schema).encode() + frame.hash_rows().to_numpy().tobytes())
    for file in source if isinstance(source, list) else ():
        if not file.is_file():
            raise SettingError(
                f"{option('checkpoint')} needs files that can be read again, but {file} is a pipe."
            )
        with file.open("rb") as content:
            identity.update(hashlib.file_digest(content, "sha256").digest())
    checkpoint = Checkpoint(path, identity.hexdigest())
    if checkpoint.n_trees:
        frontend.get().note(f"Resuming from the {counted(checkpoint.n_trees, 'tree')} in {path}")
    return checkpoint
