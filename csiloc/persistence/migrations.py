"""Pure functions from one format version's tree to the next's. They know tags and fields, and no class."""

from collections.abc import Callable
from typing import Any

import numpy as np

Fields = dict[str, Any]

_TAGS_OF_CLASSES = {
    "Model": "model", "Layout": "layout", "Site": "site", "Member": "member", "Shortcut": "early-exit",
    "Mixer": "mixing-rule", "Gate": "stacking", "ErrorScale": "error-scale", "Guard": "subspace",
    "Slopes": "slopes", "RSS": "rss", "CTF": "ctf", "FCF": "fcf", "Taps": "legendre", "Envelope": "envelope",
    "Covariance": "covariance", "Shape": "shape", "Profile": "delay-profile", "Coherent": "coherent",
    "FirstAntennas": "first-antennas", "RealImaginary": "real-imaginary", "CustomFeature": "custom-feature",
    "Projection": "projection", "Whitener": "whitener", "Index": "index", "Metric": "discriminant",
    "NearestNeighbours": "knn", "Matcher": "multi-view-knn", "KernelRidge": "kernel-ridge", "MLP": "mlp",
    "BeamMLP": "beam-mlp", "BlendMLP": "mixup-mlp", "Field": "channel-map", "Paths": "multipath",
    "CustomLearner": "custom-estimator", "CNN": "cnn", "DecisionTree": "decision-tree", "SVM": "svm",
    "Fitted": "evidence", "MemberSpec": "member-spec", "Rehearsal": "cross-validation", "Belief": "prediction",
}  # fmt: skip
_RENAMED = {
    "learner": "estimator", "shortcut": "early_exit", "gross": "useful_radius", "belief": "prediction",
    "doubt": "uncertainty", "rehearsal": "validation", "mishaps": "perturbed", "takes_back": "refit",
    "centres": "most_centres",
}  # fmt: skip
_ROUTER_MAJORITY = 0.6


def _part(tag: str, **fields: Any) -> Fields:
    return {"part": tag, "fields": fields}


def _from_format_1(node: Any) -> Any:
    """Format 1 named Python's classes and attributes, and marked tuples and dictionaries."""
    match node:
        case {"class": name, "state": state}:
            # Learning curves are in a member's evidence too, and that is where they are read.
            kept = {key: item for key, item in state.items() if key != "curves_"}
            fields = {_RENAMED.get(key, key.removesuffix("_")): _from_format_1(item) for key, item in kept.items()}
            tag = _TAGS_OF_CLASSES.get(name, name)
            return _part(tag, **_completed(tag, fields))
        case {"dict": pairs}:
            return {key: _from_format_1(item) for key, item in pairs}
        case {"tuple": items} | (list() as items):
            return [_from_format_1(item) for item in items]
    return node


def _completed(tag: str, fields: Fields) -> Fields:
    """With the fields that format 2 added, set so that every answer stays the same."""
    match tag:
        case "model":
            router = None
            if members := fields["router"]:
                weights = np.full(len(members), 1 / len(members))
                router = _part(
                    "classifier", members=members, weights=weights, sharpness=None, confident=_ROUTER_MAJORITY
                )
            bursts = _part("burst-fusion", rule="median", factor=1.0, size=1.0)
            added: Fields = {"zones": [], "zoner": None, "bursts": bursts, "tracking": None, "held_out": None}
            return fields | added | {"router": router, "reference": None, "left_out": []}
        case "layout":
            return fields | {"has_levels": False, "array_names": None}
        case "site":
            subspace, features, novelty = fields.pop("guard"), fields.pop("guard_features"), None
            if subspace:
                limits = subspace["fields"].pop("limits")
                novelty = _part("novelty-detector", features=features, subspaces=[subspace], limits=limits)
            origin = np.zeros(fields["extent"].shape[1])
            return fields | {"novelty": novelty, "origin": origin, "zone_map": None, "places": None}
        case "member":
            return fields | {"offset": None}
        case "multi-view-knn" if "vectors" in fields:
            return {"patches": None, "pages": 0} | fields
        case "channel-map" if "anchors" in fields:
            return fields | {"sure": None}
        case "member-spec":
            site = fields.pop("site")
            task = _part("task", kind="environment" if site is None else "position", environment=site or "")
            return fields | {"task": task, "chosen_by": [], "newest_only": False}
        case "evidence":
            del fields["member"]
            origin = np.zeros(fields["prediction"]["fields"]["estimate"].shape[1])
            return fields | {"zones": [], "origin": origin, "unit_name": None}
    return fields


MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: _from_format_1}
"""By the version that each one reads."""
