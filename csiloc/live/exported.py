"""The Python interface of an export. Tables are dictionaries of arrays, since pandas is not installed with it."""

import logging
from collections.abc import Generator
from contextlib import closing
from os import PathLike, fspath
from typing import Any

from csiloc.errors import CsilocError
from csiloc.inference.model import Per
from csiloc.inference.requests import as_survey
from csiloc.inference.tracking.tracker import Tracker, track
from csiloc.io import read
from csiloc.live.sources import Sources, Table, tracks
from csiloc.localizer import load
from csiloc.reporting.tables import records
from csiloc.survey import Survey


class ExportedLocalizer:
    """`data` is whatever `Localizer.predict` takes, or the path of a recording."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.model = load(folder).model

    def predict(self, data: Any, per: Per = "sample") -> Table:
        """A row for each sample, or for each burst or file."""
        return self.model.predict(self._survey(data), per)

    def track(self, data: Any, smooth: bool = False, max_speed: float | None = None) -> Table:
        """A row for each sample, from its group's samples so far, or from all of them."""
        return track(self.model, self._survey(data), smooth, max_speed)

    def tracker(self, max_speed: float | None = None) -> Tracker:
        """Follows one device, with `update(sample, time)`."""
        return Tracker(self.model, max_speed)

    def follow(
        self, *sources: str | PathLike[str], wait: bool = False, max_speed: float | None = None, **options: Any
    ) -> Generator[dict[str, Any], None, None]:
        """A row as each packet comes, as from `csiloc track`. `wait` is its `--follow`. Notices are logged."""
        if not sources:
            raise CsilocError("There is no source to follow.")
        given = Sources([fspath(source) for source in sources], options, wait, logging.getLogger("csiloc").warning)
        with closing(tracks(self.model, given, max_speed=max_speed)) as tables:
            for table in tables:
                yield from records(table)

    def _survey(self, data: Any) -> Survey:
        return read(data, like=self.model) if isinstance(data, str | PathLike) else as_survey(data, self.model.layout)
