import numpy as np
import pytest
from scipy.stats import binomtest

from csiloc.reporting.metrics import accuracy_interval, intervals, summarize


def test_figures_and_their_intervals_over_groups():
    assert summarize(np.array([0.0, 3, 4])) == pytest.approx(
        {"mean_error_m": 7 / 3, "median_error_m": 3, "rmse_m": (25 / 3) ** 0.5, "p90_error_m": 3.8, "p99_error_m": 3.98}
    )
    errors = np.random.default_rng(0).random(10).repeat(100)
    by_group, by_sample = (np.ptp(intervals(errors, np.arange(1000) // size)["mean_error_m"]) for size in (100, 1))
    assert by_group == pytest.approx(10 * by_sample, rel=0.35)
    assert intervals(errors, np.arange(1000) // 334) == {}


@pytest.mark.parametrize("right", [True, False])
def test_an_accuracy_without_exceptions_is_not_certain(right):
    exact = binomtest(28 * right, 28).proportion_ci()
    assert accuracy_interval(np.full(280, right), np.arange(280) // 10) == pytest.approx([exact.low, exact.high])
