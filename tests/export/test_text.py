import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from sapwood import ExportError, ExtraTreesClassifier, GradientBoostingRegressor, load
from sapwood.table.tokenizer import TOKENIZERS

WORDS = [
    "Good",
    "BAD",
    "très",
    "TRES",
    "e\u0301te\u0301",
    "ΚΑΛΌΣ",
    "很好",
    "ดี",
    "👍",
    "!",
    "it's",
    "a\\b",
    '"',
    "terms_1",
    "⭐\ufe0f⭐",
    ":-)",
    "C++",
    "ㅋ\u110c\u1169",
]
GAPS = [" ", ", ", "", "\n", "\u00a0", "-"]


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    texts = [
        "".join(w + random.choice(GAPS) for w in random.choice(WORDS, random.integers(9)))
        for _ in range(n_rows)
    ]
    y = np.array([own.count("Good") - own.count("很") + own.count(":-)") + len(own) / 20 for own in texts])
    return pl.DataFrame({"note": [None, *texts[1:]], "size": random.normal(size=n_rows)}), y


@pytest.fixture(scope="module", params=["regression", "classes"])
def model(request):
    X, y = table(400, 0)
    if request.param == "regression":
        return GradientBoostingRegressor(n_estimators=12, min_samples_leaf=2, text_features=["note"]).fit(
            X, y
        )
    return ExtraTreesClassifier(n_estimators=2, text_features=["note"], random_state=0).fit(
        X, y.clip(0, 2).round()
    )


@pytest.mark.parametrize("form", ["duckdb", "postgresql"])
def test_queries_tokenize_and_score_as_python_does(model, agrees):
    codes = [*TOKENIZERS["accented"].folding(), *range(32, 127)]
    codes += [*range(1, 0x2000, 7), *range(0x2000, 0xD800, 211), *range(0xE000, 0x33000, 509)]
    odd = ["".join(map(chr, codes[start : start + 3])) + " good" for start in range(0, len(codes), 3)]
    texts = pl.Series("note", [*table(200, 1)[0]["note"], "", " ", "unknown", "good", *odd])
    agrees(model, pl.DataFrame(texts).with_columns(size=0.0))


@pytest.mark.parametrize("form", ["duckdb", "postgresql"])
def test_a_saved_model_is_exported_with_its_own_tokenizer(form, agrees):
    path = Path(__file__).parents[1] / "model" / "saved" / "RandomForestRegressor-text-0.1.0.sapwood"
    model, rows = load(path), json.loads(path.with_suffix(".json").read_text())["rows"]
    rows = pl.DataFrame(rows).with_columns(pl.col("day").str.to_date())
    assert model.schema_.columns[rows.columns.index("note")].text.tokenizer_name == "unaccented"
    agrees(model, rows)


def test_other_exports_refuse_by_name(model, tmp_path):
    with pytest.raises(ExportError, match=r"SQLite cannot hold the features of free text.*'note'"):
        model.to_sql("rows", dialect="sqlite")
    with pytest.raises(ExportError, match=r"ONNX cannot hold the features of free text.*'note'"):
        model.to_onnx(tmp_path / "model.onnx")
