"""Where MLflow and Prefect are: at the user's own servers, or at those of `csiloc ui`."""

import json
import os
import tomllib
from dataclasses import asdict, dataclass
from pathlib import Path

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.registry.project import Project

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Ports:
    """Those that `csiloc ui` last used."""

    mlflow: int = 5000
    prefect: int = 4200

    @classmethod
    def of(cls, project: Project) -> "Ports":
        file = project.state / "ports.json"
        return cls(**json.loads(file.read_bytes())) if file.exists() else cls()

    def remember(self, project: Project) -> None:
        with replacing(project.state / "ports.json") as draft:
            draft.write_text(json.dumps(asdict(self)))


def address(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def redirect(server: str) -> str:
    """The path at which each UI of `csiloc ui` sends a browser on to `mlflow` or `prefect`."""
    return f"/to-{server}"


def own_mlflow() -> str | None:
    """The address of the user's own tracking server, if one is set."""
    given = os.environ.get("MLFLOW_TRACKING_URI", "")
    return given.rstrip("/") if given.startswith(("http://", "https://")) else None


def own_prefect() -> str | None:
    """The address of the user's own Prefect server, if the environment or else their active profile names one."""
    given = os.environ["PREFECT_API_URL"] if "PREFECT_API_URL" in os.environ else _profile().get("PREFECT_API_URL", "")
    given = given.rstrip("/").removesuffix("/api")
    return given if given and given != os.environ.get("CSILOC_PREFECT") else None


def _profile() -> dict[str, str]:
    """Read here, because Prefect fixes its settings when it is imported, and they depend on the answer."""
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect"))
    file = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")).expanduser()
    try:
        found = tomllib.loads(file.read_text("utf-8")) if file.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise CsilocError(f"Prefect's profiles in {file} cannot be read: {error}") from None
    return dict(found.get("profiles", {}).get(os.environ.get("PREFECT_PROFILE") or found.get("active"), {}))
