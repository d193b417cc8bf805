"""The time column: how it is written, its frequency and its seasons."""
