"""Real MLflow, with a folder as its store."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlflow.pyfunc import scoring_server
from sklearn.exceptions import NotFittedError

import sapwood
import sapwood.mlflow

X = pd.DataFrame({"size": [1.0, 2.0, np.nan, 4.0] * 5, "shop": ["a", "b", None, "b"] * 5})
Y = ["no", "yes", "no", "no"] * 5


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    folder = tmp_path / "store"
    mlflow.set_tracking_uri(folder.as_uri())
    mlflow.set_registry_uri(folder.as_uri())
    mlflow.set_experiment("test")
    return folder


@pytest.fixture(scope="module")
def model():
    fitted = sapwood.DecisionTreeClassifier().fit(X, Y)
    fitted.metadata["team"] = "risk"
    return fitted


def test_a_logged_model_comes_back_whole_and_without_a_pickle(model, store):
    with mlflow.start_run() as run:
        signature = mlflow.models.infer_signature(X, model.predict(X))
        logged = sapwood.mlflow.log_model(model, registered_model_name="churn", signature=signature)
    for uri in (logged.model_uri, "models:/churn/1", f"runs:/{run.info.run_id}/model"):
        back = sapwood.mlflow.load_model(uri)
        assert back.metadata == {"team": "risk"}
        assert np.array_equal(back.predict_proba(X), model.predict_proba(X))
    assert mlflow.pyfunc.load_model(logged.model_uri).predict(X).tolist() == Y

    [file] = store.rglob("*.sapwood")
    assert sapwood.load(file).predict(X).tolist() == Y
    kept = {path.name for path in file.parents[1].rglob("*") if path.is_file()} - {"registered_model_meta"}
    assert kept == {"model.sapwood", "MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt"}


def test_the_manuals_example_runs(model):
    page = (Path(__file__).parents[1] / "docs" / "mlflow.md").read_text()
    names = {"model": model, "X": X}
    exec(page.split("```py\n")[1].split("```")[0], names)
    assert names["predictions"].tolist() == names["same"].predict(X).tolist() == Y


def test_a_saved_model_can_serve_probabilities(model, tmp_path):
    folder = tmp_path / "saved"
    sapwood.mlflow.save_model(model, folder, pyfunc_predict_fn="predict_proba", extra_pip_requirements=["a"])
    served = mlflow.pyfunc.load_model(str(folder))
    assert np.array_equal(served.predict(X), model.predict_proba(X))
    assert served.get_raw_model().metadata == sapwood.mlflow.load_model(folder).metadata == model.metadata
    *_, own, extra = Path(folder, "requirements.txt").read_text().splitlines()
    assert own.startswith("sapwood @ file:") and extra == "a"


def test_what_cannot_be_stored_or_opened_is_named(model, tmp_path):
    with pytest.raises(sapwood.SettingError, match="no such method"):
        sapwood.mlflow.save_model(model, tmp_path / "a", pyfunc_predict_fn="predict_interval")
    with pytest.raises(sapwood.SettingError, match="not dict"):
        sapwood.mlflow.save_model({}, tmp_path / "a")
    with pytest.raises(NotFittedError):
        sapwood.mlflow.save_model(sapwood.DecisionTreeClassifier(), tmp_path / "a")
    mlflow.pyfunc.save_model(tmp_path / "a", loader_module="other", pip_requirements=[])
    with pytest.raises(sapwood.ForeignModelError, match="did not store it"):
        sapwood.mlflow.load_model(tmp_path / "a")


def test_no_requirement_asks_an_index_for_sapwood(model, tmp_path, monkeypatch):
    sapwood.mlflow.save_model(model, tmp_path / "a", pip_requirements=None, conda_env=None)
    assert (tmp_path / "a" / "requirements.txt").read_text().splitlines()[-1].startswith("sapwood @ file:")
    monkeypatch.setattr(sapwood.mlflow, "distributions", lambda name: [])
    with pytest.raises(sapwood.SettingError, match="give pip_requirements"):
        sapwood.mlflow.save_model(model, tmp_path / "b")


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, dict])
def test_an_example_gives_a_signature_that_keeps_codes_as_text(form, tmp_path):
    rows, y = {"code": ["007", "7", "70"] * 3, "size": [0.5] * 8 + [1.5]}, [1.0, 2.0, 3.0] * 3
    tree = sapwood.DecisionTreeRegressor().fit(rows, y)
    sapwood.mlflow.save_model(tree, tmp_path / "m", input_example=form(rows))
    served = mlflow.pyfunc.load_model(str(tmp_path / "m"))
    sent = pd.DataFrame(rows).to_csv(index=False)
    reply = scoring_server.invocations(sent, "text/csv", served, served.metadata.get_input_schema())
    assert json.loads(reply.response)["predictions"] == y
    assert served.metadata.get_output_schema() is not None


def test_a_signature_takes_the_rows_that_it_was_made_from(tmp_path):
    frame = X.astype({"shop": "category"}).assign(
        visits=pd.array([1, None] * 10),
        seen=pd.date_range("2024-01-01", periods=20, tz="Europe/Oslo"),
    )
    numbers = X[["size"]].to_numpy()
    for name, rows in {"frame": frame, "array": numbers, "lists": numbers.tolist()}.items():
        tree = sapwood.DecisionTreeClassifier().fit(rows, Y)
        sapwood.mlflow.save_model(tree, tmp_path / name, input_example=rows[:2])
        assert mlflow.pyfunc.load_model(str(tmp_path / name)).predict(rows).tolist() == Y
