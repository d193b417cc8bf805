"""The HTML report, made from predictions and explanations that are handed to it."""
