"""Several surveys, one after another, as one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.matching import with_same_arrays
from csiloc.io.channels.rows import joined
from csiloc.survey import ROW_FIELDS, Survey

OPENING_WORDS, MOST_ALIKE = 3, 3
COUNTS_SAMPLES = re.compile(r"^\d|left out|joined into", re.IGNORECASE)
"""A note whose number would be taken for the whole survey's."""


def concatenate(parts: Mapping[str, Survey]) -> Survey:
    """Join surveys that were measured alike. The keys name them in messages."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    parts = with_same_arrays(parts)
    (first_name, first), *others = parts.items()
    for name, part in others:
        check_alike(first_name, first, name, part)
    surveys = list(parts.values())
    notes = merged_notes({name: part.notes for name, part in parts.items()})
    columns: dict[str, Any] = {}
    for field in ROW_FIELDS:
        lacking = [name for name, part in parts.items() if getattr(part, field) is None]
        if len(lacking) == len(parts):
            continue
        if field == "valid":
            columns[field] = np.concatenate(
                [np.ones(part.shape[:2], bool) if part.valid is None else part.valid for part in surveys]
            )
        elif field == "rssi":
            columns[field] = np.concatenate([part.levels() if part.rssi is None else part.rssi for part in surveys])
        elif field == "burst":
            columns[field] = _distinct_bursts(surveys)
        elif field == "file":
            columns[field] = np.concatenate(
                [np.full(len(part), name) if part.file is None else part.file for name, part in parts.items()]
            )
        elif not lacking:
            columns[field] = _column(field, {name: getattr(part, field) for name, part in parts.items()})
        elif field == "time":
            notes.append(f"Times were left out, because these files have none: {listing(lacking)}.")
        else:
            raise CsilocError(f"Some files have a {field} for each sample, but not these: {listing(lacking)}.")
    extra = {
        key: np.concatenate([part.extra[key] for part in surveys])
        for key, values in first.extra.items()
        if all(key in part.extra and part.extra[key].shape[1:] == values.shape[1:] for part in surveys)
    }
    constants = {
        key: values
        for key, values in first.constants.items()
        if all(key in part.constants and np.array_equal(part.constants[key], values) for part in surveys)
    }
    if dropped := sorted({key for part in surveys for key in (*part.extra, *part.constants)} - {*extra, *constants}):
        notes.append(f"Left out, because the files differ in them: {listing(dropped)}.")
    return Survey(
        None if first.csi is None else joined([part.csi for part in surveys if part.csi is not None]),
        array_names=first.array_names,
        reading={key: value for part in surveys for key, value in part.reading.items()},
        frequency=first.frequency,
        extra=extra,
        constants=constants,
        simulated=any(part.simulated for part in surveys),
        notes=(f"{len(parts)} files were joined in this order: {listing(list(parts), 4)}.", *notes),
        **columns,
    )


def _distinct_bursts(surveys: Sequence[Survey]) -> np.ndarray:
    """Bursts numbered anew, so that no two surveys share one. A sample without one is a burst of its own."""
    numbers, start = [], 0
    for part in surveys:
        own = np.arange(len(part)) if part.burst is None else np.unique(part.burst, return_inverse=True)[1]
        numbers.append(start + own)
        start += own.max() + 1
    return np.concatenate(numbers)


def merged_notes(notes: Mapping[str, tuple[str, ...]]) -> list[str]:
    """Each note once, after the names of the files that it concerns unless it concerns all.

    Of many notes that begin with the same words, the first stands for the rest.
    """
    kinds: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for name, lines in notes.items():
        for line in lines:
            words = re.sub(r"^(In each of \S+ files: )+", "", line).split()
            opening = tuple(word for word in words if word.isalpha())[:OPENING_WORDS]
            kinds.setdefault(opening, {}).setdefault(line, []).append(name)
    merged = []
    for files in kinds.values():
        alike = [_scoped(line, names, len(notes)) for line, names in files.items()]
        if len(alike) > MOST_ALIKE:
            others = dict.fromkeys(name for names in list(files.values())[1:] for name in names)
            alike = [f"{alike[0]} {len(others):,} more files have such a note: {listing(list(others), 3)}."]
        merged += alike
    return merged


def _scoped(note: str, names: list[str], files: int) -> str:
    if len(names) < files:
        return f"{listing(names, 3)}: {note}"
    return f"In each of {files:,} files: {note}" if files > 1 and COUNTS_SAMPLES.search(note) else note


def same_grid(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Equal but for the rounding of float32, or of a few printed digits."""
    if first is None or second is None:
        return first is second
    return first.shape == second.shape and bool(np.abs(first - second).max() <= 2e-7 * np.abs(first).max())


def check_alike(first_name: str, first: Survey, name: str, other: Survey) -> None:
    if (other.csi is None) != (first.csi is None):
        raise CsilocError(f"Only one of {first_name} and {name} has channels; the other has signal strengths alone.")
    if other.csi is None and other.shape[1] != first.shape[1]:
        raise CsilocError(
            f"{name} has {other.shape[1]} access points, but {first_name} has {first.shape[1]}. "
            "Give both `array_names`, so that they can be matched."
        )
    if other.shape[1:] != first.shape[1:]:
        raise CsilocError(
            f"{name} has (arrays, antennas, subcarriers) = {other.shape[1:]}, but {first_name} has {first.shape[1:]}."
            + (" If the axis that differs counts packets, set axes." if len(other) == len(first) > 1 else "")
        )
    if other.is_complex != first.is_complex:
        raise CsilocError(f"Only one of {first_name} and {name} is complex; the other has magnitudes.")
    if not same_grid(first.frequency, other.frequency):
        raise CsilocError(f"{name} has {_band(other)}, but {first_name} has {_band(first)}.")


def _band(survey: Survey) -> str:
    if survey.frequency is None:
        return "no frequencies"
    return f"frequencies from {survey.frequency.min() / 1e6:.4f} to {survey.frequency.max() / 1e6:.4f} MHz"


def _column(field: str, pieces: Mapping[str, np.ndarray]) -> np.ndarray:
    shapes = {values.shape[1:]: name for name, values in pieces.items()}
    if len(shapes) > 1:
        raise CsilocError(f"The {field} is 2-D in one of {listing(list(shapes.values()))} and 3-D in the other.")
    return np.concatenate(list(pieces.values()))
