"""SVG plots of attention weights and of embeddings."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.runtime.errors import SettingError, counted, shortened
from sapwood.runtime.svg import LETTER_WIDTH, escaped, svg_document

_COLOURS = (
    *("#3b7dc4", "#ee9435", "#3f9e5b", "#d64f4e", "#9a7bd0"),
    *("#8a5d48", "#e086c0", "#b0a23a", "#35b3b8", "#24324a"),
)
_GREY = "#b4bbc5"
_MAX_TOKENS_DRAWN = 256
_MAX_POINTS = 5_000


@dataclass(frozen=True, eq=False)
class Attention:
    """`weights` is layers x heads x tokens x tokens: how much each row's token reads from each column's."""

    tokens: list[str]
    weights: np.ndarray

    def to_svg(self, layer: int | None = None, head: int | None = None) -> str:
        """A square for each layer, or for one. It shows one head, or by default the mean of the heads."""
        n_layers, n_heads = self.weights.shape[:2]
        for name, value, count in (("layer", layer, n_layers), ("head", head, n_heads)):
            if value is not None and not (isinstance(value, int | np.integer) and -count <= value < count):
                raise SettingError(f"{name} must be None or a whole number below {count}, not {value!r}.")
        layers = range(n_layers) if layer is None else [layer % n_layers]
        names = [shortened(token.strip() or token, 14) for token in self.tokens[:_MAX_TOKENS_DRAWN]]
        cell, margin = 12, 16 + round(LETTER_WIDTH * max(map(len, names)))
        side = margin + max(cell * len(names), 200) + 16
        parts = []
        for place, own in enumerate(layers):
            weights = self.weights[own].mean(axis=0) if head is None else self.weights[own, head]
            title = f"layer {own}, " + ("mean of heads" if head is None else f"head {head % n_heads}")
            left, top = place % 3 * side + margin, place // 3 * (side + 20) + margin + 24
            parts.append(
                f'<g transform="translate({left} {top})">'
                f'<text y="{-margin - 4}" font-weight="bold">{title}</text>'
                f"{_square(names, weights[: len(names), : len(names)], cell)}</g>"
            )
        height = math.ceil(len(layers) / 3) * (side + 20) + 24
        note = "Rows read from columns; darker is more."
        if len(names) < len(self.tokens):
            note += f" The first {len(names)} of {len(self.tokens):,} tokens are drawn."
        parts.append(f'<text x="8" y="{height - 10}">{note}</text>')
        return svg_document(max(min(len(layers), 3) * side, 290), height, "Attention weights", parts)

    def _repr_svg_(self) -> str:
        return self.to_svg()


def _square(names: list[str], weights: np.ndarray, cell: int) -> str:
    shades = np.sqrt(weights / (weights.max() or 1))
    cells = "".join(
        f'<rect x="{column * cell}" y="{row * cell}" width="{cell}" height="{cell}" '
        f'opacity="{shades[row, column]:.2f}"/>'
        for row, column in np.argwhere(shades > 0.04).tolist()
    )
    upright = all(len(name) < 2 for name in names)
    turn, shift = ("translate({} -4)", 3) if upright else ("translate({} -4) rotate(-90)", 10)
    labels = "".join(
        f'<text x="-4" y="{at * cell + 10}" text-anchor="end">{escaped(name)}</text>'
        f'<text transform="{turn.format(at * cell + shift)}">{escaped(name)}</text>'
        for at, name in enumerate(names)
    )
    size = cell * len(names)
    frame = f'<rect width="{size}" height="{size}" fill="none" stroke="{_GREY}"/>'
    return f'<g fill="#17508f" shape-rendering="crispEdges">{cells}</g>{frame}{labels}'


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
    side = 520
    places = 20 + (side - 40) * (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    counts = Counter(labels or ())
    colours = dict(
        zip(sorted(label for label, _ in counts.most_common(len(_COLOURS))), _COLOURS, strict=False)
    )
    radius = 3.5 if len(drawn) < 1000 else 2
    circles = "".join(
        f'<circle cx="{x:.0f}" cy="{side - y:.0f}" r="{radius}" '
        f'fill="{colours.get(labels[row], _GREY) if labels else _COLOURS[0]}"/>'
        for row, (x, y) in zip(drawn.tolist(), places.tolist(), strict=True)
    )
    rows = (
        counted(len(embeddings), "row")
        if len(drawn) == len(embeddings)
        else f"{len(drawn):,} of {len(embeddings):,} rows"
    )
    parts = [
        f'<rect x="8" y="8" width="{side - 16}" height="{side - 16}" fill="none" stroke="{_GREY}"/>',
        f'<g fill-opacity="0.7">{circles}</g><text x="8" y="{side + 8}">{rows}: {axes}</text>',
        f'<text x="{side + 4}" y="20" font-weight="bold">{escaped(shortened(legend, 24))}</text>',
    ]
    entries = [*colours.items(), *([("(all others)", _GREY)] if len(counts) > len(colours) else [])]
    for line, (label, colour) in enumerate(entries):
        parts.append(
            f'<circle cx="{side + 9}" cy="{36 + 18 * line}" r="5" fill="{colour}"/>'
            f'<text x="{side + 20}" y="{40 + 18 * line}">{escaped(shortened(label, 22))}</text>'
        )
    return svg_document(side + (180 if labels else 0), side + 20, "Embeddings of the rows", parts)
