"""What a survey holds, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from csiloc.errors import listing
from csiloc.layout import probe, usable_subcarriers
from csiloc.parallel import map_threads
from csiloc.survey import Survey, content_ids

DEAD_POWER = 1e-4
"""An antenna this far below its array's strongest, over the whole survey, is dead."""
SAME_PLACE = 1e-3
LARGEST_SITE, SMALLEST_SITE = 150.0, 0.02
COHERENT = 0.5


@dataclass(frozen=True)
class Inspection:
    """`extent` is the least and greatest of each coordinate in metres; `band` the same of the frequencies in hertz."""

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

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        spans = [f"{axis} {low:.3f} to {high:.3f} m" for axis, (low, high) in (self.extent or {}).items()]
        facts = {
            "samples": f"{self.samples:,}{' (simulated)' if self.simulated else ''}",
            "arrays": self.arrays,
            "antennas": self.antennas,
            "subcarriers": self.subcarriers,
            "band": f"{self.band[0] / 1e6:.3f} to {self.band[1] / 1e6:.3f} MHz" if self.band else "not given",
            "phase": "usable" if self.phase_usable else "not usable",
            "environments": listing(self.environments) or "none",
            "groups": self.groups or "none",
            "extent": ", ".join(spans) or "no positions",
        }
        lines = [f"{name:<14}{value}" for name, value in facts.items()]
        lines += ["", "Problems:" if self.problems else "No problems found.", *(f"- {line}" for line in self.problems)]
        lines += ["", "Notes:", *(f"- {line}" for line in self.notes)] if self.notes else []
        # Names come from users' files, and must not steer the terminal.
        return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


def inspect(survey: Survey) -> Inspection:
    """Check every sample, in one pass and a block at a time."""
    some = probe(survey)
    usable = usable_subcarriers(some)

    def measure(rows: slice) -> tuple[np.ndarray, ...]:
        block = survey.channels(rows)
        magnitude = np.abs(block if usable.all() else block[..., usable])
        finite = np.isfinite(magnitude).all((1, 2, 3))
        with np.errstate(over="ignore", invalid="ignore"):
            level = magnitude.mean(3)
        return content_ids(block), finite, level.any((1, 2)), level[finite].sum(0, float)[None]

    results = map_threads(measure, survey.blocks(), "Checking")
    ids, finite, heard, level = (np.concatenate(parts) for parts in zip(*results, strict=True))
    phase_problem = _phase_problem(some[..., usable])
    problems = [*_channel_problems(finite, heard, level.sum(0), usable), *_duplicates(survey, ids, finite & heard)]
    problems += [*_label_problems(survey), *([phase_problem] if phase_problem else [])]
    samples, arrays, antennas, subcarriers = map(int, survey.shape)
    return Inspection(
        samples,
        arrays,
        antennas,
        subcarriers,
        survey.environments,
        groups=None if survey.group is None else len(np.unique(survey.group)),
        extent=_extent(survey),
        band=None if survey.frequency is None else [float(survey.frequency.min()), float(survey.frequency.max())],
        phase_usable=not phase_problem,
        simulated=bool(survey.simulated),
        problems=problems,
        notes=list(survey.notes),
    )


def _named(mask: np.ndarray) -> str:
    return f"{listing(np.flatnonzero(mask))} (counting from 0)"


def _channel_problems(finite: np.ndarray, heard: np.ndarray, level: np.ndarray, usable: np.ndarray) -> Iterator[str]:
    if not finite.all():
        yield f"{(~finite).sum()} samples have NaN or infinite channel values: {_named(~finite)}."
    if not heard.all():
        yield f"{(~heard).sum()} samples are all zero: {_named(~heard)}."
    dead = level <= np.sqrt(DEAD_POWER) * level.max(1, keepdims=True)
    for array in np.flatnonzero(dead.any(1) & finite.any()):
        yield f"Array {array} has dead antennas: {_named(dead[array])}."
    if not usable.all():
        yield f"{(~usable).sum()} subcarriers are null or junk, and models leave them out: {_named(~usable)}."


def _duplicates(survey: Survey, ids: np.ndarray, sound: np.ndarray) -> Iterator[str]:
    _, first, which = np.unique(ids, return_index=True, return_inverse=True)
    original = first[which]
    copy = sound & (original != np.arange(len(ids)))
    moved = np.zeros(len(ids), bool)
    if survey.position is not None:
        with np.errstate(invalid="ignore"):
            moved = np.abs(survey.position - survey.position[original]).max(1) > SAME_PLACE
    if survey.environment is not None:
        moved |= survey.environment != survey.environment[original]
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
    if extent := _extent(survey):
        span = max(high - low for low, high in extent.values())
        if span > LARGEST_SITE:
            yield f"Suspect unit: the positions span {span:,.0f} m. If they are in cm or mm, set position_unit."
        elif span <= SAME_PLACE:
            yield "All samples have one position, so there is nothing to learn from them."
        elif span < SMALLEST_SITE:
            yield f"Suspect unit: the positions span only {span * 1000:.1f} mm. Check position_unit."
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
