"""The picture that suits each term of an additive model, with its title and caption."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from sapwood.model.additive.term import Term
from sapwood.model.fitted import FittedModel
from sapwood.plots.axes import Axis
from sapwood.plots.document import Plot
from sapwood.plots.inline import Paint, Panel, Series
from sapwood.plots.sheet import sheet_of
from sapwood.plots.terms.curve import curve
from sapwood.plots.terms.frame import HEIGHT, WIDTH, effect_axis
from sapwood.plots.terms.heat_map import heat_map, side_of
from sapwood.plots.terms.levels import height_of, levels
from sapwood.plots.terms.placing import placed
from sapwood.plots.terms.view import TermView, subject_of, view_of
from sapwood.runtime.display import figure

KEY = "Shading is the 95% band, and grey bars count the training rows."
N_AT_A_GLANCE = 30
_MAX_LEVELS, _MAX_LEVELS_ALONE = 30, 100
# Both are multiples of the strongest curve's `bulk`.
_FAR_REACH = 1.6  # a curve that reaches further would flatten all the others, so it gets its own scale
_FULL_COLOUR = 0.15  # a weaker pair is drawn pale, or it would look as strong as any

Drawing = Callable[[Paint], list[str]]


def terms_plot(model: FittedModel, terms: Sequence[Term], output: int | None = None) -> Plot:
    """The most important of these terms, as one picture."""
    shown = foremost(terms, N_AT_A_GLANCE)
    notes = [KEY] if any(len(term.axes) == 1 for term in shown) else []
    if len(shown) < len(terms):
        notes.append(f"The foremost {len(shown)} of {len(terms):,} terms.")
    title = f"Effects on {subject_of(model, output)}"
    return sheet_of(title, " ".join(notes), term_panels(model, shown, output), n_across=3)


def foremost(terms: Sequence[Term], limit: int) -> list[Term]:
    """The most important curves, then pairs, which have a fifth of the places if they need them."""
    ranked = sorted(terms, key=lambda term: -term.importance)
    curves, pairs = ([term for term in ranked if len(term.axes) == count] for count in (1, 2))
    return (curves[: limit - len(pairs[: limit // 5])] + pairs)[:limit]


def term_panels(model: FittedModel, terms: Sequence[Term], output: int | None = None) -> list[Panel]:
    """The curves share a scale, so that a flat one looks flat. `output` chooses one of many classes."""
    views = [view_of(model, term, output) for term in terms]
    reaches = {at: view.reach() for at, view in enumerate(views) if len(view.axes) == 1}
    bulk = max((views[at].bulk() for at in reaches), default=0.0)
    far = {at for at, reach in reaches.items() if np.abs(reach).max(initial=0) > _FAR_REACH * bulk}
    shared = np.concatenate(
        [[0], *(reach.clip(-bulk, bulk) if at in far else reach for at, reach in reaches.items())]
    )
    label, panels = {"exp": "Multiplier", "logistic": "Log-odds"}.get(model.link, "Effect"), []
    for at, (term, view) in enumerate(zip(terms, views, strict=True)):
        if at in reaches:
            level = effect_axis(label, np.append(shared, reaches[at]), multiplies=view.multiplies)
            drawing, notes, height = _of_column(view, level, _MAX_LEVELS if terms[1:] else _MAX_LEVELS_ALONE)
            notes.insert(0, "It has a wider scale." if at in far and len(reaches) > 1 else "")
        else:
            drawing, notes, height = *_of_pair(view, _FULL_COLOUR * bulk), HEIGHT
        caption = " ".join(filter(None, [f"Importance {figure(term.importance, 3)}.", *notes]))
        named = zip(view.classes, view.colours, strict=True) if len(view.colours) > 1 else ()
        legend = [Series(np.empty(0), np.empty(0), colour=colour, name=name) for name, colour in named]
        panels.append(Panel(view.name, caption, drawing, legend, WIDTH, height))
    return panels


def _of_column(view: TermView, level: Axis, max_levels: int) -> tuple[Drawing, list[str], int]:
    [bands] = view.axes
    if not bands.is_list:
        place = placed(bands, view.rows[:-1])
        return functools.partial(curve, view, place, level), [place.note, view.note], HEIGHT
    lines, note = bands.commonest(view.rows, max_levels)
    if note:
        others = np.delete(view.effects, [*lines, *np.flatnonzero(view.rows == 0)], axis=0)
        note += f" The others range from {view.amount(others.min())} to {view.amount(others.max())}."
    if not bands.is_ordered:
        lines = lines[np.argsort(-view.effects[lines, 0], kind="stable")]
    return functools.partial(levels, view, lines, level), [note, view.note], height_of(lines)


def _of_pair(view: TermView, least: float) -> tuple[Drawing, list[str]]:
    """Labels read best down the side, so the longer list goes there."""
    lengths = [len(bands.labels) if bands.is_list else 0 for bands in view.axes]
    view = view.transposed() if lengths[0] > lengths[1] else view
    x, y = side_of(view.axes[0], view.rows.sum(axis=1), 12), side_of(view.axes[1], view.rows.sum(axis=0), 14)
    has_gaps = not view.rows[np.ix_(x.lines, y.lines)].all()
    notes = [view.note, x.note, y.note, "Dots: no training rows." if has_gaps else ""]
    return functools.partial(heat_map, view, x, y, least), notes
