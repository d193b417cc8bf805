"""The networks at their default settings, beside simple baselines: `python -m benchmarks.neural [NAME ...]`.

Every fit runs on one thread, and its time is the CPU seconds that it took.
"""

import time
import warnings
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import sapwood
from benchmarks.harness import THREADS, race, real_table, run_chosen, show, split

SETTINGS: dict[str, Any] = {"random_state": 0, "n_jobs": 1}
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


def fitted(model: Any, *rows: Any) -> tuple[Any, str]:
    start = time.process_time()
    model.fit(*rows)
    networks = f", networks: {model.n_estimators_}" if hasattr(model, "n_blocks") else ""
    return model, f"{time.process_time() - start:.1f} s{networks}"


def classify(title: str, rows: Any, baseline: str, other: Any, **settings: Any) -> None:
    X, X_test, y, y_test = rows
    model, cost = fitted(sapwood.SequenceTransformerClassifier(**SETTINGS, **settings), X, y)
    print(f"{title}: accuracy {model.score(X_test, y_test):.2%} ({cost}); {baseline} {other:.2%}", flush=True)


def dna() -> None:
    strands, y = real_table("dna_splice", "class")
    letters = pd.DataFrame(list(map(list, strands.iloc[:, 0]))).astype("category")
    X, X_test, y_train, y_test = split(letters, y)
    trees = lightgbm.LGBMClassifier(verbose=-1, **SETTINGS).fit(X, y_train)
    classify("dna_splice", split(strands.iloc[:, 0], y), "LightGBM", trees.score(X_test, y_test))


def _messages(title: str, **settings: Any) -> None:
    table, y = real_table("sms_spam", "label")
    rows = X, X_test, y, y_test = split(table.iloc[:, 0], y)
    counts = TfidfVectorizer(analyzer="char", ngram_range=(1, 5), sublinear_tf=True)
    accuracy = make_pipeline(counts, LinearSVC(random_state=0)).fit(X, y).score(X_test, y_test)
    classify(title, rows, "character TF-IDF with a linear SVM", accuracy, **settings)


def sms() -> None:
    _messages("sms_spam, from scratch")


def sms_pretrained() -> None:
    _messages("sms_spam, pretrained", pretrained=MINI_LM)


def embedding() -> None:
    """Wall time on two threads, beside `transformers` on batches that are sorted by length."""
    import torch
    import transformers

    from sapwood.neural.precision import has_bfloat16

    table, y = real_table("sms_spam", "label")
    texts = table.iloc[:2000, 0].tolist()
    ours = sapwood.SequenceTransformerClassifier(pretrained=MINI_LM, n_jobs=THREADS).fit(texts[:20], y[:20])
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINI_LM)
    torch.set_num_threads(THREADS)

    @torch.inference_mode()
    def embed(model: Any) -> np.ndarray:
        order, found = np.argsort([len(ids) for ids in tokenizer(texts)["input_ids"]]), []
        for start in range(0, len(texts), 32):
            batch = tokenizer(
                [texts[at] for at in order[start : start + 32]], padding=True, return_tensors="pt"
            )
            mask = batch["attention_mask"][..., None]
            found.append((model(**batch).last_hidden_state.float() * mask).sum(1) / mask.sum(1))
        return torch.cat(found).numpy()[np.argsort(order)]

    runs = {"Sapwood": lambda: ours.transform(texts)}
    for name in ("float32", "bfloat16") if has_bfloat16(torch.device("cpu")) else ("float32",):
        model = transformers.AutoModel.from_pretrained(MINI_LM, dtype=getattr(torch, name))
        runs[f"transformers, {name}"] = lambda model=model: embed(model)
    timed = race(runs, 2)
    exact = timed["transformers, float32"][1]
    notes = {name: f"differs by at most {np.abs(own - exact).max():.1g}" for name, (_, own) in timed.items()}
    show("Embedding 2,000 messages", {name: seconds for name, (seconds, _) in timed.items()}, notes)


def _own_split(name: str) -> tuple[np.ndarray, ...]:
    table, y = real_table(name, "label")
    trains = (table.pop("split") == "train").to_numpy()
    return table.to_numpy()[trains], table.to_numpy()[~trains], y.to_numpy()[trains], y.to_numpy()[~trains]


def ecg() -> None:
    rows = X, X_test, y, y_test = _own_split("ecg5000")
    classify(
        "ecg5000", rows, "random forest", RandomForestClassifier(**SETTINGS).fit(X, y).score(X_test, y_test)
    )


def _table(name: str, target: str, kind: str) -> None:
    X, y = real_table(name, target)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    train, test = next(KFold(4, shuffle=True, random_state=0).split(X))

    def loss(model: Any) -> float:
        if kind == "Regressor":
            return root_mean_squared_error(y[test], model.predict(X.iloc[test]))
        return log_loss(y[test], model.predict_proba(X.iloc[test]))

    model, cost = fitted(getattr(sapwood, f"TableTransformer{kind}")(**SETTINGS), X.iloc[train], y[train])
    trees, own_cost = fitted(
        getattr(lightgbm, f"LGBM{kind}")(verbose=-1, **SETTINGS), X.iloc[train], y[train]
    )
    ours, theirs = loss(model), loss(trees)
    print(
        f"{name}: loss {ours:.5g} ({cost}); LightGBM {theirs:.5g} ({own_cost}); {ours / theirs - 1:+.1%}",
        flush=True,
    )


def adult() -> None:
    _table("adult", "income", "Classifier")


def california() -> None:
    _table("california_housing", "median_house_value", "Regressor")


def spambase() -> None:
    _table("spambase", "type", "Classifier")


def _pixels() -> list[np.ndarray]:
    return [images.astype(np.float32) / 255 for images in _own_split("fashion_mnist")[:2]]


def fashion() -> None:
    X, X_test = _pixels()
    model, cost = fitted(sapwood.Autoencoder(32, **SETTINGS), X)
    ours, theirs = (
        np.mean((own.inverse_transform(own.transform(X_test)) - X_test) ** 2)
        for own in (model, PCA(32).fit(X))
    )
    print(f"fashion_mnist: error {ours:.5f} ({cost}); PCA {theirs:.5f}; {ours / theirs - 1:+.1%}", flush=True)


def fashion_denoising() -> None:
    X, X_test = _pixels()
    model, cost = fitted(sapwood.Autoencoder(32, noise=0.3, **SETTINGS), X)
    noisy = X_test + np.random.default_rng(0).normal(0, 0.3, X_test.shape)
    after, before = (np.mean((own - X_test) ** 2) for own in (model.denoise(noisy), noisy))
    print(
        f"fashion_mnist, denoised: error {after:.5f} ({cost}); noisy {before:.5f}; {after / before - 1:+.1%}",
        flush=True,
    )


def mammography() -> None:
    X, y = real_table("mammography", "class")
    for seed in range(3):
        settings = SETTINGS | {"random_state": seed}
        model, cost = fitted(sapwood.Autoencoder(**settings), X)
        scores = model.anomaly_score(X), -IsolationForest(**settings).fit(X).score_samples(X)
        ours, theirs = (roc_auc_score(y == 1, own) for own in scores)
        print(
            f"mammography, seed {seed}: ROC AUC {ours:.3f} ({cost}); isolation forest {theirs:.3f}",
            flush=True,
        )


def imputing() -> None:
    whole, _ = real_table("adult", "income")
    hidden = whole.notna() & (np.random.default_rng(0).random(whole.shape) < 0.2)
    X = whole.mask(hidden)
    numbers, categories = X.select_dtypes("number").columns, X.select_dtypes(exclude="number").columns
    model, cost = fitted(sapwood.Autoencoder(**SETTINGS), X)
    plain = X.fillna(X[numbers].mean()).fillna(X[categories].mode().iloc[0])
    for name, filled in ((f"autoencoder ({cost})", model.impute(X)), ("mean and mode", plain)):
        errors = ((filled[numbers] - whole[numbers]) / whole[numbers].std()).to_numpy()[hidden[numbers]]
        right = (filled[categories] == whole[categories]).to_numpy()[hidden[categories]]
        rmse = np.sqrt(np.mean(errors**2))
        print(
            f"adult, imputed by {name}: numbers' RMSE {rmse:.3f}, categories {right.mean():.1%}", flush=True
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", sapwood.SapwoodWarning)
    sequences, tables = [dna, sms, sms_pretrained, embedding, ecg], [adult, california, spambase]
    run_chosen([*sequences, *tables, fashion, fashion_denoising, mammography, imputing])
