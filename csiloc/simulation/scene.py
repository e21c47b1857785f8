"""From a room's geometry to the paths that reach each fixed antenna.

Coordinates are those of the labels: x and y start at a corner of the surveyed area, z at the arrays' height.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from csiloc.simulation.presets import Radio, Room

LIGHT_SPEED = 299_792_458.0
BOUNCES = 3
ARRAY_HEIGHT = 1.5
CLEARANCE = 0.3
"""Kept between an antenna and any wall or scatterer, so that 1/distance holds."""

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True, eq=False)
class Scene:
    """Each path is a spherical wave from a point: an antenna, its mirror image, or a scatterer that it lights.

    source: (arrays, antennas, paths, 3). Path 0 is the line of sight, so its source is the antenna.
    lead: (arrays, antennas, paths), the distance travelled before the source.
    gain: (arrays, antennas, paths), complex amplitude at one metre from the source.
    """

    source: np.ndarray
    lead: np.ndarray
    gain: np.ndarray

    def distance(self, position: np.ndarray) -> np.ndarray:
        """(samples, arrays, antennas, paths): from (samples, 3) positions to every source."""
        flat = self.source.reshape(-1, 3)
        squared = sum((position[:, axis, None] - flat[:, axis]) ** 2 for axis in range(3))
        return np.sqrt(squared).reshape(len(position), *self.lead.shape)

    def power(self, position: np.ndarray) -> float:
        """The mean power received from these positions, with the fading averaged out."""
        return float(((np.abs(self.gain) / self.distance(position)) ** 2).sum(-1).mean())


def antenna_height(room: Room) -> float:
    """The z of the moving antenna."""
    return room.centre[2] - ARRAY_HEIGHT


def build_scene(room: Room, radio: Radio, area: tuple[float, float], rng: np.random.Generator) -> Scene:
    """Furnish the room. The furniture does not depend on the radio, so another radio sees the same room."""
    wavelength = LIGHT_SPEED / radio.carrier
    surfaces = -np.repeat(room.reflectivity, (4, 1, 1)).reshape(3, 2) * rng.uniform(0.8, 1.2, (3, 2))
    points, strength = _scatterers(room, area, rng)
    antennas = _antennas(room, radio, wavelength / 2)[..., None, :]

    images, reflection = _images(antennas, np.array(room.size), surfaces)
    reflection[0] = room.direct
    lead = np.linalg.norm(points - antennas, axis=-1)
    scattered = strength / np.maximum(lead, CLEARANCE)

    origin = np.array([room.centre[0] - area[0] / 2, room.centre[1] - area[1] / 2, ARRAY_HEIGHT])
    mirrored = images.shape[:-1]
    return Scene(
        source=np.concatenate([images, np.broadcast_to(points, (*lead.shape, 3))], axis=2) - origin,
        lead=np.concatenate([np.zeros(mirrored), lead], axis=2),
        gain=np.concatenate([np.broadcast_to(reflection, mirrored), scattered], axis=2) * wavelength / (4 * np.pi),
    )


def _antennas(room: Room, radio: Radio, spacing: float) -> np.ndarray:
    """(arrays, antennas, 3): upright panels that stand around the surveyed area and face it."""
    columns = min(radio.antennas, max(8, int(np.ceil(np.sqrt(radio.antennas)))))
    up, across = (steps * spacing - steps.max() * spacing / 2 for steps in divmod(np.arange(radio.antennas), columns))
    bearing = 0.1 + GOLDEN_ANGLE * np.arange(radio.arrays)
    outward = np.stack([np.cos(bearing), np.sin(bearing)], axis=1)
    sideways = outward[:, ::-1] * (-1, 1)
    margin = CLEARANCE + across.max() * np.abs(sideways)
    middle = np.clip(np.array(room.centre[:2]) + room.reach * outward, margin, np.array(room.size[:2]) - margin)
    plan = middle[:, None] + across[:, None] * sideways[:, None]
    return np.dstack([plan, np.broadcast_to(ARRAY_HEIGHT + up, plan.shape[:2])])


def _images(antennas: np.ndarray, size: np.ndarray, surfaces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mirror images of the antennas, fewest bounces first, and the amplitude that each keeps.

    An image is named by the copy of the box that holds it. `surfaces` is (axis, near or far side).
    """
    boxes = np.array(list(product(range(-BOUNCES, BOUNCES + 1), repeat=3)))
    bounces = np.abs(boxes).sum(1)
    boxes = boxes[np.argsort(bounces, kind="stable")[: (bounces <= BOUNCES).sum()]]
    images = boxes * size + np.where(boxes % 2, size - antennas, antennas)
    far = (np.abs(boxes) + (boxes > 0)) // 2
    near = np.abs(boxes) - far
    return images, (surfaces[:, 0] ** near * surfaces[:, 1] ** far).prod(1)


def _scatterers(room: Room, area: tuple[float, float], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points clear of the moving antenna, and their complex strengths by the bistatic radar equation."""
    candidates = rng.uniform(0, room.size, (4 * room.scatterers, 3))
    cross_section = rng.exponential(room.cross_section, len(candidates))
    strength = np.sqrt(cross_section / (4 * np.pi)) * np.exp(2j * np.pi * rng.random(len(candidates)))
    clear = (np.abs(candidates - room.centre) > np.array([*area, 0]) / 2 + CLEARANCE).any(1)
    return candidates[clear][: room.scatterers], strength[clear][: room.scatterers]
