import re

import numpy as np
import pandas as pd
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read


def listed(values, separator=","):
    return separator.join(f"{part:.0f}" for value in values for part in (value.imag, value.real))


def newer(values, channel=11):
    return f'CSI_DATA,7,1a:00:00:00:00:00,-23,11,-96,32,4,{channel},5,47,0,{2 * len(values)},0,"[{listed(values)}]"\n'


@pytest.fixture
def log(tmp_path):
    def write(lines, **settings):
        (path := tmp_path / "a.csv").write_text("".join(lines))
        return read(path, **settings)

    return write


@pytest.fixture
def timed(make):
    def line(counter, printed):
        cells = make.esp32(make.noise(64), 0).split(",")
        cells[18], cells[23] = str(round(counter * 1e6) % 2**32), printed
        return ",".join(cells)

    return line


def test_a_short_row_and_another_transmitter(tmp_path, make):
    values = make.noise(4, 64)
    lines = [make.esp32(packet, i) for i, packet in enumerate(values)]
    lines[1] = re.sub(r"\S+ ]", "]", lines[1])
    lines[2] = make.esp32(values[2], 2, "AA:BB:CC:00:00:02")
    (path := tmp_path / "a.csv").write_text("".join(lines).strip(), encoding="utf-8-sig", newline="\r\n")
    with pytest.raises(CsilocError, match="several transmitters"):
        read(path)
    survey = read(path, transmitter="aa:bb:cc:00:00:01")
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values[[0, 3]])
    assert survey.frequency[32] == 2437e6 and "127 values: no. 2." in str(survey.notes)
    assert survey.rssi.tolist() == [[-70], [-70]]


def test_one_garbled_address_is_no_second_transmitter(log, make):
    lines = [make.espcsi(packet, i) for i, packet in enumerate(make.noise(30, 64))]
    lines[4] = lines[4].replace("1a:", "1b:")
    survey = log(lines)
    assert len(survey) == 29 and "1 line, from other transmitters: no. 5." in str(survey.notes)


@pytest.mark.parametrize("firmware", ["esp32", "espcsi"])
@pytest.mark.parametrize(
    "saved",
    [
        {"sep": ";"},
        {"sep": ";", "decimal": ","},
        {"sep": "\t"},
        {"quoting": 1},
        {"encoding": "utf-16"},
        {"index": True},
    ],
)
def test_as_a_spreadsheet_saves_it(tmp_path, make, saved, firmware):
    values, times = make.noise(3, 64), [80.25, 80.5, 81]
    (path := tmp_path / "a.csv").write_text("".join(map(getattr(make, firmware), values, times)))
    pd.read_csv(path, header=None).to_csv(path, header=False, **({"index": False} | saved))
    survey = read(path)
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values)
    np.testing.assert_array_equal(survey.time, times)


def test_esp_csi_among_boot_messages_with_a_counter_that_wraps(log, make):
    values, times = make.noise(3, 64, top=300), [2147.4, 2147.6, 4295.1]
    lines = list(map(make.espcsi, values, times))
    boot = "rst:0x1 (POWERON_RESET)\n\x1b[0;32mI (312) csi_recv: ==== CSI RECV ====\x1b[0m\n"
    survey = log([boot, lines[0], lines[1][:90], lines[1], boot, lines[2]])
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values)
    np.testing.assert_allclose(survey.time, times)
    assert [note for note in survey.notes if "Left out" in note] == ["Left out 1 line, cut off: no. 4."]


def test_a_header_names_the_columns_of_a_changed_firmware(log, make):
    values = make.noise(64)
    line = f'CSI_DATA,lab,-61,1a:00:00:00:00:00,2,1,2500000,128,"[{listed(values)}]"\n'
    with pytest.raises(CsilocError, match="8 columns before their values"):
        log([line])
    survey = log(["type,room,rssi,mac,secondary_channel,channel,local_timestamp,len,data\n", line])
    np.testing.assert_array_equal(survey.csi.ravel(), values)
    assert (survey.rssi.item(), survey.time.item(), survey.frequency[32]) == (-61, 2.5, 2412e6)


@pytest.mark.parametrize(
    ("tones", "center", "spacing"),
    [
        (53, 2462, 312.5),
        (57, 2462, 312.5),
        (117, 2452, 312.5),
        (245, 2462, 78.125),
        (64, 2462, 312.5),
        (128, 2452, 312.5),
        (256, 2462, 78.125),
    ],
)
def test_the_c5_and_c6_ascend(log, make, tones, center, spacing):
    values = make.noise(tones)
    survey = log([newer(values)])
    np.testing.assert_array_equal(survey.csi.ravel(), values)
    np.testing.assert_array_equal(survey.frequency, center * 1e6 + spacing * 1e3 * (np.arange(tones) - tones // 2))


@pytest.mark.parametrize(("tones", "last"), [(57, 28), (64, 28), (128, 58)])
def test_the_second_field_of_an_stbc_frame_is_no_wider_channel(log, make, tones, last):
    fields = make.noise(2, tones) * (abs(np.arange(tones) - tones // 2) <= last)
    np.testing.assert_array_equal(log([newer(fields.ravel())]).csi.ravel(), fields[0])


def test_twelve_bit_values_are_alike_as_numbers_and_as_bytes(log, make):
    values = make.noise(26, top=400)
    words = np.column_stack([values.imag, values.real]).astype("<i2") & 0xFFF
    as_bytes = np.append(words.view("i1"), [0, 0]).astype("f4").reshape(-1, 2) @ [1j, 1]
    for line in (newer(values), newer(as_bytes)):
        np.testing.assert_array_equal(log([line]).csi.ravel(), values)


def test_unsigned_bytes(log, make):
    values = make.noise(2, 64)
    survey = log([make.esp32(packet.real % 256 + 1j * (packet.imag % 256), 1) for packet in values])
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values)


@pytest.mark.parametrize(
    ("start", "printed", "tolerance"),
    [
        (1.001, lambda t: f"{int(t)}.{round(t % 1 * 1e6)}", 1e-6),
        (1.6e9, lambda t: f"{int(t)}.{round(t % 1 * 1e6)}", 1e-6),
        (1.001, lambda t: f"{t:.6f}", 1e-6),
        (1.001, lambda t: repr(round(t, 6)), 1e-6),
        (1.001, lambda t: f"{t:g}", 1e-5),
        (4294.5, lambda t: f"{t:g}", 1e-3),
        (123_456.3, lambda t: f"{t:g}", 0.02),
        (1_234_564.2, lambda t: f"{t:g}", 0.02),
    ],
)
def test_every_firmwares_way_to_print_the_time(log, timed, start, printed, tolerance):
    times = start + np.arange(120) * 0.013717
    survey = log([timed(time - 0.19, printed(time)) for time in times.tolist()])
    np.testing.assert_allclose(survey.time, times, atol=tolerance, rtol=0)


def test_unpadded_times_that_never_show_six_places(log, timed):
    assert log([timed(14.8, "15.42801"), timed(14.85, "15.92801")]).time.tolist() == [15.042801, 15.092801]


@pytest.mark.parametrize(
    "form",
    [
        "{line},1700000000.25",
        "{line},1700000000250",
        "{line},sitting,2023-11-14 22:13:20.250",
        "1700000000.25,{line}",
        "[2023-11-14 22:13:20.250] {line}",
    ],
)
def test_the_hosts_time_is_preferred(log, make, form):
    first, second = (make.espcsi(packet, 5 + i).strip() for i, packet in enumerate(make.noise(2, 64)))
    assert log([form.format(line=first), "\n", second]).time.tolist() == [1_700_000_000.25, 1_700_000_001.25]


def test_columns_that_a_table_program_moved_dropped_or_made_floats(tmp_path, make):
    names = "type,id,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,fec_coding,sgi,"
    names += "noise_floor,ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,rx_state,len,first_word,data"
    values = make.noise(2, 64)
    (path := tmp_path / "a.csv").write_text(names + "\n" + "".join(map(make.espcsi, values, [1500, 1501])))
    table = pd.read_csv(path).astype({"rssi": float, "local_timestamp": float})
    table.iloc[:, :0:-1].to_csv(path, index=False)
    survey = read(path)
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values)
    assert survey.time.tolist() == [1500, 1501] and survey.rssi.tolist() == [[-55], [-55]]


def test_a_line_that_lost_its_start_is_counted(log, make):
    line = make.espcsi(make.noise(64), 0)
    assert "2 lines, cut off: no. 1, 2." in str(log([line[5:], line[200:], line]).notes)
