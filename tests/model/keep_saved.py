"""Keep a small model of each estimator and feature, as this release saves it.

`python -m tests.model.keep_saved [CASE or CLASS ...]` writes `saved/<estimator>-<case>-<release>.sapwood`.
The `.json` beside it holds some rows and what the model answered for them. No pair is ever written again.
"""

import contextlib
import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import sapwood
from sapwood.cli import main

FOLDER = Path(__file__).parent / "saved"
ESTIMATORS = [
    name
    for name in sapwood.__all__
    if name.endswith(("Classifier", "Regressor", "Autoencoder", "Ranker", "Survival"))
]
# The methods whose answers are kept, with their arguments after the rows.
METHODS = {
    "predict": (),
    "predict_proba": (),
    "transform": (),
    "predict_survival": ((0.5, 2, 10),),
    "predict_interval": (0.8,),
    "predict_quantiles": ((0.25, 0.5),),
}

# Arguments that keep a model to a few kilobytes; each estimator takes those that it knows.
SMALL = {"n_estimators": 3, "max_depth": 3, "random_state": 0}

# By the start of an estimator's name: further arguments.
ARGUMENTS = {
    "Autoencoder": {"hidden": (6,), "max_epochs": 5},
    "SequenceTransformer": {"width": 8, "n_heads": 2, "n_estimators": 2, "max_epochs": 3},
    "TableTransformer": {"width": 4, "n_estimators": 2, "max_epochs": 3},
    "DecisionTree": {"ccp_alpha": "cv", "categorical_split": "multiway"},
    "RandomForest": {"n_estimators": 20, "oob_score": True, "oob_importance": True},
    "GradientBoosting": {"min_samples_leaf": 5, "target_statistics": True, "early_stopping": True},
    "Auto": {"time_limit": 0.2},
}


def table_example():
    """Columns of each kind, as JSON can hold them, and a number that depends on all."""
    random, n_rows = np.random.default_rng(0), 120
    size, colour, day = (
        random.normal(size=n_rows).round(2),
        random.integers(4, size=n_rows),
        np.arange(n_rows),
    )
    columns = {
        "size": [None if row % 9 == 0 else value for row, value in enumerate(size.tolist())],
        "colour": [["red", "green", "größe", None][code] for code in colour],
        "day": np.datetime64("2024-01-01") + day,
    }
    rows = {
        name: [value if name != "day" else str(value) for value in own[:12]] for name, own in columns.items()
    }
    return columns, size + 2 * (colour == 1) + 2 * (day % 7 > 4), rows


def sequence_example():
    random = np.random.default_rng(0)
    strands = ["".join(random.choice(list("ACGT"), 12)) for _ in range(120)]
    return strands, np.array([strand.count("A") - 2.5 for strand in strands]), strands[:12]


def small(name, **arguments):
    model = getattr(sapwood, name)()
    model.set_params(**{key: value for key, value in SMALL.items() if key in model.get_params(deep=False)})
    usual = ARGUMENTS.get(name.removesuffix("Classifier").removesuffix("Regressor"), {})
    return model.set_params(**usual | arguments)


def plain(name):
    X, number, rows = sequence_example() if name.startswith("Sequence") else table_example()
    model, grades = small(name), np.digitize(number, [0, 1.5])
    if name.endswith("Ranker"):
        return model.fit(X, grades, query=np.arange(120) // 6), rows
    if name.endswith("Survival"):
        return model.fit(X, np.exp(number), event=np.arange(120) % 4 > 0), rows
    labels = np.array(["low", "middle", "high"])[grades]
    return model.fit(X, labels if name.endswith("Classifier") else number), rows


def with_column(name, values):
    X, number, rows = table_example()
    return X | {name: values}, number, rows | {name: list(values[:12])}


def exposure(name):
    X, number, rows = with_column("years", np.linspace(0.1, 2, 120).round(2).tolist())
    counts = np.random.default_rng(0).poisson(np.exp(number / 2) * X["years"])
    return small(name, loss="poisson").fit(X, counts, exposure="years"), rows


def offset():
    X, number, rows = with_column("prior", np.linspace(-1, 1, 120).round(2).tolist())
    return small("GradientBoostingClassifier").fit(X, number > 1, offset="prior"), rows


def positive_amounts(**arguments):
    X, number, rows = table_example()
    return small("GradientBoostingRegressor", **arguments).fit(X, np.exp(number)), rows


def text(name):
    words = ["schön", "schon", "C++", "great :)", "⭐⭐", "tiếng Việt", "ㅋㅋ", "broken box", "late", "fine"]
    random = np.random.default_rng(0)
    X, number, rows = with_column("note", [" ".join(random.choice(words, 4)) for _ in range(120)])
    number += [3 * ("broken" in note) - 2 * ("schön" in note) for note in X["note"]]
    y = number > 1 if name.endswith("Classifier") else number
    return small(name, text_features=["note"]).fit(X, y), rows


def decided(name):
    X, number, rows = table_example()
    y = np.where(number > 1.5, "churned", "stayed")
    return small(name).fit(X, y).calibrate(X, y).tune_threshold(X, y, gain=5, cost=1), rows


def mostly_ones():
    X, number, rows = table_example()
    model = small("GradientBoostingClassifier").fit(X, (number > -0.5).astype(int))
    model.threshold = 0.25
    return model, rows


def monotone(name, **arguments):
    X, number, rows = table_example()
    return small(name, monotonic_cst={"size": 1}, **arguments).fit(X, number), rows


def trending():
    """Whole amounts that grow with the days, and whose noise depends on the colour."""
    random, days = np.random.default_rng(0), np.arange(600)
    colours = random.choice(["red", "green", "blue"], 600)
    X = {"day": np.datetime64("2022-01-01") + days, "colour": colours}
    y = np.rint(200 + days / 9 + np.where(colours == "red", 30, 2) * random.normal(size=600))
    model = small("GradientBoostingRegressor", n_estimators=12, learning_rate=0.5).fit(X, y, time="day")
    return model, {
        "day": ["2023-01-01", "2023-09-01", "2024-02-01", None],
        "colour": ["red", "blue", "red", "new"],
    }


def generated():
    X, number, rows = with_column("floor", (np.arange(120) % 3).tolist())
    listed = [("colour", "&", "floor"), ("size", "+", "floor", "*", "size")]
    model = small("GradientBoostingRegressor", column_pairs=listed, n_estimators=8)
    return model.fit(X, number * (np.array(X["floor"]) - 1)), rows


def relative():
    X, number, rows = table_example()
    listed = [("size", "- mean by", "colour"), ("size", "/ mean by", "colour")]
    return small("GradientBoostingRegressor", column_pairs=listed, n_estimators=8).fit(X, number), rows


def banded():
    """With weights, few bands, a pair and an exposure."""
    X, number, rows = with_column("years", np.linspace(0.1, 2, 120).round(2).tolist())
    is_raised = (number > 1) == (np.array(X["colour"]) == "red")
    counts = np.random.default_rng(0).poisson(np.exp(2 * is_raised) * X["years"])
    model = small("AdditiveRegressor", loss="poisson", max_bands=3, n_pairs=1)
    return model.fit(X, counts, np.arange(120) % 3 + 1, exposure="years"), rows


def scored():
    X, number, rows = table_example()
    return small("AutoClassifier", effort="low", scoring="roc_auc").fit(X, number > 1), rows


def grouped():
    X, number, rows = table_example()
    return small("BaggingRegressor", n_estimators=8).fit(X, number, groups=np.arange(120) // 4), rows


def encoded_in_bfloat16():
    """It is saved to predict in float32, whose answers are the same on every processor."""
    import transformers

    texts, tokens = (
        ["good film", "bad film", "good", "bad"],
        ["[UNK]", "[CLS]", "[SEP]", "good", "bad", "film"],
    )
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 4}
    config = transformers.BertConfig(vocab_size=8, max_position_embeddings=6, initializer_range=0.3, **sizes)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        transformers.BertModel(config).save_pretrained("bert")
        transformers.BertTokenizer(vocab={own: at for at, own in enumerate(tokens)}).save_pretrained("bert")
        model = sapwood.SequenceTransformerClassifier(pretrained="bert", precision="bfloat16")
        model.fit(texts, [1, 0, 1, 0])
    return model.set_params(precision="float32"), texts


def survival_times():
    X, number, rows = table_example()
    model = small("GradientBoostingSurvival", loss="aft")
    return model.fit(X, np.ceil(np.exp(number)), event=np.arange(120) % 4 > 0), rows


def named_status():
    X, number, rows = table_example()
    table = {**X, "days": np.ceil(np.exp(number)), "status": np.where(np.arange(120) % 4 > 0, 2, 1)}
    model = small("GradientBoostingSurvival")
    return sapwood.train(table, "days", model=model, event="status", event_value=2).model, rows


def with_recipe():
    X, number, rows = table_example()
    table, model = (
        {**X, "spare": number, "y": number > np.median(number)},
        small("GradientBoostingClassifier"),
    )
    return sapwood.train(table, "y", model=model, ignore="spare", threshold="f1", cv=2).model, rows


def continued_with_markers():
    """After a warm start, only the columns hold the markers."""
    size = np.arange(120.0) % 20
    table = {"size": np.where(size < 4, -999, size), "y": np.where(size < 4, 50, size)}
    model = sapwood.GradientBoostingRegressor(n_estimators=3, early_stopping=False, warm_start=True)
    model = sapwood.train(table, "y", model=model, missing=-999).model
    return model.set_params(n_estimators=6).fit(table, table["y"]), {"size": [-999, None, 4, 19]}


def converted(library):
    import catboost
    import lightgbm
    import pandas as pd
    import xgboost
    from sklearn.ensemble import HistGradientBoostingRegressor

    X, number, rows = table_example()
    colours = [colour or "none" for colour in X["colour"]]
    table = pd.DataFrame({"size": np.array(X["size"], float), "colour": pd.Categorical(colours)})
    theirs = {
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, min_data_per_group=5, verbose=-1),
        "xgboost": xgboost.XGBRegressor(n_estimators=3, max_depth=3, enable_categorical=True),
        "catboost": catboost.CatBoostClassifier(
            3, depth=3, cat_features=["colour"], one_hot_max_size=9, verbose=0, allow_writing_files=False
        ),
        "scikit_learn": HistGradientBoostingRegressor(max_iter=3),
    }[library]
    theirs.fit(table, number > 1 if "Classifier" in type(theirs).__name__ else number)
    model = sapwood.convert(theirs, data=table if library == "xgboost" else None)
    return model, {"size": rows["size"], "colour": colours[:12]}


def spelled_file():
    """A model from a file with many spellings, and a file of rows that only those spellings can read."""
    random = np.random.default_rng(0)
    lines = ["price;day;power;lap;share;visits;y"]
    for row in range(150):
        price, day, power, lap, share, visits = random.integers(1, 29, 6).tolist()
        cells = [f"1.{price:02}0,50 €", f"{day:02}/03/2024", f"{50 + 7 * power} bhp"]
        cells += [f"1:00:{lap:02}" if lap > 14 else f"{40 + lap}:10", f"0,{share:02}"]
        cells += ["Withheld" if row % 25 == 0 else "-999" if row % 11 == 0 else str(visits)]
        lines.append(";".join([*cells, str(price + day + power + lap + share + visits)]))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "t.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        forest = sapwood.RandomForestRegressor(5, max_depth=5)
        model = sapwood.train(Path(folder, "t.csv"), "y", model=forest, missing=["-999"]).model
    new = ["1.020,50 €;02/03/2024;64 bhp;42:10;0,03;-999", "1.270 €;11/03/2024;239;54:10;0,27;Withheld"]
    return model, "\n".join([lines[0].removesuffix(";y"), *new]) + "\n"


def forecaster():
    """Two keys, business days with a holiday, a known category and a past number."""
    random, days = np.random.default_rng(0), np.busday_offset("2024-03-01", np.arange(43))
    rows = [
        {"shop": shop, "item": item, "day": str(day), "offer": str(random.choice(["none", "half"]))}
        for shop, item in (("nörd", 1), ("nörd", 2), ("south", 1))
        for day in np.delete(days, 20)
    ]
    past = [row | {"visits": random.normal()} for row in rows if row["day"] < str(days[40])]
    for row in past:
        row["sold"] = random.poisson(5 * row["item"] + 9 * (row["offer"] == "half"))
    model = sapwood.Forecaster(3, gaps="unknown").fit(past, "sold", "day", ["shop", "item"], "offer")
    return model, [row for row in rows if row["day"] >= str(days[40])]


CASES = {
    "series": [forecaster],
    "plain": [functools.partial(plain, name) for name in ESTIMATORS],
    "exposure": [functools.partial(exposure, own) for own in ("GradientBoostingRegressor", "AutoRegressor")],
    "offset": [offset],
    "gamma": [functools.partial(positive_amounts, loss="gamma")],
    "log_target": [functools.partial(positive_amounts, target_transform="log")],
    "text": [
        functools.partial(text, name) for name in ("GradientBoostingClassifier", "RandomForestRegressor")
    ],
    "accented": [functools.partial(text, "GradientBoostingRegressor")],
    "decided": [
        functools.partial(decided, f"{family}Classifier")
        for family in ("GradientBoosting", "RandomForest", "TableTransformer")
    ],
    "mostly_ones": [mostly_ones],
    "monotone": [
        functools.partial(monotone, "GradientBoostingRegressor"),
        functools.partial(monotone, "RandomForestRegressor", keep_targets=True),
    ],
    "trend": [trending],
    "groups": [grouped],
    "generated": [generated],
    "relative": [relative],
    "banded": [banded],
    "scored": [scored],
    "metric": [scored],
    "bfloat16": [encoded_in_bfloat16],
    "aft": [survival_times],
    "spellings": [spelled_file],
    "status": [named_status],
    "recipe": [with_recipe],
    "markers": [continued_with_markers],
} | {
    library: [functools.partial(converted, library)]
    for library in ("lightgbm", "xgboost", "catboost", "scikit_learn")
}


def answer(path, method, rows):
    """What a saved model says of some rows. The method "command" is `sapwood predict` on a file's text."""
    if method == "pos_label_":
        return np.array(sapwood.load(path).pos_label_)
    if method == "forecast":
        return sapwood.load(path).predict(rows, 0.8).select("prediction", "lower", "upper").to_numpy()
    if method != "command":
        return getattr(sapwood.load(path), method)(rows, *METHODS[method])
    with tempfile.TemporaryDirectory() as folder:
        new, out = Path(folder, "new.csv"), Path(folder, "out.csv")
        new.write_text(rows, encoding="utf-8")
        assert main(["predict", str(path), str(new), "--out", str(out)]) == 0
        return np.array(out.read_text(encoding="utf-8-sig").split()[1:], float)


def keep(case, model, rows):
    path = FOLDER / f"{type(model).__name__}-{case}-{sapwood.__version__}.sapwood"
    if path.exists():
        return
    model.save(path)
    methods, answers = [name for name in (*METHODS, "pos_label_") if hasattr(model, name)], {}
    methods = ["forecast"] if isinstance(model, sapwood.Forecaster) else methods
    for method in ["command"] if isinstance(rows, str) else methods:
        with contextlib.suppress(sapwood.SapwoodError):  # not every model has intervals
            answers[method] = answer(path, method, rows).tolist()
    path.with_suffix(".json").write_text(json.dumps({"rows": rows, "answers": answers}) + "\n")


if __name__ == "__main__":
    for wanted in sys.argv[1:] or CASES:
        if wanted in ESTIMATORS:
            keep("plain", *plain(wanted))
        else:
            for make in CASES[wanted]:
                keep(wanted, *make())
