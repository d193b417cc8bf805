"""Public docstrings are literal numpydoc, match their signatures, and have examples that run."""

import ast
import doctest
import functools
import inspect
import re
from pathlib import Path

import pytest

import sapwood
import sapwood.distributed
from tests.write_docstrings import FILES, rewritten

PUBLIC = {name: getattr(sapwood, name) for name in sapwood.__all__} | {
    f"distributed.{name}": getattr(sapwood.distributed, name) for name in sapwood.distributed.__all__
}
ESTIMATORS = {name: own for name, own in PUBLIC.items() if hasattr(own, "fit")}
FUNCTIONS = {name: own for name, own in PUBLIC.items() if inspect.isfunction(own)} | {
    method.__qualname__: method
    for kind in ESTIMATORS.values()
    for name, method in inspect.getmembers(kind, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("sapwood.")
}


def section(documented, title):
    """Each entry of a numpydoc section: its name, and the text after the colon."""
    found = re.search(
        rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", inspect.getdoc(documented) or "", re.M | re.S
    )
    entries = [line.partition(" : ") for line in (found[1] if found else "").splitlines() if line[:1].strip()]
    return {name.lstrip("*"): kind for names, _, kind in entries for name in names.split(", ")}


def parameter_faults(documented):
    described = section(documented, "Parameters")
    parameters = {
        name: own for name, own in inspect.signature(documented).parameters.items() if name != "self"
    }
    faults = [f"Remove `{name}` from Parameters." for name in described.keys() - parameters.keys()]
    for name, parameter in parameters.items():
        has_default = parameter.default is not parameter.empty
        default = f", default={parameter.default!r}".replace("'", '"') if has_default else ""
        if name not in described:
            faults.append(
                f"Add `{name} : TYPE{default}` to Parameters, with an indented description below it."
            )
        elif (stated := described[name].partition("default=")[2]) and eval(stated) != parameter.default:
            faults.append(f"End the line of `{name}` with `{default}`.")
    return faults


@functools.cache
def classes_with_a_literal_docstring(module):
    nodes = ast.parse(Path(module.__file__).read_text()).body
    return {node.name for node in nodes if isinstance(node, ast.ClassDef) and ast.get_docstring(node)}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_describes_its_parameters_and_attributes(name):
    kind = ESTIMATORS[name]
    faults = parameter_faults(kind)
    if name not in classes_with_a_literal_docstring(inspect.getmodule(kind)):
        faults.append("Write a literal docstring: editors do not show an assigned `__doc__`.")
    fitted = {
        own for own in (*dir(kind), *getattr(kind, "_saved_state", ())) if re.fullmatch(r"[a-z]\w*_", own)
    }
    fitted.discard("model_")  # private
    fitted.discard("oob_prediction_" if name.endswith("Classifier") else "oob_decision_function_")
    for missing in fitted - section(kind, "Attributes").keys():
        faults.append(f"Add `{missing} : TYPE` to Attributes, with an indented description below it.")
    assert not faults, f"In the docstring of {name}:\n" + "\n".join(faults)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_the_parameters_in_docstrings_are_those_of_the_table(file):
    source = file.read_text()
    assert rewritten(source) == source, "run: make docstrings"


def test_rewriting_follows_the_signature_and_undoes_an_edit():
    source = Path(inspect.getfile(sapwood.DecisionTreeRegressor)).read_text()
    edited = source.replace("The maximum depth of a tree.", "Edited by hand.")
    assert edited != source
    assert rewritten(edited) == source
    changed = rewritten(source.replace("ccp_folds: int = 5", "ccp_folds: int = 7"))
    assert changed.count("ccp_folds : int, default=7\n") == 2


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_parameters_and_result(name):
    function = FUNCTIONS[name]
    faults = parameter_faults(function)
    if inspect.signature(function).return_annotation is not None and not section(function, "Returns"):
        faults.append("Add a Returns section: the type, with an indented description below it.")
    assert not faults, f"In the docstring of {name}:\n" + "\n".join(faults)


@pytest.mark.parametrize(
    "name", [*ESTIMATORS, *(name for name, own in FUNCTIONS.items() if ">>>" in (own.__doc__ or ""))]
)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        (ESTIMATORS | FUNCTIONS)[name].__doc__, {}, name, None, None
    )
    assert example.examples, f"Add a short Examples section, in doctest form, to the docstring of {name}."
    output = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=output.append).failed, "".join(output)
