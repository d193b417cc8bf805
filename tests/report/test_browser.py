"""The report as Chromium lays it out, in light and dark, on a phone and on a desk."""

import html
import itertools
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from sklearn import metrics

import sapwood

MEASURE = """
function brightness(colour) {
  const [r, g, b] = colour.match(/[\\d.]+/g).map(part => (part / 255) ** 2.2);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
function measure(frame) {
  const page = frame.contentDocument, view = frame.contentWindow;
  const all = selector => [...page.querySelectorAll(selector)];
  const behind = brightness(view.getComputedStyle(page.body).backgroundColor);
  const inks = all("p, h1, h2, h3, td, th, dt, pre, figcaption").map(own => view.getComputedStyle(own).color);
  return {
    case: frame.title,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    isDark: behind < 0.2,
    contrast: Math.min(...inks.map(brightness).map(ink => Math.max(ink / behind, behind / ink))),
    smallestText: Math.min(...all("svg text").filter(own => own.textContent).map(own => {
      return parseFloat(view.getComputedStyle(own).fontSize) * Math.hypot(own.getCTM().a, own.getCTM().b);
    })),
    charts: all("figure svg").length,
    emptyCharts: all("figure svg")
      .filter(own => !own.querySelector(".line[d*=L], .dots[d*=M], .point[d*=M], .area, circle")).length,
    active: all("script, img, iframe, object, link, a, [onerror], [src], [href]").length,
    fetched: view.performance.getEntriesByType("resource").length,
    title: page.querySelector("h1").textContent,
  };
}
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
};
"""
SLIDE = """
onload = () => {
  const page = document.querySelector("iframe").contentDocument, slider = page.querySelector("[type=range]");
  const each = (selector, read) => [...page.querySelectorAll(selector)].map(read);
  const state = () => ({
    isShown: slider.offsetWidth > 0,
    cells: each(".confusion td", own => own.textContent),
    readings: Object.fromEntries(each("[data-reading]", own => [own.dataset.reading, own.textContent])),
    markers: each(".marker", own => [own.getBBox().x, own.getBBox().y].map(Math.round)),
  });
  const states = [state()];
  for (const threshold of THRESHOLDS) {
    slider.value = threshold;
    slider.dispatchEvent(new Event("input"));
    states.push(state());
  }
  page.querySelector("button").click();
  document.body.textContent = JSON.stringify([...states, state()]);
};
"""
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --dump-dom"


def run_in_chromium(folder, script, frames):
    """The JSON that a script leaves as the body of a page of frames."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    page = folder / "frames.html"
    page.write_text(
        f'<meta charset="utf-8"><script>{script}</script><body>{"".join(frames)}', encoding="utf-8"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}", page.as_uri()]
    dumped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))


@pytest.fixture(scope="module")
def measured(pages, tmp_path_factory):
    frames = [
        f'<iframe title="{kind}, {scheme}, {width}" srcdoc="{html.escape(pages[kind])}" '
        f'style="color-scheme: {scheme}; width: {width}px"></iframe>'
        for kind, scheme, width in itertools.product(pages, ("light", "dark"), (360, 1200))
    ]
    cases = run_in_chromium(tmp_path_factory.mktemp("browser"), MEASURE, frames)
    assert len(cases) == len(frames)
    return cases


def test_nothing_is_wider_than_the_screen(measured):
    assert [own for own in measured if own["overflow"] > 0] == []


def test_follows_the_colour_scheme_and_stays_readable(measured):
    for own in measured:
        assert own["isDark"] == ("dark" in own["case"]), own
        assert own["contrast"] >= 4.5 and own["smallestText"] >= 9, own


def test_every_chart_draws_something(measured):
    assert [own for own in measured if own["charts"] < 7 or own["emptyCharts"]] == []


def test_users_text_stays_text_and_nothing_is_fetched(measured):
    for own in measured:
        assert (own["active"], own["fetched"]) == ("two classes" in own["case"], 0), (
            own
        )  # the slider's script
        assert own["title"] == "Predicting <script>alert(1)</script>"


def test_the_slider_moves_the_confusion_matrix_the_figures_and_the_marks(tmp_path):
    random, thresholds = np.random.default_rng(0), [0, 0.1, 0.2, 0.333, 0.5, 1]
    X = random.normal(size=(1600, 2))
    y = np.where(X[:, 0] + random.normal(size=1600) > 1.5, "churned", "stayed")
    # Ten unpruned trees give probabilities in tenths, which tie with the slider's values.
    model = sapwood.RandomForestClassifier(10, random_state=0).fit(X[:800], y[:800])
    X, y = X[800:], y[800:]
    model.tune_threshold(X, y, gain=90, cost=10)
    frame = f'<iframe width=1000 srcdoc="{html.escape(model.report(X, y).html)}"></iframe>'
    first, *moved, reset = run_in_chromium(tmp_path, SLIDE.replace("THRESHOLDS", str(thresholds)), [frame])
    for threshold, state in zip([model.threshold, *thresholds], [first, *moved], strict=True):
        predicted = np.where(model.predict_proba(X)[:, 0] >= threshold, "churned", "stayed")
        hits, misses, alarms, rest = metrics.confusion_matrix(y, predicted).ravel()
        assert state["isShown"] and state["cells"] == [str(own) for own in (hits, misses, alarms, rest)]
        readings = {key: float(re.sub("[,%]", "", text)) for key, text in state["readings"].items()}
        assert (readings["threshold"], readings["profit"]) == (threshold, 90 * hits - 10 * alarms)
        assert readings["recall"] == pytest.approx(100 * hits / (hits + misses), abs=0.051)
        assert readings["precision"] == pytest.approx(100 * hits / (hits + alarms), abs=0.051)
    assert len(first["markers"]) == 6
    assert all(low != high for low, high in zip(moved[1]["markers"], moved[4]["markers"], strict=True))
    np.testing.assert_allclose(reset.pop("markers"), first.pop("markers"), atol=1)
    assert reset == first
