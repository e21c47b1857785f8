"""The code behind a model: its fingerprint, and what must travel with it."""

from collections.abc import Iterable
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from xxhash import xxh3_128

from csiloc.errors import CsilocError

PACKAGE = Path(__file__).parents[1]
_APART_FROM_MEMBERS = (
    *("io/", "simulation/", "registry/", "tracking/", "files.", "uncertainty/drift/", "reporting/check"),
    *("inference/tracking/", "recipes/tracking", "selection/walks"),
    *(f"reporting/{name}" for name in ("figures", "headline", "inspection", "report", "survey_plot", "terminal")),
    *(f"recipes/{name}" for name in ("ablations", "advice", "baselines", "comparison", "reporting", "summary")),
)


def digest(*parts: str | bytes) -> str:
    return xxh3_128(b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)).hexdigest()


@cache
def sources(root: Path = PACKAGE) -> dict[str, bytes]:
    """A package's or module's files, by their path from the folder that it is imported from."""
    files = [root] if root.is_file() else sorted(root.rglob("*.py"))
    return {file.relative_to(root.parent).as_posix(): file.read_bytes() for file in files}


def library_fingerprint() -> str:
    return digest(*sources().values())


def member_fingerprint() -> str:
    """Changes with any code that a member's numbers depend on. The readers count through the data's fingerprint."""
    return digest(
        *(text for name, text in sources().items() if not name.removeprefix("csiloc/").startswith(_APART_FROM_MEMBERS))
    )


@cache
def candidate_code(path: str) -> tuple[dict[str, bytes], list[str]]:
    """For a class's import path: the user's own source files, or else the installed distributions that hold it."""
    top = path.partition(".")[0]
    if (spec := find_spec(top)) is None:
        raise CsilocError(f"The candidate {path} cannot be imported: {top} is neither installed nor in the project.")
    location = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])))
    if "site-packages" in location.parts and (names := metadata.packages_distributions().get(top)):
        return {}, pinned(names)
    return sources(location), []


def candidate_fingerprint(paths: Iterable[str]) -> str:
    found = [candidate_code(path) for path in paths]
    return digest(*(digest(*files.values(), *requirements) for files, requirements in found))


def pinned(names: Iterable[str]) -> list[str]:
    """Requirements for the installed versions, less any local label such as `+cpu`, which no index has."""
    return [f"{name}=={metadata.version(name).partition('+')[0]}" for name in names]
