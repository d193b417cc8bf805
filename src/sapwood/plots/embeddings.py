"""A picture of embeddings."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.document import standalone_svg
from sapwood.runtime.errors import counted, shortened

_COLOURS = (
    *("#3b7dc4", "#ee9435", "#3f9e5b", "#d64f4e", "#9a7bd0"),
    *("#8a5d48", "#e086c0", "#b0a23a", "#35b3b8", "#24324a"),
)
_GREY = "#b4bbc5"
_SIDE = 520
_MAX_POINTS = 5_000


def embeddings_svg(embeddings: np.ndarray, labels: Sequence[str] | None = None, legend: str = "") -> str:
    """A scatter plot of embeddings, or of their first two principal components if they have more dimensions.

    The commonest labels get colours.
    """
    drawn = np.random.default_rng(0).permutation(len(embeddings))[:_MAX_POINTS]
    points, axes = embeddings[drawn] - embeddings.mean(axis=0), "code 0 across, code 1 up"
    if embeddings.shape[1] > 2:
        points = points @ np.linalg.svd(points, full_matrices=False)[2][:2].T
        axes = f"the first two principal components of {embeddings.shape[1]} dimensions"
    if points.shape[1] == 1:
        points, axes = np.column_stack([points, drawn]), "code 0 across, the row's number up"
    x, y = (Axis("", values.min(), values.max(), []) for values in points.T)
    canvas = Canvas(x, y, 20, _SIDE - 20, 20, _SIDE - 20)
    counts = Counter(labels or ())
    colours = dict(
        zip(sorted(label for label, _ in counts.most_common(len(_COLOURS))), _COLOURS, strict=False)
    )
    fills = [colours.get(labels[row], _GREY) if labels else _COLOURS[0] for row in drawn]
    rows = (
        counted(len(embeddings), "row")
        if len(drawn) == len(embeddings)
        else f"{len(drawn):,} of {len(embeddings):,} rows"
    )
    parts = [
        marks.box(8, 8, _SIDE - 16, _SIDE - 16, fill="none", stroke=_GREY),
        canvas.dots(points[:, 0], points[:, 1], 3.5 if len(drawn) < 1000 else 2, fills, fill_opacity=0.7),
        marks.text(8, _SIDE + 8, f"{rows}: {axes}"),
        marks.text(_SIDE + 4, 20, shortened(legend, 24), font_weight="bold"),
    ]
    entries = [*colours.items(), *([("(all others)", _GREY)] if len(counts) > len(colours) else [])]
    for line, (label, colour) in enumerate(entries):
        parts.append(marks.circle(_SIDE + 9, 36 + 18 * line, 5, fill=colour))
        parts.append(marks.text(_SIDE + 20, 40 + 18 * line, shortened(label, 22)))
    return standalone_svg(_SIDE + (180 if labels else 0), _SIDE + 20, "Embeddings of the rows", parts)
