"""The folder that holds a project's state."""

import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def find(cls) -> "Project":
        """The DVC project around the working folder or, outside one, that folder itself."""
        # DVC sets this for its stages, so that an experiment in a temporary copy still logs to the project.
        if root := os.environ.get("DVC_ROOT"):
            return cls(Path(root).resolve())
        here = Path.cwd()
        return next((cls(folder) for folder in (here, *here.parents) if cls(folder).has_pipeline), cls(here))

    @property
    def has_pipeline(self) -> bool:
        return (self.root / ".dvc").is_dir() and (self.root / "params.yaml").is_file()

    @property
    def database(self) -> Path:
        """Where MLflow's own commands look by default, so that they need no setting in this folder."""
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.root / "mlartifacts"

    @property
    def state(self) -> Path:
        return self.root / ".csiloc"

    def lock(self, name: str) -> "BaseFileLock":
        """A lock between processes, which the system frees when its holder dies."""
        from filelock import FileLock

        return FileLock(self.state / "locks" / f"{name}.lock", thread_local=False)

    def offer_modules(self) -> None:
        """Let a user's candidate classes be imported from the project, without hiding an installed package."""
        if str(self.root) not in sys.path:
            sys.path.append(str(self.root))

    @cached_property
    def commit(self) -> str | None:
        try:
            found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=self.root, capture_output=True, text=True)
        except FileNotFoundError:
            return None
        return None if found.returncode else found.stdout.strip()
