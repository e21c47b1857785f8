"""One spelling for each environment, zone and group."""

from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np

from csiloc.errors import listing
from csiloc.io.text.names import plain_name
from csiloc.survey import Survey


def with_one_spelling(survey: Survey) -> Survey:
    """Names that differ only in spaces, case, width or a final full stop become the commonest of them."""
    changes: dict[str, Any] = {"notes": survey.notes}
    for field in ("environment", "zone", "group"):
        if (column := survey.columns.get(field)) is None or column.dtype.kind != "U":
            continue
        written, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        names = [plain_name(name) for name in written.tolist()]
        usual = {_key(names[i]): names[i] for i in np.argsort(counts, kind="stable")}
        chosen = [usual[_key(name)] for name in names]
        if chosen != written.tolist():
            changes[field] = np.array(chosen)[which]
        if merged := [f"'{name}' as '{other}'" for name, other in zip(names, chosen, strict=True) if name != other]:
            changes["notes"] += (f"Other spellings of one {field} were merged: {listing(merged, 4)}.",)
    return replace(survey, **changes)


def _key(name: str) -> str:
    """Single letters stay apart, since a and A may both be in use."""
    return normalize("NFKC", name).casefold().removesuffix(".") if len(name) > 1 else name
