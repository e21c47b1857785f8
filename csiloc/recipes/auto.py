"""The recipe that chooses its own features and members, and learns when to trust each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from csiloc.ensemble.mixing import Combiner
from csiloc.ensemble.stacking import Gate
from csiloc.estimators.base import Learner, distance
from csiloc.estimators.custom import CustomFeature, CustomLearner, build
from csiloc.estimators.kernel import KernelRidge
from csiloc.estimators.neural.mixup import BeamMLP, BlendMLP
from csiloc.estimators.physical.channel_map import Field
from csiloc.estimators.physical.multipath import Paths
from csiloc.features.base import Feature
from csiloc.features.delays import Coherent, Profile
from csiloc.features.legendre import Covariance, Envelope, Shape, Taps
from csiloc.features.sweeps import CTF, RSS
from csiloc.layout import Layout
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.recipes.recipe import Recipe, stages
from csiloc.selection.dataset import Dataset
from csiloc.selection.folds import Case, Rehearsal
from csiloc.selection.screening import Family, Screening
from csiloc.settings import FOLDS


@dataclass(frozen=True)
class Budget:
    """Most trials of a member, a network's width and passes over the data, and waves per antenna."""

    trials: int
    width: int
    epochs: int
    waves: int


BUDGETS = {"low": Budget(2, 128, 6, 30), "medium": Budget(4, 256, 14, 72), "high": Budget(FOLDS, 384, 50, 150)}
ENOUGH_UNITS = 400
IMPORTANCE = np.array([0.87, 0.1, 0.03, 0.2])
"""The weight of each `Case` in what the gate learns."""
FEW_PLACES = 500
FEW_ANTENNAS = 4
BEAM_REACH = 0.09
"""Wider blends do better in holes, and worse beside the survey, where the kNNs take over."""
MOST_UNEXPLAINED = 0.6
"""A physical model that leaves more of the channel's power unexplained does not describe this survey."""


class Auto(Recipe):
    """Screens feature families, trains unlike members, and gates them by their held-out predictions."""

    def screened_features(self, layout: Layout, channels: np.ndarray) -> list[Feature]:
        arrays, antennas, _ = layout.shape
        self.taps, self.coherent = Taps.suited_to(channels, layout.grid), None
        self.families = [Family("envelope", Envelope(self.taps)), Family("slopes", self.slopes(layout))]
        self.families.append(Family("signal strength", RSS()))
        if layout.is_complex and antennas > 1:
            self.families.append(Family("covariance", Covariance(self.taps), uses_phase=True))
        if layout.is_complex and self.taps.terms > 1:
            self.families.append(Family("shape", Shape(self.taps)))
        if arrays * antennas <= FEW_ANTENNAS and len(layout.grid) >= 16:
            self.families.append(Family("delay profile", Profile.suited_to(channels, layout.grid)))
            if layout.is_complex:
                self.coherent = Coherent.suited_to(channels, layout.grid)
        if layout.is_complex and arrays * antennas <= FEW_ANTENNAS:
            self.families.append(Family("raw channel", self.coherent or CTF(), uses_phase=True))
        for candidate in self.settings.auto.candidates:
            build(candidate.path, candidate.params)
            if candidate.input == "channels":
                self.families.append(Family(candidate.path, CustomFeature(candidate.path, candidate.params)))
        return [self.taps, *(family.feature for family in self.families)]

    def members(self, data: Dataset) -> list[MemberSpec]:
        self.screenings = {site: Screening(data, site, self.families) for site in stages(data)}
        specs = []
        for site, screening in self.screenings.items():
            chosen = self._routers(screening) if site is None else self._locators(screening)
            rehearsal = Rehearsal.covering(ENOUGH_UNITS, data, site, self._budget.trials)
            rehearsal = replace(rehearsal, mishaps=site is not None)
            specs += [MemberSpec(name, site, *member, rehearsal, takes_back=True) for name, member in chosen.items()]
            self._note_screening(screening, [features for features, _ in chosen.values()])
        # The slowest first, so that the cores finish together.
        return sorted(specs, key=lambda spec: not (spec.learner.uses_torch or isinstance(spec.learner, Paths)))

    @property
    def _budget(self) -> Budget:
        return BUDGETS[self.settings.auto.effort]

    def _routers(self, screening: Screening) -> dict[str, tuple[tuple[Feature, ...], Learner]]:
        return dict(
            [
                # First, so that it wins a tie: it is the quicker, and its votes show how sure it is.
                _member("kernel", screening.regression_team(), KernelRidge(classes=True)),
                _member("knn", screening.matching_team(), screening.matcher()),
            ]
        )

    def _locators(self, screening: Screening) -> dict[str, tuple[tuple[Feature, ...], Learner]]:
        data, budget, seed = screening.data, self._budget, self.settings.seed
        arrays, position = data.layout.shape[0], data.position[screening.rows]
        team, smooth = screening.matching_team(), screening.regression_team()
        members = dict([_member("knn", team, screening.matcher())])
        if any(family.uses_phase for family in team):
            steady = [family for family in screening.ranked(screening.matching) if not family.uses_phase][:1]
            members.update([_member("knn", steady, screening.matcher())])

        steps = int(np.clip(budget.epochs * len(position) / 128, 40 * budget.epochs, 500 * budget.epochs))
        beams = any(isinstance(family.feature, Covariance) for family in team + smooth)
        if beams and screening.places > FEW_PLACES / 4:
            members["mlp beams"] = (self.taps,), BeamMLP(arrays, budget.width, steps, BEAM_REACH, seed)
        if screening.places > FEW_PLACES and (not beams or self.settings.auto.effort == "high"):
            members.update([_member("mlp", smooth, BlendMLP(arrays, budget.width, steps, seed=seed))])
        if screening.places <= 2 * FEW_PLACES:
            members.update([_member("kernel", smooth, KernelRidge())])

        if data.layout.is_complex and self.taps.terms * data.layout.shape[1] >= 8:
            field = Field(arrays)
            field.survey(data.blocks((self.taps,), screening.rows), position)
            if field.unexplained_ < MOST_UNEXPLAINED:
                members["knn field"] = (self.taps,), Field(arrays)
        if self.coherent and (frequency := self._bin_frequencies(data.layout)) is not None:
            paths = Paths(frequency, waves=12)
            if paths.covers(position):
                paths.explain(data.blocks((self.coherent,), screening.rows), position)
                if paths.unexplained_ < MOST_UNEXPLAINED:
                    members["knn paths"] = (self.coherent,), Paths(frequency, budget.waves)

        for number, candidate in enumerate(self.settings.auto.candidates, 1):
            if candidate.input == "features":
                name = f"{candidate.path.rpartition('.')[2]} {number}"
                members.update([_member(name, smooth, CustomLearner(candidate.path, candidate.params, seed))])
        return members

    def _bin_frequencies(self, layout: Layout) -> np.ndarray | None:
        if self.coherent is None or layout.frequency is None or layout.frequency.min() <= 0:
            return None
        by_array = np.broadcast_to(layout.frequency, layout.shape[::2])[:, layout.usable] @ self.coherent.averaging
        return np.repeat(by_array, layout.shape[1], 0)

    def keep(self, candidates: list[Fitted], data: Dataset) -> list[Fitted]:
        """Drop the members that the gate hardly ever listens to, since each costs time in prediction."""
        if (site := candidates[0].spec.site) is None:
            # A kNN's votes are all or nothing, so in a mean they would overrule a better member's.
            return [min(candidates, key=lambda fitted: fitted.score)]
        gate, chooses = self._gate(candidates, data), candidates[0].chooses(data)
        weights = gate.weights([fitted.belief[chooses] for fitted in candidates])
        true, case = data.position[candidates[0].held_rows[chooses]], candidates[0].case[chooses]
        kept, rows = [], []
        for fitted, weight in zip(candidates, weights.T, strict=True):
            errors = distance(fitted.belief.estimate[chooses], true)
            row: dict[str, Any] = {"member": fitted.spec.name}
            for number, name in zip(Case, ("beside_survey", "in_holes", "phase_turned", "revisited"), strict=True):
                if (among := case == number).any():
                    row |= {
                        f"{name}_error_m": float(errors[among].mean()),
                        f"{name}_weight_share": float(weight[among].mean()),
                    }
            useful = max(value for key, value in row.items() if key.endswith("_share")) >= 0.3 / len(candidates)
            kept += [fitted] if useful else []
            rows.append(row | {"kept": useful})
        why = "Each member's mean error on held-out samples, and the mean weight that the gate gives it there."
        self.notes[f"Members{_where(site)}"] = {"why": why, "rows": rows}
        return kept

    def combiner(self, members: list[Fitted], data: Dataset) -> Combiner:
        return self._gate(members, data)

    def _gate(self, members: list[Fitted], data: Dataset) -> Gate:
        chooses = members[0].chooses(data)
        rows, case = members[0].held_rows[chooses], members[0].case[chooses]
        importance = IMPORTANCE[case] / np.bincount(case)[case]
        # Samples of one group are far from independent, but a group of many places says more than one place does.
        units = np.sqrt(len(np.unique(data.split.unit[rows])) * len(np.unique(data.position[rows], axis=0)))
        return Gate.fit([fitted.belief[chooses] for fitted in members], data.position[rows], importance, int(units))

    def guard_features(self, members: list[Fitted]) -> tuple[Feature, ...]:
        return tuple(family.feature for family in self.screenings[members[0].spec.site].regression_team()[:1])

    def _note_screening(self, screening: Screening, used: list[tuple[Feature, ...]]) -> None:
        unit = "wrong_share" if screening.site is None else "error_m"
        rows = [
            {
                "family": family.name,
                f"matching_{unit}": screening.matching[family.name],
                f"regression_{unit}": screening.regression[family.name],
                "used": any(family.feature in features for features in used),
            }
            for family in screening.ranked(screening.matching)
        ]
        why = (
            "Quick fits to a sample of the survey, scored on validation data. Matching takes its best family and the "
            "next ones that do no harm; regression takes its own best."
        )
        self.notes[f"Feature families{_where(screening.site)}"] = {"why": why, "rows": rows}


def _member(kind: str, team: list[Family], learner: Learner) -> tuple[str, tuple[tuple[Feature, ...], Learner]]:
    return f"{kind} {' + '.join(family.name for family in team)}", (tuple(family.feature for family in team), learner)


def _where(site: str | None) -> str:
    return " for naming the environment" if site is None else f" in {site}" if site else ""
