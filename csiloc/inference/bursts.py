"""One answer from the posteriors of packets that were taken together at one place."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from csiloc.errors import CsilocError
from csiloc.estimators.base import distance
from csiloc.inference.posterior import Posterior
from csiloc.survey import Survey

if TYPE_CHECKING:
    from csiloc.inference.model import Model

Rule = Literal["median", "candidates", "mean"]
MEDIAN_STEPS = 12
MEDIAN_GRAIN = 0.02
"""As a share of the radius. Closer than this, Weiszfeld's weights stop growing, so that they stay finite."""


def bursts_of(survey: Survey, per: str) -> tuple[np.ndarray, np.ndarray]:
    """The names of the survey's bursts or files in order of appearance, and the number of each sample's."""
    if per not in ("burst", "file"):
        raise CsilocError(f"`per` is {per!r}; it must be 'sample', 'burst' or 'file'.")
    values = survey.file if per == "file" else survey.burst
    if values is None and per == "burst":
        # Packets of one file with no label to tell them apart are one burst.
        values = survey.file if survey.position is None else _stays(survey)
    if values is None:
        raise CsilocError(f"An answer per {per} needs a `{per}` for each sample, and the data has none.")
    names, first, number = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return names[order], np.argsort(order)[number]


def _stays(survey: Survey) -> np.ndarray | None:
    """A number for each run of samples with the same labels, if there are such runs."""
    moved = np.zeros(len(survey) - 1, bool)
    for name in survey.columns.keys() & {"position", "environment", "zone", "group", "file"}:
        values = survey.columns[name].reshape(len(survey), -1)
        moved |= (values[1:] != values[:-1]).any(1)
    return None if moved.all() else np.append(0, moved.cumsum())


def source_columns(survey: Survey, per: str = "sample") -> dict[str, np.ndarray]:
    """What traces each row of a table to its sample, or to the first sample of its burst, as far as it is known."""
    rows = slice(None) if per == "sample" else np.unique(bursts_of(survey, per)[1], return_index=True)[1]
    return {name: survey.columns[name][rows] for name in ("file", "time", "group") if name in survey.columns}


@dataclass(eq=False)
class BurstFusion:
    """The packets of a burst share their fading, so they are averaged, not multiplied as independent evidence would be.

    rule: the geometric median of the packets' estimates, that of all their candidates, or their estimates' mean.
    factor: the radius of a burst of `size` packets over its packets' own, from held-out bursts.
    """

    CANDIDATES: ClassVar[int] = 24

    rule: Rule = "median"
    factor: float = 1.0
    size: float = 1.0

    def fuse(self, packets: Posterior, burst: np.ndarray, model: "Model") -> Posterior:
        """A row for each burst number. Unusable packets are left out."""
        count = burst.max() + 1
        fused = Posterior.unusable(count, len(model.axes), len(model.environments), len(model.zones))
        packets, burst = packets[packets.usable], burst[packets.usable]
        if not len(burst):
            return fused
        present, burst = np.unique(burst, return_inverse=True)
        part = fused[present]
        equal = np.ones(len(burst))
        part.usable[:] = True
        part.environment, part.zone = (_mean(each, equal, burst) for each in (packets.environment, packets.zone))
        part.novelty = np.exp(_mean(np.log(packets.novelty.clip(1e-9)), equal, burst))
        if model.sites:
            # Environments have their own coordinates, so only packets in the burst's environment count.
            agrees = model.likeliest_environment(packets) == model.likeliest_environment(part)[burst]
            weight = (agrees | (np.bincount(burst, agrees) == 0)[burst]) / (packets.radius + 1e-9)
            part.estimate = self._estimate(packets, weight, burst)
            part.points = part.estimate[:, None]
            spread = _mean(distance(packets.estimate, part.estimate[burst]), weight, burst)
            part.scale = np.hypot(_mean(packets.radius, weight, burst), spread)
            diagonal = np.array([model.site(number).diagonal for number in model.likeliest_environment(part)])
            part.radius = np.minimum(part.scale * self._shrinkage(np.bincount(burst)), diagonal)
        part.reliable = model.is_reliable(part)
        absent = np.setdiff1d(np.arange(count), present)
        return Posterior.joined([part, fused[absent]], [present, absent])

    def _estimate(self, packets: Posterior, weight: np.ndarray, burst: np.ndarray) -> np.ndarray:
        # A lone packet keeps its own estimate under every rule.
        own = _mean(packets.estimate, weight, burst)
        if self.rule == "mean":
            return own
        points, weights = packets.estimate[:, None], weight[:, None]
        if self.rule == "candidates":
            points, weights = packets.points, weights * packets.weights
        offsets, estimate = points - own[burst, None], np.zeros_like(own)
        for _ in range(MEDIAN_STEPS):
            pull = weights / (distance(offsets, estimate[burst, None]) + MEDIAN_GRAIN * packets.radius[:, None] + 1e-9)
            estimate = _mean(
                (pull[:, None] @ offsets)[:, 0] / pull.sum(1, keepdims=True).clip(1e-300), pull.sum(1), burst
            )
        return np.asarray(own + estimate * (np.bincount(burst) > 1)[:, None])

    def _shrinkage(self, sizes: np.ndarray) -> np.ndarray:
        """From 1 for one packet to `factor` at `size`, as averaging takes noise away; no further for larger bursts."""
        progress = (1 - sizes**-0.5) / max(1 - self.size**-0.5, 1e-9)
        return np.asarray(1 + (self.factor - 1) * progress.clip(0, 1))


def _mean(values: np.ndarray, weight: np.ndarray, burst: np.ndarray) -> np.ndarray:
    """The weighted mean of each burst's rows."""
    share = weight / np.bincount(burst, weight)[burst]
    sums = np.zeros((burst.max() + 1, *values.shape[1:]))
    np.add.at(sums, burst, (values.T * share).T)
    return sums
