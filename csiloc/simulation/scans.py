"""Signal strengths that a phone scans in a building of several floors.

The mean level follows the log-distance model with a floor attenuation factor (Seidel and Rappaport, IEEE Trans.
Antennas Propag. 40(2), 1992). Shadowing is fixed in space, and correlated over a few metres (Gudmundson,
Electron. Lett. 27(23), 1991); it is drawn as a sum of plane waves.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from csiloc.simulation.presets import Building, Phone, Points, ScanCampaign, Walks
from csiloc.simulation.tracks import PAUSE
from csiloc.survey import Survey

WAVES = 32
"""Enough plane waves for their sum to be close to Gaussian."""
PHONE_HEIGHT, ACCESS_POINT_HEIGHT = 1.2, 2.6
WALKING_SPEED, SCAN_INTERVAL = 1.0, 1.0
TURN = 0.3
"""Standard deviation of a walker's change of heading between scans, in radians."""
SCANS_AT_ONCE = 4096


def simulate_scans(campaign: ScanCampaign, site: np.random.Generator, visit: np.random.Generator) -> Survey:
    """`site` draws the access points and their shadowing, and `visit` the track and the fading."""
    building, phone = campaign.building, campaign.radio
    track = campaign.track
    plane, floor, labels = _points(track, building) if isinstance(track, Points) else _walks(track, building, visit)
    mean_level = _radio_map(building, phone, site)
    rssi = np.empty((len(plane), phone.arrays), np.float32)
    for start in range(0, len(plane), SCANS_AT_ONCE):
        rows = slice(start, start + SCANS_AT_ONCE)
        level = mean_level(plane[rows], floor[rows])
        level = np.round(level + phone.fading_db * visit.standard_normal(level.shape))
        rssi[rows] = np.where((level >= phone.sensitivity) & (visit.random(level.shape) >= phone.loss), level, np.nan)
    return Survey(
        rssi=rssi,
        array_names=np.array([f"ap{number:02}" for number in range(phone.arrays)]),
        position=plane,
        zone=np.array([f"floor {number}" for number in range(building.floors)])[floor],
        simulated=True,
        **labels,
    )


def _radio_map(
    building: Building, phone: Phone, rng: np.random.Generator
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function from (scans, 2) places and their floors to (scans, access points) mean levels."""
    places = rng.uniform(0, building.area, (phone.arrays, 2))
    floors = np.arange(phone.arrays) % building.floors
    shape = (building.floors, phone.arrays, WAVES)
    waves = rng.standard_normal((*shape, 2)) / building.shadowing_length
    phases = rng.uniform(0, 2 * np.pi, shape)

    def mean_level(plane: np.ndarray, floor: np.ndarray) -> np.ndarray:
        between = floors - floor[:, None]
        height = between * building.storey + ACCESS_POINT_HEIGHT - PHONE_HEIGHT
        distance = np.hypot(np.linalg.norm(plane[:, None] - places, axis=2), height)
        shadowing = np.cos(np.einsum("nawx,nx->naw", waves[floor], plane) + phases[floor]).sum(2) * np.sqrt(2 / WAVES)
        loss = 10 * building.exponent * np.log10(distance) + building.floor_loss_db * abs(between)
        return building.level_at_1m - loss + building.shadowing_db * shadowing

    return mean_level


def _points(track: Points, building: Building) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    point = np.arange(building.floors * track.grid**2).repeat(track.sweeps)
    floor, cell = divmod(point, track.grid**2)
    plane = (np.column_stack(divmod(cell, track.grid)) + 0.5) * np.array(building.area) / track.grid
    return plane, floor, {"burst": point}


def _walks(track: Walks, building: Building, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    scan, area = np.arange(track.samples), np.array(building.area)
    walk = scan * track.walks // track.samples
    heading = np.cumsum(TURN * rng.standard_normal(track.samples))
    steps = WALKING_SPEED * SCAN_INTERVAL * np.column_stack([np.cos(heading), np.sin(heading)])
    unfolded = rng.uniform(0, 2 * area, (track.walks, 2))[walk] + steps.cumsum(0)
    plane = area - np.abs(unfolded % (2 * area) - area)
    return plane, walk % building.floors, {"group": walk, "time": scan * SCAN_INTERVAL + walk * PAUSE}
