"""What the pictures of terms share: their size, the axis of effects, and the ticks beneath them."""

import math
from collections.abc import Sequence

import numpy as np

from sapwood.plots import marks
from sapwood.plots.axes import Axis, number_axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.inline import Paint
from sapwood.plots.text import widest

WIDTH, HEIGHT = 340, 250
TIMES = "\N{MULTIPLICATION SIGN}"
_GAP = "\N{HORIZONTAL ELLIPSIS}"

Ticks = list[tuple[float, str]]


def room_for(texts: Sequence[str]) -> float:
    """In the widest font that a page may use."""
    return widest(texts, 7.4)


def effect_axis(label: str, values: np.ndarray, *, multiplies: bool) -> Axis:
    """Effects that multiply are placed by their logarithms, so that halving looks as large as doubling."""
    axis = number_axis(label, values, [0])
    if not multiplies:
        return axis
    if (span := axis.high - axis.low) > 1.2:
        base, step = (2.0, math.ceil(span / 5)) if span < 6 else (10.0, math.ceil(span / 12))
        places = math.log(base) * step * np.arange(-6, 7)
    else:
        places = np.log([at for at, _ in number_axis("", np.exp([axis.low, axis.high])).ticks])
    shown = places[(axis.low <= places) & (places <= axis.high)].tolist()
    return axis._replace(ticks=[(at, f"{TIMES}{np.exp(at):.5g}") for at in shown])


def thinned(ticks: Ticks, sizes: Sequence[float]) -> Ticks:
    """Every second tick, or third and so on, so that labels of these sizes on the axis do not touch."""
    places, halves = np.array([at for at, _ in ticks]), np.array(sizes) / 2
    for stride in range(1, len(ticks)):
        kept = slice((len(ticks) - 1) % stride // 2, None, stride)
        if (np.abs(np.diff(places[kept])) >= halves[kept][1:] + halves[kept][:-1]).all():
            return ticks[kept]
    return ticks[:1]


def ticks_below(
    canvas: Canvas, ticks: Ticks, paint: Paint, fixed: Sequence[tuple[float, str]] = ()
) -> list[str]:
    """The `fixed` labels, nudged apart from the right, and as many of the ticks as have room among them."""
    drawn, taken = [], [(WIDTH - 4.0, math.inf), (-math.inf, 0.0)]
    for at, text in sorted(fixed, reverse=True):
        half = room_for([text]) / 2
        middle = min(max(canvas.across(at), half), min(left for left, _ in taken if left > 0) - half)
        drawn.append(canvas.x_tick(middle, text))
        taken.append((middle - half - 6, middle + half + 6))
    free = []
    for at, text in ticks:
        across, half = float(canvas.across(at)), room_for([text]) / 2
        if all(across + half <= left or right <= across - half for left, right in taken):
            free.append((across, text))
    for at, text in thinned(free, [room_for([text]) + 9 for _, text in free]):
        drawn.append(marks.line([(at, canvas.bottom), (at, canvas.bottom + 4)], **paint("axis")))
        drawn.append(canvas.x_tick(at, text))
    return drawn


def clipped_apart(labels: Sequence[str], n_letters: int) -> list[str]:
    """Labels that would look the same once clipped lose the start that they share."""
    short = [clipped(label, n_letters) for label in labels]
    twins = ([label for label, other in zip(labels, short, strict=True) if other == cut] for cut in short)
    return [
        cut if len(alike) == 1 else clipped(_GAP + label[_n_shared(alike) :], n_letters)
        for label, cut, alike in zip(labels, short, twins, strict=True)
    ]


def _n_shared(labels: list[str]) -> int:
    """The length of the start that they share."""
    return next((at for at, letters in enumerate(zip(*labels, strict=False)) if len(set(letters)) > 1), 0)


def clipped(label: str, n_letters: int) -> str:
    """Cut in the middle, since the labels of one column often start alike."""
    # Fewer of wide letters.
    n_letters = round(n_letters * room_for(["x" * len(label)]) / (room_for([label]) or 1)) or 1
    tail = max(n_letters // 3, 1)
    return label if len(label) <= n_letters else f"{label[: n_letters - tail - 1]}{_GAP}{label[-tail:]}"
