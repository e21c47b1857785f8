"""What the equipment records: the channel with its offsets and noise, computed on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from csiloc.simulation.presets import Radio
from csiloc.simulation.propagation import Propagation
from csiloc.simulation.tracks import bounded_normal

CHAIN_GAIN_DB = 1.0
BATCH_VALUES = 2**16
"""Path or channel values computed at once, to stay in the processor's cache. It also decides which noise is drawn."""


def frequencies(radio: Radio) -> np.ndarray:
    """(subcarriers,) in hertz."""
    tones = np.array(radio.tones) if len(radio.tones) == radio.subcarriers else np.arange(radio.subcarriers)
    return radio.carrier + radio.span * (tones - (tones[0] + tones[-1]) / 2) / max(np.ptp(tones), 1)


def random_gains(radio: Radio, deviation_db: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Log-normal complex gains, of any phase unless the radio is coherent."""
    gain = 10 ** (rng.normal(0, deviation_db, shape) / 20)
    return gain if radio.coherent else gain * np.exp(2j * np.pi * rng.random(shape))


def chain_gains(radio: Radio, rng: np.random.Generator) -> np.ndarray:
    """(arrays, antennas): the fixed gain of each antenna's cable and amplifier."""
    return random_gains(radio, 0 if radio.coherent else CHAIN_GAIN_DB, (radio.arrays, radio.antennas), rng)


def heard(radio: Radio, samples: int, rng: np.random.Generator) -> np.ndarray | None:
    """(samples, arrays), or None if the radio misses nothing. A packet that no array heard is no sample."""
    if not radio.loss:
        return None
    luck = rng.random((samples, radio.arrays))
    return (luck > radio.loss) | (luck == luck.max(1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Recording:
    """The lazy `csi` of a survey, room after room.

    It is computed in fixed batches with a random stream each, so a sample is the same in any slice.

    position: (rooms, samples in each, 3).
    stream: gives the random stream of a room's batch.
    """

    radio: Radio
    rooms: Sequence[Propagation]
    position: np.ndarray
    chains: np.ndarray
    noise_power: float
    valid: np.ndarray | None
    stream: Callable[[int, int], np.random.Generator]

    @property
    def shape(self) -> tuple[int, ...]:
        return (prod(self.position.shape[:2]), *self.chains.shape, self.radio.subcarriers)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.complex64)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice) -> np.ndarray:
        wanted = np.arange(*rows.indices(self.shape[0]))
        block = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        room_of, row_in_room = divmod(wanted, self.position.shape[1])
        batch_of, row_in_batch = divmod(row_in_room, self._batch_rows)
        starts = np.flatnonzero(np.diff(room_of, prepend=-1) | np.diff(batch_of, prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(wanted)], strict=False):
            block[start:stop] = self._batch(int(room_of[start]), int(batch_of[start]))[row_in_batch[start:stop]]
        if self.valid is not None:
            block[~self.valid[wanted]] = 0
        return block

    @property
    def _batch_rows(self) -> int:
        paths = max(room.scene.lead.shape[-1] for room in self.rooms)
        return max(1, BATCH_VALUES // (self.chains.size * max(paths, self.radio.subcarriers // 8)))

    def _batch(self, room: int, number: int) -> np.ndarray:
        radio, rows, rng = self.radio, self._batch_rows, self.stream(room, number)
        # The last batch is padded, so that its samples do not change when the survey grows.
        position = self.position[room].take(number * rows + np.arange(rows), axis=0, mode="clip")
        channel = self.rooms[room](position, bounded_normal(rng, radio.timing_offset, (rows, radio.arrays)))
        noise = rng.standard_normal((*channel.shape, 2), np.float32)
        noise *= np.float32(np.sqrt(self.noise_power / 2))
        channel += noise.view(np.complex64)[..., 0]
        gain = random_gains(radio, radio.gain_offset_db, (rows, radio.arrays, 1), rng) * self.chains
        channel *= gain[..., None].astype(np.complex64)
        return channel
