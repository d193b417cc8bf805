"""The tree estimators' methods that export."""


class Exportable:
    """A tree model as SQL or ONNX."""
