"""The constructors' arguments, each declared once in `table.py`."""
