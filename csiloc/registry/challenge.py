"""A new model against the champion, on data that neither has learned from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.inference.model import Model
from csiloc.localizer import load
from csiloc.recipes.training import evaluate
from csiloc.reporting.tables import centimetres
from csiloc.selection.splits import Split
from csiloc.survey import Survey


@dataclass(frozen=True)
class Contest:
    """Both mean errors and the number of samples or, where there are none, what stood in the way."""

    figures: dict[str, float] = field(default_factory=dict)
    obstacle: str = ""

    @property
    def won(self) -> bool:
        return bool(self.figures) and self.figures["challenger_error_m"] < self.figures["champion_error_m"]

    def __str__(self) -> str:
        if not self.figures:
            return f"no fair comparison. {self.obstacle}"
        new, old = (centimetres(self.figures[f"{side}_error_m"]) for side in ("challenger", "champion"))
        return f"mean error {new} cm to its {old} cm, on {self.figures['samples']} samples that neither had seen."


def hold_contest(challenger: Model, champion_folder: Path, survey: Survey, split: Split) -> Contest:
    """Compare on the promotion rows, never the test rows. A unit of which either model saw any sample is left out."""
    if not split.promotion.size:
        return Contest(obstacle="The split holds back no data for promotion; set split.promotion.")
    try:
        return _compare(challenger, load(champion_folder).model, survey, split)
    except CsilocError as error:
        return Contest(obstacle=str(error))


def _compare(challenger: Model, champion: Model, survey: Survey, split: Split) -> Contest:
    seen = np.isin(survey.ids, np.r_[challenger.seen, champion.seen])
    rows = split.promotion[~np.isin(split.unit[split.promotion], split.unit[seen])]
    if not rows.size:
        return Contest(obstacle="The champion has learned from all the data that is held back for promotion.")
    new, old = (evaluate(model, survey.select(rows)) for model in (challenger, champion))
    both = new.located & old.located
    return Contest(
        {
            "challenger_error_m": float(new.errors[both].mean()),
            "champion_error_m": float(old.errors[both].mean()),
            "samples": int(both.sum()),
        }
    )
