"""Scored rows from known processes, for testing what is called significant."""

import numpy as np
from scipy.special import expit, ndtr, softmax

from sapwood.data.labels import Labels
from sapwood.metrics.regression import TweedieDeviance
from sapwood.metrics.scored import ScoredRows
from sapwood.table.target import Target

KINDS = ("two classes", "rare class", "three classes", "number", "skewed", "counts", "ranking", "survival")


def draw(kind, random, n_rows, *, grouped=False, weighted=False):
    """The true signal, a source of noise, and a function from any signal to scored rows.

    If `grouped`, each 20 rows share most of their signal and noise.
    """
    groups = np.arange(n_rows) // 20 if grouped else None

    def normal():
        own = random.normal(size=n_rows)
        return 0.6 * own + 0.8 * random.normal(size=n_rows)[groups] if grouped else own

    signal, weight = normal(), random.gamma(2, size=n_rows) if weighted else None
    chance, target, inputs, extras = ndtr(normal()), Target(), {}, {}
    if kind in ("two classes", "rare class"):
        shift, target = -4 * (kind == "rare class"), Target(classes=np.array([0, 1]))
        y = 1 * (chance < expit(1.5 * signal + shift))

        def link(score):
            return expit((1.5 * score + shift)[:, None] * [-1, 1])

    elif kind == "three classes":
        target = Target(classes=np.arange(3))

        def link(score):
            return softmax(score[:, None] * [-1, 0, 1], axis=1)

        y = (chance[:, None] > link(signal).cumsum(axis=1)[:, :2]).sum(axis=1)
    elif kind == "counts":
        exposure = random.uniform(0.1, 1, n_rows)
        extras = {"own_loss": TweedieDeviance(power=1), "exposure": exposure}

        def link(score):
            return (0.3 * exposure * np.exp(0.7 * score))[:, None]

        y = 1.0 * random.poisson(link(signal)[:, 0])
    else:

        def link(score):
            return (np.exp(score / 2) if kind == "skewed" else score)[:, None]

        y = link(signal)[:, 0] * np.exp(normal() - 0.5) if kind == "skewed" else signal + normal()
        if kind == "ranking":
            y, target = np.clip(y, 0, 3).round(), Target(order_task="ranking")
            inputs = {"query": np.arange(n_rows) // 10}
        elif kind == "survival":
            times, ends = -np.log(chance) / np.exp(signal), random.exponential(2, n_rows)
            y, target, inputs = (
                np.minimum(times, ends),
                Target(order_task="survival"),
                {"event": times < ends},
            )
    labels = Labels(y, weight, **inputs)
    return signal, normal, lambda score: ScoredRows(target, labels, link(score), groups, **extras)
