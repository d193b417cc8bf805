"""The ways to run a tree model, which all give the same bits."""
