"""The files that make a model folder an MLflow model, which loads where csiloc is not installed."""

from collections.abc import Sequence
from functools import cache
from io import BytesIO
from pathlib import Path
from platform import python_version
from zipfile import ZIP_DEFLATED, ZipFile

import yaml
from mlflow import pyfunc
from mlflow.models import Model

from csiloc.registry import code

MANIFEST, CODE, LOADER = "MLmodel", "code.zip", "csiloc.tracking.serving"
WRAPPING = (MANIFEST, CODE, "conda.yaml", "python_env.yaml", "requirements.txt")
NEEDED_TO_PREDICT = (
    "mlflow",
    "numpy",
    "pandas",
    "pydantic",
    "safetensors",
    "scikit-learn",
    "scipy",
    "skops",
    "threadpoolctl",
    "tqdm",
    "xxhash",
)


def write_wrapping(folder: Path, run_id: str, candidates: Sequence[str]) -> None:
    """Write the manifest, the requirements and the code, with that of the user's `candidates`."""
    archive, requirements = _code(tuple(candidates))
    (folder / CODE).write_bytes(archive)
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n", "utf-8")
    environments = {
        "python_env.yaml": {
            "python": python_version(),
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "channels": ["conda-forge"],
            "dependencies": [f"python={python_version()}", "pip", {"pip": requirements}],
        },
    }
    for name, environment in environments.items():
        (folder / name).write_text(yaml.safe_dump(environment), "utf-8")
    # There is no signature: it would admit one dtype and shape, and the model's own checks explain more.
    manifest = Model(artifact_path="model", run_id=run_id)
    pyfunc.add_to_model(manifest, LOADER, code=CODE, conda_env="conda.yaml", python_env="python_env.yaml")
    manifest.save(folder / MANIFEST)


@cache
def _code(candidates: tuple[str, ...]) -> tuple[bytes, list[str]]:
    """One zip, which Python imports from, because a tracking server takes a request for each file."""
    files, requirements = dict(code.sources()), code.pinned(NEEDED_TO_PREDICT)
    for own_files, distributions in map(code.candidate_code, candidates):
        files |= own_files
        requirements += distributions
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for folder in sorted({Path(name).parent for name in files} - {Path()}):
            archive.mkdir(folder.as_posix(), 0o755)
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue(), sorted(set(requirements))
