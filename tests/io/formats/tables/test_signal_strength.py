import numpy as np
import pandas as pd
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.simulation import Simulation, simulate

NAN = np.nan


@pytest.fixture
def table(tmp_path):
    def parse(text, **options):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return read(tmp_path / "a.csv", **options)

    return parse


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("form", ["empty", 100, 0, -110, -200, "long", "shuffled", "unnumbered"])
def test_every_form_gives_the_same_scans(tmp_path, suffix, form):
    given = simulate(Simulation(preset="floors", grid=2, sweeps=2, arrays=12))
    frame = pd.DataFrame(given.rssi, columns=given.array_names)
    frame = frame.assign(x=given.position[:, 0], y=given.position[:, 1], zone=given.zone)
    if isinstance(form, int):
        frame = frame.fillna(form)
    elif form != "empty":
        # Scans are counted afresh at each point.
        frame = frame.assign(scan=np.arange(len(frame)) % 2).reset_index()
        frame = frame.melt(["index", "scan", "x", "y", "zone"], var_name="ap", value_name="rssi")
        frame = frame if form == "shuffled" else frame.sort_values("index", kind="stable")
        frame = frame.drop(columns=["index", "scan"]) if form == "unnumbered" else frame.drop(columns="index")
        frame = frame.dropna() if form == "long" else frame
    getattr(frame, f"to_{'excel' if suffix == 'xlsx' else suffix}")(path := tmp_path / f"scans.{suffix}", index=False)
    survey = read(path)
    for name in ("rssi", "array_names", "position", "zone"):
        np.testing.assert_array_equal(getattr(survey, name), getattr(given, name), err_msg=name)


def test_the_layout_of_ujiindoorloc(table):
    survey = table(
        "WAP001,WAP002,WAP003,LONGITUDE,LATITUDE,FLOOR,BUILDINGID,SPACEID,USERID,TIMESTAMP\n"
        "100,-97,100,-7541.2643,4864920.7782,2,1,106,2,1371713733\n-60,100,100,-7536.5,4864934.25,0,2,106,2,1371713691"
    )
    np.testing.assert_array_equal(survey.rssi, [[NAN, -97, NAN], [-60, NAN, NAN]])
    assert survey.position[1].tolist() == [-7536.5, 4864934.25] and survey.zone.tolist() == ["b1f2", "b2f0"]
    assert survey.time[0] == 1371713733 and survey.array_names[0] == "WAP001"


@pytest.mark.parametrize("header", ["lat,lon", "Latitude (deg),Longitude (deg)", "LONGITUDE,LATITUDE"])
def test_degrees_are_refused_by_name(table, header):
    text = f"ap1,ap2,{header}\n-50,-60,48.13712,11.57540\n-55,-65,48.13719,11.57551"
    with pytest.raises(CsilocError, match="latitude and longitude in degrees"):
        table(text)
    assert table(text, labels="none").position is None


def test_small_metres_under_the_names_of_degrees_can_be_stated(table):
    text = "ap1,ap2,LONGITUDE,LATITUDE\n-50,-60,3,4\n-55,-65,20,11"
    assert table(text, position_variable="LONGITUDE,LATITUDE").position.tolist() == [[3, 4], [20, 11]]


def test_access_points_of_any_name_are_known_by_their_values(table):
    survey = table(
        "Walk 2\nPhone,aa:00:00:00:00:01\nroom,kitchen,Lin 5G,door2 (dBm),steps,yaw\n"
        "hall,-50,,-70,3,-90\nlab,-55,-80,-72,4,-45"
    )
    assert survey.array_names.tolist() == ["kitchen", "Lin 5G", "door2"] and survey.zone.tolist() == ["hall", "lab"]
    assert table("kitchen,door\n-50,-60").rssi.tolist() == [[-50, -60]]
    assert table("q_a,q_b,n\n50,60,1", rssi_variable="q_*").rssi.tolist() == [[50, 60]]


def test_files_are_joined_by_the_names_of_their_access_points(tmp_path):
    (tmp_path / "1_2.csv").write_text("AA-00-00-00-00-01,aa:00:00:00:00:02\n-50,-60")
    (tmp_path / "3_4.csv").write_text("bssid,ssid,level\nAA:00:00:00:00:03,a,-70\naa:00:00:00:00:01,a,-80")
    survey = read(tmp_path, pattern="{x}_{y}")
    np.testing.assert_array_equal(survey.rssi, [[-50, -60, NAN], [-80, NAN, -70]])
    assert [name[-2:] for name in survey.array_names] == ["01", "02", "03"] and survey.burst.tolist() == [0, 1]


def test_readings_that_arrive_one_by_one_are_gathered_by_the_second(table):
    survey = table("time,beacon,rssi,x,y\n0.1,a,-50,0,0\n0.4,b,-60,1,0\n0.7,a,-54,2,0\n0.8,b,127,1,0\n1.2,b,-70,4,0")
    np.testing.assert_array_equal(survey.rssi, [[-52, -60], [NAN, -70]])
    assert survey.position.tolist() == [[1, 0], [4, 0]]


def test_the_filler_of_the_training_data_holds_for_a_scan_that_cannot_show_it(table):
    trained = table("ap1,ap2\n-100,-60\n-100,-100")
    text = ",".join(f"ap{i}" for i in range(30)) + "\n-100" + ",-60" * 29
    assert table(text).rssi[0, 0] == -100 and np.isnan(table(text, like=trained).rssi[0, 0])


def test_a_long_table_needs_its_access_points_and_gives_each_one_spelling(table):
    text = "scan,node,rssi\n-,-,dBm\n1,desk,-50\n1,door,-60\n2,DESK,-51\n3,desk,-52"
    with pytest.raises(CsilocError, match="array_variable"):
        table(text)
    np.testing.assert_array_equal(table(text, array_variable="node").rssi, [[-50, -60], [-51, NAN], [-52, NAN]])


def test_a_slip_does_not_cost_an_access_point(table):
    with pytest.raises(CsilocError, match="line 4: '-5o' is not a number"):
        table("desk,door\n-50,-60\n-51,-61\n-5o,-62")


def test_a_channel_is_never_dropped_for_the_signal_strength_beside_it(table):
    text = 'node,rssi,payload\na,-50,"[1, 2, 3]"\na,-51,"[4, 5, 6]"'
    with pytest.raises(CsilocError, match="payload, which may be channels"):
        table(text)
    survey = table(text, csi_variable="payload")
    assert survey.csi.ravel().tolist() == [1, 2, 3, 4, 5, 6] and survey.rssi.tolist() == [[-50], [-51]]
