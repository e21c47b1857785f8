"""The on-disk store: a Zarr group whose channels are uncompressed, a block of samples to a chunk."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.io.channels.rows import LazyRows
from csiloc.parallel import map_threads
from csiloc.survey import ROW_FIELDS, Survey, block_rows, content_ids

FORMAT_VERSION = 2
"""Version 1 always has channels, and no `reading`."""
OPTIONAL = ("frequency", "array_names")
MANIFEST = "survey.json"
ZARR = "survey.zarr"


def is_store(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / ZARR).is_dir()


def write_store(survey: Survey, folder: Path | str) -> Survey:
    """Copy the survey into `folder` in one pass, replacing an earlier store there, and open the copy."""
    import zarr

    with replacing(Path(folder), f"{ZARR}/zarr.json") as draft:
        group = zarr.create_group(draft / ZARR, zarr_format=3)
        ids = survey.ids if survey.csi is None else _write_channels(group, survey)
        # Users' names stay in the manifest, where no character has a meaning.
        further = {"extra": list(survey.extra), "constants": list(survey.constants)}
        arrays = survey.columns | {"ids": ids}
        arrays |= {name: values for name in OPTIONAL if (values := getattr(survey, name)) is not None}
        arrays |= {f"{kind}_{i}": values for kind in further for i, values in enumerate(getattr(survey, kind).values())}
        for name, values in arrays.items():
            _write_array(group, name, np.asarray(values))
        manifest = {
            "format_version": FORMAT_VERSION,
            "channels": survey.csi is not None,
            "arrays": list(arrays),
            **further,
            "simulated": bool(survey.simulated),
            "notes": list(survey.notes),
            "reading": dict(survey.reading),
        }
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    return open_store(folder)


def open_store(folder: Path | str) -> Survey:
    """The stored survey, with lazy channels and its ids."""
    import zarr

    folder = Path(folder).absolute()
    if not is_store(folder):
        raise CsilocError(f"{folder} is not a csiloc store: it needs {MANIFEST} and {ZARR}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise CsilocError(
                f"{folder} has store format {version}, but this csiloc reads up to {FORMAT_VERSION}. Upgrade csiloc."
            )
        group = zarr.open_group(folder / ZARR, mode="r", zarr_format=3)
        arrays: dict[str, Any] = {name: _read_array(group[name]) for name in manifest["arrays"]}
        further: Mapping[str, Any] = {
            kind: {name: arrays[f"{kind}_{i}"] for i, name in enumerate(manifest[kind])}
            for kind in ("extra", "constants")
        }
        # Version 1 let a single value pass as an extra.
        for name in [name for name, values in further["extra"].items() if not values.ndim]:
            further["constants"][name] = further["extra"].pop(name)
        return Survey(
            _channels(folder / ZARR / "csi", group["csi"]) if manifest.get("channels", True) else None,
            reading=manifest.get("reading", {}),
            simulated=manifest["simulated"],
            notes=tuple(manifest["notes"]),
            **{name: arrays[name] for name in (*ROW_FIELDS, *OPTIONAL) if name in arrays},
            **further,
        ).with_ids(arrays["ids"])
    except CsilocError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise CsilocError(f"The store {folder} is damaged ({error}). Write it again from the raw data.") from error


def _write_channels(group: Any, survey: Survey) -> np.ndarray:
    """Returns the samples' ids, which are hashed on the way."""
    shape = survey.shape
    csi = group.create_array(
        "csi",
        shape=shape,
        dtype=np.dtype("<c8" if survey.is_complex else "<f4"),
        chunks=(min(block_rows(shape), len(survey)), *shape[1:]),
        compressors=None,
        config={"write_empty_chunks": True},
    )

    def copy(rows: slice) -> np.ndarray:
        block = np.ascontiguousarray(survey.channels(rows))
        csi[rows] = block
        return content_ids(block)

    return np.concatenate(map_threads(copy, survey.blocks(), "Storing"))


def _write_array(group: Any, name: str, values: np.ndarray) -> None:
    is_text = values.dtype.kind in "USO"
    array = group.create_array(
        name,
        shape=values.shape,
        dtype=str if is_text else values.dtype,
        chunks=tuple(max(size, 1) for size in values.shape),
        config={"write_empty_chunks": True},
    )
    array[...] = values.astype(str) if is_text else values


def _read_array(array: Any) -> np.ndarray:
    # Zarr would fill a missing chunk with zeros.
    if array.size and not array.nchunks_initialized:
        raise ValueError(f"the values of {array.basename} are missing")
    values = np.asarray(array[...])
    return np.array(values.tolist(), str) if values.dtype.kind in "TO" else values


def _channels(folder: Path, array: Any) -> LazyRows:
    """Reads the chunk files directly, since Zarr would read a whole chunk for a few rows, or zeros for a lost one."""
    shape, step = array.shape, array.chunks[0]
    dtype = np.dtype(array.dtype).newbyteorder("<")
    row_bytes = int(np.prod(shape[1:])) * dtype.itemsize

    def chunk(number: int) -> Path:
        file = folder / "c" / str(number) / "0" / "0" / "0"
        if not file.is_file() or file.stat().st_size != step * row_bytes:
            raise CsilocError(f"The store's chunk {file} is missing or cut off. Write it again from the raw data.")
        return file

    def fetch(start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, *shape[1:]), dtype)
        for number in range(start // step, (stop - 1) // step + 1):
            first, last = max(start, number * step), min(stop, (number + 1) * step)
            with chunk(number).open("rb") as file:
                file.seek((first - number * step) * row_bytes)
                file.readinto(block[first - start : last - start].reshape(-1).view(np.uint8).data)
        return block

    for number in range(-(-shape[0] // step)):
        chunk(number)
    return LazyRows(shape, dtype, fetch)
