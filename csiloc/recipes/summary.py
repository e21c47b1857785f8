"""A training run's headline figures, beside what a guess and a plain method would have done."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from csiloc.recipes.ablations import Ablations
from csiloc.recipes.advice import Advice
from csiloc.recipes.baselines import baseline_losses, with_baseline_features
from csiloc.recipes.training import Training
from csiloc.reporting.metrics import clearly_lower
from csiloc.selection.dataset import Dataset
from csiloc.selection.visits import FEWEST_SAMPLES

MODEL = "This model"


@dataclass(eq=False)
class Summary:
    training: Training

    @cached_property
    def _data(self) -> Dataset:
        return with_baseline_features(self.training.survey, self.training.data)

    @cached_property
    def advice(self) -> Advice:
        return Advice(Ablations(self.training, self._data))

    @cached_property
    def _comparison(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        rows, evaluation = self.training.scored
        located = evaluation.located
        chosen, losses = baseline_losses(self._data, rows[located])
        return {MODEL: evaluation.losses[located][chosen], **losses}, evaluation.units[located][chosen]

    @property
    def compared(self) -> dict[str, np.ndarray]:
        """Each method's errors, or wrong zones, on the same samples: the model first, and the guess last."""
        return self._comparison[0]

    @property
    def _tracked(self) -> dict[str, float]:
        walks = self.training.tracked
        ways = {"tracked": walks.live, "smoothed": walks.smoothed} if walks else {}
        return {f"{name}_mean_error_m": float(each.errors[each.located].mean()) for name, each in ways.items()}

    @property
    def _newest_visit(self) -> dict[str, Any]:
        """The figures of the scored rows of the last of several visits, and a sentence with them."""
        rows, evaluation = self.training.scored
        if (newest := self.training.data.newest[rows] & evaluation.located).sum() < FEWEST_SAMPLES / 2:
            return {}
        means = evaluation.means(newest)
        if evaluation.has_positions:
            error, coverage = self.training.length_unit.length(means["mean_error_m"]), means["radius_coverage"]
            found = f"the mean error is {error}, and the radius holds {coverage:.0%}"
        else:
            found = f"the zone accuracy is {means['zone_accuracy']:.1%}"
        sentence = f"On the {newest.sum():,} of these samples that are from the newest visit, {found}."
        return {f"newest_visit_{name}": value for name, value in means.items()} | {"newest_visit": sentence}

    @cached_property
    def figures(self) -> dict[str, Any]:
        """`Evaluation.metrics`, the baselines, the verdict and the advice, with `recipe`, `split` and `scored_on`.

        `scored_on` is "test", also for the cross-validation that stands in for a test set, or else "calibration".
        """
        training, (compared, unit) = self.training, self._comparison
        about, evaluation = training.model.about, training.scored[1]
        _, *baselines, guess = compared
        baseline = min(baselines, key=lambda name: compared[name].mean())
        own, plain, guessed = compared[MODEL], compared[baseline], compared[guess]
        if evaluation.has_positions:
            beside = {"centre_mean_error_m": guessed.mean(), "baseline_mean_error_m": plain.mean()}
            shown = [training.length_unit.length(value) for value in beside.values()]
        else:
            beside = {"guess_zone_accuracy": 1 - guessed.mean(), "baseline_zone_accuracy": 1 - plain.mean()}
            shown = [f"{value:.1%}" for value in beside.values()]
        beats_guess, beats_baseline = (clearly_lower(own, other, unit, by_default=True) for other in (guessed, plain))
        guessing = f"guessing the {'centre' if evaluation.has_positions else 'commonest zone'} ({shown[0]})"
        rival = f"the best baseline, {baseline} ({shown[1]})"
        if not beats_guess:
            margin = " by more than chance" if own.mean() < guessed.mean() else ""
            verdict = f"This model does not beat {guessing}{margin}, so do not rely on it. Compare {rival}."
        elif beats_baseline:
            verdict = f"This model beats {guessing} and {rival}."
        elif clearly_lower(plain, own, unit):
            verdict = f"This model beats {guessing}, but does worse than {rival}."
        else:
            verdict = f"This model beats {guessing}, but does not clearly beat {rival}."
        return {
            "recipe": about["recipe"],
            "split": about["split"],
            "scored_on": "test" if training.test else "calibration",
            "cross_validated": training.data.split.cross_validated,
            **evaluation.metrics,
            **{name: float(value) for name, value in beside.items()},
            **self._tracked,
            **self._newest_visit,
            "baseline": baseline,
            "beats_guess": beats_guess,
            "beats_baseline": beats_baseline,
            "verdict": verdict,
            "advice": self.advice.line,
        }
