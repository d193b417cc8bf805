"""An earlier Sapwood as a contender. It runs in another process, from the source in SAPWOOD_EARLIER."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

_SERVER = """
import pickle, sys, warnings
warnings.simplefilter("ignore")
import sapwood
state = {"sapwood": sapwood}
while sys.stdin.buffer.peek(1):
    expression, given = pickle.load(sys.stdin.buffer)
    state.update(given)
    pickle.dump(eval(expression, state), sys.stdout.buffer)
    sys.stdout.flush()
"""


class EarlierSapwood:
    """Is given its rows before it is timed, so that `fit` sends nothing."""

    def __init__(self, model: Any, **settings: Any) -> None:
        environment = os.environ | {"PYTHONPATH": os.environ["SAPWOOD_EARLIER"]}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, "-c", _SERVER], env=environment, **pipes)
        self._ask(f"bool(model := sapwood.{type(model).__name__}(**settings))", settings=settings)
        self.predict = lambda X: self._ask("model.predict(rows)", rows=X)
        if hasattr(model, "predict_proba"):
            self.predict_proba = lambda X: self._ask("model.predict_proba(rows)", rows=X)

    def warm_up(self, X: Any, y: Any) -> None:
        one_tree = "{'n_estimators': 1} if hasattr(model, 'n_estimators') else {}"
        self._ask(f"bool(type(model)(**settings | ({one_tree})).fit(X, y))", X=X, y=y)

    def fit(self, X: Any, y: Any) -> None:
        self._ask("bool(model.fit(X, y))")

    def job(self, expression: str, **given: Any) -> Callable[[], Any]:
        """A function that evaluates an expression in `model` and `given` there, with nothing sent back."""
        self._ask(f"[{expression}] and None", **given)
        return lambda: self._ask(f"[{expression}] and None")

    def _ask(self, expression: str, **given: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump((expression, given), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


def earlier_contender(model: Any, **settings: Any) -> dict[str, Any]:
    return {"earlier Sapwood": EarlierSapwood(model, **settings)} if "SAPWOOD_EARLIER" in os.environ else {}


def fitted_earlier(model: Any, X: Any, y: Any, **settings: Any) -> dict[str, EarlierSapwood]:
    contenders = earlier_contender(model, **settings)
    for own in contenders.values():
        own.job("model.fit(X, y)", X=X, y=y)
    return contenders
