"""One spelling for each environment, zone and group."""

from dataclasses import replace
from typing import Any

import numpy as np

from csiloc.errors import listing
from csiloc.io.text.names import plain_name, usual_spellings
from csiloc.survey import Survey


def with_one_spelling(survey: Survey) -> Survey:
    """Names that differ only in spaces, case, width or a final full stop become the commonest of them."""
    changes: dict[str, Any] = {"notes": survey.notes}
    for field in ("environment", "zone", "group"):
        if (column := survey.columns.get(field)) is None or column.dtype.kind != "U":
            continue
        written, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        names = [plain_name(name) for name in written.tolist()]
        chosen = usual_spellings(names, counts.tolist())
        if chosen != written.tolist():
            changes[field] = np.array(chosen)[which]
        if merged := [f"'{name}' as '{other}'" for name, other in zip(names, chosen, strict=True) if name != other]:
            changes["notes"] += (f"Other spellings of one {field} were merged: {listing(merged, 4)}.",)
    return replace(survey, **changes)
