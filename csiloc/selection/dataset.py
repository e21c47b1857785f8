"""What members learn from: a survey's labels, its split, and features computed once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from xxhash import xxh3_128

from csiloc.errors import CsilocError, listing
from csiloc.features.base import Feature
from csiloc.features.cache import FeatureCache
from csiloc.inference.model import usable_samples
from csiloc.layout import Layout, probe
from csiloc.persistence.storage import Stored
from csiloc.selection.splits import Split, split_survey
from csiloc.settings import SplitSettings
from csiloc.survey import Survey

MOST_ENVIRONMENTS = 200
VALIDATION_UNITS = 500


@dataclass(eq=False)
class Dataset(Stored):
    """All of a survey but its channels, row for row.

    environment: (samples,) indices into `environments`; zeros when that is empty.
    features: (samples, values) arrays by feature name, in memory or mapped. They are not saved with the rest.
    """

    layout: Layout
    ids: np.ndarray
    position: np.ndarray
    environments: list[str]
    environment: np.ndarray
    split: Split
    simulated: bool
    features: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, survey: Survey, settings: SplitSettings) -> "Dataset":
        position, environments = survey.labels(), survey.environments
        if len(environments) > MOST_ENVIRONMENTS:
            raise CsilocError(f"The survey names {len(environments)} environments; the limit is {MOST_ENVIRONMENTS}.")
        codes = np.zeros(len(survey), int)
        if survey.environment is not None:
            codes = np.searchsorted(environments, survey.environment)
        split = split_survey(survey, settings)
        layout = Layout.of(survey.select(split.available))
        return cls(layout, survey.ids, position, environments, codes, split, survey.simulated)

    def state(self) -> dict[str, Any]:
        return super().state() | {"features": {}}

    @property
    def sites(self) -> list[str]:
        """The names that a model's sites go by."""
        return self.environments or [""]

    def rows(self, site: str | None) -> np.ndarray:
        """The rows that may be learned from, in one environment or in all."""
        rows = self.split.available
        return rows if site is None else rows[self.environment[rows] == self.sites.index(site)]

    def validation_rows(self, site: str | None) -> np.ndarray:
        """The part of fold 0 that every member holds out. More units would cost more accuracy than they reveal."""
        rows = self.rows(site)
        rows = rows[self.split.fold[rows] == 0]
        return rows[np.isin(self.split.unit[rows], np.unique(self.split.unit[rows])[:VALIDATION_UNITS])]

    def targets(self, site: str | None, rows: np.ndarray) -> np.ndarray:
        """Positions; or, with no site, a one-hot row for the environment."""
        return (
            np.eye(len(self.sites), dtype=np.float32)[self.environment[rows]] if site is None else self.position[rows]
        )

    def blocks(self, features: tuple[Feature, ...], rows: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(self.features[feature.name][rows]) for feature in features]

    def sample(self, survey: Survey) -> np.ndarray:
        """The channels of a few usable training samples, as features take them."""
        channels = probe(survey.select(self.split.available))[..., self.layout.usable]
        if not (usable := usable_samples(channels)).any():
            raise CsilocError("The survey's channels are all zeros, or hold NaN or infinity.")
        return channels[usable]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any channel, label, frequency or side of the split."""
        digest = xxh3_128("\0".join(self.environments).encode())
        split, layout = self.split, self.layout
        for values in (self.ids, self.position, self.environment, split.fold, split.calibrates, layout.usable):
            digest.update(values.tobytes())
        digest.update(b"" if layout.frequency is None else layout.frequency.tobytes())
        return digest.hexdigest()


def extract_block(survey: Survey, layout: Layout, features: list[Feature], rows: slice) -> list[np.ndarray]:
    """The features of one block of a survey, which is read once for all of them."""
    channels = layout.channels(survey, rows)
    in_memory_order = channels.ravel("K")
    if not np.isfinite(np.vdot(in_memory_order, in_memory_order)):
        _refuse_bad_samples(channels, rows.start)
    cache = FeatureCache(channels)
    return [cache[feature] for feature in features]


def _refuse_bad_samples(channels: np.ndarray, first: int) -> None:
    if (bad := first + np.flatnonzero(~usable_samples(channels) & channels.any((1, 2, 3)))).size:
        raise CsilocError(
            f"The channel holds NaN, infinity or overflowing values in samples {listing(bad)} (counting from 0), "
            "and perhaps in later ones. `csiloc inspect` counts them all."
        )
