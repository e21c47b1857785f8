"""What a user can state about their files."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator

from csiloc.options import Options

AXES = ("samples", "arrays", "antennas", "subcarriers", "parts")
METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "utc": 1.0}
HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}

TABLES = ("labels", "track", "places")
"""The options that name a label table."""
FOLDER_FACTS = {
    "format",
    *TABLES,
    "exclude",
    "encoding",
    "decimal",
    "date_order",
    "max_gap",
    "drop_lifted",
}
"""Options that describe one folder, or how its text was saved. A model remembers all the others."""


class ReadOptions(Options):
    """Every setting of `csiloc.read`. A format ignores those that do not concern it."""

    format: str | None = Field(None, description="The format's name, where the files do not show it.")
    labels: str | None = Field(
        None,
        description="Label table: a row per file, a row per sample, or a timed track; 'none' reads no labels. "
        "Default: labels.csv in the data folder.",
    )
    track: str | None = Field(
        None, description="Timed track, beside a label table that lists files. Default: track.csv in the data folder."
    )
    pattern: str | None = Field(
        None,
        description="Labels in the files' names, such as {zone}/x{x}_y{y}_run{}.csv. The fields are x, y, z, place, "
        "zone, environment, group, array and antenna; {} is anything.",
    )
    pitch: float | None = Field(None, gt=0, description="Metres in one grid step, where x and y in names count steps.")
    places: str | None = Field(
        None, description="Table that gives each place its position. Default: places.csv in the data folder."
    )
    exclude: tuple[str, ...] = Field(
        (), description="Leave out the files and folders that match a glob, such as *_bad*."
    )
    csi_variable: str | None = Field(None, description="Variable that holds the channels, if not 'csi'.")
    rssi_variable: str | None = Field(
        None,
        description="Variable or column that holds the signal strengths, if not 'rssi'; or a glob for several columns.",
    )
    position_variable: str | None = Field(
        None,
        description="Variable that holds the positions, if not 'position'; or one for each axis, such as east,north.",
    )
    frequency_variable: str | None = Field(None, description="Variable that holds the frequencies, if not 'frequency'.")
    environment_variable: str | None = Field(None, description="Variable or column that names the environment.")
    zone_variable: str | None = Field(None, description="Variable or column that names the floor, room or shelf.")
    group_variable: str | None = Field(None, description="Variable or column that names the run or visit.")
    time_variable: str | None = Field(None, description="Variable or column that holds the time.")
    array_variable: str | None = Field(None, description="Column that names the access point.")
    scan_variable: str | None = Field(None, description="Column that tells which readings make one scan.")
    axes: str | None = Field(
        None,
        description="The channel array's axes, separated by commas, out of samples, arrays, antennas, subcarriers "
        "and parts (real and imaginary).",
    )
    subcarrier_order: Literal["auto", "ascending", "descending", "fft"] = Field(
        "auto", description="How an array file or table stores its subcarriers; fft is the upper half band first."
    )
    decibels: bool | None = Field(
        None,
        description="Whether real channel values are in decibels. Default: they are magnitudes, and a negative one "
        "is refused.",
    )
    phase_unit: Literal["rad", "deg"] | None = Field(
        None, description="Unit of a table's phase columns. Default: what the header or the values show."
    )
    unheard: float | None = Field(
        None, description="Signal strength that stands for 'not heard'. Default: any usual one, such as 100 or -110."
    )
    position_unit: Literal["m", "cm", "mm"] | None = Field(
        None, description="Unit of the positions. Default: what the header or format states, otherwise metres."
    )
    frequency_unit: Literal["Hz", "kHz", "MHz", "GHz"] | None = Field(
        None, description="Unit of the frequencies. Default: what the header states, otherwise hertz."
    )
    encoding: str = Field("utf-8", description="Encoding of text files that are not Unicode, such as cp1252.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="Decimal mark of text tables, where their numbers leave it open."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="Order of day, month and year, where dates such as 01/02/2024 leave it open."
    )
    chip: str | None = Field(None, description="Nexmon chip: 4339, 43455c0, 4358 or 4366c0.")
    transmitter: str | None = Field(None, description="MAC address whose packets to keep, or 'any'.")
    streams: int | None = Field(
        None, ge=1, description="Keep Wi-Fi packets with this many spatial streams. Default: the most common number."
    )
    bandwidth: int | None = Field(
        None, gt=0, description="Keep Wi-Fi frames of this width in MHz. Default: the most common one."
    )
    center_frequency: float | None = Field(
        None,
        gt=0,
        description="Centre of the channel in hertz, for files that do not record it.",
    )
    s_parameter: str | None = Field(
        None,
        description="VNA trace to use, or several separated by commas. Default: S21; or all, if there is one or "
        "they are not S-parameters.",
    )
    max_gap: float | None = Field(
        None,
        gt=0,
        description="Longest gap in a track to interpolate across, in seconds. Default: 3 usual steps, at least 1.",
    )
    join_window: float = Field(
        0.05, gt=0, description="How far apart in seconds several arrays' packets may be and still make one sample."
    )
    drop_lifted: bool = Field(False, description="Leave out CTW samples taken while the robot was being lifted.")

    _inherited: frozenset[str] = PrivateAttr(frozenset())

    def inheriting(self, settings: Mapping[str, Any]) -> Self:
        """These options, with a model's settings added. Those give way to whatever the files themselves say."""
        options = self.parse({**self.model_dump(), **settings})
        options._inherited = frozenset(settings)
        return options

    def is_inherited(self, name: str) -> bool:
        return name in self._inherited

    def without_inherited(self) -> Self:
        return self.parse(self.model_dump(exclude=set(self._inherited)))

    @field_validator("exclude", mode="before")
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else () if value is None else value

    @field_validator(*TABLES, "chip", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        """YAML reads a chip such as 4358 as a number."""
        return fspath(value) if isinstance(value, PathLike) else str(value) if type(value) is int else value

    @field_validator("axes", mode="before")
    @classmethod
    def _known_axes(cls, value: Any) -> Any:
        if not isinstance(value, str | list | tuple):
            return value
        names = value.lower().replace(",", " ").split() if isinstance(value, str) else [str(name) for name in value]
        if not set(names) <= set(AXES) or len(set(names)) != len(names):
            raise ValueError(f"name each axis once, out of {', '.join(AXES)}")
        return ",".join(names)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except LookupError:
            raise ValueError("no such text encoding") from None
        return value
