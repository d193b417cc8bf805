"""Drawing and printing one tree of a model that adds many."""

import os
from dataclasses import replace

import numpy as np

from sapwood.estimators.arguments import whole
from sapwood.export.outline import NodeLabel, node_labels, tree_text
from sapwood.export.rules import TreeReader
from sapwood.export.svg import Svg, tree_svg, written_to
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import SapwoodError
from sapwood.table.columns import spelled
from sapwood.table.target import Target


class DrawsOneTree:
    """A leaf shows what it adds to the raw score."""

    @property
    def _trees(self) -> FittedModel:
        raise NotImplementedError

    def to_svg(
        self, path: str | os.PathLike[str] | None = None, *, tree: int = 0, max_depth: int | None = None
    ) -> Svg:
        """Draw one of the trees. A leaf shows what it adds to the raw score.

        Parameters
        ----------
        path : str, path or None, default=None
            A file to write the drawing to.
        tree : int, default=0
            The tree's number, counted from 0 as in `to_frame`.
        max_depth : int or None, default=None
            The deepest level to draw. None draws all.

        Returns
        -------
        str
            The SVG text, which notebooks display.
        """
        return written_to(path, tree_svg(*self._labelled_tree(tree, max_depth)))

    def to_text(self, *, tree: int = 0, max_depth: int | None = None) -> str:
        """Describe one of the trees as indented text. A leaf shows what it adds to the raw score.

        Parameters
        ----------
        tree : int, default=0
            The tree's number, counted from 0 as in `to_frame`.
        max_depth : int or None, default=None
            The deepest level to show. None shows all.

        Returns
        -------
        str
            A line for each node, indented four spaces further than its parent's.
        """
        return tree_text(self._labelled_tree(tree, max_depth)[1])

    def _labelled_tree(self, tree: int, max_depth: int | None) -> tuple[TreeReader, list[NodeLabel]]:
        model = self._trees
        if not model.ensemble.n_trees:
            raise SapwoodError("The model has no trees: it predicts a constant.")
        tree = whole("tree", tree, 0, model.ensemble.n_trees - 1)
        own, names = model.ensemble.select(tree, tree + 1), _score_names(model)
        first, width = int(own.trees.output[0]), int(own.trees.width[0])
        trees = own.trees._replace(
            output=own.trees.output * 0, weight=own.trees.weight if own.combine == "sum" else np.ones(1)
        )
        own = replace(own, trees=trees, base=np.zeros(width), link="identity", combine="sum")
        reader = TreeReader(FittedModel(model.schema, tuple(map(Target, names[first : first + width])), own))
        return reader, node_labels(
            reader, None if max_depth is None else whole("max_depth", max_depth, 0), None
        )


def _score_names(model: FittedModel) -> list[str]:
    if len(model.ensemble.base) == 1:
        return ["score"]
    return [
        f"score of {spelled(label)}"
        for at, target in enumerate(model.targets)
        for label in ([target.name or at] if target.classes is None else target.classes.tolist())
    ]
