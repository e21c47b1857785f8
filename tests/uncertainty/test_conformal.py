import numpy as np
import pytest

from csiloc.uncertainty.conformal import ErrorScale, conformal_quantile


def test_radius_covers_nine_in_ten_and_follows_the_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(6000, 1))
    errors = np.exp(scores[:, 0]) * rng.rayleigh(0.1, 6000)
    scale = ErrorScale.fit(scores[:1000], errors[:1000]).predict(scores)
    covered = (errors <= scale * conformal_quantile((errors / scale)[1000:3000], 0.9))[3000:]
    for side in (scores[3000:, 0] < 0, scores[3000:, 0] > 0):
        assert covered[side].mean() == pytest.approx(0.9, abs=0.03)
