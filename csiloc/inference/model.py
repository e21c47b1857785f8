"""A whole localizer: measurements in, a posterior out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any, Literal, TypeVar

import numpy as np

from csiloc.errors import CsilocError
from csiloc.inference.bursts import BurstFusion, bursts_of
from csiloc.inference.classifier import Classifier
from csiloc.inference.member import NewSamples, Samples
from csiloc.inference.posterior import Posterior
from csiloc.inference.site import Site
from csiloc.inference.tracking.parameters import TrackingParameters
from csiloc.layout import Layout, Measurements
from csiloc.parallel import cores, map_threads
from csiloc.survey import Survey
from csiloc.uncertainty.drift.matching import Matching
from csiloc.uncertainty.drift.reference import Reference

AXES = ("x", "y", "z")
FEWEST_ROWS = 128
"""Of a block that is worth a thread."""

Per = Literal["sample", "burst", "file"]
Result = TypeVar("Result")


@dataclass(eq=False)
class HeldOutRecord:
    """What cross-validation made of the samples that the model then learned from. A later model is compared with it.

    ids: ascending. unit_name: what the folds kept whole.
    """

    ids: np.ndarray
    estimate: np.ndarray
    zone: np.ndarray
    unit_name: str


@dataclass(eq=False)
class Model:
    """Classifies the environment if there are several, lets that environment's site locate, and classifies the zone.

    environments, zones: their names, or none. `sites` is keyed by the environments, or by "" alone.
    router, zoner: the classifiers of the environment and of the zone.
    calibration: the factor that makes the radius hold the true position 90% of the time.
    tracking: what was learned for the tracker; without it, the tracker's defaults apply.
    seen: the ids of every sample that trained, chose, weighted or calibrated any part.
    reference: a sample of the survey, against which new data is checked for drift.
    left_out: the numbers of the arrays whose measurements are ignored.
    about: plain values that describe the training run. Nothing in a prediction depends on them.
    """

    layout: Layout
    environments: list[str]
    router: Classifier | None
    sites: dict[str, Site]
    calibration: float
    seen: np.ndarray
    zones: list[str] = field(default_factory=list)
    zoner: Classifier | None = None
    bursts: BurstFusion = field(default_factory=BurstFusion)
    tracking: TrackingParameters | None = None
    held_out: HeldOutRecord | None = None
    about: dict[str, Any] = field(default_factory=dict)
    reference: Reference | None = None
    left_out: tuple[int, ...] = ()

    @property
    def axes(self) -> tuple[str, ...]:
        return AXES[: max((site.extent.shape[1] for site in self.sites.values()), default=0)]

    def site(self, environment: int) -> Site:
        return self.sites[self.environments[environment] if self.environments else ""]

    @property
    def left_out_mask(self) -> np.ndarray:
        return np.isin(np.arange(self.layout.shape[0]), self.left_out)

    def without(self, arrays: Iterable[str | int]) -> "Model":
        """A copy that ignores these arrays too."""
        model = replace(self, left_out=tuple(sorted({*self.left_out, *map(self.layout.array_number, arrays)})))
        if model.left_out_mask.all():
            raise CsilocError("That leaves out every array of the model, and so nothing to locate by.")
        return model

    def posterior(self, survey: Survey, candidates: int | None = None) -> Posterior:
        """A row for each sample, with at most so many candidate positions."""
        return Posterior.joined(self._by_block(survey, lambda part: part.top(candidates) if candidates else part))

    def predict(self, survey: Survey, per: Per = "sample") -> dict[str, np.ndarray]:
        """The columns of the prediction table, with a row for each sample, burst or file."""
        if per == "sample":
            tables = self._by_block(survey, self.table)
            return (
                tables[0] if len(tables) == 1 else {key: np.concatenate([t[key] for t in tables]) for key in tables[0]}
            )
        names, burst = bursts_of(survey, per)
        fused = self.bursts.fuse(self.posterior(survey, self.bursts.CANDIDATES), burst, self)
        return self.table(fused) | {per: names, "samples": np.bincount(burst)}

    def _by_block(self, survey: Survey, finish: Callable[[Posterior], Result]) -> list[Result]:
        self.layout.check(survey)
        # Small channels would make one block, and leave the other cores idle.
        blocks = survey.blocks(most=max(FEWEST_ROWS, ceil(len(survey) / cores())))
        return map_threads(
            lambda rows: finish(self.posterior_of(self.layout.measurements(survey, rows))), blocks, "Locating"
        )

    def posterior_of(self, measurements: Measurements) -> Posterior:
        if self.left_out:
            measurements = self._thinned(measurements)
        if (usable := measurements.usable).all():
            return self.infer(NewSamples(measurements))
        rows = [np.flatnonzero(~usable), np.flatnonzero(usable)]
        parts = [Posterior.unusable(len(rows[0]), len(self.axes), len(self.environments), len(self.zones))]
        if usable.any():
            parts.append(self.infer(NewSamples(measurements, rows[1])))
        return Posterior.joined(parts, rows)

    @cached_property
    def _matching(self) -> Matching:
        assert self.reference is not None
        return Matching(self.reference)

    def _thinned(self, measurements: Measurements) -> Measurements:
        mask, (channels, levels) = self.left_out_mask, measurements
        if self.reference and not self.layout.has_channels:
            # To a model of scans, an unheard access point is far away, which would be as wrong as the reading.
            return Measurements(channels, self._matching.filled(levels, mask))
        return Measurements(np.where(mask[:, None, None], 0, channels), np.where(mask, np.nan, levels))

    def infer(self, samples: Samples) -> Posterior:
        """The one way from usable samples to an answer."""
        posterior = self._located(samples)
        if self.zoner:
            posterior.zone = self.zoner.probabilities(samples, *[posterior.zone] * bool(posterior.zone.size))
        else:
            posterior.zone = np.ones((len(samples), len(self.zones)))
        if self.router or not self.sites:
            posterior.reliable = self.is_reliable(posterior)
        return posterior

    def zone_votes(self, samples: Samples) -> np.ndarray:
        """(samples, zones), from the positions alone."""
        return self._located(samples).zone

    def _located(self, samples: Samples) -> Posterior:
        environment = self.router.probabilities(samples) if self.router else np.ones((len(samples), 1))
        if len(self.sites) == 1 and not self.router:
            posterior = self.site(0).infer(samples, self.calibration)
        elif self.sites:
            named = environment.argmax(1)
            masks = {number: named == number for number in set(named.tolist())}
            parts = [self.site(number).infer(samples.select(mask), self.calibration) for number, mask in masks.items()]
            posterior = Posterior.joined(parts, [np.flatnonzero(mask) for mask in masks.values()])
        else:
            posterior = Posterior.unusable(len(samples), 0, 0, 0)
            posterior.usable[:], posterior.novelty[:] = True, 0
        posterior.environment = environment[:, : len(self.environments)]
        return posterior

    def is_reliable(self, posterior: Posterior) -> np.ndarray:
        """(samples,) whether each answer is worth much more than a guess."""
        reliable = posterior.usable.copy()
        if self.router:
            reliable &= posterior.environment.max(1) >= self.router.confident
        if not self.sites:
            return reliable & (posterior.zone.max(1) >= self.zoner.confident) if self.zoner else reliable
        likeliest = self.likeliest_environment(posterior)
        for number in set(likeliest.tolist()):
            here = likeliest == number
            reliable[here] &= self.site(number).is_reliable(posterior.radius[here], posterior.novelty[here])
        return reliable

    def likeliest_environment(self, posterior: Posterior) -> np.ndarray:
        """(samples,) the number of the likeliest environment."""
        return posterior.environment.argmax(1) if self.environments else np.zeros(len(posterior), int)

    def table(self, posterior: Posterior) -> dict[str, np.ndarray]:
        columns = dict(zip(self.axes, posterior.estimate.T, strict=True))
        zone = {}
        if self.zones:
            zone["zone"] = _likeliest(self.zones, posterior.zone, posterior.usable)
            zone["zone_probability"] = np.where(posterior.usable, posterior.zone.max(1), np.nan)
        columns |= {"radius": posterior.radius} if self.sites or not zone else zone
        columns["reliable"] = posterior.reliable
        if self.environments:
            columns["environment"] = _likeliest(self.environments, posterior.environment, posterior.usable)
        return columns | zone


def _likeliest(names: list[str], probabilities: np.ndarray, usable: np.ndarray) -> np.ndarray:
    return np.where(usable, np.array(names, object)[probabilities.argmax(1)], "")


def positions(columns: Mapping[str, Any]) -> np.ndarray:
    """(samples, axes), from a table of predictions."""
    found = [columns[axis] for axis in AXES if axis in columns]
    return np.column_stack(found) if found else np.empty((len(columns["reliable"]), 0))
