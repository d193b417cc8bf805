"""One tree of a model that adds many, ready to draw. A leaf shows what it adds to the raw score."""

from dataclasses import replace

import numpy as np

from sapwood.export.rules import TreeReader
from sapwood.model.encoding_ranks import with_ranked_encodings
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.table.columns import spelled
from sapwood.table.target import Target


def one_tree(model: FittedModel, tree: int) -> TreeReader:
    model = with_ranked_encodings(model)
    own, names = model.ensemble.select(tree, tree + 1), _score_names(model)
    first, width = int(own.trees.output[0]), int(own.trees.width[0])
    trees = own.trees._replace(
        output=own.trees.output * 0, weight=own.trees.weight if own.combine == "sum" else np.ones(1)
    )
    own = replace(own, trees=trees, base=np.zeros(width), link="identity", combine="sum")
    return TreeReader(
        FittedModel(model.schema, tuple(map(Target, names[first : first + width])), TreeScorer(own))
    )


def _score_names(model: FittedModel) -> list[str]:
    if len(model.ensemble.base) == 1:
        return ["score"]
    return [
        f"score of {spelled(label)}"
        for at, target in enumerate(model.targets)
        for label in ([target.name or at] if target.classes is None else target.classes.tolist())
    ]
