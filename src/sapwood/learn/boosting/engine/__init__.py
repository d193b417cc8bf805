"""One run of boosting: the booster, and the shards that it drives, whether they are threads or workers."""
