import numpy as np
import pytest

from csiloc.inference.tracking import moments
from csiloc.inference.tracking.clock import Clock
from csiloc.inference.tracking.evidence import CANDIDATES, Evidence
from csiloc.inference.tracking.hypotheses import HypothesisFilter
from csiloc.inference.tracking.mixtures import Mixture
from csiloc.inference.tracking.motion import Motion

SPEED, STEADINESS, NOISE = 1.0, 5.0, 0.3


def one_mode(axes=2):
    return Motion(axes, np.array([SPEED]), np.array([STEADINESS]), np.ones(1), np.inf)


def test_two_short_steps_move_as_one_long_one_does():
    short, long = one_mode(3)._over(np.array([0.7, 1.4]))
    np.testing.assert_allclose(short @ short, long, atol=1e-12)


def test_a_gaussian_survives_being_held_as_moments():
    points = np.random.default_rng(0).normal(size=(1, 3, 4))
    found = moments.Gaussians.of(moments.at_rest(np.full((1, 4), 0.25), points, np.full((1, 4), 2.0)))
    np.testing.assert_allclose(found.mean[:, 0], points)
    np.testing.assert_allclose(found.covariance[0, :, :, 0], [[2, 0], [0, 0]], atol=1e-9)


def test_with_one_mode_and_one_candidate_it_is_gaussian_process_regression():
    rng, count, area = np.random.default_rng(0), 30, np.full(30, 1e4)
    time = np.arange(count, dtype=float)
    decay = np.exp(-time / STEADINESS)
    # Of an integrated Ornstein-Uhlenbeck process along one axis, with an unknown start.
    lags = np.exp(-np.abs(time[:, None] - time) / STEADINESS)
    prior = 2 * np.minimum(time[:, None], time) / STEADINESS - 1 + decay + decay[:, None] - lags
    prior = SPEED**2 / 2 * STEADINESS**2 * prior
    seen = rng.multivariate_normal(np.zeros(count), prior, 2).T + rng.normal(0, NOISE, (count, 2))
    prior += 1e6
    noisy = prior + NOISE**2 * np.eye(count)
    live = [prior[n - 1, :n] @ np.linalg.solve(noisy[:n, :n], seen[:n]) for n in range(1, count + 1)]

    weights = np.tile(np.eye(1 + CANDIDATES)[0], (count, 1))
    points = seen[..., None] * weights[:, None]
    evidence = Evidence(points, weights, np.full_like(weights, NOISE**2), np.full(count, 1e-9), area)
    backward = Evidence(*(values[::-1] for values in evidence))
    tracker, steps = HypothesisFilter(one_mode(), echo=1e-3), (np.ones(count), np.zeros(count, int))
    past, future = (
        tracker.run(tracker.unknown(), evidence, *steps),
        tracker.run(tracker.unknown(), backward, *steps, True),
    )
    np.testing.assert_allclose(Mixture.live(past).median(evidence)[0][:, 0], live, atol=2e-3)
    smoothed = Mixture.smoothed(past, type(future)(*(values[::-1] for values in future)), area)
    # Both filters hold the velocity's prior, so their product counts it twice.
    np.testing.assert_allclose(smoothed.median(evidence)[0][:, 0], prior @ np.linalg.solve(noisy, seen), atol=0.05)


@pytest.mark.parametrize(
    ("times", "intervals"),
    [
        ([5, 6, 8, 108], [1, 1, 2, 100]),
        ([np.nan, 5, np.nan, 7], [1, 1, 1, 1]),
        ([5, 7, 6, 8], [1, 2, 1, 2]),
        ([0, 0, 0, 0, 1, 1, 1, 1, 2], [1, 1, 1, 1, 0.25, 0.4, 0.4, 0.4, 0.25]),
    ],
)
def test_the_clock_fills_in_for_bad_times(times, intervals):
    np.testing.assert_allclose(Clock(1.0).intervals(np.array(times, float)), intervals)
