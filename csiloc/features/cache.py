"""Several features of the same samples, with shared steps done once."""

from functools import cached_property
from typing import Self

import numpy as np

from csiloc.features.base import Feature
from csiloc.layout import Measurements


class FeatureCache:
    """Computes each feature when it is first asked for."""

    def __init__(self, measurements: Measurements, rows: np.ndarray | None = None) -> None:
        self._measurements, self._rows = measurements, rows
        self._values: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._measurements.levels if self._rows is None else self._rows)

    @cached_property
    def channels(self) -> np.ndarray:
        """(samples, arrays, antennas, subcarriers)."""
        return self._measurements.channels[slice(None) if self._rows is None else self._rows]

    @cached_property
    def levels(self) -> np.ndarray:
        """(samples, arrays) dBm; NaN where unheard, and everywhere in data without signal strengths."""
        return self._measurements.levels[slice(None) if self._rows is None else self._rows]

    def __getitem__(self, feature: Feature) -> np.ndarray:
        if (name := feature.name) not in self._values:
            self._values[name] = feature.compute(self)
        return self._values[name]

    def blocks(self, features: tuple[Feature, ...]) -> list[np.ndarray]:
        return [self[feature] for feature in features]

    def select(self, mask: np.ndarray) -> Self:
        """The cache of some of the samples, which keeps what is known of them."""
        if mask.all():
            return self
        chosen = type(self)(self._measurements, np.flatnonzero(mask) if self._rows is None else self._rows[mask])
        chosen._values = {name: values[mask] for name, values in self._values.items()}
        return chosen
