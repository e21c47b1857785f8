"""Labels in the names of files, such as `antenna_1_3_4.csv`, by a pattern such as `antenna_{antenna}_{x}_{y}.csv`."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.files.source import Source, natural_key
from csiloc.io.labels.columns import tidy_labels
from csiloc.io.labels.tables import Labels
from csiloc.io.options import ReadOptions
from csiloc.io.text.names import plain_name
from csiloc.io.text.units import metres

AXES = ("x", "y", "z")
DEVICES = ("array", "antenna")
FIELDS = (*AXES, "place", "zone", "environment", "group", *DEVICES)
PLACEHOLDER = re.compile(r"\{(\w*)(?::([1-9]))?\}|\*")
DEVICE = re.compile(r"(\{(?:array|antenna)(?::[1-9])?\})")

Devices = Mapping[str, Sequence[str]]
"""The values that `{array}` and `{antenna}` take."""


class NamePattern:
    """Matches the end of a path, with or without its suffix. `{x:2}` is exactly two characters wide.

    The fields in `devices` match only the values that are given there.
    """

    def __init__(self, text: str, devices: Devices | None = None) -> None:
        self._devices = devices or {}
        self.text = plain_name(text).replace("\\", "/").removeprefix("./")
        self.fields = list(dict.fromkeys(found[1] for found in PLACEHOLDER.finditer(self.text) if found[1]))
        if unknown := [name for name in self.fields if name not in FIELDS]:
            raise CsilocError(
                f"The pattern has the field {{{unknown[0]}}}; the fields are {listing(FIELDS, 10)} and {{}}."
            )
        if not self.fields or set("{}") & set(PLACEHOLDER.sub("", self.text)):
            raise CsilocError(f"The pattern '{text}' needs fields in pairs of braces, as in x{{x}}_y{{y}}.csv.")
        if set(AXES) & set(self.fields) and not {"x", "y"} <= set(self.fields):
            raise CsilocError(f"The pattern '{text}' needs both {{x}} and {{y}}.")
        # A name that the shortest and the longest matches split differently is ambiguous.
        self._readings = [re.compile(self._expression(lazy), re.IGNORECASE) for lazy in ("?", "")]

    def _expression(self, lazy: str) -> str:
        marks = "".join(mark for mark in ".," if not re.search(rf"\{{[xyz]\}}[{mark}] ?\{{", self.text))
        number = r"(?<!\d)[+-]?\d+" + (rf"(?:[{marks}]\d+)?" if marks else "") + r"(?!\d)"
        pieces, seen, end = [], set(), 0
        for found in PLACEHOLDER.finditer(self.text):
            name, width = found.groups()
            if name in AXES:
                value = rf"\d{{{width}}}" if width else number
            elif name in self._devices:
                known = sorted(self._devices[name], key=len, reverse=True)
                value = f"(?-i:{'|'.join(map(re.escape, known))})"
            else:
                value = f"[^/]{{{width}}}" if width else f"[^/]{'+' if name else '*'}{lazy}"
            field = value if not name else f"(?P={name})" if name in seen else f"(?P<{name}>{value})"
            pieces += [re.escape(self.text[end : found.start()]), field]
            seen.add(name)
            end = found.end()
        return "".join(pieces) + re.escape(self.text[end:])

    def readings(self, file: Path) -> list[dict[str, str]]:
        """The fields of this file's name: none if it does not match, and two sets if it is ambiguous."""
        tail = plain_name("/".join(file.absolute().parts[-1 - self.text.count("/") :]))
        for name in (tail.removesuffix(file.suffix), tail):
            first, second = (expression.fullmatch(name) for expression in self._readings)
            if first and second:
                return [first.groupdict()] + [second.groupdict()] * (first.groupdict() != second.groupdict())
        return []

    def fits(self, files: list[Path]) -> bool:
        return bool(files) and all(len(self.readings(file)) == 1 for file in files)

    def devices(self, files: list[Path]) -> dict[str, list[str]]:
        """The arrays and antennas that these files' names give."""
        fields = [field for field in DEVICES if field in self.fields]
        found = [reading for file in files for reading in self.readings(file)] if fields else []
        return {field: sorted({reading[field] for reading in found}, key=natural_key) for field in fields}

    def for_unlabelled(self) -> list[str]:
        """Patterns that keep only the parts that name the array and the antenna, with anything or nothing between."""
        if not DEVICE.search(self.text):
            return []
        steps = self.text.split("/")
        while not DEVICE.search(steps[0]):
            del steps[0]
        ways = [_loosened(step) if DEVICE.search(step) else ["{}", ""] for step in steps]
        return list(dict.fromkeys("/".join(filter(None, way)) for way in product(*ways)))


def _loosened(name: str) -> list[str]:
    """`{x}_{y}_ant{antenna}.csv` as `{}_ant{antenna}` and `ant{antenna}`, each also with `.{}` after it."""
    pieces, ways = DEVICE.split(name), []
    for number, piece in enumerate(pieces):
        is_first, is_last = number == 0, number == len(pieces) - 1
        texts = PLACEHOLDER.sub("/", piece).split("/")
        if number % 2 or (len(texts) == 1 and not is_last):
            ways.append([piece])
            continue
        # Of the text around the labels, only the word that touches a device is part of its name.
        word, mark = ("", "") if is_first else re.findall(r"^([^\W_]*)(.?)", texts[0])[0]
        gap, prefix = ("", "") if is_last else re.findall(r"([\W_]?)([^\W_]+[\W_]*|)$", texts[-1])[0]
        # A wildcard that touched a device would take antenna 12 for antenna 1.
        is_apart = (is_first or word + mark) and (is_last or gap + prefix)
        ways.append([f"{word}{mark}{{}}{gap}{prefix}"] * bool(is_apart) + [word + mark * (not is_last) + prefix])
    return ["".join(way) for way in product(*ways)]


def labels_from_names(source: Source, files: list[Path], pattern: NamePattern, options: ReadOptions) -> Labels:
    """A row for each file, in order."""
    readings = {source.name(file): pattern.readings(file) for file in files}
    if unmatched := [name for name, found in readings.items() if not found]:
        raise CsilocError(
            f"The pattern {pattern.text} does not match {listing(unmatched, 4)}. Change it, or set exclude."
        )
    for name, found in readings.items():
        if len(found) > 1:
            first, second = (", ".join(f"{field} '{value}'" for field, value in one.items()) for one in found)
            raise CsilocError(
                f"By the pattern {pattern.text}, {name} may have {first}; or {second}. Spell out more of it."
            )
    columns = {field: np.array([found[0][field] for found in readings.values()]) for field in pattern.fields}
    if axes := [np.char.replace(columns.pop(axis), ",", ".").astype(float) for axis in AXES if axis in columns]:
        columns["position"] = np.column_stack(axes) * (options.pitch or metres(options))
    lines = range(1, len(files) + 1)
    return Labels(source.path, tidy_labels(columns, lines, source.path), np.array(lines))
