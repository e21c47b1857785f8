"""Following the environment and the zone: a hidden Markov model (Rabiner, 1989) over each packet's probabilities."""

from dataclasses import dataclass, field

import numpy as np

from csiloc.inference.tracking.recent import RunningMean

CHANGES = 0.02
"""Per second, the chance of being in any class, whatever the last was."""
ECHO = 0.25
"""Seconds. Packets that are closer together share their mistakes, and count as fractions of one."""
LEAST_CHANCE = 1e-3
"""Added to each probability, so that one packet that is sure and wrong cannot undo the rest."""
PERSISTENT_SHARE = 0.3
"""Of the packets' own chance of being wrong. Many agreeing packets may all be wrong, so a track keeps this much."""


@dataclass(eq=False)
class ClassFilter:
    """One device's. `posterior` is None until its first packet."""

    posterior: np.ndarray | None = None
    uncertainty: RunningMean = field(default_factory=RunningMean)

    def follow(self, probabilities: np.ndarray, intervals: np.ndarray, smooth: bool) -> np.ndarray:
        """(rows, classes), from the rows so far or from all. A row of zeros says nothing."""
        classes = probabilities.shape[1]
        likelihoods = (probabilities + LEAST_CHANCE) ** -np.expm1(intervals[:, None] / -ECHO)
        if self.posterior is None:
            self.posterior = np.full(classes, 1 / classes)
        found = _priors(likelihoods, intervals, self.posterior) * likelihoods
        if smooth:
            found *= _priors(likelihoods[::-1], np.roll(intervals, -1)[::-1], np.full(classes, 1 / classes))[::-1]
        found /= found.sum(1, keepdims=True)
        best = probabilities.max(1)
        uncertainty = np.array(self.uncertainty.over(np.where(best > 0, 1 - best, np.nan), intervals))
        return np.asarray(np.fmin(found, 1 - PERSISTENT_SHARE * uncertainty[:, None]))


def _priors(likelihoods: np.ndarray, intervals: np.ndarray, posterior: np.ndarray) -> np.ndarray:
    """The distribution just before each row. `posterior` moves on to the last."""
    priors = np.empty_like(likelihoods, float)
    for prior, likelihood, change in zip(priors, likelihoods, (-np.expm1(-CHANGES * intervals)).tolist(), strict=True):
        prior[:] = posterior * (1 - change) + change / len(posterior)
        posterior[:] = prior * likelihood / (prior @ likelihood)
    return priors
