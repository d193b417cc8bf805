"""Fuzz the model loader past its checksum: `python -m fuzz.model_files -max_total_time=120`.

Each input alters one of the tests' saved tree models. The file must be refused with a ModelFileError, or
else answer without leaving an array's bounds and without any error but Sapwood's own.
"""

import contextlib
import copy
import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import numpy as np

os.environ["NUMBA_BOUNDSCHECK"] = "1"

# Numba cannot compile instrumented code, so only modules without kernels are instrumented.
with atheris.instrument_imports(
    include=[f"sapwood.model.{name}" for name in ("checks", "container", "records")]
):
    import sapwood
    from sapwood.model.file.container import read_document, write_document
    from tests.model.keep_saved import FOLDER

WHOLE = [0, 1, -1, 2, -2, 3, 253, 254, 255, 256, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
FRACTIONS = [0.0, 0.5, -1.0, 1e308, -1e308, 5e-324, np.inf, -np.inf, np.nan]
WORDS = """
    number category date text float integer boolean string datetime duration value month hour target count
    ratio sum median identity logistic softmax exp UTC +01:00 Europe/Oslo DecisionTreeRegressor
"""
VALUES = [*WHOLE, *FRACTIONS, *WORDS.split(), None, True, "", 10**400, [], {}, (), [[]]]
OPTIONAL_FIELDS = ["origin", "zone", "set_aside", "categories", "operation", "other", "link", "combine"]
METHODS = ["predict", "predict_proba", "predict_interval", "predict_quantiles", "apply", "staged_predict"]

SEEDS = [
    (document, json.loads(path.with_suffix(".json").read_text())["rows"])
    for path in sorted(FOLDER.glob("*.sapwood"))
    if "model" in (document := read_document(path))
]


def places(holder):
    """Every (container, key) in a document."""
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


def altered_array(array, draw):
    pick = draw.PickValueInList
    if array.size and draw.ConsumeIntInRange(0, 3):
        own = array.flat[draw.ConsumeIntInRange(0, array.size - 1)]
        value = pick([own, *(FRACTIONS if array.dtype.kind == "f" else WHOLE)])
        array.flat[draw.ConsumeIntInRange(0, array.size - 1)] = np.array(value).astype(array.dtype)
        return array
    flat = array.ravel()
    retyped = np.zeros(len(flat), pick(["?", "i4", "i8", "u8", "f4", "f8", "O"]))
    return pick(
        [
            flat[1:],
            flat[:0],
            flat[::-1],
            flat[None],
            np.tile(flat, 2),
            retyped,
            retyped[:1].sum(keepdims=True),
        ]
    )


def alter(document, draw):
    everywhere = list(places(document))
    arrays = [(holder, key) for holder, key in everywhere if isinstance(holder[key], np.ndarray)]
    action = draw.ConsumeIntInRange(0, 7)
    holder, key = draw.PickValueInList(arrays if action < 4 and arrays else everywhere)
    if action < 4 and arrays:
        holder[key] = altered_array(holder[key], draw)
    elif action == 4:
        del holder[key]
    elif action == 5:
        other, other_key = draw.PickValueInList(everywhere)
        holder[key] = copy.deepcopy(other[other_key])
    else:
        key = draw.PickValueInList(OPTIONAL_FIELDS) if action == 6 and isinstance(holder, dict) else key
        holder[key] = copy.deepcopy(draw.PickValueInList(VALUES))


def use(model, rows):
    many = {name: values * 25 for name, values in rows.items()}  # enough for the sweep
    calls = [(method, rows) for method in METHODS if hasattr(model, method)]
    calls += [("predict", many), ("predict_one", {name: values[1] for name, values in rows.items()})]
    for method, given in calls:
        with contextlib.suppress(sapwood.SapwoodError):
            answer = getattr(model, method)(given)
            if method.startswith("staged"):
                list(answer)
    assert len(model.feature_importances_) == model.n_features_in_


def check(path, data):
    draw = atheris.FuzzedDataProvider(data)
    document, rows = draw.PickValueInList(SEEDS)
    document = copy.deepcopy(document)
    for _ in range(draw.ConsumeIntInRange(1, 3)):
        alter(document, draw)
    write_document(path, document)
    try:
        model = sapwood.load(path)
    except sapwood.ModelFileError:
        return
    use(model, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: check(Path(folder, "model"), data))
        atheris.Fuzz()
