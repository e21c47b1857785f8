from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.io.text.dates import moments

MOMENT = datetime(2024, 3, 14, 14, 30, 5, tzinfo=UTC).timestamp()


def dates(*cells, order=None):
    return moments(cells, range(2, 2 + len(cells)), Path("a.csv"), order)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-14T14:30:05Z", "2024/3/14 14:30:05", "14/03/2024 14:30:05", "3/14/2024 2:30:05 PM"),
        *("14.03.2024 14:30:05,000", "14 Mar 2024 14:30:05", "March 14, 2024 2:30:05 pm", "20240314T143005"),
        *(
            "Thu Mar 14 14:30:05 UTC 2024",
            "14-Mar-2024 16:30:05 UTC+2",
            "2024-03-14 09:30:05-05:00",
            "3/14/24 14:30:05",
        ),
    ],
)
def test_a_date_that_can_be_read_one_way_only(text):
    assert dates(text).tolist() == [MOMENT]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%d %b %Y %X"])
def test_random_moments_are_read_as_they_were_written(spelling):
    seconds = np.random.default_rng(0).integers(10**9, 2 * 10**9, 200).tolist()
    assert dates(*(datetime.fromtimestamp(moment, UTC).strftime(spelling) for moment in seconds)).tolist() == seconds


def test_a_column_settles_the_order_of_its_dates():
    assert np.diff(dates("12/03/2024 10:00", "13/03/2024 10:00")) == 86400
    assert np.diff(dates("03/12/2024 10:00", "03/13/2024 10:00")) == 86400
    assert np.diff(dates("01/02/2024", "02/02/2024", order="mdy")) == 31 * 86400
    assert dates("14:30:05.5").tolist() == [52205.5] and dates("1.5", "1e3") is None


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["02/02/2024", "01/02/2024"], "line 3: '01/02/2024' does not show.*dmy or mdy"),
        (["14/03/24"], "dmy or ymd"),
        (["13/03/2024", "03/14/2024"], "line 3"),
        (["14 Mar 2024 14:30 CST"], "offset"),
        (["March 2024"], "whole date"),
        (["30:05.2"], "whole date"),
    ],
)
def test_an_ambiguous_date_is_refused(cells, message):
    with pytest.raises(CsilocError, match=message):
        dates(*cells)


@pytest.mark.parametrize("ticks", [1, 1e3, 1e6, 1e9])
def test_unix_time_is_known_in_any_unit(tmp_path, ticks):
    np.savez(tmp_path / "a.npz", csi=np.ones((1, 4)), time=[MOMENT + 0.5])
    (tmp_path / "track.csv").write_text(f"time,x,y\n{MOMENT * ticks:.0f},0,0\n{(MOMENT + 1) * ticks:.0f},2,0")
    np.testing.assert_allclose(read(tmp_path).position, [[1, 0]], atol=1e-5)


def test_a_spreadsheets_days_are_not_seconds_and_seconds_since_midnight_are(tmp_path):
    def times(*cells):
        (tmp_path / "a.csv").write_text("time,amp_0\n" + "".join(f"{cell},1\n" for cell in cells))
        return read(tmp_path / "a.csv").time.tolist()

    assert times(45365.604225, 45365.604236, 45366.604225) == [MOMENT, MOMENT + 1, MOMENT + 86400]
    for seconds in ([45365.61, 45365.62, 45365.63], [45365.604221, 45365.614230, 45365.624219]):
        assert times(*seconds) == seconds


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("# at 21 °C\nap1,ap2,remark\n-50,-60,tür zu", encoding=encoding, newline="\r\n")
    (tmp_path / "labels.csv").write_text("file,x,y,environment\na.csv,1,2,Büro", encoding=encoding)
    assert read(tmp_path / "a.csv").rssi.tolist() == [[-50, -60]]
    if encoding == "cp1252":
        with pytest.raises(CsilocError, match=r"line 2.*setting encoding"):
            read(tmp_path)
    assert read(tmp_path, **{"encoding": encoding} if encoding == "cp1252" else {}).environments == ["Büro"]


def test_a_name_has_one_spelling_in_any_format(tmp_path):
    names = ["big room", "big\xa0room", "big room\xa0", "\u200bbig  room", "Big Room.", "big room", "a", "A"]
    np.savez(tmp_path / "a.npz", csi=np.ones((8, 4)), environment=names, group=names)
    (tmp_path / "a.csv").write_text("amp_0,environment,group\n" + "".join(f"1,{n},{n}\n" for n in names), "utf-8")
    for survey in (read(tmp_path / "a.npz"), read(tmp_path / "a.csv")):
        assert survey.environment.tolist() == survey.group.tolist() == ["big room"] * 6 + ["a", "A"]
        assert "'Big Room.' as 'big room'" in str(survey.notes)


def test_a_workbook_of_labels(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1, 4))), np.save(tmp_path / "7.npy", np.ones((1, 4)))
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["My survey"],
        [],
        ["File", "X (cm)", "Y (cm)", "Floor", "Start", "Remark"],
        [7, 1.125, 250, 2, datetime(2024, 3, 14, 14, 30, 5)],
        ["a.npy", "12,5", -1, 3.0, datetime(2024, 3, 14, 14, 30, 6), "late", "a note in the margin"],
    ):
        sheet.append(row)
    book.save(tmp_path / "Labels.xlsx")
    survey = read(tmp_path)
    np.testing.assert_allclose(survey.position, [[0.01125, 2.5], [0.125, -0.01]])
    assert survey.zone.tolist() == ["2", "3"] and survey.time.tolist() == [MOMENT, MOMENT + 1]
    (tmp_path / "Labels.xlsx").write_bytes(b"PK")
    with pytest.raises(CsilocError, match=r"not a whole \.xlsx"):
        read(tmp_path)
