"""A file of the boosting rounds finished so far, from which a killed fit resumes to the same model."""

import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sapwood.grow.histogram.layout import NODE
from sapwood.learn.boosting.engine.checkpoint_log import logging_to
from sapwood.learn.boosting.engine.trees import GrownTree
from sapwood.runtime.atomic import replacing
from sapwood.runtime.errors import SettingError

_SHORTEST_GAP = 1.0
_SHARE_OF_TIME = 0.03  # that saving may take, however many trees there are


class Checkpoint:
    """`identity` stands for the rows, the settings and the release; a file with another is refused."""

    def __init__(self, path: Path, identity: str) -> None:
        self._path, self._identity = path, identity
        self._runs = _read(path, identity) if path.exists() else {}
        self._lock, self._next_save, self._is_saved = threading.Lock(), 0.0, True

    @property
    def n_trees(self) -> int:
        return sum(map(len, self._runs.values()))

    @contextmanager
    def recording(self, stage: str) -> Iterator[None]:
        """Keep the rounds of a fit. Fits on different rows need different `stage` names."""
        try:
            with logging_to(_Stage(self, stage)):
                yield
        finally:
            with self._lock:
                self._save()

    def recorded(self, run: str) -> list[GrownTree]:
        with self._lock:
            return list(self._runs.get(run, ()))

    def record(self, run: str, trees: list[GrownTree]) -> None:
        with self._lock:
            self._runs.setdefault(run, []).extend(trees)
            self._is_saved = False
            if time.monotonic() >= self._next_save:
                self._save()

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def _save(self) -> None:
        if self._is_saved:
            return
        start, trees = time.monotonic(), [tree for run in self._runs.values() for tree in run]
        with replacing(self._path) as scratch, scratch.open("wb") as file:
            np.savez(
                file,
                identity=self._identity,
                runs=list(self._runs),
                run_sizes=[len(run) for run in self._runs.values()],
                outputs=[tree.output for tree in trees],
                n_leaves=[len(tree.values) for tree in trees],
                nodes=np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), np.uint8),
                values=np.concatenate([tree.values for tree in trees]),
            )
        now, self._is_saved = time.monotonic(), True
        self._next_save = now + max(_SHORTEST_GAP, (now - start) / _SHARE_OF_TIME)


@dataclass(frozen=True)
class _Stage:
    checkpoint: Checkpoint
    name: str

    def recorded(self, run: str) -> list[GrownTree]:
        return self.checkpoint.recorded(f"{self.name} {run}")

    def record(self, run: str, trees: list[GrownTree]) -> None:
        self.checkpoint.record(f"{self.name} {run}", trees)


def _read(path: Path, identity: str) -> dict[str, list[GrownTree]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            runs = _runs_in(saved) if str(saved["identity"]) == identity else None
    except (zipfile.BadZipFile, ValueError, TypeError, LookupError, EOFError, NotImplementedError):
        raise SettingError(
            f"{path} is damaged or is not a checkpoint; delete it or name another file."
        ) from None
    if runs is None:
        raise SettingError(
            f"The checkpoint {path} was made with other files or settings, or by another release; "
            "delete it to start afresh, or name another file."
        )
    return runs


def _runs_in(saved: "np.lib.npyio.NpzFile") -> dict[str, list[GrownTree]]:
    n_leaves = saved["n_leaves"]
    nodes = np.split(saved["nodes"].view(NODE), np.cumsum(2 * n_leaves - 1)[:-1])
    values = np.split(saved["values"].astype(np.float64), np.cumsum(n_leaves)[:-1])
    trees = [_checked(GrownTree(*own)) for own in zip(saved["outputs"].tolist(), nodes, values, strict=True)]
    ends = np.cumsum(saved["run_sizes"]).tolist()
    return {
        run: trees[start:stop]
        for run, start, stop in zip(saved["runs"].tolist(), [0, *ends], ends, strict=False)
    }


def _checked(tree: GrownTree) -> GrownTree:
    """Kernels check no bounds, so every index that they will follow is checked here."""
    nodes, n_leaves = tree.nodes, len(tree.values)
    splits = np.flatnonzero(nodes["left"])
    if not (
        len(nodes) == 2 * n_leaves - 1
        and np.array_equal(nodes["left"][splits], np.arange(1, len(nodes), 2))
        and (nodes["left"][splits] > splits).all()
        and ((nodes["slot"] >= 0) & (nodes["slot"] < n_leaves)).all()
        and (nodes["feature"][splits] >= 0).all()
        and tree.output >= 0
    ):
        raise ValueError("not a tree")
    return tree
