"""Every setting of a training run. `params.yaml`, the flags and `Localizer` all fill these."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from csiloc.options import Options

RecipeName = Literal["auto", "slope-ensemble", "cascade", "knn"]
SplitKind = Literal["auto", "holdout", "random", "group", "position", "time", "region", "kfold", "file", "none"]
MixingRule = Literal["mean", "weighted", "power", "median", "median-weighted", "random"]
Effort = Literal["low", "medium", "high"]

FOLDS = 8
"""The data that is not held back is dealt into this many folds for cross-validation."""
PAPER_RECIPES = ("slope-ensemble", "cascade")


class Region(Options):
    """A disc (`centre`, `radius`), or the half-plane where `normal` . (x, y) >= `offset`."""

    centre: tuple[float, float] | None = None
    radius: PositiveFloat | None = None
    normal: tuple[float, float] | None = None
    offset: float | None = None

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if set(self.model_dump(exclude_none=True)) not in ({"centre", "radius"}, {"normal", "offset"}):
            raise ValueError("give centre and radius, or normal and offset")
        return self


def split_named(text: str) -> dict[str, str]:
    """`--split` takes a kind or a file."""
    return {"kind": "file", "file": text} if "." in text else {"kind": text}


class SplitSettings(Options):
    kind: SplitKind = "auto"
    test: float = Field(0.1, gt=0, le=0.5, description="Share of the units that are only ever scored.")
    promotion: float = Field(0.0, ge=0, le=0.25, description="Share held back to decide between two models.")
    seed: NonNegativeInt = 0
    folds: int = Field(10, ge=2, le=100, description="For kfold: how many folds.")
    fold: NonNegativeInt = Field(0, description="For kfold: the fold that is the test set.")
    region: Region | None = Field(None, description="For region: the test area. Without it, blocks of floor.")
    file: str | None = Field(None, description="For file: FILE.npz, or FILE.npz:NAME, with train and test indices.")

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        return split_named(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.fold >= self.folds:
            raise ValueError(f"fold must be below folds ({self.folds})")
        for kind in ("file", "region"):
            if getattr(self, kind) is not None and self.kind != kind:
                raise ValueError(f"{kind} is set, so kind must be '{kind}'")
        if self.kind == "file" and self.file is None:
            raise ValueError("kind 'file' needs a file")
        return self

    def as_in_papers(self) -> "SplitSettings":
        """Both papers hold out a test set of positions, whatever the survey's size and order."""
        return self.model_copy(update={"kind": "holdout"}) if self.kind == "auto" else self


class SlopeSettings(Options):
    degree: int | tuple[int, int] | None = Field(None, description="A degree, or a range to choose from per section.")
    sections: int | None = Field(None, ge=1, le=64)
    points: int = Field(66, ge=2)
    differences: bool = Field(True, description="False keeps the fitted points themselves (NDR).")

    @model_validator(mode="after")
    def _degree_in_range(self) -> Self:
        low, high = self.degree if isinstance(self.degree, tuple) else (self.degree or 0,) * 2
        if not 0 <= low <= high <= 30:
            raise ValueError("degree must lie between 0 and 30, lowest first")
        return self


class MemberSettings(Options):
    """One MLP of the slope ensemble."""

    layers: int = Field(5, ge=1, le=32)
    width: int = Field(512, ge=1, le=8192)
    learning_rate: PositiveFloat = 5e-4
    augmentation: float = Field(0.0, ge=0, le=10, description="Augmented samples per training sample.")
    fold: int | None = Field(None, ge=1, lt=FOLDS, description="A fold of the training data to leave out.")
    seed: NonNegativeInt = 0


# The first is the paper's network. The others are deeper, narrower, and see more augmented data.
_MEMBERS = tuple(
    MemberSettings(layers=layers, width=width, learning_rate=rate, augmentation=number / 10, fold=fold)
    for number, (layers, width, rate, fold) in enumerate(
        [
            (5, 512, 5e-4, None),
            (6, 384, 1e-3, 1),
            (7, 320, 1e-3, None),
            (6, 320, 1.5e-3, 2),
            (7, 384, 1e-3, None),
            (8, 320, 1e-3, 3),
            (6, 384, 1e-3, None),
            (7, 320, 1.5e-3, 4),
            (8, 320, 1e-3, None),
            (7, 320, 1e-3, None),
            (7, 384, 1e-3, None),
        ]
    )
)


class SlopeEnsembleSettings(Options):
    members: tuple[MemberSettings, ...] = Field(_MEMBERS, min_length=1, max_length=200)
    epochs: PositiveInt = 100
    batch_sizes: tuple[PositiveInt, ...] = Field((128, 256, 512, 1024, 2048), min_length=1)
    label_noise: NonNegativeFloat = Field(0.01 / 3, description="Metres, on each axis of an augmented label.")
    mixing: MixingRule | Literal["best"] = Field("best", description="A rule, or the one that validates best.")
    power: PositiveFloat = 4.0


class KnnSettings(Options):
    neighbours: tuple[PositiveInt, ...] = Field((1, 2, 3, 5, 8), min_length=1, description="Validation chooses one.")


class CascadeSettings(Options):
    neighbours: tuple[PositiveInt, ...] = Field((1, 3, 5, 10, 15, 20, 30, 40, 60), min_length=1)
    scalars: bool = Field(False, description="One value per feature and antenna, in place of whole sweeps.")


class Candidate(Options):
    """A user's scikit-learn transformer or regressor."""

    path: str = Field(pattern=r"^\w+(\.\w+)+$", description="package.module.Class")
    params: dict[str, Any] = Field(default_factory=dict)
    input: Literal["features", "channels"] = Field("features", description="`channels` suits a transformer of raw CSI.")


class AutoSettings(Options):
    effort: Effort = "medium"
    candidates: tuple[Candidate, ...] = ()


class Settings(Options):
    recipe: RecipeName = "auto"
    seed: NonNegativeInt = 0
    split: SplitSettings = SplitSettings()
    auto: AutoSettings = AutoSettings()
    slopes: SlopeSettings = SlopeSettings()
    slope_ensemble: SlopeEnsembleSettings = SlopeEnsembleSettings()
    knn: KnnSettings = KnnSettings()
    cascade: CascadeSettings = CascadeSettings()

    @model_validator(mode="after")
    def _papers_keep_their_protocol(self) -> Self:
        if self.recipe in PAPER_RECIPES:
            vars(self)["split"] = self.split.as_in_papers()
        return self
