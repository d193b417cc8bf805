"""The picture of a model's scored rows: what happened, against what the model expected."""

import numpy as np

from sapwood.explain.probe import sample_of
from sapwood.metrics.base import weight_shares
from sapwood.metrics.binary import binned_means
from sapwood.metrics.expectations import expectations
from sapwood.metrics.scored import ScoredRows
from sapwood.plots.axes import number_axis
from sapwood.plots.document import Plot
from sapwood.plots.standalone import canvas_for, plot_of

_BLUE, _GREY = "#2f6fba", "#9aa3af"
_MAX_DOTS = 1000
_AXES = {
    "regression": ("Predicted", "Actual"),
    "classification": ("Predicted probability", "Observed frequency"),
    "ranking": ("Score", "Mean relevance"),
    "survival": ("Risk", "Share with the event"),
}


def actual_against_expected(rows: ScoredRows) -> Plot:
    (actual, expected, _), task = expectations(rows), rows.target.task
    is_order = rows.target.order_task is not None
    predicted = rows.outputs[:, 0] if is_order else expected
    x, y = binned_means(predicted, actual, weight_shares(rows.labels))
    shown = sample_of(len(rows), _MAX_DOTS) if task == "regression" else np.arange(0)
    across, up = np.append(x, predicted[shown]), np.append(y, actual[shown])
    if not is_order:
        across = up = np.array([min(across.min(), up.min()), max(across.max(), up.max())])
    x_label, y_label = _AXES[task]
    canvas = canvas_for(number_axis(x_label, across), number_axis(y_label, up))
    drawn = [
        canvas.dots(predicted[shown], actual[shown], 2, fill=_GREY, fill_opacity=0.5),
        "" if is_order else canvas.line(across, up, stroke=_GREY, stroke_dasharray="3 5"),
        canvas.line(x, y, fill="none", stroke=_BLUE, stroke_width=2),
        canvas.dots(x, y, 4, fill=_BLUE),
    ]
    title = f"{y_label} against {x_label.lower()}"
    if rows.target.classes is not None:
        title += f" of {rows.target.pos_label!r}" if rows.target.n_classes == 2 else " of the predicted class"
    note = "Blue dots are means of like predictions." + ("" if is_order else " The dashes are ideal.")
    return plot_of(canvas, title, note, drawn)
