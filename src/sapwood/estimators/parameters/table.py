"""The parameter table: each constructor argument's check, text and peers' names.

Its default stands in the constructor's signature. After a change to either, run `make docstrings`.
"""

import functools
from typing import Any

from sapwood.estimators.families import own_class
from sapwood.estimators.parameters import checks
from sapwood.estimators.parameters.entry import Meaning, Parameter
from sapwood.estimators.parameters.kinds import (
    FEATURE_COUNT,
    FLAG,
    Kind,
    described,
    one_of,
    real,
    row_count,
    whole,
)
from sapwood.grow.exact.grower import Criterion
from sapwood.learn.boosting.params import SHAPES
from sapwood.learn.objectives import CLASSIFICATION_LOSSES, RANKING_LOSSES, REGRESSION_LOSSES, SURVIVAL_LOSSES
from sapwood.runtime.limits import MAX_HORIZON
from sapwood.table.bins import MAX_BINS

CLASS_CRITERIA: dict[str, Criterion] = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}
NUMBER_CRITERIA: dict[str, Criterion] = {
    "squared_error": "squared_error",
    "friedman_mse": "squared_error",
    "absolute_error": "absolute_error",
    "poisson": "poisson",
}

_TREES = "DecisionTree*"
_FORESTS = "RandomForest* ExtraTrees*"
_BOOSTING = "GradientBoosting*"
_NETWORKS = "*Transformer* Autoencoder"

_MAX_MEMBERS = 1_000_000
_SECONDS = real("(0, inf]") | None

PARAMETERS = {
    # The model and its loss
    "estimator": Parameter(
        Meaning(
            described("estimator", "None"),
            "The weak learner. None is a Sapwood tree of depth 1.",
            of="AdaBoostClassifier",
        ),
        Meaning(
            described("estimator", "None"),
            "The weak learner. None is a Sapwood tree of depth 3.",
            of="AdaBoostRegressor",
        ),
        Meaning(
            described("estimator", "None"),
            "The base estimator. None is a fully grown Sapwood tree.",
            of="Bagging*",
        ),
        peers="base_estimator",
    ),
    "n_estimators": Parameter(
        Meaning(
            whole(1),
            "The maximum number of rounds. Boosting stops at a member that is perfect, or no better than "
            "chance.",
            of="AdaBoost*",
        ),
        Meaning(whole(1, _MAX_MEMBERS), "The number of members.", of="Bagging*"),
        Meaning(whole(1, _MAX_MEMBERS), "The number of trees.", of=_FORESTS),
        Meaning(
            whole(1) | "auto",
            "The number of boosting rounds; with early stopping, the maximum.",
            of=_BOOSTING,
        ),
        Meaning(
            whole(1) | "auto",
            'The number of networks averaged, each with its own validation rows. "auto" is 1 to 5, more for '
            "less data.",
            of=_NETWORKS,
        ),
        peers="iterations max_iter n_iter num_boost_round num_iterations num_round num_trees",
    ),
    "learning_rate": Parameter(
        Meaning(real("(0, inf)"), "The factor applied to each member's weight.", of="AdaBoost*"),
        Meaning(real("(0, 1e30)") | "auto", "The peak learning rate of AdamW.", of=_NETWORKS),
        Meaning(real("(0, inf)") | "auto", "The shrinkage factor applied to each tree.", of=_BOOSTING),
        peers="eta learning_rate_init lr shrinkage_rate",
    ),
    "loss": Parameter(
        Meaning(
            one_of("linear", "square", "exponential"),
            "The loss that turns a row's error into its new weight.",
            of="AdaBoost*",
        ),
        Meaning(
            one_of(*REGRESSION_LOSSES),
            '"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie".',
            of="AutoRegressor",
        ),
        Meaning(
            one_of("squared_error", "poisson", "gamma", "tweedie"),
            'Under "poisson", "gamma" and "tweedie" the link is the logarithm, so the terms multiply.',
            of="AdditiveRegressor",
        ),
        Meaning(
            one_of(*CLASSIFICATION_LOSSES) | callable,
            "The exponential loss is AdaBoost's, and needs two classes. A function `f(y, raw_score)` gets "
            "class positions, and returns the gradient and the hessian; their scale does not matter.",
            of="GradientBoostingClassifier",
        ),
        Meaning(
            one_of(*REGRESSION_LOSSES) | callable,
            '"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", or a '
            "function `f(y, raw_score)` that returns the gradient and the hessian, whose scale does not "
            "matter.",
            of="GradientBoostingRegressor",
        ),
        Meaning(
            one_of(*RANKING_LOSSES),
            "A logistic loss on pairs of rows, weighted by the change in NDCG that swapping them would make.",
            of="*Ranker",
        ),
        Meaning(
            one_of(*SURVIVAL_LOSSES),
            "Proportional hazards, where the risk is the log hazard ratio; or log-logistic accelerated "
            "failure time, where it is minus the logarithm of the median time.",
            of="*Survival",
        ),
        peers="loss_function objective",
    ),
    "alpha": Parameter(
        Meaning(
            real("(0, 1)"),
            "The quantile to fit or, for the Huber loss, the fraction of errors that count as small.",
        ),
        peers="quantile quantile_alpha",
    ),
    "power": Parameter(
        Meaning(
            real("(1, 2)"),
            "For the Tweedie loss, the power of the mean that the variance follows, between 1 and 2.",
        ),
        peers="tweedie_variance_power",
    ),
    "aft_scale": Parameter(
        Meaning(
            real("[0.001, 1000]") | "auto",
            'For "aft", the scale of the noise in the log time. "auto" estimates it without the features.',
        ),
        peers="aft_loss_distribution_scale",
    ),
    "target_transform": Parameter(
        Meaning(
            one_of(None, "log"),
            "Fit the logarithm of a positive target. Predictions are then geometric means, near the median.",
        )
    ),
    "effort": Parameter(
        Meaning(
            one_of("low", "normal", "high"),
            'How much time to spend on accuracy. "low" takes under half the usual time. "high" takes up to '
            "ten times as long, on more folds, rounds, features and members, and gives a larger model.",
        )
    ),
    "neural": Parameter(
        Meaning(
            FLAG,
            "Whether the table transformer joins the blend. It needs the `neural` extra. A blend that gives "
            "it weight has no SHAP values and cannot be exported.",
        )
    ),
    # Columns and classes
    "categorical_features": Parameter(
        Meaning(
            described("list of str or int", "boolean mask", "None"),
            "Numeric columns to treat as categorical. Text and category columns are detected.",
        ),
        peers="cat_features categorical_feature enable_categorical",
    ),
    "text_features": Parameter(
        Meaning(
            described("list of str or int", "boolean mask", '"auto"', "None"),
            'Columns of free text whose words are learned from. "auto" takes every column that looks like '
            "prose.",
        )
    ),
    "monotonic_cst": Parameter(
        Meaning(
            described("dict", "list of int", "None"),
            "By column: 1 if the positive class's probability must rise with it, -1 if it must fall, else 0.",
            of="*Classifier",
        ),
        Meaning(
            described("dict", "list of int", "None"),
            "By column: 1 if the prediction must rise with it, -1 if it must fall, else 0.",
            of="*Regressor",
        ),
        Meaning(
            described("dict", "list of int", "None"),
            "By column: 1 if the score must rise with it, -1 if it must fall, else 0.",
            of="*Ranker",
        ),
        Meaning(
            described("dict", "list of int", "None"),
            "By column: 1 if the risk must rise with it, -1 if it must fall, else 0.",
            of="*Survival",
        ),
        peers="monotone_constraints",
    ),
    "n_pairs": Parameter(
        Meaning(
            whole(0) | "auto",
            'The most terms for pairs of columns; 0 gives curves alone. "auto" keeps those that clearly '
            "lower the held-out loss.",
        ),
        peers="interactions",
    ),
    "max_bands": Parameter(
        Meaning(
            whole(2) | None,
            "The most bands for a column, beside those for missing and unseen values. Their edges are round, "
            "and the model is fitted again on them. `banding_` says what that cost.",
        ),
        peers="max_bins",
    ),
    "interaction_cst": Parameter(
        Meaning(
            described("list of lists of columns", '"pairwise"', '"no_interactions"', "None"),
            "Only columns of one group may form a pair. Columns in no group form one more group.",
            of="Additive*",
        ),
        Meaning(
            described("list of lists of columns", '"pairwise"', '"no_interactions"', "None"),
            "Only columns of one group may share a path. Columns in no group form one more group.",
        ),
        peers="interaction_constraints",
    ),
    "target_statistics": Parameter(
        Meaning(
            FLAG | "auto",
            "Whether to add out-of-fold target encodings and frequency encodings of categorical columns.",
        )
    ),
    "column_pairs": Parameter(
        Meaning(
            Kind(("bool", "list"), checks.flag) | "auto",
            "Whether to generate features from the strongest columns: arithmetic on a few numbers, a "
            'number relative to its mean by category, and target-encoded keys. "auto" keeps them if they '
            'lower the validation loss. A list such as `[("debt", "/", "income"), '
            '("price", "/ mean by", "item"), ("shop", "&", "item")]` names them.',
        )
    ),
    "max_bins": Parameter(
        Meaning(
            whole(2, MAX_BINS),
            "The maximum number of bins for a feature, from 2 to 255. Missing values get one more.",
        ),
        peers="border_count max_bin",
    ),
    "max_set_categories": Parameter(
        Meaning(
            whole(0) | None | "auto",
            "A column with more categories than this is split only by its target encoding. None sets no "
            "limit.",
        ),
        peers="max_cat_threshold one_hot_max_size",
    ),
    "class_weight": Parameter(
        Meaning(
            described("dict", "list of dict", '"balanced"', "None"),
            "Weights of the classes, which multiply `sample_weight`.",
            of=_TREES,
        ),
        Meaning(
            described("dict", "list of dict", '"balanced"', '"balanced_subsample"', "None"),
            "Weights of the classes, which multiply `sample_weight`.",
            of=_FORESTS,
        ),
        Meaning(
            described("dict", '"balanced"', "None"), "Weights of the classes, which multiply `sample_weight`."
        ),
        peers="auto_class_weights class_weights is_unbalance scale_pos_weight",
    ),
    "pos_label": Parameter(
        Meaning(
            described("class label", "None"),
            "Of two classes, the one that thresholds, constraints, metrics and explanations refer to. None "
            'takes 1, True or "yes", and of other labels the rarer.',
        )
    ),
    # Growing a tree
    "criterion": Parameter(
        Meaning(one_of(*CLASS_CRITERIA), "The impurity that splits minimise.", of="*Classifier"),
        Meaning(one_of(*NUMBER_CRITERIA), "The impurity that splits minimise.", of="*Regressor"),
    ),
    "splitter": Parameter(
        Meaning(
            one_of("best", "random", "optimal"),
            '"best" and "random" grow greedily, trying every threshold of a feature or one random '
            'threshold. "optimal" searches for the tree of `max_depth` with the least training loss (the '
            "error rate, or the mean squared error) plus `ccp_alpha` for each leaf.",
        )
    ),
    "tree_shape": Parameter(
        Meaning(
            one_of(*SHAPES) | "auto",
            "Leaf-wise growth, oblivious trees (one split a level), or extremely randomised thresholds. "
            '"auto" compares them on validation rows; if `max_leaf_nodes` is given, it is "best_first".',
        ),
        peers="extra_trees grow_policy",
    ),
    "max_depth": Parameter(
        Meaning(
            whole(1) | None | "auto",
            'The maximum depth of a tree. None and "auto" set no limit.',
            of=_BOOSTING,
        ),
        Meaning(whole(1) | None, "The maximum depth of a tree. None sets no limit."),
        peers="depth",
    ),
    "max_leaf_nodes": Parameter(
        Meaning(
            whole(2) | None | "auto",
            "The maximum number of leaves in a tree. None sets no limit.",
            of=_BOOSTING,
        ),
        Meaning(
            whole(2) | None,
            "The maximum number of leaves. With a limit, a tree grows leaf-wise (best split first).",
        ),
        peers="max_leaves num_leaves",
    ),
    "min_samples_split": Parameter(
        Meaning(
            row_count(2),
            "The minimum number of rows in a node that is split; a float is a fraction of all rows.",
        )
    ),
    "min_samples_leaf": Parameter(
        Meaning(
            row_count(1) | "auto",
            "The minimum number of rows in a leaf; a float is a fraction of all rows.",
            of=_BOOSTING,
        ),
        Meaning(row_count(1), "The minimum number of rows in a leaf; a float is a fraction of all rows."),
        peers="min_child_samples min_data min_data_in_leaf",
    ),
    "min_weight_fraction_leaf": Parameter(
        Meaning(real("[0, 0.5]"), "The minimum fraction of the total sample weight in a leaf.")
    ),
    "min_child_weight": Parameter(
        Meaning(
            real("[0, inf)") | "auto",
            'The minimum sum of hessians in a leaf. "auto" is 0.001, or none where the hessian is constant.',
        ),
        peers="min_sum_hessian min_sum_hessian_in_leaf",
    ),
    "min_impurity_decrease": Parameter(
        Meaning(real("[0, inf)"), "The minimum decrease in impurity for a split, averaged over all rows.")
    ),
    "min_split_gain": Parameter(
        Meaning(
            real("[0, inf)"),
            "The gain that a split must exceed: twice the fall in the loss, as XGBoost's `gamma`.",
        ),
        peers="gamma min_gain_to_split min_impurity_decrease min_split_loss",
    ),
    "max_features": Parameter(
        Meaning(
            Kind(("int", "float"), checks.column_draws),
            "The number or fraction of columns sampled for each member.",
            of="Bagging*",
        ),
        Meaning(
            FEATURE_COUNT | "auto",
            "The number or fraction of features sampled at each node. None uses all.",
            of=_BOOSTING,
        ),
        Meaning(FEATURE_COUNT, "The number or fraction of features sampled at each node. None uses all."),
        peers="colsample_bylevel colsample_bynode colsample_bytree feature_fraction "
        "feature_fraction_bynode rsm",
    ),
    "categorical_split": Parameter(
        Meaning(
            one_of("subset", "multiway"),
            "Whether a categorical split makes two sets of categories, or one branch for each category.",
        )
    ),
    "l1_regularization": Parameter(
        Meaning(
            real("[0, inf)"), "The L1 penalty on leaf values: taken off the size of each leaf's gradient."
        ),
        peers="lambda_l1 reg_alpha",
    ),
    "l2_regularization": Parameter(
        Meaning(
            real("[0, inf)") | "auto",
            "The L2 penalty on leaf values: added to each leaf's hessian, in units of the median row weight.",
        ),
        peers="l2_leaf_reg lambda lambda_l2 reg_lambda",
    ),
    "ccp_alpha": Parameter(
        Meaning(
            Kind(("float", '"cv"'), checks.cost_or_cv),
            'The cost of a leaf in cost-complexity pruning. "cv" chooses it by cross-validation.',
            of=_TREES,
        ),
        Meaning(
            real("[0, inf)"), "The cost of a leaf in the cost-complexity pruning of each tree.", of=_FORESTS
        ),
    ),
    "ccp_folds": Parameter(Meaning(whole(2, 100), 'The number of folds for `ccp_alpha="cv"`.')),
    "ccp_rule": Parameter(
        Meaning(
            one_of("min", "1se"),
            'Which tree "cv" picks: that of the lowest loss, or the smallest within one standard error of '
            "it.",
        )
    ),
    # Samples and averages
    "subsample": Parameter(
        Meaning(real("(0, 1]") | "auto", "The fraction of rows sampled for each round."),
        peers="bagging_fraction bagging_freq subsample_freq",
    ),
    "subsample_method": Parameter(
        Meaning(
            one_of("uniform", "gradient") | "auto",
            '"gradient" prefers rows with large gradients, and reweights them. "auto" uses it on tables of '
            "500,000 rows or more, with early stopping and no given `subsample`.",
        ),
        peers="bootstrap_type data_sample_strategy sampling_method",
    ),
    "max_samples": Parameter(
        Meaning(
            Kind(("int", "float"), checks.row_draws) | None,
            "The number or fraction of rows sampled for each member. None samples as many as there are.",
        )
    ),
    "bootstrap": Parameter(Meaning(FLAG, "Whether rows are sampled with replacement.")),
    "bootstrap_features": Parameter(Meaning(FLAG, "Whether columns are sampled with replacement.")),
    "oob_score": Parameter(
        Meaning(
            FLAG | callable,
            "Whether to compute `oob_score_`: the accuracy of out-of-bag predictions, or `oob_score(y, "
            "predicted)`.",
            of="*Classifier",
        ),
        Meaning(
            FLAG | callable,
            "Whether to compute `oob_score_`: the R2 of out-of-bag predictions, or `oob_score(y, "
            "predicted)`.",
            of="*Regressor",
        ),
    ),
    "oob_importance": Parameter(Meaning(FLAG, "Whether to compute `oob_importances_`.")),
    "voting": Parameter(
        Meaning(
            one_of("soft", "hard"), "Whether to average the members' probabilities, or count their votes."
        )
    ),
    "keep_targets": Parameter(
        Meaning(FLAG, "Whether leaves keep their training targets, which `predict_quantiles` needs.")
    ),
    # Networks
    "width": Parameter(
        Meaning(whole(1), "The embedding size of a token; a multiple of `n_heads`.", of="Sequence*"),
        Meaning(whole(1), "The embedding size of a column's token; a multiple of `n_heads`.", of="Table*"),
    ),
    "n_heads": Parameter(Meaning(whole(1), "The number of attention heads.")),
    "n_blocks": Parameter(Meaning(whole(1), "The number of transformer blocks.")),
    "dropout": Parameter(Meaning(real("[0, 1)"), "The dropout rate.")),
    "max_epochs": Parameter(
        Meaning(
            whole(1, 10**9) | "auto",
            'The maximum number of epochs, which the learning rate schedule spans. "auto" follows the '
            "data's size.",
        ),
        peers="epochs max_iter",
    ),
    "batch_size": Parameter(Meaning(whole(1, 10**9) | "auto", "The number of rows in a mini-batch.")),
    "weight_decay": Parameter(Meaning(real("[0, 1e30)") | "auto", "The weight decay of AdamW.")),
    "pretrained": Parameter(
        Meaning(
            described("str", "path", "None"),
            "A BERT, RoBERTa or DistilBERT text encoder: its name on the Hugging Face hub, or its folder. "
            "It brings its own tokenizer and size, and is one network. The saved model holds all of it.",
        )
    ),
    "fine_tune": Parameter(
        Meaning(
            FLAG,
            "Whether the pretrained encoder is trained too. Otherwise only a linear head is fitted, with a "
            "cross-validated penalty, and the settings for epochs, learning rate and time do not apply.",
        )
    ),
    "tokens": Parameter(
        Meaning(
            one_of("auto", "characters", "subwords"),
            'How text is tokenized. "auto" uses characters if the text has almost no spaces. Subwords '
            "ignore case.",
        )
    ),
    "patch_size": Parameter(
        Meaning(
            whole(1) | "auto",
            'The number of time steps in one token of a series, up to 256. "auto" gives about 32 tokens.',
        )
    ),
    "max_length": Parameter(
        Meaning(
            whole(1),
            "The maximum number of tokens in a row, up to 4,096. A warning counts the truncated rows.",
        )
    ),
    "latent_dim": Parameter(
        Meaning(
            whole(1) | "auto",
            'The size of the embedding. "auto" is half the columns, up to 32; with `sparsity`, four times '
            "the inputs.",
        )
    ),
    "hidden": Parameter(
        Meaning(
            Kind(("tuple of int",), checks.layers) | "auto",
            'The widths of the encoder\'s hidden layers, which the decoder mirrors; () is linear. "auto" is '
            "(128, 128), or (384,) for over 256 inputs, or () with `sparsity`.",
        )
    ),
    "sparsity": Parameter(
        Meaning(
            real("[0, inf)"),
            "The L1 penalty on the embedding, relative to a row's summed, standardised squared error. Above "
            "0, embeddings are non-negative and the decoder's columns have unit length.",
        )
    ),
    "noise": Parameter(
        Meaning(
            real("[0, inf)") | "auto",
            "How much inputs are corrupted in training. For Gaussian noise, the standard deviation as a "
            "fraction of the range (pixels) or of the scale (see `scaling`). For mask and swap noise, the "
            'fraction of cells. "auto" masks 15% of a table\'s cells, and adds no noise to pixels or without '
            "a hidden layer.",
        )
    ),
    "noise_type": Parameter(
        Meaning(
            one_of("auto", "gaussian", "mask", "swap"),
            'The kind of corruption. If `noise` is given, "auto" is "swap" with categorical columns, else '
            '"gaussian".',
        )
    ),
    "scaling": Parameter(
        Meaning(
            one_of("auto", "columns", "shared"),
            "Whether each numeric column is divided by its own standard deviation, or all by the same one. "
            '"auto" is "shared" for pixels (16 or more columns that mostly span one range) and, like PCA, '
            "if `hidden` is () and all columns are numeric.",
        )
    ),
    "contamination": Parameter(
        Meaning(
            real("(0, 0.5]") | "auto",
            'The fraction of training rows that `predict` calls outliers, up to 0.5. "auto" sets the '
            "threshold at Tukey's upper fence on the cube roots of their scores, which flags few rows of a "
            "clean table.",
        )
    ),
    # Stopping
    "early_stopping": Parameter(
        Meaning(
            FLAG | "auto",
            'Whether validation rows choose the epoch whose weights are kept. "auto" means yes, from 100 '
            "rows up.",
            of=_NETWORKS,
        ),
        Meaning(
            FLAG | "auto",
            'Whether validation rows choose the number of rounds. "auto" means yes, unless `n_estimators` '
            "is given without `n_iter_no_change` or `X_val`, or the table has under 10 rows.",
            of=_BOOSTING,
        ),
    ),
    "validation_fraction": Parameter(
        Meaning(
            real("(0, 1)") | "auto",
            'The fraction of rows held out for early stopping. "auto" is a tenth, up to 20,000 rows.',
            of=_NETWORKS,
        ),
        Meaning(
            real("(0, 1)") | "auto",
            "The fraction of rows held out for early stopping.",
            of=_BOOSTING,
        ),
    ),
    "refit": Parameter(
        Meaning(
            FLAG | "auto",
            'Whether the model is fitted again on all rows after early stopping. "auto" does so, unless a '
            "large table held out under 4%. With False the held-out rows never train, even in a plain fit.",
        )
    ),
    "n_iter_no_change": Parameter(
        Meaning(whole(1) | "auto", "The number of epochs without improvement before stopping.", of=_NETWORKS),
        Meaning(
            whole(1) | None | "auto",
            'The number of rounds without improvement before stopping. None and "auto" derive it from the '
            "learning rate.",
            of=_BOOSTING,
        ),
        peers="early_stopping_round early_stopping_rounds od_wait patience",
    ),
    "tol": Parameter(
        Meaning(real("[0, inf)"), "The smallest decrease in validation loss that counts as an improvement.")
    ),
    "scoring": Parameter(
        Meaning(
            described("str", "callable", "None"),
            "The metric that weighs the members and orders the leaderboard: a scikit-learn name, a scorer "
            "or a function `f(y_true, y_pred)`. None uses the loss, by which the members always learn.",
            of="AutoClassifier AutoRegressor",
        ),
        Meaning(
            described("str", "callable", "None"),
            'The metric that stops the fit: a scikit-learn name such as "roc_auc", a scorer, or a function '
            "`f(y_true, y_pred)`. None uses the loss, which also decides where the metric is flat. Names "
            "follow the positive class, as do scorers and functions that take a `pos_label`.",
            of="*Classifier",
        ),
        Meaning(
            described("str", "callable", "None"),
            'The metric that stops the fit: a scikit-learn name such as "r2", a scorer, or a function '
            "`f(y_true, y_pred)`. None uses the loss, which also decides where the metric is flat.",
            of="*Regressor",
        ),
        Meaning(
            described("str", "None"),
            'The metric that stops the fit: "ndcg_at_5", or any other depth. None uses NDCG@10.',
            of="*Ranker",
        ),
        Meaning(
            described("str", "None"),
            '"harrell_c" stops the fit by that metric. None uses the loss, which is steadier.',
            of="*Survival",
        ),
        peers="eval_metric feval metric",
    ),
    "callbacks": Parameter(
        Meaning(
            described("list of callables", "None"),
            "Each is called with a `BoostingRound` after every round, and ends the run by returning True.",
        )
    ),
    "time_limit": Parameter(
        Meaning(
            _SECONDS,
            "The seconds that `fit` may take, not counting first-time compilation. With a limit, the model "
            "depends on the machine's speed; without one, it is reproducible.",
            of="AutoClassifier AutoRegressor",
        ),
        Meaning(
            _SECONDS,
            "The seconds after which training stops and keeps the best weights so far.",
            of=_NETWORKS,
        ),
        Meaning(
            _SECONDS,
            'The seconds that `splitter="optimal"` may search before it keeps the best tree so far. None '
            "sets no limit. Other splitters ignore it.",
            of=_TREES,
        ),
    ),
    # Forecasting
    "horizon": Parameter(
        Meaning(whole(1, MAX_HORIZON), "The number of periods ahead to forecast."),
        peers="fh h prediction_length",
    ),
    "point": Parameter(
        Meaning(
            one_of("mean", "median"),
            "Means add up to the true total, on intermittent demand too. Medians have the least "
            "absolute error.",
        )
    ),
    "frequency": Parameter(
        Meaning(
            Kind(("str", "int"), checks.frequency) | None,
            'The length of a period, as a word or a pandas alias: "hour", "D", "B", "2W", "month", "15min". '
            "Each row counts to the period that holds its time. A number is the step between whole-number "
            "periods. None finds it from the times.",
        ),
        peers="freq",
    ),
    "season": Parameter(
        Meaning(
            Kind(("int", "list of int"), checks.seasons) | None,
            "The length of each season in periods, of which seasonal naive repeats the shortest; 1 is no "
            "season. None takes those of the frequency or, for periods numbered 1, 2, 3, ..., finds one in "
            "the values.",
        ),
        peers="season_length seasonal_periods seasons sp",
    ),
    "gaps": Parameter(
        Meaning(
            one_of("zero", "unknown", None),
            'What a period without a row means. Under "zero", every series also goes on to the end of the '
            "table. None refuses a table that has one within a series.",
        )
    ),
    "repeats": Parameter(
        Meaning(
            one_of("sum", "mean", "last", None),
            "How the targets of several rows for one series and period are merged. None refuses them.",
        )
    ),
    # Running a fit
    "warm_start": Parameter(
        Meaning(
            FLAG,
            "Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.",
            of=f"Bagging* {_FORESTS}",
        ),
        Meaning(FLAG, "Whether `fit` adds rounds to the fitted model.", of=_BOOSTING),
        peers="init_model xgb_model",
    ),
    "verbose": Parameter(
        Meaning(described("int"), "If positive, prints progress and losses to standard error.", of=_BOOSTING),
        Meaning(described("int"), "Whether to print progress to standard error."),
        peers="logging_level silent verbose_eval verbosity",
    ),
    "random_state": Parameter(
        Meaning(
            described("int", "NumPy generator", "None"),
            "Seeds every random draw, the members' too.",
            of="AdaBoost* Bagging*",
        ),
        Meaning(described("int", "NumPy generator", "None"), "Seeds every random draw."),
        peers="random_seed seed",
    ),
    "n_jobs": Parameter(
        Meaning(
            described("int", "None"),
            "For Sapwood's trees, the number of threads, and None uses every available core. For other "
            "estimators, the number of joblib workers, and None is one. The model does not depend on it.",
            of="Bagging*",
        ),
        Meaning(
            described("int", "None"),
            "The number of threads; None uses every available core. The model does not depend on it.",
        ),
        peers="nthread num_threads thread_count",
    ),
    "device": Parameter(
        Meaning(
            described("str"),
            'The torch device for training and prediction. "auto" is CUDA, else Apple\'s MPS, else the CPU.',
        ),
        peers="device_type task_type",
    ),
    "precision": Parameter(
        Meaning(
            one_of("auto", "float32", "bfloat16"),
            'The precision of products in training and in a pretrained encoder. "auto" is bfloat16 for a '
            "wide network on a device that has it.",
        )
    ),
}


@functools.cache
def meaning_of(class_name: str, name: str) -> Meaning:
    meaning = PARAMETERS[name].meaning_for(class_name) if name in PARAMETERS else None
    assert meaning is not None, f"Add {class_name}'s {name} to estimators/parameters/table.py."
    return meaning


def checked(estimator: Any, name: str, *limits: Any, none: Any = None) -> Any:
    """An estimator's argument, or the error that names it. "auto" gives None, and None gives `none`.

    `limits` are those that only a fit knows, such as the number of rows.
    """
    kind = meaning_of(own_class(type(estimator)).__name__, name).kind
    return kind.read(name, getattr(estimator, name), limits, none)
