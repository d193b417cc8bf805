"""Building an ONNX graph one operation at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from sapwood import __version__
from sapwood.runtime.errors import ExportError

_ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, _ML: 5}, 10

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING


class Graph:
    """Values are known by name. Where an operation takes one, a number or an array makes a constant."""

    def __init__(self, column_names: Iterable[str]) -> None:
        self._taken = set(column_names)
        self._count = 0
        self._model = helper.make_model(
            helper.make_graph([], "sapwood", [], []),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="sapwood",
            producer_version=__version__,
        )
        self._graph = self._model.graph

    def add_input(self, name: str, kind: int) -> None:
        if not name:
            raise ExportError("ONNX cannot hold a column whose name is empty.")
        self._graph.input.append(helper.make_tensor_value_info(encodable(name), kind, ["N"]))

    def add_output(self, name: str, value: str, kind: int, width: int | None = None) -> None:
        name = self._unused(encodable(name))
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, ["N", width] if width else ["N"]))

    def __call__(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(operation, 1, *inputs, **attributes)[0]

    def several(self, operation: str, n_outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [self._fresh(operation) for _ in range(n_outputs)]
        for key, value in attributes.items():
            attributes[key] = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        domain = _ML if operation in ("LabelEncoder", "TreeEnsemble") else None
        self._graph.node.append(helper.make_node(operation, names, outputs, domain=domain, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        name = self._fresh("constant")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def finish(self, metadata: dict[str, str]) -> ModelProto:
        helper.set_model_props(self._model, metadata)
        return self._model

    def _fresh(self, noun: str) -> str:
        self._count += 1
        return self._unused(f"{noun}_{self._count}")

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def encodable(text: str) -> str:
    if text != text.encode(errors="replace").decode():
        raise ExportError(f"ONNX cannot hold the text {text!r}.")
    return text
