"""A picture of attention weights."""

import math
from dataclasses import dataclass

import numpy as np

from sapwood.plots import marks
from sapwood.plots.document import standalone_svg
from sapwood.plots.text import widest
from sapwood.runtime.errors import SettingError, shortened

_MAX_TOKENS_DRAWN = 256
_CELL = 12
_SHADE, _FRAME = "#17508f", "#b4bbc5"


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
        margin = 16 + round(widest(names))
        side = margin + max(_CELL * len(names), 200) + 16
        drawn = []
        for place, number in enumerate(layers):
            weights = self.weights[number].mean(axis=0) if head is None else self.weights[number, head]
            title = f"layer {number}, " + ("mean of heads" if head is None else f"head {head % n_heads}")
            left, top = place % 3 * side + margin, place // 3 * (side + 20) + margin + 24
            heading = marks.text(0, -margin - 4, title, font_weight="bold")
            drawn.append(
                marks.moved(left, top, [heading, *_square(names, weights[: len(names), : len(names)])])
            )
        height = math.ceil(len(layers) / 3) * (side + 20) + 24
        note = "Rows read from columns; darker is more."
        if len(names) < len(self.tokens):
            note += f" The first {len(names)} of {len(self.tokens):,} tokens are drawn."
        drawn.append(marks.text(8, height - 10, note))
        return standalone_svg(max(min(len(layers), 3) * side, 290), height, "Attention weights", drawn)

    def _repr_svg_(self) -> str:
        return self.to_svg()


def _square(names: list[str], weights: np.ndarray) -> list[str]:
    shades, size = np.sqrt(weights / (weights.max() or 1)), _CELL * len(names)
    cells = (
        marks.box(column * _CELL, row * _CELL, _CELL, _CELL, opacity=shades[row, column])
        for row, column in np.argwhere(shades > 0.04).tolist()
    )
    turn, shift = (0, 3) if all(len(name) < 2 for name in names) else (-90, 10)
    return [
        marks.group(cells, fill=_SHADE, shape_rendering="crispEdges"),
        marks.box(0, 0, size, size, fill="none", stroke=_FRAME),
        *(marks.text(-4, at * _CELL + 10, name, "end") for at, name in enumerate(names)),
        *(marks.text(at * _CELL + shift, -4, name, "start", turn) for at, name in enumerate(names)),
    ]
