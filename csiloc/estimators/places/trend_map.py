"""A Gaussian-process map of features that change slowly over the floor (Ferris, Hähnel and Fox, 2006)."""

from dataclasses import field
from functools import cached_property

import numpy as np

from csiloc.estimators.base import Blocks, distance
from csiloc.estimators.places.base import LEAST_VARIANCE, PlaceEstimator, by_array
from csiloc.estimators.sampling import spread_over
from csiloc.places import means

LENGTHS = (0.25, 0.5, 1.0, 2.0)
"""Correlation lengths, in RMS distances of the places from their centre."""
TREND_RATIOS = np.array([0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100])
"""The variance of a feature's trend, over that of the fading which is each place's own."""
EVIDENCE = 0.3
"""The power of the marginal likelihood by which those are averaged. Below 1, since no such model is quite true."""
SHRINKAGE = 0.5
"""Of the residuals' covariance towards its diagonal: a few dozen places cannot tell every correlation."""
DEGREES_OF_FREEDOM = 8
"""Of the Student's t likelihood. A sample that fits nowhere, as after a change of gain, then says little."""
REPEATS, MOST_ROWS = 24, 4000


def _matern(gaps: np.ndarray, length: float) -> np.ndarray:
    scaled = np.sqrt(3) * gaps / length
    return np.asarray((1 + scaled) * np.exp(-scaled))


def _trends(places: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The trend of the (places, features) values at the `wanted` points, and at each place as the others tell it."""
    size, centre = np.sqrt(places.var(0).sum()) + 1e-9, values.mean(0)
    gaps, reach = distance(places[:, None], places), distance(wanted[:, None], places)
    evidence, mapped, left_out = [], [], []
    for length in LENGTHS:
        power, axes = np.linalg.eigh(_matern(gaps, length * size))
        rotated, inverse = axes.T @ (values - centre), 1 / (1 + TREND_RATIOS[:, None] * power.clip(0))
        misfit = len(places) * np.log(inverse @ np.square(rotated) + 1e-12)
        evidence.append((np.log(inverse).sum(1, keepdims=True) - misfit) / 2)
        loadings = axes @ (inverse[..., None] * rotated)
        mapped.append(TREND_RATIOS[:, None, None] * (_matern(reach, length * size) @ loadings))
        left_out.append(values - loadings / (inverse @ np.square(axes).T)[..., None])
    weights = np.exp(EVIDENCE * (evidence - np.max(evidence, (0, 1))))
    weights /= weights.sum((0, 1))
    return centre + np.einsum("lrf,lrpf->pf", weights, mapped), np.einsum("lrf,lrpf->pf", weights, left_out)


class TrendMap(PlaceEstimator):
    """Each array's part of each block is a view, whose residuals are correlated. Views that are unknown are left out.

    centres_, whiteners_, maps_: for each block, (arrays, 1, values), (arrays, values, values) and
    (arrays, places, values): the whitened trend at each place.
    """

    centres_: list[np.ndarray] = field(init=False)
    whiteners_: list[np.ndarray] = field(init=False)
    maps_: list[np.ndarray] = field(init=False)

    def learn(self, blocks: Blocks, place: np.ndarray, visit: np.ndarray) -> None:
        places, rows = self.places_.astype(float), spread_over(visit, REPEATS, MOST_ROWS, np.random.default_rng(0))
        views = [by_array(block[rows], self.arrays) for block in blocks]
        self.centres_ = [np.zeros((view.shape[1], 1, view.shape[2]), np.float32) for view in views]
        self.whiteners_ = [np.zeros((view.shape[1], view.shape[2], view.shape[2]), np.float32) for view in views]
        self.maps_ = [np.zeros((view.shape[1], len(self.places_), view.shape[2]), np.float32) for view in views]
        # Views that were heard at the same places share their kernels, which is where the time goes.
        alike: dict[bytes, list[tuple[int, int, np.ndarray, np.ndarray]]] = {}
        for block, view in enumerate(views):
            for array, heard in enumerate(np.transpose(view.any(2))):
                known, number = np.unique(place[rows[heard]], return_inverse=True)
                if len(known) > 1:
                    alike.setdefault(known.tobytes(), []).append(
                        (block, array, view[heard, array].astype(float), number)
                    )
        for key, group in alike.items():
            averages = [means(values, number) for _, _, values, number in group]
            trends = _trends(places[np.frombuffer(key, place.dtype)], np.hstack(averages), places)
            cuts = np.cumsum([each.shape[1] for each in averages])[:-1]
            for (block, array, values, number), mapped, left_out in zip(
                group, *(np.hsplit(each, cuts) for each in trends), strict=True
            ):
                self.centres_[block][array] = centre = values.mean(0)
                self.whiteners_[block][array] = whitener = _whitener(values, left_out, number)
                self.maps_[block][array] = (mapped - centre) @ whitener

    @cached_property
    def _quadratic(self) -> tuple[np.ndarray, np.ndarray]:
        """(values + views, places), which turns the whitened values and the heard views into each place's misfit, but
        for the values' own squares; and (views,) how many values of each count."""
        products = [-2 * each.swapaxes(1, 2).reshape(-1, each.shape[1]) for each in self.maps_]
        counts = np.concatenate([each.any(1).sum(1) for each in self.whiteners_], dtype=np.float32)
        return np.concatenate(products + [np.vecdot(each, each) for each in self.maps_]), counts

    def log_likelihood(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        whitened, heard = [], []
        for block, centre, whitener in zip(blocks, self.centres_, self.whiteners_, strict=True):
            views = by_array(block, self.arrays)
            heard.append(np.asarray(views.any(2)))
            centred = (views - centre[:, 0]) * heard[-1][..., None]
            whitened.append((centred.swapaxes(0, 1) @ whitener).swapaxes(0, 1).reshape(len(block), -1))
        terms, (matrix, counts) = np.concatenate(whitened + heard, 1), self._quadratic
        values, count = terms[:, : -len(counts)], terms[:, -len(counts) :] @ counts + DEGREES_OF_FREEDOM
        misfit = np.maximum(terms @ matrix + np.vecdot(values, values)[:, None], 0) + DEGREES_OF_FREEDOM
        return count[:, None] / -2 * np.log(misfit), misfit.min(1) / count


def _whitener(values: np.ndarray, left_out: np.ndarray, number: np.ndarray) -> np.ndarray:
    """For the residuals that a sample from an unsurveyed place has. Values that never vary are given no weight."""
    residuals = (values - left_out[number]) / np.sqrt(np.bincount(number)[number] * len(left_out))[:, None]
    covariance = residuals.T @ residuals
    varies = np.diag(covariance) > LEAST_VARIANCE * np.square(values).mean()
    covariance = (1 - SHRINKAGE) * covariance * np.outer(varies, varies) + SHRINKAGE * np.diag(
        np.where(varies, np.diag(covariance), 1)
    )
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)).T * varies)
