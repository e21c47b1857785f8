from dataclasses import replace

import numpy as np
import pytest

from csiloc import Localizer
from csiloc.inference.tracking.parameters import TrackingParameters
from csiloc.selection.walks import find_walks


def test_motion_is_learned_from_the_walks(walked):
    learned = walked.model.tracking
    assert learned.interval == pytest.approx(0.05)
    assert 0.3 / 1.7 < learned.speed < 0.3 * 1.7
    assert learned.kernel < 0.02


def test_measurements_that_are_older_than_their_stamps_are_made_up_for(drive, join):
    def stale(start, seed):
        survey = drive(156, start=start, seed=seed, wrong=0, group=np.full(156, seed), pace=1 if seed % 2 else -1)
        return replace(survey.select(slice(6, None)), csi=survey.csi[:-6])

    # Both directions are surveyed, so the model cannot learn the delay as part of the place.
    model, survey = Localizer("knn").fit(join([stale(0.9 * n, n) for n in range(20)])), stale(1, 51)
    assert model.model.tracking.smoothed.lead == pytest.approx(0.3, abs=0.15)
    assert model.evaluate(survey, tracking="smooth").errors.mean() < model.evaluate(survey).errors.mean() / 2


def test_walks_are_found_in_any_order_and_across_clock_resets(surveyed):
    shuffled = surveyed.select(np.random.default_rng(0).permutation(len(surveyed)))
    for survey in (surveyed, shuffled, replace(surveyed, group=None)):
        assert [len(walk) for walk in find_walks(survey)] == [150] * 20


@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("packets", [5, 10, 50])
def test_standing_at_points_is_no_walk(drive, packets, jitter):
    survey = drive(400, pace=np.resize(np.eye(packets)[0] * 20, 400))
    position = survey.position + np.random.default_rng(0).normal(0, jitter, (400, 2))
    assert find_walks(replace(survey, position=position)) == []


def test_without_walks_the_defaults_stay_and_nothing_is_reported(surveyed):
    model = Localizer("knn").fit(replace(surveyed, time=None))
    assert model.model.tracking.speed == TrackingParameters(0).speed
    assert model.training_.tracked is None


def test_the_report_gets_walks_that_the_tracker_did_not_learn_from(surveyed):
    training = Localizer("knn", split="auto").fit(surveyed).training_
    tracked = training.tracked
    assert tracked.smoothed.errors.mean() < tracked.live.errors.mean() < tracked.single.errors.mean() / 2
    assert len(set(tracked.live.survey.group[tracked.example])) == 1
    # Slowing the walks that are reported leaves what the tracker learns of motion as it was.
    reported = np.isin(surveyed.group, tracked.live.survey.group)
    slower = Localizer("knn", split="auto").fit(replace(surveyed, time=np.where(reported, 9, 1) * surveyed.time))
    assert slower.model.tracking.speed == pytest.approx(training.model.tracking.speed)
