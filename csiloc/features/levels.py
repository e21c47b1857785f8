"""Features of signal strength alone."""

import numpy as np

from csiloc.features.base import Feature
from csiloc.features.cache import FeatureCache

FLOOR_DBM = -110.0
"""Below what any Wi-Fi or Bluetooth receiver reports."""


class Levels(Feature):
    """Each access point's decibels above `FLOOR_DBM`, and 0 where it was not heard. Takes (samples, arrays) dBm."""

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(channels), 0, np.maximum(channels - FLOOR_DBM, 1))

    def compute(self, cache: FeatureCache) -> np.ndarray:
        return self.transform(cache.levels)

    def amplified(self, values: np.ndarray, decibels: np.ndarray) -> np.ndarray:
        return np.where(values > 0, np.maximum(values + decibels[:, None], 1), 0).astype(np.float32)
