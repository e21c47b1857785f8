"""What the server does, apart from HTTP: it answers requests, follows sources, and changes its model."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from secrets import token_hex
from threading import Lock
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.inference.bursts import source_columns
from csiloc.inference.model import Model
from csiloc.inference.tracking.tracker import Devices
from csiloc.reporting.tables import records
from csiloc.survey import Survey
from csiloc_flows.live.board import Board
from csiloc_flows.live.bodies import survey_of
from csiloc_flows.live.floor import Plan, floor_of

SHOWN_NOTICES = 5

Opener = Callable[[Model], Generator[Survey, None, None]]


@dataclass(frozen=True)
class ServedModel:
    """One model, and all that depends on it. A request keeps the one that it began with."""

    name: str
    model: Model
    devices: Devices
    floor: dict[str, Any]

    @property
    def arrays(self) -> tuple[Any, ...]:
        return self.model.layout.shape, self.model.layout.array_names


class Service:
    def __init__(
        self,
        model: Model,
        name: str,
        plans: Sequence[Plan] = (),
        max_speed: float | None = None,
        report: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.plans, self._max_speed, self._report = plans, max_speed, report
        self.board, self._tracking = Board(), Lock()
        self.notices: deque[str] = deque(maxlen=SHOWN_NOTICES)
        self.switch_to(model, name)

    def switch_to(self, model: Model, name: str) -> None:
        floor = floor_of(model, self.plans) | {"model": name, "load_id": token_hex(8)}
        self.served = ServedModel(name, model, Devices(model, self._max_speed), floor)

    def report(self, message: str) -> None:
        self.notices.append(message)
        self._report(message)

    def answer(self, body: bytes, stated: dict[str, Any], per: str) -> dict[str, Any]:
        served = self.served
        survey = survey_of(body, stated, served.model)
        if survey.group is not None:
            if per != "sample":
                raise CsilocError("A device is tracked sample by sample. Leave out `per` or `device`.")
            with self._tracking:
                self.board.check_room(survey.group[0])
                table = self._track(served, survey)
            table["device"] = table.pop("group")
        elif per == "sample":
            table = served.model.predict(survey)
        else:
            table = served.model.predict(replace(survey, burst=np.zeros(len(survey), int)), "burst")
        return {"model": served.name, "predictions": records(table)}

    def feed(self, open_sources: Opener) -> None:
        """Track what the sources give until they end. Only one that never worked is a reason to stop serving."""
        has_worked = False
        try:
            for served, survey in self._arrivals(open_sources):
                with self._tracking:
                    self._track(served, survey)
                has_worked = True
        except (CsilocError, OSError) as error:
            if not has_worked:
                raise
            self.report(str(error))

    def _arrivals(self, open_sources: Opener) -> Iterator[tuple[ServedModel, Survey]]:
        """A model that takes other arrays has the sources opened anew."""
        while True:
            opened = self.served
            with closing(open_sources(opened.model)) as surveys:
                for survey in surveys:
                    if (served := self.served).arrays != opened.arrays:
                        break
                    yield served, survey
                else:
                    return

    def _track(self, served: ServedModel, survey: Survey) -> dict[str, np.ndarray]:
        table = served.devices.track(survey) | source_columns(survey)
        self.board.post(table, survey.position)
        return table
