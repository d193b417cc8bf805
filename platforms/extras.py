"""The main job of Sapwood alone and of each extra, with nothing else installed: `extras.py JOB ...`."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier

import sapwood

RANDOM = np.random.default_rng(0)
X = pl.DataFrame({"size": RANDOM.normal(size=300), "town": RANDOM.choice(["Leeds", "York", "Hull"], 300)})
Y = pl.Series("label", np.where((X["size"] > 0) & (X["town"] != "Hull"), "yes", "no"))
TABLE = X.with_columns(Y)


def command(line: str) -> str:
    arguments = [sys.executable, "-m", "sapwood", *line.split()]
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


def boosting() -> sapwood.GradientBoostingClassifier:
    return sapwood.GradientBoostingClassifier(n_estimators=20, learning_rate=0.3, random_state=0)


def core() -> None:
    TABLE.write_excel("rows.xlsx")
    trained = command("train rows.xlsx --target label --model boosting --report report.html --json")
    assert json.loads(trained)["metrics"]["accuracy"] > 0.9
    command("predict rows.sapwood rows.xlsx --out predictions.csv")
    assert (pl.read_csv("predictions.csv")["prediction"] == Y).mean() > 0.9
    assert "town" in Path("report.html").read_text(encoding="utf-8")
    forest = RandomForestClassifier(3, random_state=0).fit(X.select("size"), Y)
    sapwood.convert(forest, X.select("size")).save("forest.sapwood")
    assert "agrees with the model" in command(
        "export forest.sapwood --to sql --dialect sqlite --check rows.xlsx --out query.sql"
    )


def onnx() -> None:
    model = boosting().fit(X, Y)
    model.to_onnx("model.onnx")
    assert "onnxruntime" not in sys.modules, "only running a graph needs onnxruntime"
    model.save("model.sapwood")
    TABLE.write_csv("rows.csv")
    assert "agrees with the model" in command("export model.sapwood --to onnx --check rows.csv")


def dask() -> None:
    import dask.dataframe as dd
    from distributed import Client

    import sapwood.distributed

    TABLE.write_parquet("rows.parquet")
    with Client(n_workers=1, processes=False, dashboard_address=None) as client:
        model = sapwood.distributed.fit(boosting(), "rows.parquet", target="label", client=client)
        for rows in ("rows.parquet", dd.from_pandas(X.to_pandas(), npartitions=2)):
            assert sapwood.distributed.predict(model, rows).compute().tolist() == model.predict(X).tolist()
    assert model.score(X, Y) > 0.9


def neural() -> None:
    texts = ["The dog barked.", "A puppy ran home", "Shares fell sharply", "The bank raised its rates"]
    model = sapwood.SequenceTransformerClassifier(
        pretrained="sentence-transformers/all-MiniLM-L6-v2", max_length=9
    )
    model.fit(texts, ["pets", "pets", "money", "money"]).save("text.sapwood")
    model = sapwood.load("text.sapwood")
    assert model.predict(["My kitten sleeps", "Investors sold bonds"]).tolist() == ["pets", "money"]
    # A special token in the text stays text, and the closing one survives the cut.
    expected = ["[CLS]", "naive", "[", "sep", "]", "un", "##buck", "##le", "[SEP]"]
    with warnings.catch_warnings(action="ignore", category=sapwood.SapwoodWarning):
        assert model.attention("Naïve [SEP] unbuckle harnesses").tokens == expected
    assert sapwood.Autoencoder(2, max_epochs=2).fit_transform(X).shape == (300, 2)


if __name__ == "__main__":
    for job in sys.argv[1:]:
        {"core": core, "onnx": onnx, "dask": dask, "neural": neural}[job]()
