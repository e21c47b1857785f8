"""The arrays, shape and frequency grid that a model was trained on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.survey import Survey

NULL_RATIO, JUNK_RATIO = 1e-3, 8.0
"""No fade that lasts through a survey is as deep, or as high, against the bins around it."""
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


class Measurements(NamedTuple):
    """Samples as features take them: the model's arrays, in its order, and its usable subcarriers.

    channels: (samples, arrays, antennas, subcarriers); the last two are 0 for signal strength alone.
    levels: (samples, arrays) dBm, NaN where unheard or unknown.
    """

    channels: np.ndarray
    levels: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        """(samples,) false where nothing was heard, or a value is not finite."""
        if not self.channels.shape[-1]:
            return np.asarray(np.isfinite(self.levels).any(1))
        values = self.channels.reshape(len(self.channels), -1)
        with np.errstate(over="ignore", invalid="ignore"):
            energy = np.vecdot(values, values).real
        return np.asarray(np.isfinite(energy) & (energy > 0))


@dataclass(frozen=True, eq=False)
class Layout:
    """What a model expects of a sample, and which subcarriers it uses.

    shape: (arrays, antennas, subcarriers); the last two are 0 for signal strength alone.
    """

    shape: tuple[int, ...]
    is_complex: bool
    frequency: np.ndarray | None
    usable: np.ndarray
    has_levels: bool = False
    array_names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, survey: Survey) -> "Layout":
        usable = np.zeros(0, bool) if survey.csi is None else usable_subcarriers(probe(survey))
        names = None if survey.array_names is None else tuple(survey.array_names.tolist())
        has_levels = survey.rssi is not None and bool(np.isfinite(survey.rssi).any())
        return cls(survey.shape[1:], survey.is_complex, survey.frequency, usable, has_levels, names)

    @property
    def has_channels(self) -> bool:
        return self.shape[2] > 0

    @cached_property
    def grid(self) -> np.ndarray:
        """Where each usable subcarrier lies in the band, from -0.5 to 0.5."""
        given = np.arange(self.shape[2]) if self.frequency is None else np.atleast_2d(self.frequency).mean(0)
        offset = given[self.usable] - given[self.usable][0]
        return offset / offset[-1] - 0.5 if offset[-1] else np.zeros(1)

    @cached_property
    def array_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.array_names or ())}

    def array_number(self, array: str | int) -> int:
        """Of an array that is given by its name, or by its index from 0."""
        text, count = str(array), self.shape[0]
        if array in self.array_numbers:
            return self.array_numbers[text]
        if text.isdecimal() and int(text) < count:
            return int(text)
        named = f"Its arrays are {listing(self.array_names)}" if self.array_names else "Its survey named none"
        raise CsilocError(f"The model has no array '{text}'. {named}; indices run from 0 to {count - 1}.")

    def sources(self, survey: Survey) -> np.ndarray | None:
        """For each of the model's arrays, the survey's array of that name, or -1. None where they match in order."""
        if self.array_names is None or survey.array_names is None:
            return None
        if (names := tuple(survey.array_names.tolist())) == self.array_names:
            return None
        sources = np.full(self.shape[0], -1)
        for index, name in enumerate(names):
            if name in self.array_numbers:
                sources[self.array_numbers[name]] = index
        return sources

    def check(self, survey: Survey) -> None:
        """Refuse data that was not measured like the training data."""
        sources = self.sources(survey)
        # One scan may well hear no known access point; it is then unusable, like an empty one.
        if sources is not None and (sources < 0).all() and (self.has_channels or len(survey) > 1):
            raise CsilocError(
                f"The data's arrays ({listing(survey.array_names)}) include none of "
                f"the model's ({listing(self.array_names)}). Arrays are matched by name."
            )
        arrays = survey.shape[1] if sources is None else self.shape[0]
        if not self.has_channels:
            if survey.rssi is None:
                raise CsilocError("The data has no signal strengths (`rssi`), and the model was trained on those.")
            if arrays != self.shape[0]:
                raise CsilocError(
                    f"The data has {arrays} access points, but the model was trained on {self.shape[0]}. "
                    "Where both have `array_names`, they are matched by name."
                )
            return
        if survey.csi is None:
            raise CsilocError("The data has signal strengths only, but the model was trained on channels.")
        if (arrays, *survey.shape[2:]) != self.shape:
            sizes = zip(("array", "antenna"), (arrays, survey.shape[2]), self.shape, strict=False)
            advice = "".join(
                f" If each {part} has its own files, set pattern, with {{{part}}} where their names give it."
                for part, given, trained in sizes
                if given == 1 < trained
            )
            raise CsilocError(
                f"The data has (arrays, antennas, subcarriers) = {survey.shape[1:]}, "
                f"but the model was trained on {self.shape}.{advice}"
            )
        if self.is_complex and not survey.is_complex:
            raise CsilocError("The data has magnitudes only, but the model was trained on complex channels.")
        if self.frequency is None or survey.frequency is None:
            return
        given = np.broadcast_to(survey.frequency, survey.shape[1::2])
        if sources is not None:
            given = np.where(sources[:, None] < 0, self.frequency, given[sources])
        spacing = np.diff(self.frequency).min() if self.shape[2] > 1 else np.inf
        # Wide enough for a grid that was saved as float32 or with few decimals.
        tolerance = max(min(0.05 * spacing, 1e-5 * np.abs(self.frequency).max()), 2e-7 * np.abs(self.frequency).max())
        if (gap := np.abs(given - self.frequency).max()) > tolerance:
            raise CsilocError(
                f"The data's frequency grid ({_band(given)}) is up to {gap:.6g} Hz off "
                f"the model's ({_band(self.frequency)})."
            )

    def measurements(self, survey: Survey, rows: slice) -> Measurements:
        """A block of the survey. An array that it lacks counts as unheard, and one that is new is left out."""
        levels = survey.levels(rows)
        channels = survey.channels(rows) if self.has_channels else np.empty((*levels.shape, 0, 0), np.float32)
        if (sources := self.sources(survey)) is not None:
            channels, levels = channels[:, sources], levels[:, sources]
            channels[:, sources < 0], levels[:, sources < 0] = 0, np.nan
        if not self.usable.all():
            channels = channels[..., self.usable]
        return Measurements(np.abs(channels) if survey.is_complex and not self.is_complex else channels, levels)


def _band(frequency: np.ndarray) -> str:
    return f"{frequency.min() / 1e6:.3f} to {frequency.max() / 1e6:.3f} MHz"
