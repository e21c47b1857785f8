"""The rooms, radios and campaigns that the simulator knows. Plain data, in metres, hertz and seconds."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Room:
    """A box with clutter in it, and the place of the survey there.

    reflectivity: amplitude kept at a bounce off a wall, the floor and the ceiling.
    cross_section: mean radar cross-section of a scatterer, in square metres.
    centre: the middle of the surveyed area, at the height of the moving antenna.
    reach: how far from that middle the fixed arrays stand, walls permitting.
    direct: amplitude of the line of sight that gets past the furniture.
    """

    name: str
    size: tuple[float, float, float]
    reflectivity: tuple[float, float, float]
    scatterers: int
    cross_section: float
    centre: tuple[float, float, float]
    reach: float
    direct: float = 1.0


@dataclass(frozen=True)
class Radio:
    """The measuring equipment. Offsets are standard deviations; an array's antennas share the per-packet ones.

    carrier: the middle of the band.
    span: from the first subcarrier to the last.
    tones: the relative places of unevenly spaced subcarriers; any other count is spread evenly.
    coherent: both ends share a clock, so there is no per-packet phase offset and the chains are calibrated.
    loss: the chance that an array misses a packet.
    """

    carrier: float
    span: float
    arrays: int
    antennas: int
    subcarriers: int
    snr_db: float
    timing_offset: float
    gain_offset_db: float
    coherent: bool = False
    loss: float = 0.0
    tones: tuple[int, ...] = ()


@dataclass(frozen=True)
class Roam:
    """A robot wanders over `area`, turning back at its edges."""

    area: tuple[float, float]
    samples: int
    label_noise: float
    axes: Literal[2, 3] = 2


@dataclass(frozen=True)
class Drives:
    """A robot drives a few fixed routes across `area`, again and again."""

    area: tuple[float, float]
    samples: int
    label_noise: float
    routes: int
    repeats: int


@dataclass(frozen=True)
class Grid:
    """An antenna is set down on `grid` x `grid` marks, and `sweeps` sweeps are taken at each."""

    grid: int
    sweeps: int
    label_noise: float
    pitch: float = 0.125

    @property
    def area(self) -> tuple[float, float]:
        return ((self.grid - 1) * self.pitch,) * 2


Track = Roam | Drives | Grid


@dataclass(frozen=True)
class Campaign:
    """One track, run with one radio in each of the rooms, and saved in one file layout."""

    rooms: tuple[Room, ...]
    radio: Radio
    track: Track
    layout: Literal["ctw", "uci", "plain"]


OFFICE = Room("office", (9.0, 6.5, 3.0), (0.5, 0.4, 0.3), 40, 0.5, centre=(4.2, 3.0, 0.9), reach=3.2)
FOUR_ROOMS = (
    Room("corridor", (28.0, 2.4, 2.8), (0.7, 0.5, 0.3), 10, 0.3, centre=(11.0, 1.15, 1.2), reach=5.0),
    Room("hall", (36.0, 22.0, 9.0), (0.4, 0.4, 0.3), 4, 0.5, centre=(16.0, 10.0, 1.2), reach=5.0),
    Room("lab", (8.5, 6.0, 3.0), (0.6, 0.4, 0.4), 80, 0.8, centre=(3.2, 2.7, 1.2), reach=4.0, direct=0.5),
    Room("lobby", (17.0, 12.0, 5.0), (0.5, 0.5, 0.3), 25, 0.8, centre=(7.0, 5.0, 1.2), reach=5.0),
)

# The subcarriers that 802.11n reports for a 20 MHz channel when it groups them in twos.
WIFI_TONES = (*range(-28, 0, 2), -1, *range(1, 28, 2), 28)

# CTW 2019 keeps bins -462 to 461 of 1,024, so the middle of its band is half a bin below 1.25 GHz.
BIN = 20e6 / 1024

SOUNDER = Radio(1.25e9 - BIN / 2, 923 * BIN, 1, 16, 924, snr_db=25, timing_offset=10e-9, gain_offset_db=0.3)
VNA = Radio(2.45e9, 100e6, 1, 1, 601, snr_db=30, timing_offset=0, gain_offset_db=0.05, coherent=True)
WIFI = Radio(5.32e9, 17.5e6, 3, 3, 30, snr_db=25, timing_offset=25e-9, gain_offset_db=1, loss=0.05, tones=WIFI_TONES)

PRESETS = {
    "table": Campaign((OFFICE,), replace(SOUNDER, subcarriers=256), Roam((1.8, 1.0), 4000, 0.003, axes=3), "ctw"),
    "ctw": Campaign((OFFICE,), SOUNDER, Roam((4.0, 2.0), 17486, 0.003, axes=3), "ctw"),
    "rooms": Campaign(FOUR_ROOMS, replace(VNA, subcarriers=201), Grid(10, 3, 0.002), "uci"),
    "uci": Campaign(FOUR_ROOMS, VNA, Grid(14, 10, 0.002), "uci"),
    "wifi": Campaign((OFFICE,), WIFI, Drives((2.0, 1.5), 3000, 0.001, routes=6, repeats=5), "plain"),
    "tiny": Campaign(
        (OFFICE,), replace(SOUNDER, span=80e6, antennas=4, subcarriers=32), Roam((0.6, 0.5), 400, 0.002), "plain"
    ),
}


@dataclass(frozen=True)
class Building:
    """Floors of one plan. The figures are typical of offices at 2.4 GHz; levels are in dBm.

    exponent: of the path loss. shadowing_length: the distance over which shadowing changes.
    """

    area: tuple[float, float] = (30.0, 18.0)
    floors: int = 3
    storey: float = 3.5
    level_at_1m: float = -38.0
    exponent: float = 3.2
    floor_loss_db: float = 13.0
    shadowing_db: float = 5.0
    shadowing_length: float = 4.0


@dataclass(frozen=True)
class Phone:
    """Scans `arrays` access points. It misses those below its sensitivity, and others with the chance `loss`."""

    arrays: int = 24
    fading_db: float = 3.0
    sensitivity: float = -92.0
    loss: float = 0.05


@dataclass(frozen=True)
class Points:
    """The phone stands on `grid` x `grid` points of each floor, and takes `sweeps` scans at each."""

    grid: int
    sweeps: int


@dataclass(frozen=True)
class Walks:
    """The phone is carried on several walks, each on one floor."""

    samples: int
    walks: int


@dataclass(frozen=True)
class ScanCampaign:
    """Signal strengths alone."""

    track: Points | Walks
    radio: Phone = Phone()
    building: Building = Building()
    layout: Literal["plain"] = "plain"


SCAN_PRESETS = {"floors": ScanCampaign(Points(7, 4)), "walks": ScanCampaign(Walks(720, 12))}
