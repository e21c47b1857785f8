import numpy as np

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
    for note in ("cut off: lines 3", "`rssi` is not a number: lines 5", "not JSON: lines 6"):
        assert note in str(survey.notes)
