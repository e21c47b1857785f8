"""What a survey holds, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from csiloc.errors import listing
from csiloc.io.channels.order import seems_in_fft_order
from csiloc.io.text.names import printable
from csiloc.layout import NULL_SUBCARRIERS, probe, usable_subcarriers
from csiloc.parallel import map_threads
from csiloc.places import REPEAT_DISTANCE
from csiloc.selection.labels import blank_zones, in_degrees
from csiloc.survey import Survey, content_ids

DEAD_POWER = 1e-4
"""An antenna this far below its array's strongest, over the whole survey, is dead."""
LARGEST_SITE, SMALLEST_SITE = 150.0, 0.02
LARGEST_CAMPUS = 1500.0
"""Surveys of signal strength cover several buildings."""
COHERENT = 0.5
"""The least agreement between the phase steps of a spectrum, from 0 to 1, at which they are not noise."""
TELLING_SCAN = 8
"""Scans of fewer access points than this, in whole decibels, repeat by chance."""
MOST_LINES = 15


@dataclass(frozen=True)
class Inspection:
    """`extent` is the least and greatest of each coordinate in metres; `band` and `rssi` are in hertz and dBm.

    `heard` is the mean number of arrays that give a sample a signal strength.
    """

    samples: int
    arrays: int
    antennas: int
    subcarriers: int
    environments: list[str]
    groups: int | None
    extent: dict[str, list[float]] | None
    band: list[float] | None
    phase_usable: bool
    simulated: bool
    problems: list[str]
    notes: list[str]
    zones: list[str]
    array_names: list[str]
    files: int | None
    bursts: int | None
    rssi: list[float] | None
    heard: float | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        spans = [f"{axis} {low:.3f} to {high:.3f} m" for axis, (low, high) in (self.extent or {}).items()]
        facts = {
            "samples": f"{self.samples:,}{' (simulated)' if self.simulated else ''}",
            "arrays" if self.subcarriers else "access points": self.arrays,
            "names": listing(self.array_names, 4),
        }
        if self.subcarriers:
            facts |= {
                "antennas": self.antennas,
                "subcarriers": self.subcarriers,
                "band": f"{self.band[0] / 1e6:.3f} to {self.band[1] / 1e6:.3f} MHz" if self.band else "not given",
                "phase": "usable" if self.phase_usable else "not usable",
            }
        if self.rssi:
            facts["rssi"] = (
                f"{self.rssi[0]:.0f} to {self.rssi[1]:.0f} dBm; {self.heard:.3g} values in an average sample"
            )
        facts |= {
            "environments": listing(self.environments) or "none",
            "zones": listing(self.zones),
            "groups": self.groups or "none",
            "files": f"{self.files:,}" if (self.files or 0) > 1 else "",
            "bursts": f"{self.bursts:,}" if self.bursts else "",
            "extent": ", ".join(spans) or "no positions",
        }
        lines = [f"{name:<14}{value}" for name, value in facts.items() if value]
        lines += ["", "Problems:", *_bullets(self.problems)] if self.problems else ["", "No problems found."]
        lines += ["", "Notes:", *_bullets(self.notes)] if self.notes else []
        return "\n".join(map(printable, lines))


def _bullets(lines: list[str]) -> list[str]:
    rest = [f"{len(lines) - MOST_LINES:,} more; --json lists them all."] if len(lines) > MOST_LINES else []
    return [f"- {line}" for line in (*lines[:MOST_LINES], *rest)]


def inspect(survey: Survey) -> Inspection:
    """Check every sample, in one pass and a block at a time."""
    found, phase_problem = ([], None) if survey.csi is None else _check_channels(survey)
    levels = np.empty((0, 0)) if survey.rssi is None else survey.levels()
    heard = np.isfinite(levels)
    if survey.csi is None:
        found = [*_scan_problems(levels), *_duplicates(survey, survey.ids, heard.sum(1) >= TELLING_SCAN)]

    def count(values: np.ndarray | None) -> int | None:
        return None if values is None else len(np.unique(values))

    samples, arrays, antennas, subcarriers = map(int, survey.shape)
    return Inspection(
        samples,
        arrays,
        antennas,
        subcarriers,
        survey.environments,
        groups=count(survey.group),
        extent=_extent(survey),
        band=None if survey.frequency is None else [float(survey.frequency.min()), float(survey.frequency.max())],
        phase_usable=survey.csi is not None and not phase_problem,
        simulated=bool(survey.simulated),
        problems=[*found, *_label_problems(survey), *filter(None, [phase_problem])],
        notes=list(survey.notes),
        zones=[] if survey.zone is None else np.unique(survey.zone).tolist(),
        array_names=[] if survey.array_names is None else survey.array_names.tolist(),
        files=count(survey.file),
        bursts=count(survey.burst),
        rssi=[float(np.nanmin(levels)), float(np.nanmax(levels))] if heard.any() else None,
        heard=float(heard.sum(1).mean()) if heard.any() else None,
    )


def _check_channels(survey: Survey) -> tuple[list[str], str | None]:
    """The problems of the channels, and apart from them that of their phase."""
    some = probe(survey)
    usable = usable_subcarriers(some)

    def measure(rows: slice) -> tuple[Any, ...]:
        block = survey.channels(rows)
        values = block if usable.all() else block[..., usable]
        negative = np.zeros(len(block), bool) if survey.is_complex else (values < 0).any((1, 2, 3))
        with np.errstate(over="ignore", invalid="ignore"):
            level = np.abs(values).mean(3)
        finite = np.isfinite(level).all((1, 2))
        return content_ids(block), finite, level.any((1, 2)), negative, level[finite].sum(0, float)[None]

    results = map_threads(measure, survey.blocks(), "Checking")
    ids, finite, heard, negative, level = (np.concatenate(parts) for parts in zip(*results, strict=True))
    if "ids" not in vars(survey):
        survey.with_ids(ids)
    # Guard bands and the DC tone, which the reader knows of, are no fault of the capture.
    junk = ~usable & ~np.isin(np.arange(len(usable)), survey.constants.get(NULL_SUBCARRIERS, []))
    found = [*_channel_problems(finite, heard, level.sum(0), junk), *_duplicates(survey, ids, finite & heard)]
    if negative.any() and survey.reading.get("decibels") is None:
        found.append(f"{negative.sum()} samples have negative magnitudes. If they are in dB, set decibels.")
    is_known = NULL_SUBCARRIERS in survey.constants or "subcarrier_order" in survey.reading
    if not is_known and seems_in_fft_order(some, usable, may_jump=survey.frequency is None):
        found.append(
            "The subcarriers seem to be in FFT order, with the band's edges in the middle. Set subcarrier_order to fft."
        )
    return found, _phase_problem(some[..., usable])


def _scan_problems(levels: np.ndarray) -> Iterator[str]:
    heard = np.isfinite(levels)
    if (silent := ~heard.any(1)).any():
        yield f"{silent.sum()} scans heard no access point: {_named(silent)}."
    if (levels > 0).any():
        yield (
            f"Suspect unit: signal strengths reach {np.nanmax(levels):g}, where dBm are negative. "
            "If a value stands for 'not heard', set unheard."
        )


def _named(mask: np.ndarray) -> str:
    return f"{listing(np.flatnonzero(mask))} (counting from 0)"


def _channel_problems(finite: np.ndarray, heard: np.ndarray, level: np.ndarray, junk: np.ndarray) -> Iterator[str]:
    if not finite.all():
        yield f"{(~finite).sum()} samples have NaN or infinite channel values: {_named(~finite)}."
    if not heard.all():
        yield f"{(~heard).sum()} samples are all zero: {_named(~heard)}."
    dead = level <= np.sqrt(DEAD_POWER) * level.max(1, keepdims=True)
    for array in np.flatnonzero(dead.any(1) & finite.any()):
        yield f"Array {array} has dead antennas: {_named(dead[array])}."
    if junk.any():
        yield f"{junk.sum()} subcarriers are null or junk, and models leave them out: {_named(junk)}."


def _duplicates(survey: Survey, ids: np.ndarray, sound: np.ndarray) -> Iterator[str]:
    _, first, which = np.unique(ids, return_index=True, return_inverse=True)
    original = first[which]
    copy = sound & (original != np.arange(len(ids)))
    moved = np.zeros(len(ids), bool)
    if survey.position is not None:
        with np.errstate(invalid="ignore"):
            moved = np.abs(survey.position - survey.position[original]).max(1) > REPEAT_DISTANCE
    for names in (survey.environment, survey.zone):
        if names is not None:
            moved |= names != names[original]
    for rows, what in ((copy & ~moved, ""), (copy & moved, ", but under another position")):
        if rows.any():
            pairs = [f"{row} repeats {original[row]}" for row in np.flatnonzero(rows)[:4]]
            yield f"{rows.sum()} samples are duplicates of an earlier recording{what}: {', '.join(pairs)}."


def _extent(survey: Survey) -> dict[str, list[float]] | None:
    if survey.position is None or not len(known := survey.position[np.isfinite(survey.position).all(1)]):
        return None
    return {axis: [float(values.min()), float(values.max())] for axis, values in zip("xyz", known.T, strict=False)}


def _label_problems(survey: Survey) -> Iterator[str]:
    if survey.position is not None and (bad := ~np.isfinite(survey.position).all(1)).any():
        yield f"{bad.sum()} samples have a NaN or infinite position: {_named(bad)}."
    if fault := blank_zones(survey):
        yield fault
    if fault := in_degrees(survey):
        yield fault
    elif extent := _extent(survey):
        span = max(high - low for low, high in extent.values())
        if span > (LARGEST_CAMPUS if survey.csi is None else LARGEST_SITE):
            yield f"Suspect unit: the positions span {span:,.0f} m. If they are in cm or mm, set position_unit."
        elif span <= REPEAT_DISTANCE and (survey.zone is None or len(np.unique(survey.zone)) == 1):
            yield "All samples have one position, so there is nothing to learn from them."
        elif REPEAT_DISTANCE < span < SMALLEST_SITE:
            yield f"Suspect unit: the positions span only {span * 1000:.1f} mm. Check position_unit."
    elif survey.zone is not None and len(np.unique(survey.zone)) == 1:
        yield "All samples have one zone and no position, so there is nothing to learn from them."
    if survey.frequency is not None and (top := np.abs(survey.frequency).max()) < 1e5:
        yield f"Suspect unit: the highest frequency is {top:g} Hz. If they are in MHz or GHz, set frequency_unit."


def _phase_problem(channels: np.ndarray) -> str | None:
    """Phase is usable if it moves in step from one subcarrier to the next, whatever each packet's offsets are."""
    if not np.iscomplexobj(channels) or not np.nan_to_num(channels.imag).any():
        return "The data has magnitudes only, so phase cannot be used."
    if channels.shape[-1] < 8:
        return None if channels.shape[-1] * channels.shape[-2] > 1 else "A lone value's phase cannot be used."
    spectra = channels.reshape(-1, channels.shape[-1]).astype(complex)
    spectra = spectra[np.isfinite(spectra).all(1)]
    turns = spectra[:, 1:] * spectra[:, :-1].conj()
    turns = turns[turns.any(1)]
    if len(turns) and np.median(np.abs(turns.sum(1)) / np.abs(turns).sum(1)) >= COHERENT:
        return None
    return "Phase is noise from one subcarrier to the next. Check the axes, the subcarrier order and the Nexmon chip."
