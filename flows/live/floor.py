"""What the map is drawn on: the surveyed places of each environment and zone, and the user's floor plans."""

import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.inference.model import Model
from csiloc.inference.site import Site
from csiloc.places import are_stacked, thinned

PLAN = re.compile(r"(?:(?P<name>[^=]+)=)?(?P<file>.+):(?P<edges>[^:]+)")
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
MAX_PLAN_BYTES = 2**26
DECIMALS = 4


@dataclass(frozen=True)
class Plan:
    """An image of the environment or zone `name`, or of all. `edges` are left, bottom, right and top, in metres."""

    name: str | None
    image: bytes
    media_type: str
    edges: tuple[float, ...]

    @classmethod
    def read(cls, text: str, model: Model) -> "Plan":
        found = PLAN.fullmatch(text)
        try:
            left, bottom, right, top = edges = tuple(map(float, found["edges"].split(",") if found else ()))
        except ValueError:
            found = None
        if not (found and np.isfinite(edges).all() and left != right and bottom != top):
            raise CsilocError(
                f"--plan is {text!r}. Give IMAGE:LEFT,BOTTOM,RIGHT,TOP, where the edges of the image lie in metres, "
                "such as plan.png:0,0,12,8."
            )
        if not model.sites:
            raise CsilocError("The model names zones and gives no positions, so there is nothing to draw on a plan.")
        if found["name"] not in (None, *(names := [*model.environments, *model.zones])):
            raise CsilocError(
                f"The model has no environment or zone {found['name']!r}. It has {listing(names) or 'none'}."
            )
        file = Path(found["file"]).expanduser()
        if (media_type := mimetypes.guess_type(file.name)[0] or f"image/{file.suffix[1:]}") not in IMAGE_TYPES:
            raise CsilocError(f"A floor plan is a PNG, JPEG, GIF, WebP or SVG image, and {file} is none of those.")
        if file.stat().st_size > MAX_PLAN_BYTES:
            raise CsilocError(f"{file} is larger than {MAX_PLAN_BYTES // 2**20} MB.")
        return cls(found["name"], file.read_bytes(), media_type, edges)


def floor_of(model: Model, plans: Sequence[Plan]) -> dict[str, Any]:
    return {
        "simulated": bool(model.about.get("simulated")),
        "zones": model.zones,
        "sites": [{"name": name, **_site(site, model.zones)} for name, site in model.sites.items()],
        "plans": [{"name": plan.name, "edges": plan.edges} for plan in plans],
    }


def _site(site: Site, zones: list[str]) -> dict[str, Any]:
    layers: dict[str | None, np.ndarray] = {} if site.places is None else {None: site.places[:, :2]}
    if site.zone_map:
        members = zip(zones, site.zone_map.shares.T > 0, strict=True)
        layers = {zone: thinned(site.zone_map.places[own, :2]) for zone, own in members if own.any()}
    return {
        "extent": site.extent[:, :2].tolist(),
        "layers": [{"zone": zone, "places": places.round(DECIMALS).tolist()} for zone, places in layers.items()],
        "stacked": are_stacked(list(layers.values())),
    }
