"""Complex values from table columns that hold their parts."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from csiloc.errors import CsilocError

WORDS = {
    "db": ("db", "dbm", "logmag", "logm", "mlog"),
    "radians": ("rad", "radian", "radians"),
    "degrees": ("deg", "degree", "degrees", "°", "ang"),
    "phase": ("phase", "phases", "angle", "arg", "pha"),
    "real": ("re", "real"),
    "imaginary": ("im", "imag", "imaginary"),
    "magnitude": (
        "mag",
        "magnitude",
        "magnitudes",
        "amp",
        "amplitude",
        "amplitudes",
        "abs",
        "lin",
        "linear",
        "linmag",
        "mlin",
    ),
}


def part_of(name: str) -> str | None:
    """Which part a column's name says that it holds."""
    words = set(re.findall(r"[a-z]+|°", re.sub(r"(?<![a-z])d[ _-]b", "db", name.lower())))
    return next((part for part, spellings in WORDS.items() if words.intersection(spellings)), None)


def needed(parts: Collection[str], where: str) -> list[str]:
    """Those of the parts at hand that make the channel."""
    if "real" in parts and "imaginary" in parts:
        return ["real", "imaginary"]
    size = [part for part in ("magnitude", "db") if part in parts][:1]
    if not size:
        raise CsilocError(
            f"{where} has only {' and '.join(parts)} columns: real and imaginary, or a magnitude, is needed."
        )
    return size + [part for part in ("degrees", "radians", "phase") if part in parts][:1]


def phase_unit(phase: np.ndarray) -> str | None:
    """'rad' or 'deg' where the values show it. Radians, even unwrapped, never step by more than a turn."""
    turn = 2 * np.pi + 0.01  # With room for rounding.
    if (largest := np.abs(phase[np.isfinite(phase)]).max(initial=0)) <= turn:
        return "rad"
    with np.errstate(invalid="ignore"):
        return "deg" if largest <= 360 and (np.abs(np.diff(phase)) > turn).any() else None


def combine(parts: Mapping[str, np.ndarray], where: str) -> np.ndarray:
    """Complex values; or magnitudes, if there is no phase."""
    with np.errstate(over="ignore", invalid="ignore"):
        if "real" in parts:
            values = parts["real"].astype(complex)
            values.imag = parts["imaginary"]
            return values
        size = parts["magnitude"] if "magnitude" in parts else 10 ** (parts["db"] / 20)
        if (size < 0).any():
            raise CsilocError(f"{where} has negative magnitudes. If they are decibels, put dB in the columns' names.")
        if "phase" in parts:
            raise CsilocError(f"{where} does not give the unit of its phase. Put deg or rad in the columns' names.")
        angle = np.deg2rad(parts["degrees"]) if "degrees" in parts else parts.get("radians")
        return size if angle is None else size * np.exp(1j * angle)
