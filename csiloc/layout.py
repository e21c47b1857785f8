"""The shape and frequency grid that a model was trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csiloc.errors import CsilocError
from csiloc.persistence.storage import Stored
from csiloc.survey import Survey

NULL_RATIO = 1e-3
JUNK_RATIO = 8.0
PROBE_SAMPLES = 128
PROBE_RUNS = 4
NULL_SUBCARRIERS = "null_subcarriers"
"""The constant in which a reader lists the bins that, by its format's standard, carry no channel."""


def probe(survey: Survey) -> np.ndarray:
    """The channels of a few samples, in short runs spread over the survey. Bins known to be null are zero."""
    # Few runs, because each costs a pass over a file that has its samples on the last axis.
    run = PROBE_SAMPLES // PROBE_RUNS
    starts = range(0, len(survey), run)
    if len(survey) > PROBE_SAMPLES:
        starts = np.linspace(0, len(survey) - run, PROBE_RUNS).astype(int).tolist()
    channels = np.concatenate([survey.channels(slice(start, start + run)) for start in starts])
    channels[..., survey.constants.get(NULL_SUBCARRIERS, [])] = 0
    return channels


def usable_subcarriers(channels: np.ndarray) -> np.ndarray:
    """(subcarriers,) false for bins that some array always reports as zero, non-finite or huge junk."""
    magnitude = np.abs(channels)
    finite = np.isfinite(magnitude)
    strongest = np.where(finite, magnitude, 0).max(2)
    usable = np.ones(channels.shape[-1], bool)
    for spectra in strongest.swapaxes(0, 1):
        heard = spectra[spectra.any(1)]
        if not len(heard):
            continue
        level = np.median(heard, axis=0)
        # A sweep's level may drift by tens of decibels, so each bin is judged against those around it.
        around = np.lib.stride_tricks.sliding_window_view(np.pad(level, 16, "wrap"), 33)
        typical = np.quantile(around, 0.6, axis=1, method="lower")
        usable &= (level > NULL_RATIO * typical) & ((level <= JUNK_RATIO * typical) | (typical == 0))
    return usable if usable.any() else ~usable


@dataclass(frozen=True, eq=False)
class Layout(Stored):
    """What a model expects of a sample, and which subcarriers it uses."""

    shape: tuple[int, ...]
    is_complex: bool
    frequency: np.ndarray | None
    usable: np.ndarray

    @classmethod
    def of(cls, survey: Survey) -> "Layout":
        return cls(tuple(survey.shape[1:]), survey.is_complex, survey.frequency, usable_subcarriers(probe(survey)))

    @cached_property
    def grid(self) -> np.ndarray:
        """Where each usable subcarrier lies in the band, from -0.5 to 0.5."""
        given = np.arange(self.shape[2]) if self.frequency is None else np.atleast_2d(self.frequency).mean(0)
        offset = given[self.usable] - given[self.usable][0]
        return offset / offset[-1] - 0.5 if offset[-1] else np.zeros(1)

    def check(self, survey: Survey) -> None:
        """Refuse data that was not measured like the training data."""
        if (shape := tuple(survey.shape[1:])) != self.shape:
            raise CsilocError(
                f"The data has (arrays, antennas, subcarriers) = {shape}, but the model was trained on {self.shape}."
            )
        if self.is_complex and not survey.is_complex:
            raise CsilocError("The data has magnitudes only, but the model was trained on complex channels.")
        if self.frequency is None or survey.frequency is None:
            return
        spacing = np.diff(self.frequency).min() if self.shape[2] > 1 else np.inf
        # Wide enough for a grid that was saved as float32 or with few decimals.
        tolerance = max(min(0.05 * spacing, 1e-5 * np.abs(self.frequency).max()), 2e-7 * np.abs(self.frequency).max())
        if (gap := np.abs(survey.frequency - self.frequency).max()) > tolerance:
            raise CsilocError(
                f"The data's frequency grid ({_band(survey.frequency)}) is up to {gap:.6g} Hz off "
                f"the model's ({_band(self.frequency)})."
            )

    def channels(self, survey: Survey, rows: slice) -> np.ndarray:
        """A block of the survey as features take it: usable subcarriers only."""
        block = survey.channels(rows)
        if not self.usable.all():
            block = block[..., self.usable]
        return np.abs(block) if survey.is_complex and not self.is_complex else block


def _band(frequency: np.ndarray) -> str:
    return f"{frequency.min() / 1e6:.3f} to {frequency.max() / 1e6:.3f} MHz"
