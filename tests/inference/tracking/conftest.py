import numpy as np
import pytest

from csiloc import Localizer, Survey

RATE, SPEED, RADIUS = 20, 0.3, 1.0


def _channels(position, rng, wrong):
    """Magnitudes that vary smoothly over the floor. A share of the packets looks like another place on the circle."""
    fixed = np.random.default_rng(0)
    waves, phases = fixed.normal(0, 6, (2, 48)), fixed.uniform(0, 7, 48)
    seen = np.where(rng.random((len(position), 1)) < wrong, _on_circle(rng.uniform(0, 7, len(position))), position)
    return (2 + np.sin(seen @ waves + phases) + rng.normal(0, 0.05, (len(position), 48))).reshape(-1, 6, 8)


def _on_circle(angle):
    return RADIUS * np.column_stack([np.cos(angle), np.sin(angle)])


@pytest.fixture(scope="session")
def drive():
    """Packets along a circle. `pace` is the speed over the survey's: one figure, or one for each sample."""

    def make(samples=200, pace=1.0, start=0.0, seed=1, wrong=0.3, **columns):
        position = _on_circle(start + np.cumsum(np.broadcast_to(pace, samples)) * SPEED / RATE / RADIUS)
        channels = _channels(position, np.random.default_rng(seed), wrong)
        return Survey(channels, position, **({"time": np.arange(samples) / RATE} | columns))

    return make


@pytest.fixture(scope="session")
def join():
    def joined(surveys, **columns):
        own = {name: np.concatenate([each.columns[name] for each in surveys]) for name in surveys[0].columns}
        return Survey(np.concatenate([each.channels() for each in surveys]), **(own | columns))

    return joined


@pytest.fixture(scope="session")
def surveyed(drive, join):
    return join([drive(150, start=1.3 * n, seed=10 + n, wrong=0.1, group=np.full(150, n)) for n in range(20)])


@pytest.fixture(scope="session")
def walked(surveyed):
    return Localizer("knn").fit(surveyed)
