"""What to simulate: a preset, its seeds, and any changes to it."""

from dataclasses import fields, replace
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from csiloc.options import Options
from csiloc.simulation.presets import PRESETS, SCAN_PRESETS, Campaign, Grid, Points, Radio, ScanCampaign

MAX_SAMPLE_VALUES = 2**22


class Simulation(Options):
    """`seed` fixes the rooms and the equipment; `track_seed` draws one visit to them. None keeps the preset's value."""

    preset: Literal["table", "ctw", "rooms", "uci", "wifi", "tiny", "floors", "walks"] = "table"
    seed: int = Field(0, ge=0, lt=2**32)
    track_seed: int = Field(0, ge=0, lt=2**32)

    arrays: int | None = Field(None, ge=1, le=32)
    antennas: int | None = Field(None, ge=1, le=256)
    subcarriers: int | None = Field(None, ge=1, le=16384)
    snr_db: float | None = Field(None, ge=-50, le=200)

    samples: int | None = Field(None, ge=1, le=10_000_000)
    grid: int | None = Field(None, ge=1, le=16)
    sweeps: int | None = Field(None, ge=1, le=1000)
    label_noise: float | None = Field(None, ge=0, le=0.05)

    @model_validator(mode="after")
    def _check(self) -> Self:
        preset = self.campaign()
        known = self._changes(preset.radio) | self._changes(preset.track)
        given = self.model_dump(exclude={"preset", "seed", "track_seed"}, exclude_none=True)
        if unused := [name for name in given if name not in known]:
            instead = "grid and sweeps" if isinstance(preset.track, Grid | Points) else "samples"
            raise ValueError(f"The preset '{self.preset}' has no {' or '.join(unused)}; its size is set by {instead}")
        radio = preset.radio
        if (
            isinstance(radio, Radio)
            and (values := radio.arrays * radio.antennas * radio.subcarriers) > MAX_SAMPLE_VALUES
        ):
            raise ValueError(f"arrays x antennas x subcarriers is {values:,}; the limit is {MAX_SAMPLE_VALUES:,}")
        return self

    def campaign(self) -> Campaign | ScanCampaign:
        """The preset, with these settings' changes."""
        preset: Any = PRESETS.get(self.preset) or SCAN_PRESETS[self.preset]
        return replace(
            preset,
            radio=replace(preset.radio, **self._changes(preset.radio)),
            track=replace(preset.track, **self._changes(preset.track)),
        )

    def _changes(self, part: Any) -> dict[str, Any]:
        return {field.name: value for field in fields(part) if (value := getattr(self, field.name, None)) is not None}
