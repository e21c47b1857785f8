"""One member: its specification, and the function that fits it."""

import json
from dataclasses import dataclass, field
from math import ceil
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from xxhash import xxh3_128

from csiloc.estimators.base import Belief, Learner, distance
from csiloc.features.base import Feature
from csiloc.inference.site import Member
from csiloc.layout import Layout
from csiloc.persistence.storage import Stored, flatten
from csiloc.reporting.metrics import summarize
from csiloc.selection.dataset import Dataset
from csiloc.selection.folds import Case, Rehearsal


@dataclass(frozen=True, eq=False)
class MemberSpec(Stored):
    """All that decides a member, given the data.

    site: the environment that it locates in ("" if the survey has none), or None if it names the environment.
    rehearsal: the trials that give its held-out predictions.
    takes_back: whether it is then fitted again on all available rows. Otherwise it is the first trial's model.
    neighbours: for a kNN, the values of k that the held-out predictions choose from.
    augmentation: augmented samples per training sample, their labels moved by `label_noise` metres.
    """

    name: str
    site: str | None
    features: tuple[Feature, ...]
    learner: Learner
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    takes_back: bool = False
    neighbours: tuple[int, ...] = ()
    augmentation: float = 0.0
    label_noise: float = 0.0
    seed: int = 0

    @property
    def label(self) -> str:
        """Unique within a recipe's members."""
        return f"{'environment' if self.site is None else self.site} {self.name}".strip()

    @property
    def augmented_features(self) -> list[tuple[Feature, ...]]:
        """The features again, for each augmented copy of the survey."""
        return [
            tuple(clone(feature).set_params(augmented=copy) for feature in self.features)
            for copy in range(ceil(self.augmentation))
        ]

    @property
    def needs(self) -> list[Feature]:
        return [feature for features in (self.features, *self.augmented_features) for feature in features]

    @property
    def parameters(self) -> dict[str, Any]:
        """Plain values, for the record."""
        return {
            "learner": type(self.learner).__name__,
            "task": "environment" if self.site is None else "position",
            "environment": self.site or "",
            "features": " + ".join(feature.name for feature in self.features),
            "augmentation": self.augmentation,
            "takes_back": self.takes_back,
            **vars(self.rehearsal),
            **self.learner.get_params(deep=False),
        }

    @property
    def fingerprint(self) -> str:
        tree, arrays = flatten(self)
        return xxh3_128(json.dumps(tree).encode() + b"".join(array.tobytes() for array in arrays.values())).hexdigest()


@dataclass(eq=False)
class Fitted(Stored):
    """A trained member, and the evidence about it.

    trained_on: the ids of the samples that it learned from.
    held_out: the ids of the samples in `belief`, each predicted by a model that had not learned from it.
    case: the `Case` of each.
    metrics, curves: from validation samples only. `curves` holds (step, value) pairs.
    """

    spec: MemberSpec
    member: Member
    layout: Layout
    environments: list[str]
    trained_on: np.ndarray
    held_rows: np.ndarray
    held_out: np.ndarray
    case: np.ndarray
    belief: Belief
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]
    seconds: float

    @property
    def ordinary(self) -> np.ndarray:
        """The mask of held-out predictions that rehearse no mishap."""
        return np.asarray(self.case == Case.ORDINARY)

    def chooses(self, data: Dataset) -> np.ndarray:
        """The mask of held-out predictions that may choose and weight, since they do not calibrate."""
        return np.asarray(~data.split.calibrates[self.held_rows])

    @property
    def score(self) -> float:
        """Lower is better."""
        return _score(self.metrics)


def fit_member(spec: MemberSpec, data: Dataset) -> Fitted:
    """Run the member's trials, settle k, and fit what is kept."""
    started = perf_counter()
    trials = spec.rehearsal.trials(data, spec.site)
    beliefs, first = [], None
    for trial in trials:
        validation = trial.held[~data.split.calibrates[trial.held] & (trial.case == Case.ORDINARY)]
        learner = _fit(spec, data, trial.train, validation if first is None else None)
        beliefs.append(learner.believe(trial.held_blocks(data, spec.features)))
        first = first or learner
    assert first is not None
    belief = Belief.joined(beliefs)
    held = np.concatenate([trial.held for trial in trials])
    case = np.concatenate([trial.case for trial in trials])
    chooses = ~data.split.calibrates[held] & (case == Case.ORDINARY)
    true = data.targets(spec.site, held[chooses])

    rows = data.rows(spec.site) if spec.takes_back else trials[0].train
    learner = _fit(spec, data, rows) if spec.takes_back else first
    curves = {name: list(enumerate(values, 1)) for name, values in first.curves.items()}
    if spec.neighbours:
        by_k = {k: validation_metrics(belief[chooses].top(k).estimate, true, spec.site) for k in spec.neighbours}
        best = min(by_k, key=lambda k: _score(by_k[k]))
        belief = belief.top(best)
        learner.set_params(k=best)
        curves |= {f"validation_{name}_by_k": [(k, by_k[k][name]) for k in by_k] for name in by_k[best]}
    return Fitted(
        spec,
        Member(spec.name, spec.features, learner),
        data.layout,
        data.environments,
        data.ids[rows],
        held,
        data.ids[held],
        case,
        belief,
        validation_metrics(belief.estimate[chooses], true, spec.site),
        curves,
        perf_counter() - started,
    )


def validation_metrics(estimate: np.ndarray, true: np.ndarray, site: str | None) -> dict[str, float]:
    if site is None:
        return {"environment_accuracy": float((estimate.argmax(1) == true.argmax(1)).mean())}
    return summarize(distance(estimate, true))


def _score(metrics: dict[str, float]) -> float:
    if "environment_accuracy" in metrics:
        return 1 - metrics["environment_accuracy"]
    # One paper reports the mean error and the other the RMSE, so both count alike.
    return float(np.sqrt(metrics["mean_error_m"] * metrics["rmse_m"]))


def _fit(spec: MemberSpec, data: Dataset, rows: np.ndarray, validation: np.ndarray | None = None) -> Learner:
    rng = np.random.default_rng(spec.seed)
    inputs, targets = [data.blocks(spec.features, rows)], [data.targets(spec.site, rows)]
    for copy, features in enumerate(spec.augmented_features):
        chosen = np.sort(rng.permutation(rows)[: round((spec.augmentation - copy) * len(rows))])
        inputs.append(data.blocks(features, chosen))
        targets.append(rng.normal(data.position[chosen], spec.label_noise))
    blocks = inputs[0] if len(inputs) == 1 else [np.concatenate(copies) for copies in zip(*inputs, strict=True)]
    watched = None
    if validation is not None and len(validation):
        watched = data.blocks(spec.features, validation), data.targets(spec.site, validation)
    learner: Learner = clone(spec.learner)
    if spec.neighbours:
        learner.set_params(k=max(spec.neighbours))
    return learner.fit(blocks, np.concatenate(targets), watched)
