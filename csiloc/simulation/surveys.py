"""From settings to a Survey."""

from dataclasses import replace
from enum import IntEnum
from functools import partial
from math import prod

import numpy as np

from csiloc.parallel import map_threads
from csiloc.simulation import receiver, tracks
from csiloc.simulation.presets import ScanCampaign
from csiloc.simulation.propagation import Propagation
from csiloc.simulation.scans import simulate_scans
from csiloc.simulation.scene import antenna_height, build_scene
from csiloc.simulation.settings import Simulation
from csiloc.survey import Survey

IN_MEMORY_VALUES = 2**25
"""Channels up to this size, 256 MB, are computed once and kept."""

DAY = 86_400.0


class Draw(IntEnum):
    """Independent random streams. Those before TRACK describe the site, and ignore `track_seed`."""

    FURNITURE = 0
    CHAINS = 1
    ROUTES = 2
    TRACK = 3
    LOSS = 4
    PACKETS = 5


def simulate(settings: Simulation) -> Survey:
    """The survey that `settings` describe. Channels of over 256 MB are lazy."""
    survey = simulate_lazily(settings)
    if survey.csi is None or prod(survey.shape) > IN_MEMORY_VALUES:
        return survey
    return replace(survey, csi=np.concatenate(map_threads(survey.channels, survey.blocks(), "Simulating")))


def simulate_lazily(settings: Simulation) -> Survey:
    """The same survey, with channels that are computed whenever they are read."""
    campaign, stream = settings.campaign(), partial(_stream, settings)
    if isinstance(campaign, ScanCampaign):
        scans = simulate_scans(campaign, stream(Draw.FURNITURE), stream(Draw.TRACK))
        return _on_its_day(scans, settings)
    radio, track = campaign.radio, campaign.track
    frequency = receiver.frequencies(radio)
    slack = tracks.ERROR_LIMIT * radio.timing_offset

    rooms, visits, powers = [], [], []
    for number, room in enumerate(campaign.rooms):
        scene = build_scene(room, radio, track.area, stream(Draw.FURNITURE, number))
        centre = np.array([track.area[0] / 2, track.area[1] / 2, antenna_height(room)])
        rooms.append(Propagation(scene, frequency, centre, tracks.radius(track), slack))
        visits.append(tracks.follow(track, centre[2], stream(Draw.ROUTES, number), stream(Draw.TRACK, number)))
        powers.append(scene.power(centre[None]))

    # The noise belongs to the receiver: it is the same in every room, and on every track.
    noise_power = float(np.mean(powers)) / 10 ** (radio.snr_db / 10)
    position = np.stack([visit.position for visit in visits])
    valid = receiver.heard(radio, prod(position.shape[:2]), stream(Draw.LOSS))
    chains = receiver.chain_gains(radio, stream(Draw.CHAINS))
    names = [room.name for room in campaign.rooms]
    drives = [visit.drive for visit in visits if visit.drive is not None]
    times = [visit.time for visit in visits if visit.time is not None]
    survey = Survey(
        receiver.Recording(radio, rooms, position, chains, noise_power, valid, partial(stream, Draw.PACKETS)),
        position=np.concatenate([visit.label for visit in visits]),
        frequency=frequency,
        environment=np.repeat(names, position.shape[1]) if len(names) > 1 else None,
        group=np.concatenate(drives) if drives else None,
        time=np.concatenate(times) if times else None,
        valid=valid,
        constants={"noise_power": np.array(noise_power)},
        simulated=True,
    )
    return _on_its_day(survey, settings)


def _on_its_day(survey: Survey, settings: Simulation) -> Survey:
    """Another track is another day, and its drives or walks have numbers of their own."""
    return replace(
        survey,
        group=None if survey.group is None else survey.group + 1000 * settings.track_seed,
        time=None if survey.time is None else survey.time + DAY * settings.track_seed,
    )


def _stream(settings: Simulation, draw: Draw, room: int = 0, batch: int = 0) -> np.random.Generator:
    visit = settings.track_seed if draw >= Draw.TRACK else 0
    return np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(draw, visit, room, batch)))
