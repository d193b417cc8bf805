"""A tree model as an ONNX graph with an input for each of the user's columns."""

from sapwood.export.parts import require_package

require_package("onnx", "Writing ONNX", '".[onnx]" in a clone of Sapwood')
