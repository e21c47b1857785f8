import json

import numpy as np
import pytest

from csiloc.io import read


def test_scans_with_labels_and_damage(tmp_path):
    lines = [
        '{"time": 1.5, "device": "phone", "rssi": {"café": -60, "b": null}, "x": 100, "y": 200, "zone": 1},',
        "starting the scanner",
        '{"time": 2, "device": "phone", "rssi": {"b": -7',
        '{"time": "1970-01-01T00:00:03Z", "device": "tag", "rssi": {"b": "-70", "café": 100},'
        ' "x": 0, "y": 50, "zone": "2"}',
        '{"rssi": {"b": "loud"}}',
        '{"rssi": ' + "[" * 100_000 + "}",
    ]
    (tmp_path / "a.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    survey = read(tmp_path, position_unit="cm")
    assert survey.csi is None and survey.array_names.tolist() == ["b", "café"]
    np.testing.assert_array_equal(survey.rssi, [[np.nan, -60], [-70, np.nan]])
    assert survey.position.tolist() == [[1, 2], [0, 0.5]] and survey.time.tolist() == [1.5, 3]
    assert survey.group.tolist() == ["phone", "tag"] and survey.zone.tolist() == ["1", "2"]
    for note in ("cut off: no. 3", "`rssi` is not a number: no. 5", "not in JSON: no. 6"):
        assert note in str(survey.notes)


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
def test_unix_time_is_read_in_any_unit_and_other_keys_are_named(tmp_path, ticks):
    scans = [{"time": (1_700_000_000 + step) * ticks, "floor": 2, "rssi": {"a": -60}} for step in (0, 2)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, scans)))
    survey = read(tmp_path)
    assert survey.time.tolist() == [1_700_000_000, 1_700_000_002] and "Keys that were not read: floor." in survey.notes
