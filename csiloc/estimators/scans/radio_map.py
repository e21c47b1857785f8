"""A radio map: each access point's level and chance of being heard, as Gaussian processes over the floor.

After Ferris, Hähnel and Fox (2006), with a heavy-tailed likelihood and an unknown offset for each scan.
"""

from dataclasses import field
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.candidates import fewer
from csiloc.estimators.neighbours.search import among_largest, pick
from csiloc.estimators.scans.readings import Reception, in_batches, strongest

MOST_CELLS, MOST_BETWEEN, BETWEEN_PER_CELL = 1000, 1500, 6
"""The map holds the surveyed places, and points between neighbouring ones."""
MOST_ACCESS_POINTS = 2000
STEP_DB = 0.5
"""Of the stored levels, which take a byte each."""
LENGTHS, NUGGETS = (2, 5, 12, 30), (0.003, 0.015, 0.05, 0.15)
"""The kernels tried for levels: lengths in spacings of the places, and noise as a share of the variance."""
HEARING_LENGTHS, HEARING_NUGGETS = (3, 10), (0.03, 0.1, 0.3, 1.0)
TUNING_ACCESS_POINTS, TUNING_CELLS = 32, 100
"""The kernel is chosen on so many access points, each at so many cells around its strongest."""
FAR_QUANTILE = 0.1
"""Of all readings: the level expected far from wherever an access point was heard."""
DRIFT_DB, OFFSET_DB = 2.5, 3.0
"""Standard deviations that a survey does not show: of each level since then, and of a whole scan's."""
CHANCES = (0.01, 0.85)
"""The least and the most chance of hearing an access point: stray readings happen, and so do missed ones."""
SILENCE_WEIGHT = 0.3
"""Of an unheard access point's evidence. Scans miss many at once, so their absences are far from independent."""
SILENCE_PER_READING = 1.0
"""About twice what a usual scan's silence costs at its own place. Past that, the cost grows only as its logarithm: the
scan was cut short, and would otherwise be put wherever the fewest access points are heard."""
DEGREES_OF_FREEDOM = 8
"""Of Student's t, which keeps a moved access point from outvoting the rest."""
TEMPERATURE = 0.55
"""Times the root of the number of readings. Their errors are correlated, so the plain posterior is too sharp."""
SHORTLIST, SCANS_AT_ONCE = 96, 32


class RadioMap(Estimator):
    """points_: (points, axes). level_, chance_: (access points, points) bytes, in `STEP_DB` and in 255ths.

    variance_: of a reading about the map, in square decibels.
    """

    seed: int = 0
    reception_: Reception = field(init=False)
    points_: np.ndarray = field(init=False)
    level_: np.ndarray = field(init=False)
    chance_: np.ndarray = field(init=False)
    variance_: float = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from scipy.linalg import cho_factor, cho_solve
        from scipy.sparse import csr_array
        from scipy.spatial.distance import cdist

        from csiloc.estimators.scans.storeys import Cells

        rng = np.random.default_rng(self.seed)
        self.reception_ = Reception.of(blocks[0], MOST_ACCESS_POINTS)
        strengths, cells = self.reception_.strengths(blocks[0]), Cells.of(targets, context, MOST_CELLS)
        members = csr_array((np.ones(len(targets), np.float32), (cells.number, np.arange(len(targets)))))
        heard = members @ (strengths > 0)
        level = members @ strengths / heard.clip(1)

        near = cells.neighbours(9)
        first = np.resize(rng.permutation(len(cells)), min(MOST_BETWEEN, BETWEEN_PER_CELL * len(cells)))
        second = near[first, rng.integers(near.shape[1], size=len(first))]
        first, second = first[first != second], second[first != second]
        share = rng.uniform(0.25, 0.6, (len(first), 1))
        points, coordinates = (
            np.vstack([each, each[first] + share * (each[second] - each[first])])
            for each in (cells.position, cells.coordinates)
        )
        gaps = cdist(coordinates, cells.coordinates).astype(np.float32)
        spacing = np.median(np.take_along_axis(gaps[: len(cells)], near[:, :5], 1).max(1))
        gaps /= spacing or 1.0

        far = np.quantile(strengths[strengths > 0], FAR_QUANTILE) if heard.any() else 0.0
        length, nugget, amplitude = _level_kernel(gaps[: len(cells)], level - far, heard, rng)
        kernel, loadings = np.exp(-gaps / length), np.zeros(level.shape, np.float32)
        for column, counts in enumerate(heard.T):
            if (where := np.flatnonzero(counts)).size:
                covariance = kernel[where][:, where] + np.diag(nugget * _noisiness(counts[where]))
                factor = cho_factor(covariance, check_finite=False)
                loadings[where, column] = cho_solve(factor, level[where, column] - far, check_finite=False)
        scatter = (members @ np.square(strengths) - heard * np.square(level)).sum(dtype=float)
        self.variance_ = float(max(scatter / max((heard - 1).clip(0).sum(), 1), nugget * amplitude) + DRIFT_DB**2)
        self.points_ = points.astype(np.float32)
        self.level_ = _bytes((loadings.T @ kernel.T + far) / STEP_DB)
        self.chance_ = _bytes(255 * _hearing(gaps, heard, np.bincount(cells.number)))
        return self

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Scans as the map expects them, in the form of `Reception.strengths`, and their positions."""
        point = rng.integers(len(self.points_), size=count)
        level, chance = (table[point] for table in self._by_point)
        heard = np.flatnonzero(rng.integers(255, size=chance.shape, dtype=np.uint8) < chance)
        scans = np.zeros(chance.shape, np.float32)
        scans.put(heard, rng.normal(STEP_DB * level.take(heard), np.sqrt(self.variance_)).clip(1))
        return scans, self.points_[point]

    @cached_property
    def _by_point(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(self.level_.T), np.ascontiguousarray(self.chance_.T)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log likelihoods: (points,) of hearing nothing; (256,) what a reading adds to that, by its stored chance; and
        (2, access points, points) what it adds under Gaussian noise, as a constant and a slope in its level."""
        chance = np.linspace(*CHANCES, 256, dtype=np.float32)
        silent = SILENCE_WEIGHT * np.log1p(-chance)
        hearing, level = np.log(chance) - silent, np.float32(STEP_DB) * self.level_
        slope = level / (self.variance_ + OFFSET_DB**2)
        return silent[self.chance_].sum(0), hearing, np.stack([hearing[self.chance_] - slope * level / 2, slope])

    def predict(self, blocks: Blocks) -> Prediction:
        return in_batches(self._located, self.reception_.strengths(blocks[0]), SCANS_AT_ONCE)

    def _located(self, strengths: np.ndarray) -> Prediction:
        silence, hearing, linear = self._tables
        # The Gaussian likelihood is one matrix product, and picks the points that are worth the robust one.
        used = np.flatnonzero(strengths.any(0))
        strengths = strengths.take(used, 1)
        terms = np.concatenate([strengths > 0, strengths], 1)
        scores = terms @ linear.take(used, 1).reshape(-1, len(silence))
        column, reading = strongest(strengths)
        heard = (reading > 0).astype(np.float32)[:, None]
        readings = heard.sum(2) + 1
        excess = silence / (-SILENCE_PER_READING * readings)
        quiet = -SILENCE_PER_READING * readings * (excess.clip(0, 1) + np.log(excess.clip(1, np.inf)))
        short = among_largest(scores + quiet, min(SHORTLIST, len(silence)))

        entry = (used[column] * len(silence))[..., None] + short[:, None]
        chance, misfit = self.chance_.take(entry), self.level_.take(entry).astype(np.float32)
        misfit *= -STEP_DB
        misfit += reading[..., None]
        # Where an access point is seldom heard, its mapped level says little about the scan's offset.
        trust = chance.astype(np.float32)
        offset = heard @ (trust * misfit) / (heard @ trust + 255 * self.variance_ / OFFSET_DB**2)
        misfit -= offset
        surprise = heard @ np.log1p(np.square(misfit, out=misfit) / (DEGREES_OF_FREEDOM * self.variance_), out=misfit)
        cost = (DEGREES_OF_FREEDOM + 1) / 2 * surprise + np.square(offset / OFFSET_DB) / 2
        likelihood = pick(quiet, short) + (heard @ hearing.take(chance) - cost)[:, 0]
        best = likelihood.max(1, keepdims=True)
        weights = np.exp((likelihood - best) / (TEMPERATURE * np.sqrt(readings)))
        whole = Prediction.among(self.points_.take(short, 0), weights, np.logaddexp(0, -best / readings)[:, 0])
        kept, weights = fewer(whole.weights)
        return Prediction(whole.estimate, self.points_.take(pick(short, kept), 0), weights, whole.uncertainty)


def _noisiness(readings: np.ndarray) -> np.ndarray:
    """Of a cell's mean. Half of a reading's noise is the place's own fading, which no repeat averages out."""
    return np.asarray(0.5 + 0.5 / readings, np.float32)


def _level_kernel(
    gaps: np.ndarray, level: np.ndarray, heard: np.ndarray, rng: np.random.Generator
) -> tuple[float, float, float]:
    """The length, nugget and variance with the greatest marginal likelihood, shared by all access points."""
    squares, logs, count = np.zeros((len(LENGTHS), len(NUGGETS))), np.zeros((len(LENGTHS), len(NUGGETS))), 0
    reach = np.count_nonzero(heard, axis=0)
    for column in rng.permutation(np.flatnonzero(reach >= min(5, max(reach.max(), 1))))[:TUNING_ACCESS_POINTS]:
        where = np.flatnonzero(heard[:, column])
        where = where[np.argsort(gaps[where[level[where, column].argmax()], where])[:TUNING_CELLS]]
        among, noise, count = gaps[where][:, where], np.diag(_noisiness(heard[where, column])), count + len(where)
        for (row, length), (entry, nugget) in product(enumerate(LENGTHS), enumerate(NUGGETS)):
            square, log = _gaussian_terms(np.exp(-among / length) + nugget * noise, level[where, column])
            squares[row, entry] += square
            logs[row, entry] += log
    variance = squares / max(count, 1) + 1e-6
    row, entry = divmod(int(np.argmin(count * np.log(variance) + logs)), len(NUGGETS))
    return LENGTHS[row], NUGGETS[entry], float(variance[row, entry])


def _gaussian_terms(covariance: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The squared Mahalanobis length of the values, and the log determinant."""
    from scipy.linalg import solve_triangular

    factor = np.linalg.cholesky(covariance)
    whitened = solve_triangular(factor, values, lower=True, check_finite=False)
    return float(whitened @ whitened), float(2 * np.log(factor.diagonal()).sum())


def _hearing(gaps: np.ndarray, heard: np.ndarray, scans: np.ndarray) -> np.ndarray:
    """(access points, points) chances, from the kernel with the least leave-one-out error (Rasmussen and Williams,
    2006, section 5.4.2)."""
    from scipy.linalg import inv

    share, fits = (heard / scans[:, None]).astype(np.float32), []
    for length, nugget in product(HEARING_LENGTHS, HEARING_NUGGETS):
        inverse = inv(np.exp(-gaps[: len(scans)] / length) + np.diag(nugget * _noisiness(scans)))
        loadings = inverse @ share
        fits.append((np.square(loadings / inverse.diagonal()[:, None]).mean(), length, loadings))
    _, length, loadings = min(fits, key=lambda fit: fit[0])
    return np.asarray(loadings.T @ np.exp(-gaps / length).T)


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.round(values).clip(0, 255), np.uint8)
