"""Saying what a file seems to be, and what it lacks, when no format takes it."""

import re
from pathlib import Path

from csiloc.errors import listing
from csiloc.io.files.damage import foreign
from csiloc.io.files.source import Source, head
from csiloc.io.formats import catalogue
from csiloc.io.labels.columns import find_columns
from csiloc.io.options import ReadOptions
from csiloc.io.text.delimited import DELIMITERS, SUFFIXES
from csiloc.io.text.workbooks import OTHER_WORKBOOKS, WORKBOOKS

PICKLES = (".pickel", ".pickle", ".pkl", ".pt", ".joblib")
SUFFIX_BY_SIGNATURE = {
    rb"\x93NUMPY": ".npy",
    rb"MATLAB ": ".mat",
    rb"\x89HDF": ".h5",
    rb"CDF[\x01\x02]": ".nc",
    rb"PAR1": ".parquet",
    rb"PK\x03\x04": ".zip, .npz or .xlsx",
}
NEEDED = "channel columns such as re_0 and im_0, or signal strengths in dBm"


def unrecognized(source: Source, files: list[Path]) -> str:
    if pickles := [file for file in files if file.suffix.lower() in PICKLES]:
        return f"{pickles[0]} is a pickle, which can run code and is never loaded. Use .npz, .npy, .h5 or .mat."
    if not (sizes := {file: size for file in files if (size := file.stat().st_size)}):
        return f"{source.path} holds no data{' but what exclude leaves out' if source.excluded else ''}."
    largest = max(sizes, key=sizes.__getitem__)
    seen = f" (it has {listing([source.name(file) for file in files], 4)})" if source.path.is_dir() else ""
    return (
        f"{source.path} is in no format that csiloc recognizes{seen}. {source.name(largest)} seems to be "
        f"{foreign(largest) or _misnamed(largest) or _content(largest)}. "
        f"To learn what a format misses in it, set format to one of: {', '.join(catalogue.names())}."
    )


def _misnamed(path: Path) -> str | None:
    if path.suffix.lower() in OTHER_WORKBOOKS:
        return "a kind of workbook that csiloc does not read. Save it as .xlsx or CSV"
    if path.suffix.lower() in WORKBOOKS:
        return f"a workbook without {NEEDED}. If it holds labels, name it with the setting labels"
    start = head(path, 8)
    suffix = next((suffix for signature, suffix in SUFFIX_BY_SIGNATURE.items() if re.match(signature, start)), None)
    return suffix and f"a {suffix} file under another name. Rename it"


def _content(path: Path) -> str:
    text = head(path, 2**16).replace(b"\0", b"").decode("ascii", "ignore")
    if re.search(r"[\x01-\x08\x0e-\x19]", text) or not (lines := text.strip().splitlines()):
        return f"binary data that begins with the bytes {head(path, 8).hex(' ')}"
    if lines[0].startswith(("{", "[")):
        return "JSON. Scans need one object on each line; anything else has to be saved as a table or as arrays"
    header = [cell.strip('" ') for cell in re.split(f"[{DELIMITERS}]", lines[0])]
    if re.fullmatch(r"Sub \d+ RXTX \d+/\d+", header[0]):
        return "CSIKit's export, which has no phase and does not say that its values are dB. Give the capture itself"
    if re.fullmatch(rf"[\d\s.eEij()+{DELIMITERS}-]+", lines[0]):
        return f"a table of numbers without a header. Add a first line that names its {NEEDED}"
    if len(header) < 2:
        return f"text that is no table, or has only spaces between its columns. It begins: {lines[0][:60]!r}"
    columns = find_columns(header, ReadOptions())
    if path.suffix.lower() not in SUFFIXES:
        return f"a table, whose name must end in {' or '.join(SUFFIXES)}"
    if len(columns) == len(header) or "file" in columns:
        return "a table of labels, without measurements. Give the folder of recordings, and name this with labels"
    return (
        f"a table with the columns {listing(header, 6)}, but without {NEEDED}. "
        "Name its measurements with csi_variable or rssi_variable"
    )
