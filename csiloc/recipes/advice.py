"""What the user can do to get a better model, from what the ablations show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from csiloc.io.text.names import printable
from csiloc.recipes.ablations import Ablations, Change
from csiloc.reporting.tables import LengthUnit, unit_for

WORTHWHILE = 0.1
"""The least share of the error that a step must take away."""
DENSER = 0.5
"""The error at a surveyed place must be under this share of that between them, since one visit's samples are alike."""
STEPS_IN_A_LINE = 2
STRETCHES = 10
FEW_WRONG_ZONES = 0.01
"""Below this share, a step's gain is a matter of a few samples."""
MOST_OWN_ARRAYS = 32
"""More access points than this are a building's, which the user cannot double."""

_MORE_OF = {
    "position": "Survey more places",
    "run of grid points": "Survey more places",
    "floor block": "Survey more of the floor",
    "group": "Record more walks or visits",
    "stretch of track": "Record longer walks",
}


class Step(NamedTuple):
    """`gain` is the share of the error that it took away in this survey, by which steps are ranked."""

    action: str
    evidence: str
    gain: float


@dataclass(eq=False)
class Advice:
    ablations: Ablations

    @property
    def _is_solved(self) -> bool:
        return not self.ablations.data.sites and self.ablations.training.validation.losses.mean() < FEW_WRONG_ZONES

    @property
    def _unit(self) -> LengthUnit:
        """By validation, so that the test set changes no word of the advice."""
        return unit_for(self.ablations.training.validation.metrics.get("mean_error_m"))

    @cached_property
    def steps(self) -> list[Step]:
        """Those that are worthwhile, the best first."""
        if self._is_solved:
            return []
        found = [*self._more_survey(), *self._other_arrays(), *self._more_samples()]
        return sorted((step for step in found if step.gain >= WORTHWHILE), key=lambda step: -step.gain)

    @property
    def line(self) -> str:
        if self.steps:
            return printable(" ".join(f"{step.action}: {step.evidence}." for step in self.steps[:STEPS_IN_A_LINE]))
        if self._is_solved:
            return "Validation leaves next to nothing to gain. Test the model on a later day's data."
        alone = self.ablations.data.layout.shape[0] == 1
        untried = f" With one {self.array}, it cannot show what a second would gain." if alone else ""
        return f"The survey shows no step that would clearly cut the error by {WORTHWHILE:.0%}.{untried}"

    @property
    def array(self) -> str:
        return "array" if self.ablations.data.layout.has_channels else "access point"

    def array_name(self, number: int) -> str:
        names = self.ablations.data.layout.array_names
        return names[number] if names else f"{self.array} {number}"

    def _more_survey(self) -> Iterator[Step]:
        found = self.ablations
        near, far = found.revisited, found.ordinary
        by_place = found.data.split.unit_name == "position"
        if by_place and near and far and near.error < DENSER * far.error:
            length = self._unit.length
            evidence = (
                f"the error is {length(far.error)} at {length(far.distance)} from the nearest surveyed "
                f"place, and {length(near.error)} at one, within the same visit"
            )
            # A denser survey comes only part of the way to the error at a surveyed place.
            yield Step("Survey more densely, or while moving", evidence, (1 - near.error / far.error) / 2)
        elif 0.5 in found.by_share:
            change = found.gained_since(found.by_share[0.5])
            action = _MORE_OF.get(found.data.split.unit_name, "Record more")
            yield Step(action, f"going from half of the survey to all of it cut {self._plain(change)}", change.gain)

    def _other_arrays(self) -> Iterator[Step]:
        found, arrays = self.ablations, self.ablations.data.layout.shape[0]
        if not found.fewer_arrays:
            return
        left, losses = found.fewer_arrays
        change = found.gained_since(losses)
        action = f"Add an {self.array}" if left == arrays - 1 else f"Add {self.array}s"
        if arrays <= MOST_OWN_ARRAYS:
            yield Step(action, f"going from {left} to {arrays} cut {self._plain(change)}", change.gain)
        number, losses = list(found.without_array.items())[-1]
        change = found.gained_by(losses)
        yield Step(f"Check {self.array_name(number)}", f"leaving it out cut {self._plain(change)}", change.gain)

    def _more_samples(self) -> Iterator[Step]:
        if self.ablations.bursts:
            size, change = self.ablations.bursts
            samples = "packets" if self.ablations.data.layout.has_channels else "scans"
            evidence = f"{size} {samples} together cut {self._cut(change, 'the')}"
            yield Step("Fuse bursts, with --per burst", evidence, change.gain)
        if walks := self.ablations.training.tracked:
            both = walks.single.located & walks.live.located
            # Stretches of a walk, since a test set may hold a single walk.
            stretch = np.arange(both.sum()) * STRETCHES // both.sum()
            change = Change(walks.single.errors[both], walks.live.errors[both], stretch)
            evidence = f"on the scored walks, it cut {self._cut(change, 'the')}"
            yield Step("Follow moving devices, with csiloc track", evidence, change.gain)

    def _plain(self, change: Change) -> str:
        return self._cut(change, "a plain kNN's")

    def _cut(self, change: Change, whose: str) -> str:
        before, after = change.before.mean(), change.after.mean()
        if self.ablations.data.sites:
            return f"{whose} error from {self._unit.number(before)} to {self._unit.length(after)}"
        return f"{whose} wrong zones from {before:.1%} to {after:.1%}"
