"""The stated limits. Each is far above real use, and input past one is refused at once."""

MAX_COLUMNS = 1_000_000
MAX_CATEGORIES = 1_000_000
MAX_CLASSES = 1_000
MAX_HORIZON = 100_000
MAX_SEASON = 20_000  # a week of minutes fits
MAX_SEASONS = 10
MAX_MODEL_BYTES = 16 * 2**30
