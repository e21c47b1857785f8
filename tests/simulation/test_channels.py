import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import csiloc
from csiloc.errors import CsilocError
from csiloc.simulation import Simulation, raw, simulate, surveys, write_raw
from csiloc.simulation.presets import OFFICE, PRESETS, SOUNDER
from csiloc.simulation.propagation import Propagation
from csiloc.simulation.receiver import frequencies
from csiloc.simulation.scene import ARRAY_HEIGHT, LIGHT_SPEED, antenna_height, build_scene
from csiloc.simulation.surveys import simulate_lazily

SMALL = {
    "table": {"samples": 50},
    "ctw": {"samples": 20},
    "rooms": {"grid": 3},
    "uci": {"grid": 2},
    "wifi": {"samples": 90},
    "tiny": {},
}


def small(preset, **changes):
    return Simulation(preset=preset, **SMALL[preset] | changes)


def nearest_neighbour_error(known, asked):
    fingerprints = [np.abs(survey.channels()).reshape(len(survey), -1) for survey in (asked, known)]
    return np.linalg.norm(known.position[cdist(*fingerprints).argmin(1)] - asked.position, axis=1).mean()


def propagation_in(room, radio, area=(2.0, 1.0), slack=0.0):
    scene = build_scene(room, radio, area, np.random.default_rng(0))
    centre = np.array([area[0] / 2, area[1] / 2, antenna_height(room)])
    return Propagation(scene, frequencies(radio), centre, np.hypot(*area) / 2, slack)


@pytest.mark.parametrize("preset", PRESETS)
def test_series_equals_the_plain_sum_of_paths(preset):
    campaign, rng = PRESETS[preset], np.random.default_rng(1)
    area, radio = campaign.track.area, campaign.radio
    for room in campaign.rooms:
        propagation = propagation_in(room, radio, area, slack=100e-9)
        scene, frequency = propagation.scene, frequencies(radio)
        position = np.array([[0, 0, antenna_height(room)], [*area, antenna_height(room)]])
        timing = rng.choice([-100e-9, 100e-9], (2, radio.arrays))
        distance = np.linalg.norm(position[:, None, None, None] - scene.source, axis=-1)
        waves = np.exp(-2j * np.pi * frequency * (distance + scene.lead)[..., None] / LIGHT_SPEED)
        expected = np.einsum("nrap,nrapk->nrak", scene.gain / distance, waves)
        expected *= np.exp(-2j * np.pi * (frequency - propagation.carrier) * timing[..., None, None])
        np.testing.assert_allclose(propagation(position, timing), expected, atol=1e-4 * np.abs(expected).max())


def test_free_space_has_the_delay_and_loss_of_the_direct_path():
    radio = replace(SOUNDER, antennas=1)
    propagation = propagation_in(replace(OFFICE, reflectivity=(0, 0, 0), scatterers=0), radio)
    position = np.array([[0.2, 0.9, antenna_height(OFFICE)]])
    distance = np.linalg.norm(position - propagation.scene.source[0, 0, 0])
    channel = propagation(position, np.zeros((1, 1))).ravel()
    slope = np.polyfit(frequencies(radio) - radio.carrier, np.unwrap(np.angle(channel)), 1)[0]
    assert -slope / (2 * np.pi) == pytest.approx(distance / LIGHT_SPEED, rel=1e-4)
    np.testing.assert_allclose(np.abs(channel), LIGHT_SPEED / radio.carrier / (4 * np.pi * distance), rtol=1e-4)


def test_floor_and_ceiling_mirror_the_antenna():
    room = replace(OFFICE, reflectivity=(0, 0.5, 0.1), scatterers=0)
    scene = propagation_in(room, replace(SOUNDER, antennas=1)).scene
    gain = scene.gain[0, 0] / scene.gain[0, 0, 0]
    heights = scene.source[0, 0, :, 2] + ARRAY_HEIGHT
    by_height = {round(height, 6): value.real for height, value in zip(heights, gain, strict=True) if value}
    floor, ceiling, tall = by_height[-ARRAY_HEIGHT], by_height[2 * room.size[2] - ARRAY_HEIGHT], room.size[2]
    assert (floor, ceiling) == pytest.approx((-0.5, -0.1), rel=0.2)
    assert by_height[2 * tall + ARRAY_HEIGHT] == by_height[ARRAY_HEIGHT - 2 * tall] == pytest.approx(floor * ceiling)
    assert by_height[-2 * tall - ARRAY_HEIGHT] == pytest.approx(floor**2 * ceiling)


def test_correlation_falls_with_distance():
    survey = simulate(Simulation(preset="tiny"))
    magnitude = np.abs(survey.csi).reshape(len(survey), -1)
    correlation, distance = np.corrcoef(magnitude), cdist(survey.position, survey.position)
    bands = [(0, 0.01), (0.02, 0.04), (0.06, 0.1), (0.3, 1)]
    means = [correlation[(distance > low) & (distance <= high)].mean() for low, high in bands]
    assert means == sorted(means, reverse=True)
    assert means[0] > 0.9 and means[-1] < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_tiny_is_dense_enough_for_nearest_neighbours(seed):
    survey = simulate(Simulation(preset="tiny", seed=seed))
    held_out = np.arange(len(survey)) % 5 == 0
    guess = np.linalg.norm(survey.position - survey.position.mean(0), axis=1).mean()
    assert nearest_neighbour_error(survey.select(~held_out), survey.select(held_out)) < 0.15 * guess


def test_track_seed_keeps_the_room_and_seed_changes_it():
    known = simulate(Simulation(preset="tiny", samples=1500))
    revisit = simulate(Simulation(preset="tiny", track_seed=1))
    elsewhere = simulate(Simulation(preset="tiny", seed=1))
    assert not np.isin(revisit.ids, known.ids).any()
    assert nearest_neighbour_error(known, revisit) < 0.02
    assert nearest_neighbour_error(known, elsewhere) > 0.1


def test_a_longer_track_begins_with_the_shorter_one():
    short, long = (simulate(Simulation(preset="tiny", samples=samples)) for samples in (170, 500))
    np.testing.assert_array_equal(long.csi[:170], short.csi)
    np.testing.assert_array_equal(long.position[:170], short.position)


def test_noise_has_the_stated_power():
    noisy, clean = (simulate(Simulation(preset="tiny", snr_db=snr)).csi for snr in (10, 200))
    snr = 10 * np.log10(np.mean(np.abs(clean) ** 2) / np.mean(np.abs(noisy - clean) ** 2))
    assert snr == pytest.approx(10, abs=1.5)


def test_an_array_shares_its_packet_offsets_and_a_vna_has_none():
    def repeats(preset, **changes):
        recording = simulate_lazily(small(preset, snr_db=200, **changes)).csi
        still = replace(recording, position=np.broadcast_to(recording.position[:, :1], recording.position.shape))
        return replace(still, valid=None)[:20]

    packets = repeats("wifi")
    offset = packets / packets[0]
    np.testing.assert_allclose(offset, np.broadcast_to(offset[:, :, :1], offset.shape), rtol=0.01)
    assert np.abs(offset[..., 0, 0]).std() > 0.05
    assert np.angle(offset[:, 0, 0, 15] / offset[:, 1, 0, 15]).std() > 1
    assert np.angle(offset[:, 0, 0, 20] / offset[:, 0, 0, 10]).std() > 0.3
    sweeps = repeats("rooms")
    assert np.abs(np.angle(sweeps / sweeps[0])).max() < 1e-3


def test_the_cluttered_lab_fades_more_deeply_than_the_open_hall():
    survey = simulate(Simulation(preset="rooms", sweeps=1, snr_db=200))
    magnitude = np.abs(survey.csi[:, 0, 0])
    ripple = magnitude.std(1) / magnitude.mean(1)
    assert ripple[survey.environment == "lab"].mean() > 1.5 * ripple[survey.environment == "hall"].mean()


def test_wifi_has_drives_times_and_missed_packets():
    survey, later = simulate(Simulation(preset="wifi")), simulate(Simulation(preset="wifi", track_seed=1))
    assert len(np.unique(survey.group)) == 30 and not np.isin(later.group, survey.group).any()
    assert (np.diff(np.concatenate([survey.time, later.time])) > 0).all()
    assert np.unique(np.diff(survey.frequency)).tolist() == [312_500, 625_000]
    np.testing.assert_array_equal(survey.csi.any(axis=(2, 3)), survey.valid)
    assert survey.valid.any(1).all() and 0.9 < survey.valid.mean() < 0.99
    assert cdist(later.position[::20], survey.position).min(1).max() < 0.03


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("shape", [(1, 64, 100), (3, 3, 30), (1, 1, 601), (1, 1, 1)])
def test_any_shape(preset, shape):
    size = {"grid": 1, "sweeps": 1} if "grid" in SMALL[preset] else {"samples": 4}
    survey = simulate(small(preset, arrays=shape[0], antennas=shape[1], subcarriers=shape[2], **size))
    assert survey.simulated and survey.csi.shape == (4, *shape)
    assert np.isfinite(survey.csi).all() and survey.csi.any(axis=(1, 2, 3)).all()


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["rooms", "wifi", "table"]), st.slices(110))
def test_every_slice_has_the_same_values(preset, rows):
    np.testing.assert_array_equal(simulate_lazily(small(preset)).csi[rows], simulate(small(preset)).csi[rows])


@pytest.mark.parametrize("preset", PRESETS)
def test_the_number_of_blas_threads_changes_no_bit(preset):
    def channels(threads):
        with threadpool_limits(threads, "blas"):
            return simulate_lazily(small(preset)).csi[:]

    assert channels(1).tobytes() == channels(2).tobytes()


def test_a_large_survey_is_lazy_and_the_same_in_threads(monkeypatch):
    monkeypatch.setattr("csiloc.survey.BLOCK_VALUES", 2**16)
    whole = simulate_lazily(small("table")).csi[:]
    monkeypatch.setattr(surveys, "IN_MEMORY_VALUES", 1000)
    lazy = simulate(small("table"))
    assert not isinstance(lazy.csi, np.ndarray)
    np.testing.assert_array_equal(lazy.ids, csiloc.Survey(whole).ids)


@pytest.mark.parametrize("preset", PRESETS)
def test_raw_files_read_back_as_the_simulated_survey(preset, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("csiloc.survey.BLOCK_VALUES", 2**12)
        write_raw(small(preset), tmp_path)
    found, expected = csiloc.read(tmp_path), simulate(small(preset))
    assert found.simulated
    np.testing.assert_array_equal(found.channels(), expected.channels())
    for name, values in expected.columns.items():
        np.testing.assert_array_equal(getattr(found, name), values)
    if preset != "table":  # The CTW layout holds no frequencies, and only the full size is known to its reader.
        np.testing.assert_allclose(found.frequency, expected.frequency, rtol=1e-12)
    assert Simulation.parse(json.loads((tmp_path / "simulated.json").read_text())) == small(preset)


@pytest.mark.parametrize("preset", ["table", "rooms", "wifi"])
def test_the_same_settings_write_the_same_bytes(preset, tmp_path):
    def written(**changes):
        write_raw(small(preset, **changes), tmp_path)
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    first = written()
    assert written(seed=1) != first
    time.sleep(preset == "table")  # HDF5 can hold times, in whole seconds.
    assert written() == first


def test_a_users_folder_is_left_alone(tmp_path):
    (tmp_path / "survey.npz").write_text("measured")
    with pytest.raises(CsilocError, match="left alone"):
        write_raw(small("tiny"), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["measured"]


def test_a_failure_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(survey):
        raise OSError("No space left on device")

    monkeypatch.setattr(raw, "_channels", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_raw(small("table"), tmp_path / "raw")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"preset": "attic"}, "Setting 'preset' is 'attic'"),
        ({"sample": 3}, "Unknown setting 'sample'"),
        ({"samples": 0}, "Setting 'samples' is 0"),
        ({"preset": "rooms", "samples": 10}, "has no samples; its size is set by grid and sweeps"),
        ({"sweeps": 2}, "has no sweeps"),
        ({"arrays": 32, "antennas": 256, "subcarriers": 1024}, "the limit is 4,194,304"),
        ({"arrays": 2}, "hold one array"),
        ({"preset": "rooms", "antennas": 2}, "hold one antenna"),
    ],
)
def test_mistakes_are_named(values, message, tmp_path):
    with pytest.raises(CsilocError, match=message):
        write_raw(Simulation.parse(values), tmp_path)


def test_the_settings_import_no_numerical_library():
    code = "import sys, csiloc.simulation.settings; print(*{'numpy', 'scipy', 'h5py'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
