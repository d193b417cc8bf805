"""Make docs/images/forecast.svg, from the first two examples of docs/forecasting.md."""

import contextlib
import re
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1]

names = {}
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    for example in re.findall("```python\n(.*?)```", (DOCS / "forecasting.md").read_text(), re.DOTALL)[:2]:
        exec(example, names)
names["model"].plot(names["future"]).save(DOCS / "images" / "forecast.svg")
