"""One member: its specification, and the function that fits it."""

from dataclasses import dataclass, field
from math import ceil
from time import perf_counter
from typing import Annotated, Any

import numpy as np

from csiloc.estimators.base import Estimator, Prediction, distance
from csiloc.features.base import Feature
from csiloc.inference.member import Member
from csiloc.layout import Layout
from csiloc.persistence.schema import UNFITTED
from csiloc.reporting.metrics import summarize
from csiloc.selection.dataset import Dataset, Task
from csiloc.selection.folds import Case, CrossValidation, perturbed_blocks
from csiloc.selection.visits import FEWEST_SAMPLES


@dataclass(frozen=True, eq=False)
class MemberSpec:
    """All that decides a member, given the data.

    validation: the folds that give its held-out predictions.
    refit: whether it is then fitted again on all available rows. Otherwise it is the first fold's model.
    neighbours: for a kNN, the values of k that the held-out predictions choose from.
    augmentation: augmented samples per training sample, their labels moved by `label_noise` metres.
    chosen_by: the halves of the parts (0 for the even ones) whose screening asked for this member, if any did.
    newest_only: whether it learns from the survey's newest visit alone.
    """

    name: str
    task: Task
    features: tuple[Feature, ...]
    estimator: Annotated[Estimator, UNFITTED]
    validation: CrossValidation = field(default_factory=CrossValidation)
    refit: bool = False
    neighbours: tuple[int, ...] = ()
    augmentation: float = 0.0
    label_noise: float = 0.0
    seed: int = 0
    chosen_by: tuple[int, ...] = ()
    newest_only: bool = False

    @property
    def label(self) -> str:
        """Unique within a recipe's members."""
        return f"{self.task.kind if self.task.classifies else self.task.environment} {self.name}".strip()

    def is_independent_of(self, part: int | None) -> bool:
        """Whether it would be a candidate without that part's rows."""
        return part is None or self.chosen_by != (part % 2,)

    @property
    def augmented_features(self) -> list[tuple[Feature, ...]]:
        """The features again, for each augmented copy of the survey."""
        return [
            tuple(feature.clone(augmented=copy) for feature in self.features) for copy in range(ceil(self.augmentation))
        ]

    @property
    def needs(self) -> list[Feature]:
        return [feature for features in (self.features, *self.augmented_features) for feature in features]

    @property
    def parameters(self) -> dict[str, Any]:
        """Plain values, for the record."""
        return {
            "learner": type(self.estimator).__name__,
            "task": self.task.kind,
            "environment": self.task.environment,
            "features": " + ".join(feature.name for feature in self.features),
            "augmentation": self.augmentation,
            "refit": self.refit,
            **vars(self.validation),
            **self.estimator.get_params(),
        }


@dataclass(eq=False)
class Fitted:
    """A trained member, and the evidence about it.

    origin: the point from which it measures positions.
    unit_name: what its folds kept whole; None if it is from a release whose folds cannot be drawn again.
    trained_on: the ids of the samples that it learned from.
    held_out: the ids of the samples in `prediction`, each predicted by a model that had not learned from it.
    case: the `Case` of each.
    metrics, curves: from those of the ordinary case. `curves` holds (step, value) pairs.
    """

    spec: MemberSpec
    member: Member
    layout: Layout
    environments: list[str]
    zones: list[str]
    origin: np.ndarray
    unit_name: str | None
    trained_on: np.ndarray
    held_rows: np.ndarray
    held_out: np.ndarray
    case: np.ndarray
    prediction: Prediction
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]
    seconds: float

    @property
    def ordinary(self) -> np.ndarray:
        """The mask of held-out predictions under no perturbation."""
        return np.asarray(self.case == Case.ORDINARY)

    @property
    def score(self) -> float:
        return score(self.metrics)


def fit_member(spec: MemberSpec, data: Dataset) -> Fitted:
    """Cross-validate the member, settle k, and fit what is kept."""
    started = perf_counter()
    folds = spec.validation.split(data, spec.task)
    predictions, first = [], None
    for fold in folds:
        estimator = _fit(spec, data, fold.train, fold.held[fold.case == Case.ORDINARY] if first is None else None)
        predictions.append(estimator.predict(perturbed_blocks(data, spec.features, fold.held, fold.case)))
        first = first or estimator
    assert first is not None
    prediction = Prediction.joined(predictions)
    held, case = np.concatenate([fold.held for fold in folds]), np.concatenate([fold.case for fold in folds])
    ordinary, true = case == Case.ORDINARY, data.targets(spec.task, held)

    rows = data.rows(spec.task) if spec.refit else folds[0].train
    estimator = _fit(spec, data, rows) if spec.refit else first
    curves = {name: list(enumerate(values, 1)) for name, values in first.curves.items()}
    if spec.neighbours:
        estimates, part = {k: prediction.top(k).estimate for k in spec.neighbours}, data.split.part[held]

        def by_k(among: np.ndarray) -> dict[int, dict[str, float]]:
            return {k: validation_metrics(each[among], true[among], spec.task) for k, each in estimates.items()}

        def best_k(among: np.ndarray) -> int:
            return min((metrics := by_k(among if among.any() else ordinary)), key=lambda k: score(metrics[k]))

        # Each part keeps the k that the other parts chose, so that its own errors chose nothing.
        prediction = prediction.top(
            np.array([best_k(ordinary & (part != each)) for each in range(part.max() + 1)])[part]
        )
        vars(estimator)["k"], whole = best_k(ordinary), by_k(ordinary)
        curves |= {f"validation_{name}_by_k": [(k, whole[k][name]) for k in whole] for name in whole[min(whole)]}
    return Fitted(
        spec, Member(spec.name, spec.features, estimator), data.layout, data.environments, data.zones,
        data.origin(spec.task), data.split.unit_name, data.ids[rows], held, data.ids[held], case, prediction,
        validation_metrics(prediction.estimate[ordinary], true[ordinary], spec.task), curves, perf_counter() - started,
    )  # fmt: skip


def validation_metrics(estimate: np.ndarray, true: np.ndarray, task: Task) -> dict[str, float]:
    if task.classifies:
        return {f"{task.kind}_accuracy": float((estimate.argmax(1) == true.argmax(1)).mean())}
    return summarize(distance(estimate, true))


def score(metrics: dict[str, float]) -> float:
    """Lower is better."""
    if "mean_error_m" not in metrics:
        [accuracy] = metrics.values()
        return 1 - accuracy
    # One paper reports the mean error and the other the RMSE, so both count alike.
    return float(np.sqrt(metrics["mean_error_m"] * metrics["rmse_m"]))


def _fit(spec: MemberSpec, data: Dataset, rows: np.ndarray, validation: np.ndarray | None = None) -> Estimator:
    rng = np.random.default_rng(spec.seed)
    if spec.newest_only and data.newest[rows].sum() >= FEWEST_SAMPLES / 2:
        rows = rows[data.newest[rows]]
    inputs, targets, sources = [data.blocks(spec.features, rows)], [data.targets(spec.task, rows)], [rows]
    for copy, features in enumerate(spec.augmented_features):
        sources.append(chosen := np.sort(rng.permutation(rows)[: round((spec.augmentation - copy) * len(rows))]))
        inputs.append(data.blocks(features, chosen))
        targets.append(rng.normal(data.targets(spec.task, chosen), spec.label_noise))
    blocks = inputs[0] if len(inputs) == 1 else [np.concatenate(copies) for copies in zip(*inputs, strict=True)]
    watched = None
    if validation is not None and len(validation) and not spec.task.classifies:
        watched = data.blocks(spec.features, validation), data.targets(spec.task, validation)
    estimator = spec.estimator.clone(k=max(spec.neighbours)) if spec.neighbours else spec.estimator.clone()
    return estimator.fit(blocks, np.concatenate(targets), data.context(np.concatenate(sources), watched))
