"""Each device's latest answer and its trail, which the map asks for."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Lock
from time import monotonic
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.reporting.tables import records
from csiloc_flows.live.floor import DECIMALS

MAX_DEVICES = 1000
FORGET_SECONDS = 600
TRAIL_POINTS = 150
TRAIL_STEP_SECONDS = 0.05
"""The trail takes no more points than this allows, so it is as long for a fast radio as for a slow one."""


class TooManyDevices(CsilocError):
    """A request named a new device while the board was full."""


@dataclass
class _Device:
    latest: dict[str, Any] = field(default_factory=dict)
    trail: deque[tuple[int, list[Any]]] = field(default_factory=lambda: deque(maxlen=TRAIL_POINTS))
    tick: float = np.nan
    heard: float = 0.0
    change: int = 0

    def trail_since(self, change: int) -> list[list[Any]]:
        return [point for own, point in self.trail if own > change]

    def extend_trail(self, table: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
        """A point is x, y, environment and zone."""
        ticks = np.floor(table["time"][rows] / TRAIL_STEP_SECONDS)
        for row in rows[np.diff(ticks, prepend=self.tick) != 0][-TRAIL_POINTS:]:
            position = [round(float(table[axis][row]), DECIMALS) for axis in "xy"]
            names = [str(table[key][row]) if key in table else "" for key in ("environment", "zone")]
            self.trail.append((self.change, position + names))
        self.tick = ticks[-1]


class Board:
    def __init__(self) -> None:
        self._devices: dict[str, _Device] = {}
        self._change, self._lock = 0, Lock()

    def check_room(self, name: str) -> None:
        """A request cannot push another device off the board. A source can, since it hears whatever passes by."""
        with self._lock:
            if name in self._devices or len(self._devices) < MAX_DEVICES:
                return
            if monotonic() - next(iter(self._devices.values())).heard < FORGET_SECONDS:
                raise TooManyDevices(
                    f"{MAX_DEVICES:,} devices are being tracked, which is the limit. "
                    f"Each is forgotten after {FORGET_SECONDS // 60} minutes of silence."
                )

    def post(self, table: Mapping[str, np.ndarray], labels: np.ndarray | None = None) -> None:
        """Rows of tracks. `labels` are the true positions, where a recording has them."""
        located = np.isfinite(table["x"]) if "x" in table else table.get("zone", table.get("environment")) != ""
        names = table["group"].astype(str)
        with self._lock:
            self._change += 1
            for name in dict.fromkeys(names[located].tolist()):
                rows = np.flatnonzero(located & (names == name))
                # Put back last, so that the first is always the one that has been silent longest.
                device = self._devices[name] = self._devices.pop(name, _Device())
                [device.latest] = records({column: values[rows[-1:]] for column, values in table.items()})
                if labels is not None and np.isfinite(labels[rows[-1]]).all():
                    device.latest["label"] = labels[rows[-1], :2].tolist()
                device.heard, device.change = monotonic(), self._change
                if "x" in table:
                    device.extend_trail(table, rows)
            while len(self._devices) > MAX_DEVICES:
                del self._devices[next(iter(self._devices))]

    def since(self, change: int) -> dict[str, Any]:
        """Every device's name and silence, and what has been added to its track since that change."""
        with self._lock:
            devices = [
                {"name": name, "silent_seconds": round(silence, 1)}
                | ({"latest": device.latest, "trail": device.trail_since(change)} if device.change > change else {})
                for name, device in self._devices.items()
                if (silence := monotonic() - device.heard) < FORGET_SECONDS
            ]
            return {"change": self._change, "trail_points": TRAIL_POINTS, "devices": devices}
