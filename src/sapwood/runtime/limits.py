"""The stated limits. Each is far above real use, and input past one is refused at once."""

MOST_COLUMNS = 1_000_000
MOST_CATEGORIES = 1_000_000
MOST_CLASSES = 1_000
MOST_MODEL_BYTES = 16 * 2**30
