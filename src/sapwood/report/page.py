"""Render the report as one self-contained HTML page."""

import base64
import functools
import hashlib
import html
import os
import shlex
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any
from xml.etree import ElementTree

import jinja2
from markupsafe import Markup

import sapwood
from sapwood.explain.drift import NO_SUMMARY, drift_lines
from sapwood.plots.document import Plot
from sapwood.report import error_analysis, model_section, quality
from sapwood.report.additive.price import price_of
from sapwood.report.additive.terms import terms_section
from sapwood.report.decision_section import decision_section
from sapwood.report.findings import Findings
from sapwood.report.ordering import order_charts
from sapwood.report.verdict import verdict_of
from sapwood.runtime.atomic import write_file
from sapwood.runtime.display import Display, escape_unprintable
from sapwood.runtime.errors import counted

_MAX_DRIFTED = 20


@dataclass(frozen=True)
class Report:
    """What `report` returns. A notebook shows it, and `save` writes it.

    Attributes
    ----------
    verdict : str
        The first lines of the page, as plain text.
    html : str
        The whole page.
    """

    verdict: str
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to one file, atomically.

        Parameters
        ----------
        path : str or path
            The HTML file to write.
        """
        write_file(path, self.html)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" title="Model report" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
        )


def render(found: Findings) -> Report:
    verdict, steps = verdict_of(found), found.reasons.steps
    decision = decision_section(found)
    script = files("sapwood.report").joinpath("templates", "slider.js").read_text("utf-8")
    template = template_named("report.html")
    page = template.render(
        decision=decision,
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        found=found,
        version=sapwood.__version__,
        verdict=verdict,
        columns=model_section.column_lines(found),
        leaderboard=model_section.leaderboard_lines(found),
        training=model_section.training_chart(found),
        tree=found.small_tree and Markup(found.small_tree.svg),  # tree_svg has escaped its text
        tree_width=found.small_tree and ElementTree.fromstring(found.small_tree.svg).get("width"),
        rules=found.small_tree and model_section.rule_lines(found, found.small_tree),
        terms=terms_section(found) if found.is_additive else None,
        price=price_of(found.provenance.against_boosting, found.model),
        importance=model_section.importance_lines(found),
        effects=model_section.effect_charts(found),
        confusion=quality.confusion_of(found) if found.classes else None,
        quality=order_charts(found)
        if found.labels.task
        else ()
        if decision
        else (quality.class_charts if found.classes else quality.residual_charts)(found),
        segments=error_analysis.worst_segments(found),
        worst_rows=error_analysis.worst_rows(found),
        step_bars=model_section.bars_for(
            [step.amount for step in steps], stacked=found.reasons.start is not None
        ),
        drift_summary=str(found.drift or NO_SUMMARY),
        drifted=found.drift and drift_lines(found.drift, _MAX_DRIFTED, only_drifted=True)[1:],
        commands=_commands(found),
    )
    summary = " ".join([verdict.headline, verdict.comparison, verdict.validation, *verdict.cautions])
    return Report(escape_unprintable(summary), page)


def render_comparison(target: str, file: str | None, verdict: str, display: Display, picture: Plot) -> Report:
    scores, changes = display.parts
    page = template_named("comparison.html").render(
        target=target,
        file=file,
        verdict=verdict,
        headline=display.headline,
        scores=scores,
        changes=changes,
        picture=Markup(picture.svg),  # its text is escaped
        version=sapwood.__version__,
    )
    return Report(escape_unprintable(display.headline), page)


def _commands(found: Findings) -> list[tuple[str, str]]:
    path = found.provenance.model_file or "model.sapwood"
    model = shlex.quote(f"./{path}" if path.startswith("-") else path)
    commands = [
        ("Predict for new rows", f"sapwood predict {model} new.csv --out predictions.csv"),
        (
            "Score it on rows with known answers",
            f"sapwood evaluate {model} labelled.csv --report report.html",
        ),
        ("Explain one prediction", f"sapwood explain {model} new.csv --row 1"),
    ]
    if len(found.classes) == 2:
        commands.insert(
            1, ("Predict with another threshold", f"sapwood predict {model} new.csv --threshold 0.2")
        )
    if found.is_additive:
        commands.append(
            ("Export its bands as a table", f"sapwood export {model} --to table --out bands.xlsx")
        )
    if found.is_trees:
        commands += [
            ("Export it as a query", f"sapwood export {model} --to sql --out model.sql"),
            ("Export it for ONNX Runtime", f"sapwood export {model} --to onnx --out model.onnx"),
        ]
    if found.provenance.model_file is None:
        commands.insert(0, ("Save it, in Python", f'model.save("{path}")'))
    return commands if found.is_savable else [("Predict for new rows, in Python", "model.predict(X)")]


def template_named(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@functools.cache
def _environment() -> jinja2.Environment:
    def visible(value: Any) -> Any:
        return (
            escape_unprintable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        )

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sapwood.report"),
        autoescape=True,
        finalize=visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(zip=zip, counted=counted)
    return environment
