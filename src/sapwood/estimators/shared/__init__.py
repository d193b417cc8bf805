"""Base classes that several families of estimators share."""
