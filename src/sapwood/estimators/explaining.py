"""The estimators' methods that explain and report."""


class Inspectable:
    """What can be learned of any estimator from its predictions."""


class TreeExplainable:
    """What can be learned from an estimator's trees."""
