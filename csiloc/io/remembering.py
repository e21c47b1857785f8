"""What a survey records of how it was read, so that a model's later data is read the same way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from csiloc.errors import CsilocError
from csiloc.io.options import FOLDER_FACTS, ReadOptions
from csiloc.survey import Survey

NAMING = ("pattern", "pitch")
"""These hold for any format, but only for files that are named alike."""


@dataclass(frozen=True)
class EarlierReading:
    """An earlier survey's `reading`, and the options that the user has stated this time, which override it."""

    reading: Mapping[str, Any] = field(default_factory=dict)
    stated: Collection[str] = ()

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.reading.items() if name not in (*FOLDER_FACTS, *self.stated)}

    def applied(self, options: ReadOptions, format: str, is_named_alike: bool) -> ReadOptions:
        is_same = format == self.reading.get("format")
        settings = {
            key: value for key, value in self.settings.items() if (is_named_alike if key in NAMING else is_same)
        }
        if is_same:
            settings["format"] = format
        return options.inheriting(settings) if settings else options

    def recorded(self, survey: Survey, options: ReadOptions, format: str) -> Survey:
        """The survey with its `reading`: the options, and over them what its reader decided from the data."""
        chosen = options.model_dump(mode="json", exclude_defaults=True, exclude=FOLDER_FACTS)
        notes = []
        if applied := _spelled({name: value for name, value in chosen.items() if options.is_inherited(name)}):
            notes.append(f"Unless the files say otherwise, they were read as the training data was: {applied}.")
        others = {name: value for name, value in self.settings.items() if name not in NAMING}
        if others and format != self.reading.get("format"):
            notes.append(
                f"The training data was in the format {self.reading.get('format')} and this is {format}, "
                f"so its options were not applied: {_spelled(others)}."
            )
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
