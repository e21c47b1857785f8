"""A simulated survey as the raw files that a user would bring."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

import h5py
import numpy as np

from csiloc.errors import CsilocError
from csiloc.files import SIMULATION_MARKER, replacing
from csiloc.parallel import map_threads, progress
from csiloc.simulation.presets import Grid
from csiloc.simulation.settings import Simulation
from csiloc.simulation.surveys import simulate_lazily
from csiloc.survey import Survey

BLOCKS_AT_ONCE = 4


def write_raw(settings: Simulation, folder: Path | str) -> None:
    """Write the survey in its preset's file layout, beside a `simulated.json` that holds the settings.

    The folder appears whole or not at all, and replaces nothing but an earlier simulation.
    """
    survey, layout = simulate_lazily(settings), settings.campaign().layout
    _, arrays, antennas, _ = survey.shape
    if (layout == "ctw" and arrays > 1) or (layout == "uci" and arrays * antennas > 1):
        raise CsilocError(
            f"The files of preset '{settings.preset}' hold one {'array' if layout == 'ctw' else 'antenna'}, "
            f"not {arrays} x {antennas} antennas. The presets 'wifi' and 'tiny' hold any shape."
        )
    with replacing(Path(folder), SIMULATION_MARKER) as draft:
        {"ctw": _write_ctw, "uci": _write_uci, "plain": _write_plain}[layout](survey, draft)
        (draft / SIMULATION_MARKER).write_text(
            settings.model_dump_json(indent=2, exclude_none=True) + "\n", encoding="utf-8"
        )


def _channels(survey: Survey) -> Iterator[tuple[slice, np.ndarray]]:
    """Consecutive runs of samples, each computed in parallel."""
    blocks = survey.blocks()
    for first in progress(range(0, len(blocks), BLOCKS_AT_ONCE), "Simulating"):
        run = blocks[first : first + BLOCKS_AT_ONCE]
        yield slice(run[0].start, run[-1].stop), np.concatenate(map_threads(survey.channels, run))


def _write_plain(survey: Survey, folder: Path) -> None:
    path = folder / "survey.npz"
    fields: dict = survey.columns | {"frequency": survey.frequency, "array_names": survey.array_names}
    np.savez(path, simulated=True, **{name: values for name, values in fields.items() if values is not None})
    if survey.csi is None:
        return
    with ZipFile(path, "a") as archive, archive.open("csi.npy", "w", force_zip64=True) as member:
        header = {"descr": survey.csi.dtype.str, "fortran_order": False, "shape": survey.shape}
        np.lib.format.write_array_header_1_0(member, header)
        for _, block in _channels(survey):
            member.write(block.data.cast("B"))


def _write_ctw(survey: Survey, folder: Path) -> None:
    samples, _, antennas, subcarriers = survey.shape
    snr = np.empty((samples, antennas), np.float32)
    # With samples on the last axis a run is many short writes, and HDF5's sieve buffer would pad each to 64 kB.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    # HDF5 would stamp the file with the time, and DVC would then take the same data for new.
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    with h5py.File(h5py.h5f.create(bytes(folder / "h_Estimated_CTW_Train.h5"), fcpl=creation, fapl=access)) as file:
        channels = file.create_dataset("h_Estimated", (2, subcarriers, antennas, samples), np.float32)
        for rows, block in _channels(survey):
            parts = block.view(np.float32).reshape(-1, antennas, subcarriers, 2)
            power = np.einsum("nakc,nakc->na", parts, parts) / subcarriers
            snr[rows] = 10 * np.log10(power / survey.constants["noise_power"])
            for antenna in range(antennas):
                channels[:, :, antenna, rows] = np.ascontiguousarray(parts[:, antenna]).T
    for stem, name, values in (("r_Position", "r_Position", survey.labels()), ("SNR", "SNR_Est", snr)):
        with h5py.File(folder / f"{stem}_CTW_Train.h5", "w") as file:
            file[name] = values.T


def _write_uci(survey: Survey, folder: Path) -> None:
    assert survey.frequency is not None and survey.environment is not None
    # S11 is the antenna's own mismatch, seen through a short cable; the channel is S21.
    mismatch = 0.1 * np.exp(-2j * np.pi * survey.frequency * 5e-9)
    template = "# Version 1.00\n# Simulated\nfreq[Hz];re:Trc1_S11;im:Trc1_S11;re:Trc2_S21;im:Trc2_S21;\n" + "".join(
        f"{hertz:.15E};{s11.real:.8E};{s11.imag:.8E};%.8E;%.8E;\n"
        for hertz, s11 in zip(survey.frequency, mismatch, strict=True)
    )
    marks = np.rint(survey.labels() / Grid.pitch).astype(int)
    sweeps: Counter[Path] = Counter()
    for rows, block in _channels(survey):
        for room, (x, y), sweep in zip(survey.environment[rows], marks[rows], block[:, 0, 0], strict=True):
            place = folder / room / f"Loc_{x:02}{y:02}"
            place.mkdir(parents=True, exist_ok=True)
            sweeps[place] += 1
            text = template % tuple(sweep.view(np.float32).tolist())
            (place / f"Lab_139_{sweeps[place]}Ch1.csv").write_text(text, encoding="ascii")
