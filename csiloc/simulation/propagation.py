"""The sum of a scene's paths at every subcarrier, without an exponential for each pair of them.

Over a narrow band, exp(-2 pi j f t) is a short Chebyshev series in the delay t (the Jacobi-Anger expansion). So
the paths are summed once per term, and one matrix product spreads the terms over the subcarriers.
"""

import numpy as np
from scipy.special import jv

from csiloc.simulation.scene import LIGHT_SPEED, Scene

TOLERANCE = 1e-6
STEPS = 2**22


def _fixed_point(values: np.ndarray) -> np.ndarray:
    """Round complex values of up to about 1 so that sums of their products are exact in double precision.

    BLAS adds in an order that depends on its threads. That must not change a bit, as a sample's id is its hash.
    """
    return np.rint(values.astype(np.complex128) * STEPS) / STEPS


class Propagation:
    """The channel of `scene` at `frequency`, for positions within `radius` of `centre`.

    `slack` bounds the timing offsets, in seconds.
    """

    def __init__(self, scene: Scene, frequency: np.ndarray, centre: np.ndarray, radius: float, slack: float) -> None:
        self.scene = scene
        self.carrier = (frequency[0] + frequency[-1]) / 2
        length = scene.distance(centre[None]) + scene.lead
        self.middle = (length.max() + length.min()) / 2 / LIGHT_SPEED
        self.half_range = (np.ptp(length) / 2 + radius) / LIGHT_SPEED + slack

        turn = 2 * np.pi * (frequency - self.carrier)
        argument = turn * self.half_range
        significant = np.abs(jv(np.arange(2 * argument[-1] + 20), argument[-1])) > TOLERANCE
        order = np.arange(np.flatnonzero(significant)[-1] + 1)[:, None]
        basis = np.where(order, 2, 1) * (-1j) ** order * jv(order, argument) * np.exp(-1j * turn * self.middle)
        self.basis = _fixed_point(basis)

    def __call__(self, position: np.ndarray, timing: np.ndarray) -> np.ndarray:
        """(samples, arrays, antennas, subcarriers) at (samples, 3) positions, with (samples, arrays) extra delays."""
        distance = self.scene.distance(position)
        delay = (distance + self.scene.lead) / LIGHT_SPEED
        # Whole cycles go in double precision; single is then enough.
        cycles = np.angle(self.scene.gain) / (2 * np.pi) - self.carrier * delay
        phase = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
        amplitude = (np.abs(self.scene.gain) / distance).astype(np.float32)
        total = amplitude.sum(-1, keepdims=True)
        amplitude /= total
        weight = np.stack([np.cos(phase) * amplitude, np.sin(phase) * amplitude], axis=-1)
        scaled = ((delay + (timing[..., None, None] - self.middle)) / self.half_range).astype(np.float32)

        moments = np.empty((*scaled.shape[:-1], len(self.basis), 2), np.float32)
        before, term, twice = scaled, np.ones_like(scaled), 2 * scaled
        for order in range(len(self.basis)):
            np.matmul(term[..., None, :], weight, out=moments[..., order : order + 1, :])
            before, term = term, twice * term - before
        channel = _fixed_point(moments.view(np.complex64).reshape(-1, len(self.basis))) @ self.basis
        return channel.astype(np.complex64).reshape(*scaled.shape[:-1], -1) * total
