"""The wire schema: every key of the model file, and the Python name behind it. See docs/format.md.

A key never changes once it is released. To add a field, give it a default, which older files get, and
add its key here. To rename a field, keep the key and write `key="new_name"`. To rename a class, rename
its entry: class names are not saved.
"""


def _keys(same: str = "", **renamed: str) -> dict[str, str]:
    """Saved keys to Python names. `same` lists the keys that are also the Python name."""
    return {key: key for key in same.split()} | renamed


SCORER = "scorer"  # not written: the keys of the record in this field stand in its place
_NETWORK = "schema targets shift scale"

RECORDS = {
    "Saved": _keys("estimator arguments state model metadata"),
    # The table
    "Schema": _keys("columns features named numbered underscored dense_only offsets keys"),
    "Offset": _keys("kind column"),
    "Column": _keys(
        "name kind dtype categories origin zone has_missing set_aside text hashed", markers="marker_texts"
    ),
    "TextModel": _keys("terms norms weights outputs labels keywords", tokenizer="tokenizer_name"),
    "Feature": _keys("column operation other table index further signs"),
    "Key": _keys("combinations"),
    "Target": _keys("name classes positive threshold calibration payoff", task="order_task"),  # see store.py
    "TrainingFacts": _keys(
        "source criterion deviance_power balance banding class_weights spellings file_columns "
        "target_dtype weight group query event event_value no_skill score recipe run",
        training_summary="summary",
    ),
    "ColumnFormats": _keys(  # the note "spellings"
        "decimals date_orders date_formats units missing semicolons "
        "minutes_from missing_words fractions version"
    ),
    "FittedModel": _keys(f"schema targets {SCORER} intervals", notes="facts"),
    # Trees
    "TreeScorer": _keys("ensemble"),
    "TreeEnsemble": _keys("nodes trees categories values base link combine"),
    "Nodes": _keys(
        "feature threshold left missing_left set_start set_size value_start weight rows gain continues"
    ),
    "Trees": _keys("root weight output width"),
    "Intervals": _keys("features spread errors is_log encodings floor power trend support"),
    "Trend": _keys("column end drift growth"),
    "Support": _keys("lowest highest is_whole"),
    # Additive models
    "AdditiveScorer": _keys("intercept terms link"),
    "Term": _keys("axes effects spread rows weight"),
    "Axis": _keys("feature edges bands"),
    # Auto
    "_Leaderboard": _keys("standings"),
    "LeaderboardEntry": _keys("name loss weight seconds score metric"),
    "MixedScorer": _keys("shift scale trees transformers weight"),
    # Transformers
    "TransformerConfig": _keys("width n_heads n_blocks hidden norm_first epsilon"),
    "TableScorer": _keys(f"{_NETWORK} members", shape="config"),
    "TableMember": _keys("weights", scales="knots"),
    "Knots": _keys(knots="values", usual="median_position"),
    "SequenceScorer": _keys(
        f"{_NETWORK} max_length members vocabulary patches precision",
        shape="config",
        wordpieces="pretrained_tokenizer",
    ),
    "Vocabulary": _keys("unit tokens"),
    "Patches": _keys("size", centre="mean", spread="std"),
    "PretrainedTokenizer": _keys("definition"),
    # Autoencoders
    "AutoencoderModel": _keys(
        "schema scales weights", notes="facts", design="config", usual="anomaly_scale", container="table_kind"
    ),
    "FeatureScales": _keys(
        centre="mean", spread="std", lowest="minimum", highest="maximum", shares="frequencies"
    ),
    "AutoencoderConfig": _keys("latent_dim hidden sparse", sees_gaps="missing_indicators"),
    "AnomalyScale": _keys("error distance"),
    # Forecasters
    "FittedForecast": _keys("layout schema targets history model backtest", notes="facts"),
    "CellType": _keys("name categories is_ordered"),
    "Frequency": _keys("unit stride slots slack shift is_binned"),
    "History": _keys("levels anchors starts lengths values columns"),
    "KeyColumn": _keys("name dtype are_dates zone"),
    "TableLayout": _keys("target time series known frequency seasons frame_kind gaps repeats blank_for_zero"),
    "TimeColumn": _keys("name are_dates dtype zone on_clock is_text pattern order"),
    "Accuracy": _keys("mase wape bias naive_mase naive_wape naive_bias"),
    "Backtest": _keys(
        "overall by_step by_series levels coverage n_origins n_forecasts shown_origins shown_forecasts"
    ),
    "Spreads": _keys("weights errors n_independent"),
    "ForecastModel": _keys("point points trust spreads newcomers"),
    "Newcomers": _keys("layout trees centre unit quantiles"),
    "PointModel": _keys("layout blend trees after_zeros is_signed"),
    "RowLayout": _keys("horizon window tables leads profile"),
}

# The records in which an unknown key is ignored, as no prediction needs it. Elsewhere it refuses the file.
OPEN_RECORDS = ("TrainingFacts",)

# The estimators' private attributes in `state`. A public attribute is saved under its released name.
STATE = _keys(
    "_gaps _leaf_losses _holds_votes _bags _blocks _kept _rows_digest _leaf_targets _seed _saw_all_rows "
    "_chosen _baseline_hazard"
)
