"""Several features of the same channels, with shared steps done once."""

import numpy as np

from csiloc.features.base import Feature
from csiloc.features.legendre import TapFeature


class FeatureCache:
    """Computes each feature when it is first asked for."""

    def __init__(self, channels: np.ndarray, rows: np.ndarray | None = None) -> None:
        self._channels = channels
        self._rows = np.arange(len(channels)) if rows is None else rows
        self._values: dict[str, np.ndarray] = {}

    def __getitem__(self, feature: Feature) -> np.ndarray:
        if (name := feature.name) not in self._values:
            if isinstance(feature, TapFeature):
                self._values[name] = feature.derive(self[feature.source])
            else:
                whole = len(self._rows) == len(self._channels)
                self._values[name] = feature.transform(self._channels if whole else self._channels[self._rows])
        return self._values[name]

    def blocks(self, features: tuple[Feature, ...]) -> list[np.ndarray]:
        return [self[feature] for feature in features]

    def select(self, mask: np.ndarray) -> "FeatureCache":
        """The cache of some of the samples, which keeps what is known of them."""
        if mask.all():
            return self
        chosen = FeatureCache(self._channels, self._rows[mask])
        chosen._values = {name: values[mask] for name, values in self._values.items()}
        return chosen
