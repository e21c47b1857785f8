"""A CSV or Parquet table with a row per sample. Channel columns are named by part and index: re_0_12, im_0_12."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.rows import Spool, joined
from csiloc.io.files.limits import check_channels
from csiloc.io.files.source import text_head
from csiloc.io.formats.arrays.axes import arrange, plain_axes
from csiloc.io.formats.arrays.on_disk import Loaded
from csiloc.io.formats.arrays.variables import sort_subcarriers
from csiloc.io.labels.columns import Columns, find_columns, in_si_units, parse_columns, tidy_labels
from csiloc.io.options import ReadOptions
from csiloc.io.text.complex_columns import combine, needed, part_of
from csiloc.io.text.delimited import SUFFIXES, open_sheet
from csiloc.io.text.units import hertz
from csiloc.survey import Survey

INDEX = re.compile(r"(?:(?<=[_ \[(])-)?\d+")
WHOLE_VALUES = {"csi", "h", "sc", "sub", "subcarrier"}
BATCH_CELLS = 2**18

Batch = tuple[dict[str, np.ndarray], np.ndarray, Sequence[int]]
"""Some rows: their labels, the numbers in their `_Header.numeric` columns, and their line numbers."""


def claims(path: Path) -> bool:
    cells = re.split(r"[,;\t|\r\n]", text_head(path, SUFFIXES))
    return path.suffix.lower() in (".parquet", ".pq") or any(_kind(cell.strip('" '), None) for cell in cells)


def read(path: Path, options: ReadOptions) -> Survey:
    notes: list[str] = []
    is_text = path.suffix.lower() not in (".parquet", ".pq")
    spool, blocks, labels, lines, frequency = Spool(), [], [], [], None
    for header, (values, numbers, numbered) in (_csv if is_text else _parquet)(path, options, notes):
        grids = {name: numbers[:, places] for name, places in header.places.items()}
        if "frequency" in grids:
            frequency = grids["frequency"][0].real if frequency is None else frequency
            if (grids.pop("frequency") != frequency).any():
                raise CsilocError(f"{path} has frequencies that change from row to row.")
        if "valid" in grids:
            values["valid"] = grids.pop("valid") != 0
        channels = grids["csi"] if "csi" in grids else combine(grids, str(path))
        shape = channels.shape
        guess = plain_axes(
            shape, "csi" in grids and not np.iscomplexobj(channels), None if frequency is None else frequency.shape[-1]
        )
        axes = options.axes.split(",") if options.axes else guess or ()
        blocks.append(spool.add(arrange(Loaded(str(path), channels), axes)[:]))
        labels.append(values)
        lines.append(np.array(numbered))
    if not blocks:
        raise CsilocError(f"{path} has no complete row. {' '.join(notes)}".strip())
    if header.unused:
        notes.append(f"Columns that were not read: {listing(header.unused)}.")
    whole = {name: np.concatenate([values[name] for values in labels]) for name in labels[0]}
    fields = tidy_labels(whole, np.concatenate(lines), path)
    csi, frequency = sort_subcarriers(joined(blocks), frequency, options, notes)
    frequency = None if frequency is None else frequency * hertz(options)
    return Survey(csi, frequency=frequency, notes=tuple(notes), **fields)  # type: ignore[arg-type]


def _kind(name: str, stem: str | None) -> str | None:
    """What a numbered column holds: a part of the channel, its whole value ('csi'), 'frequency' or 'valid'."""
    if not INDEX.search(name) or not re.fullmatch(r"[A-Za-z][\w \[\]().:-]{0,60}", name):
        return None
    words = re.findall(r"[a-z]+", name.lower())
    if words in (["frequency"], ["valid"]):
        return words[0]
    if stem and not name.lower().startswith(stem.lower()):
        return None
    return part_of(name) or ("csi" if stem or words[0] in WHOLE_VALUES else None)


class _Header:
    """Where the labels are, and the grid of places that each kind of numbered column has among the `numeric` ones."""

    def __init__(self, path: Path, names: Sequence[str], options: ReadOptions) -> None:
        found = find_columns(names, options, path)
        self.labels: Columns = {name: at for name, at in found.items() if name not in ("file", "array", "start")}
        taken = {place for place, _ in self.labels.values()}
        kinds: dict[str, dict[tuple[int, ...], int]] = {}
        for place, name in enumerate(names):
            if place not in taken and (kind := _kind(name, options.csi_variable)):
                earlier = kinds.setdefault(kind, {}).setdefault(tuple(map(int, INDEX.findall(name))), place)
                if earlier != place:
                    raise CsilocError(f"{path} has two columns for one value: '{names[earlier]}' and '{name}'.")
        side = [kind for kind in ("frequency", "valid") if kind in kinds]
        parts = [kind for kind in kinds if kind not in side]
        if not parts:
            raise CsilocError(f"{path} has no channel columns, such as re_0 and im_0. It has {listing(names)}.")
        parts = ["csi"] if parts == ["csi"] else needed(parts, str(path))
        self.numeric: list[int] = []
        self.places: dict[str, np.ndarray] = {}
        for kind in (*parts, *side):
            keys = {key for part in (parts if kind in parts else [kind]) for key in kinds[part]}
            if len({len(key) for key in keys}) > 1:
                raise CsilocError(f"The {kind} columns of {path} do not all have the same number of indices.")
            levels = [sorted(set(level)) for level in zip(*keys, strict=True)]
            if absent := next((key for key in product(*levels) if key not in kinds[kind]), None):
                raise CsilocError(f"{path} lacks the {kind} column with the indices {listing(absent)}.")
            grid = np.arange(len(keys)).reshape([len(level) for level in levels])
            self.places[kind] = len(self.numeric) + grid
            self.numeric += [kinds[kind][key] for key in sorted(keys)]
        taken.update(self.numeric)
        self.unused = [name for place, name in enumerate(names) if name and place not in taken]


def _csv(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[tuple[_Header, Batch]]:
    def is_header(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(_kind(cell, options.csi_variable) for cell in cells)

    with open_sheet(path, options, is_header, "channel columns such as re_0 and im_0") as sheet:
        header, width, ragged = _Header(path, sheet.header, options), len(sheet.header), []
        while batch := list(islice(sheet.rows, max(BATCH_CELLS // width, 1))):
            ragged += [line for line, cells in batch if len(cells) != width]
            if not (complete := [(line, cells) for line, cells in batch if len(cells) == width]):
                continue
            lines, rows = zip(*complete, strict=True)
            cells = [[row[place] for place in header.numeric] for row in rows]
            if "valid" in header.places:
                cells = [[{"true": "1", "false": "0"}.get(cell.lower(), cell) for cell in row] for row in cells]
            is_complex = "csi" in header.places and any(
                cell.rstrip(")")[-1:] in ("i", "j") for row in cells for cell in row
            )
            numbers = _complex(cells) if is_complex else sheet.numbers(cells, lines)
            yield header, (parse_columns(sheet, header.labels, rows, lines, options), numbers, lines)
    if ragged:
        notes.append(
            f"Left out {len(ragged)} rows that do not have the header's {width} values: lines {listing(ragged)}."
        )


def _complex(cells: list[list[str]]) -> np.ndarray:
    """Python's 1+2j, or MATLAB's 1+2i."""
    return np.array([[complex(re.sub(r"i\b", "j", cell.replace(" ", "")) or "nan") for cell in row] for row in cells])


def _parquet(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[tuple[_Header, Batch]]:
    """A column of lists counts as a numbered column for each of its values."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        about = file.metadata
        groups = [about.row_group(i) for i in range(about.num_row_groups)]
        cells = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
        width = max(cells // max(about.num_rows, 1), 1)
        check_channels(str(path), (about.num_rows, width), 4)
        header, shapes, done = None, None, 0
        for batch in file.iter_batches(max(16 * BATCH_CELLS // width, 1)):
            arrays = [_values(path, name, batch[name]) for name in batch.schema.names]
            if header is None:
                shapes = [values.shape[1:] for values in arrays]
                names = [
                    "_".join([name, *map(str, index)])
                    for name, shape in zip(batch.schema.names, shapes, strict=True)
                    for index in np.ndindex(shape)
                ]
                header = _Header(path, names, options)
            if shapes != [values.shape[1:] for values in arrays]:
                raise CsilocError(f"{path} has lists whose length changes after row {done}.")
            columns = [column for values in arrays for column in values.reshape(len(values), prod(values.shape[1:])).T]
            labels = {name: columns[place] for name, (place, _) in header.labels.items()}
            texts = [name for name in labels if name in ("environment", "group", "zone")]
            values: dict[str, np.ndarray] = {name: _text(labels.pop(name)) for name in texts}
            values |= in_si_units(
                {name: column.astype(float) for name, column in labels.items()}, header.labels, options
            )
            numbers = np.column_stack([columns[place] for place in header.numeric]).astype(float)
            yield header, (values, numbers, range(done + 1, done + len(batch) + 1))
            done += len(batch)


def _values(path: Path, name: str, column: Any) -> np.ndarray:
    shape = [len(column)]
    while hasattr(column, "value_lengths"):
        lengths = column.value_lengths().unique().to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            raise CsilocError(f"The lists in column '{name}' of {path} differ in length: {listing(lengths)}.")
        shape.append(lengths[0])
        column = column.flatten()
    values = column.to_numpy(zero_copy_only=False).reshape(shape)
    return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") if values.dtype.kind == "M" else values


def _text(values: np.ndarray) -> np.ndarray:
    return np.array(["" if value is None or value != value else str(value) for value in values.tolist()])
