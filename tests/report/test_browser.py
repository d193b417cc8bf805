"""The report as Chromium lays it out, in light and dark, on a phone and on a desk."""

import html
import itertools
import json
import os
import re
import shutil
import subprocess

import pytest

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
      .filter(own => !own.querySelector(".line[d*=L], .dots[d*=M], circle")).length,
    active: all("script, img, iframe, object, link, a, [onerror], [src], [href]").length,
    fetched: view.performance.getEntriesByType("resource").length,
    title: page.querySelector("h1").textContent,
  };
}
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
};
"""
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --dump-dom"


@pytest.fixture(scope="module")
def measured(pages, tmp_path_factory):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    frames = [
        f'<iframe title="{kind}, {scheme}, {width}" srcdoc="{html.escape(pages[kind])}" '
        f'style="color-scheme: {scheme}; width: {width}px"></iframe>'
        for kind, scheme, width in itertools.product(pages, ("light", "dark"), (360, 1200))
    ]
    page = folder / "frames.html"
    page.write_text(
        f'<meta charset="utf-8"><script>{MEASURE}</script><body>{"".join(frames)}', encoding="utf-8"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}", page.as_uri()]
    dumped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cases = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))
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
        assert (own["active"], own["fetched"]) == (0, 0), own
        assert own["title"] == "Predicting <script>alert(1)</script>"
