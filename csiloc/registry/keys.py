"""The keys by which features and members are reused. Each changes with the data, the settings or the code."""

import json
from collections.abc import Sequence

from csiloc.persistence import storage
from csiloc.registry import code


def key(source: str, part: object, candidates: Sequence[str]) -> str:
    """`part` is a feature or a member's specification, and `source` the fingerprint of what it is computed from."""
    own_code = code.candidate_fingerprint(candidates_in(part, candidates))
    return code.digest(source, contents(part), code.member_fingerprint(), own_code)


def candidates_in(part: object, candidates: Sequence[str]) -> list[str]:
    """The import paths of the user's classes that it holds."""
    tree = storage.contents(part)[0]
    return [path for path in candidates if json.dumps(path) in tree]


def contents(part: object) -> str:
    tree, arrays = storage.contents(part)
    return code.digest(tree, *(array.tobytes() for array in arrays.values()))
