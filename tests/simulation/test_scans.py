import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.simulation import Simulation, simulate, write_raw


def test_surveyed_points_locate_the_walks_of_their_own_building_only():
    points = simulate(Simulation(preset="floors"))

    def nearest(walks):
        known, asked = (np.nan_to_num(survey.rssi, nan=-95) for survey in (points, walks))
        best = np.abs(asked[:, None] - known).sum(2).argmin(1)
        return np.linalg.norm(points.position[best] - walks.position, axis=1).mean(), (points.zone[best] == walks.zone)

    error, right_floor = nearest(simulate(Simulation(preset="walks", track_seed=1)))
    assert error < 4 and right_floor.mean() > 0.95
    assert nearest(simulate(Simulation(preset="walks", seed=1)))[0] > 2 * error
    assert 0.1 < np.isnan(points.rssi).mean() < 0.6 and points.simulated and points.csi is None


def test_a_walk_keeps_to_one_floor_and_to_walking_speed():
    walks = simulate(Simulation(preset="walks", samples=120))
    along = np.diff(walks.group) == 0
    speed = np.linalg.norm(np.diff(walks.position, axis=0), axis=1) / np.diff(walks.time)
    assert speed[along].max() == pytest.approx(1) and (walks.zone[1:] == walks.zone[:-1])[along].all()


def test_scans_are_written_as_they_were_simulated(tmp_path):
    write_raw(settings := Simulation(preset="floors", grid=2, sweeps=3, arrays=5), tmp_path / "raw")
    given, found = simulate(settings), read(tmp_path / "raw")
    assert found.shape == (36, 5, 0, 0) and found.simulated
    for name in (*given.columns, "array_names"):
        np.testing.assert_array_equal(getattr(found, name), getattr(given, name))
    with pytest.raises(CsilocError, match="has no antennas"):
        Simulation.parse({"preset": "floors", "antennas": 2})
