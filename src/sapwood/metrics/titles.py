"""What messages and tables call each metric."""

_TITLES = {"accuracy": "Accuracy", "log_loss": "Log-loss", "r2": "R2"} | {
    f"{name}_deviance": f"{name.title()} deviance" for name in ("poisson", "gamma", "tweedie")
}
_TITLES |= {name: name.capitalize() for name in ("precision", "recall", "profit", "brier")}
_TITLES |= {"half_poisson_deviance": "Half the Poisson deviance", "rmse_of_logs": "RMSE of the logarithms"}
_TITLES |= {"reconstruction_error": "Reconstruction error"}
_TITLES |= {"average_precision": "Average precision", "lift": "Lift in top 10%"}
_TITLES |= {"ndcg_at_10": "NDCG@10", "harrell_c": "Harrell's C", "pinball_loss": "Pinball loss"}


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.upper())
