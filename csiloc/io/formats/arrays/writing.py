"""Writing the plain form, a block of channels at a time."""

import zipfile
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.io.formats.arrays.variables import CONSTANT, EXTRA, SIGNATURE
from csiloc.parallel import progress
from csiloc.survey import Survey


def write_plain(survey: Survey, path: Path) -> None:
    writer = {".npz": _write_npz, ".h5": _write_hdf5, ".hdf5": _write_hdf5}.get(path.suffix.lower())
    if writer is None:
        raise CsilocError(f"{path} must end in .npz, .h5 or .hdf5.")
    arrays = survey.columns | {"simulated": np.array(survey.simulated), SIGNATURE: np.array(True)}
    arrays |= {name: values for name in ("frequency", "array_names") if (values := getattr(survey, name)) is not None}
    arrays |= {EXTRA + name: np.asarray(values) for name, values in survey.extra.items()}
    arrays |= {CONSTANT + name: np.asarray(values) for name, values in survey.constants.items()}
    if path.is_file() and path.stat().st_size and not _is_saved_survey(path):
        raise CsilocError(f"{path} exists and is not a survey that csiloc saved, so it is left alone.")
    with replacing(path) as draft:
        writer(survey, arrays, draft)


def _is_saved_survey(path: Path) -> bool:
    import h5py

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "simulated.npy" in archive.namelist()
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return "simulated" in file
    return False


def _write_npz(survey: Survey, arrays: dict[str, np.ndarray], path: Path) -> None:
    header = {"descr": survey.channels(slice(0)).dtype.str, "fortran_order": False, "shape": survey.shape}
    with zipfile.ZipFile(path, "w") as archive:
        if survey.csi is not None:
            with archive.open("csi.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for rows in progress(survey.blocks(), "Writing"):
                    member.write(survey.channels(rows).tobytes())
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)


def _write_hdf5(survey: Survey, arrays: dict[str, np.ndarray], path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        if survey.csi is not None:
            csi = file.create_dataset("csi", survey.shape, survey.channels(slice(0)).dtype)
            for rows in progress(survey.blocks(), "Writing"):
                csi[rows] = survey.channels(rows)
        for name, values in arrays.items():
            file[name] = np.char.encode(values, "utf-8") if values.dtype.kind == "U" else values
