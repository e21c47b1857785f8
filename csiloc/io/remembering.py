"""What a survey records of how it was read, so that a model's later data is read the same way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from csiloc.errors import CsilocError, listing
from csiloc.io.labels.patterns import Devices, NamePattern
from csiloc.io.options import FOLDER_FACTS, ReadOptions
from csiloc.survey import Survey

NAMING = ("pattern", "pitch")
"""These hold for any format, but only for files that are named alike."""
DEVICES_KEY = "devices"
"""In a reading, the arrays and antennas that the files were named after."""


@dataclass(frozen=True)
class EarlierReading:
    """An earlier survey's `reading`, and the options that the user has stated this time, which override it."""

    reading: Mapping[str, Any] = field(default_factory=dict)
    stated: Collection[str] = ()

    @property
    def settings(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.reading.items()
            if name not in (*FOLDER_FACTS, DEVICES_KEY, *self.stated)
        }

    def applied(
        self, options: ReadOptions, format: str, is_named_alike: bool, pattern: NamePattern | None = None
    ) -> ReadOptions:
        """`pattern` takes the place of the earlier one."""
        is_same = format == self.reading.get("format")
        settings = {
            key: value for key, value in self.settings.items() if (is_named_alike if key in NAMING else is_same)
        }
        if is_same:
            settings["format"] = format
        if pattern:
            settings["pattern"] = pattern.text
        return options.inheriting(settings) if settings else options

    def device_pattern(self, files: list[Path]) -> NamePattern | None:
        """What still fits of the earlier pattern, for files that are named after its arrays or antennas alone."""
        if not self._devices:
            return None
        patterns = (NamePattern(text, self._devices) for text in NamePattern(self.reading["pattern"]).for_unlabelled())
        return next((pattern for pattern in patterns if pattern.fits(files)), None)

    @property
    def _devices(self) -> Devices:
        return {} if "pattern" in self.stated else self.reading.get(DEVICES_KEY, {})

    def _unjoined(self, survey: Survey) -> list[str]:
        sizes = {"array": survey.shape[1], "antenna": survey.shape[2]}
        return [
            f"The training files were joined by the pattern {self.reading['pattern']}, but these files' names do not "
            f"all give one of its {field}s ({listing(names)}) in that way. Name them so, or set pattern."
            for field, names in self._devices.items()
            if sizes[field] < len(names)
        ]

    def recorded(self, survey: Survey, options: ReadOptions, format: str, devices: Devices) -> Survey:
        """The survey with its `reading`: the options, and over them what its reader decided from the data."""
        chosen = options.model_dump(mode="json", exclude_defaults=True, exclude=FOLDER_FACTS)
        notes = [] if options.pattern else self._unjoined(survey)
        if applied := _spelled({name: value for name, value in chosen.items() if options.is_inherited(name)}):
            notes.append(f"Unless the files say otherwise, they were read as the training data was: {applied}.")
        others = {name: value for name, value in self.settings.items() if name not in NAMING}
        if others and format != self.reading.get("format"):
            notes.append(
                f"The training data was in the format {self.reading.get('format')} and this is {format}, "
                f"so its options were not applied: {_spelled(others)}."
            )
        if devices:
            chosen[DEVICES_KEY] = devices
        return replace(survey, reading={**chosen, **survey.reading, "format": format}, notes=(*survey.notes, *notes))


def reading_of(like: Any) -> Mapping[str, Any]:
    """`like` is a reading, a survey, a localizer or its model."""
    if like is None or isinstance(like, Mapping):
        return like or {}
    if isinstance(like, Survey):
        return like.reading
    if not isinstance(about := getattr(getattr(like, "model", like), "about", None), Mapping):
        raise CsilocError(f"`like` takes a localizer, a survey or a survey's `reading`, not a {type(like).__name__}.")
    return about.get("reading") or {}


def _spelled(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())
