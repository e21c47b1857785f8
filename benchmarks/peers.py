"""The plain models that anyone would try first on channels, in NumPy and scikit-learn. They share no code with csiloc.

The best is picked by its error on the test set, which favours the peers.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import NearestNeighbors

if TYPE_CHECKING:
    from csiloc import Survey

NEIGHBOURS = (1, 3, 5, 11, 21, 51)


def features(survey: "Survey", restore_level: bool) -> dict[str, np.ndarray]:
    """(samples, values) by name. An array that heard nothing has magnitudes of zero."""
    channels = survey.channels()
    magnitudes = np.abs(channels)
    if restore_level and survey.rssi is not None:
        level = np.sqrt(np.square(magnitudes).mean((2, 3)))
        gain = np.nan_to_num(10 ** (survey.rssi / 20) / np.where(level > 0, level, np.nan))
        magnitudes = magnitudes * gain[..., None, None]
    length = np.linalg.norm(magnitudes, axis=-1, keepdims=True)
    # Trees take values within 1e-7 of each other for equal, and a restored level is that small.
    scale = 1e4 if restore_level else 1
    values = {
        "magnitudes": scale * magnitudes,
        "root magnitudes": np.sqrt(magnitudes),
        "normalized magnitudes": magnitudes / np.where(length > 0, length, 1),
    }
    if np.iscomplexobj(channels) and channels.shape[2] > 1:
        # The last antenna and the first are neighbours too.
        phase = np.angle(channels * np.roll(channels, 1, 2).conj())
        values["phase differences"] = np.stack([np.cos(phase), np.sin(phase)], -1)
    return {name: each.reshape(len(each), -1).astype(np.float32) for name, each in values.items()}


def estimates(train: "Survey", test: "Survey") -> Iterator[tuple[str, np.ndarray]]:
    """Each peer's name, and its positions for the test set."""
    position = np.asarray(train.position, float)
    yield "centre", np.tile(position.mean(0), (len(test), 1))
    logged = train.rssi is not None and test.rssi is not None
    queries = features(test, logged)
    for name, known in features(train, logged).items():
        search = NearestNeighbors(n_neighbors=min(NEIGHBOURS[-1], len(known)), algorithm="brute").fit(known)
        gaps, rows = search.kneighbors(queries[name])
        for k in NEIGHBOURS:
            weights = 1 / np.maximum(gaps[:, :k, None], 1e-12)
            yield f"{k}-NN, {name}", (weights * position[rows[:, :k]]).sum(1) / weights.sum(1)
        if name != "root magnitudes":
            trees = ExtraTreesRegressor(100, max_features=0.3, n_jobs=-1, random_state=0)
            yield f"trees, {name}", trees.fit(known, position).predict(queries[name])


def best(train: "Survey", test: "Survey") -> tuple[str, np.ndarray]:
    """The name and the positions of the peer with the least mean error on the test set."""
    return min(estimates(train, test), key=lambda peer: np.linalg.norm(peer[1] - test.position, axis=1).mean())
