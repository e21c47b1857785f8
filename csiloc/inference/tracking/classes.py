"""Following the environment and the zone: a hidden Markov model (Rabiner, 1989) over each packet's probabilities."""

import numpy as np

CHANGES = 0.02
"""Per second, the chance of being in any class, whatever the last was."""
NEW_EVIDENCE = 0.25
"""Seconds. Packets that are closer together share their mistakes, and count as fractions of one."""
LEAST_CHANCE = 1e-3
"""Added to each probability, so that one packet that is sure and wrong cannot undo the rest."""


def followed(probabilities: np.ndarray, intervals: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """(rows, classes) from the rows so far. `belief` moves on to the last. A row of zeros says nothing."""
    if probabilities.shape[1] < 2:
        return np.ones_like(probabilities)
    likelihoods = _likelihoods(probabilities, intervals)
    found = _before(likelihoods, intervals, belief) * likelihoods
    return np.asarray(found / found.sum(1, keepdims=True))


def smoothed(probabilities: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """(rows, classes) from the whole walk."""
    if (classes := probabilities.shape[1]) < 2:
        return np.ones_like(probabilities)
    likelihoods = _likelihoods(probabilities, intervals)
    future = _before(likelihoods[::-1], np.roll(intervals, -1)[::-1], uniform(classes))[::-1]
    found = _before(likelihoods, intervals, uniform(classes)) * likelihoods * future
    return np.asarray(found / found.sum(1, keepdims=True))


def uniform(classes: int) -> np.ndarray:
    return np.full(classes, 1 / max(classes, 1))


def _likelihoods(probabilities: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    return np.asarray((probabilities + LEAST_CHANCE) ** -np.expm1(-intervals[:, None] / NEW_EVIDENCE))


def _before(likelihoods: np.ndarray, intervals: np.ndarray, belief: np.ndarray) -> np.ndarray:
    priors = np.empty_like(likelihoods, float)
    for prior, likelihood, change in zip(priors, likelihoods, (-np.expm1(-CHANGES * intervals)).tolist(), strict=True):
        prior[:] = belief * (1 - change) + change / len(belief)
        belief[:] = prior * likelihood / (prior @ likelihood)
    return priors
