"""The HTTP interface, in this process."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

import csiloc
from csiloc import CsilocError
from csiloc_flows.live import board
from csiloc_flows.live.bodies import MAX_BODY_BYTES, MAX_DEPTH
from csiloc_flows.live.floor import Plan, floor_of
from csiloc_flows.live.server import guarded
from csiloc_flows.live.service import Service


def client_of(folder, names=(), is_loopback=True):
    service = Service(csiloc.load(folder).model, "first")
    client = TestClient(guarded(service, names, is_loopback), "http://127.0.0.1:8000")
    client.service = service
    return client


def npy(array, **options):
    np.save(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


def frame(answer):
    assert answer.status_code == 200, answer.text
    return pd.DataFrame(answer.json()["predictions"])


def test_every_form_of_a_request_gives_what_predict_does(channels, tiny):
    client, csi = client_of(channels), tiny.channels(slice(3))
    pairs = np.stack([csi.real, csi.imag], -1)
    bodies = [npy(csi), npy(np.asfortranarray(csi).astype(">c16")), npy(pairs), npy(csi[:, 0])]
    bodies += [json.dumps(each) for each in (pairs.tolist(), {"csi": pairs.tolist()}, {"inputs": pairs.tolist()})]
    for body in bodies:
        found = frame(client.post("/predict", content=body))
        pd.testing.assert_frame_equal(found, csiloc.load(channels).predict(csi), atol=1e-5, check_dtype=False)
    assert frame(client.post("/predict?per=burst", content=npy(csi)))["samples"].tolist() == [3]
    assert client.get("/devices").json()["devices"] == []


def test_an_unusable_sample_is_null_and_stays_off_the_map(channels):
    client = client_of(channels)
    for path in ("/predict", "/predict?device=a"):
        [row] = client.post(path, content=npy(np.zeros((4, 32), "c8"))).json()["predictions"]
        assert (row["x"], row["radius"], row["reliable"]) == (None, None, False)
    assert client.get("/devices").json()["devices"] == []


def test_devices_that_take_turns_are_each_tracked_as_if_alone(scans, walks, lines):
    client, turns = client_of(scans), np.arange(len(lines)).reshape(12, -1)[:3].T.ravel()
    found = pd.concat([frame(client.post("/predict", content=lines[turn])) for turn in turns], ignore_index=True)
    expected = csiloc.load(scans).track(walks).iloc[turns].reset_index(drop=True)
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-3, check_dtype=False)
    state = client.get("/devices").json()
    assert [(each["name"], len(each["trail"])) for each in state["devices"]] == [("0", 8), ("1", 8), ("2", 8)]
    assert state["devices"][-1]["latest"]["x"] == found["x"].iloc[-1]
    client.post("/predict?device=1&time=2024-03-01T14:30:05Z", content=lines[0])
    news = client.get(f"/devices?since={state['change']}").json()["devices"]
    assert [len(each.get("trail", ())) for each in news] == [0, 0, 1]
    assert news[-1]["latest"]["time"] == 1709303405


def test_scans_may_be_spelled_and_filled_as_apps_do(scans, walks, lines):
    client, clean = client_of(scans), json.loads(lines[0])["rssi"]
    unheard = dict.fromkeys(walks.array_names.tolist(), 100)
    untidy = {f"{name.upper() if ':' in name else name} ": level for name, level in (unheard | clean).items()}
    expected = frame(client.post("/predict", json={"rssi": clean}))
    for body in (untidy, {"rssi": [untidy | {"new": -50}]}, list((unheard | clean).values())):
        pd.testing.assert_frame_equal(frame(client.post("/predict", json=body)), expected)


SAMPLE = np.ones((1, 4, 32), "c8")


@pytest.mark.parametrize(
    ("query", "body", "cause"),
    [
        ("", b"", "neither"),
        ("", b"[" * 10**5, f"more than {MAX_DEPTH} levels"),
        ("", b"[" * 100 + b"]" * 100, "regular array"),
        ("", npy(SAMPLE[..., 1:]), "takes (any, 1, 4, 32)"),
        ("", npy(SAMPLE)[:-1], "1,023 came"),
        ("", npy(SAMPLE).replace(b"(1, 4, 32), }" + b" " * 9, b"(1000000000, 4, 32), }"), "1,024 came"),
        ("", npy(np.array([{}]), allow_pickle=True), "not numbers"),
        ("", npy(np.ones((10_001, 4, 32), "c8")), "limit is 10,000"),
        ("", json.dumps(["a" * 10**6] + [0] * 10**6), "regular array"),
        ("", json.dumps({"csi": [1], "array_names": ["a" * 300]}), "256 characters"),
        ("?device=a&time=1,2", npy(SAMPLE), "1 samples and 2 times"),
        ("?device=a&time=nan", npy(SAMPLE), "time must"),
        ("?device=a&time=1709303405000", npy(SAMPLE), "in seconds"),
        ("?device=a&per=burst", npy(SAMPLE), "sample by sample"),
        ("?device=" + "a" * 300, npy(SAMPLE), "256 characters"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_request_gets_a_400_that_names_the_cause(channels, query, body, cause):
    answer = client_of(channels).post(f"/predict{query}", content=body)
    assert answer.status_code == 400
    assert cause in answer.json()["detail"] and len(answer.text) < 1000


def test_no_json_gets_a_500(channels, scans, tiny, lines):
    csi = tiny.channels(slice(1))
    bases = [(client_of(channels), {"csi": np.stack([csi.real, csi.imag], -1).tolist(), "device": "a"})]
    bases.append((client_of(scans), json.loads(lines[0])))
    keys = st.sampled_from(["csi", "rssi", "frequency", "valid", "array_names", "device", "time", "inputs"])
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
    values = st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=5
    )

    @settings(max_examples=50, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(keys, values, max_size=2), values)
    def check(changes, whole):
        for client, base in bases:
            for body in (base | changes, whole):
                assert client.post("/predict", content=json.dumps(body)).status_code in (200, 400)

    check()


def test_bodies_scans_and_devices_have_limits(scans, lines, monkeypatch):
    client = client_of(scans)
    assert client.post("/predict", content=bytes(MAX_BODY_BYTES + 1)).status_code == 413
    assert client.post("/predict", content=iter([bytes(MAX_BODY_BYTES), b" "])).status_code == 413
    assert "limit is 10,000" in client.post("/predict", json={"rssi": [{}] * 10_001}).text
    monkeypatch.setattr(board, "MAX_DEVICES", 2)
    statuses = [client.post(f"/predict?device={name}", content=lines[0]).status_code for name in "abca"]
    assert statuses == [200, 200, 429, 200]
    monkeypatch.setattr(board, "FORGET_SECONDS", 0)
    assert client.post("/predict?device=c", content=lines[0]).status_code == 200


@pytest.mark.parametrize(
    ("headers", "on_loopback", "on_network"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200, 200),
        ({"Host": "[::1]:8000"}, 200, 200),
        ({"Host": "Map.Example"}, 200, 200),
        ({"Host": "192.0.2.7:8000"}, 403, 200),
        ({"Host": "other.example:8000", "Origin": "http://other.example:8000"}, 403, 403),
        ({"Origin": "http://127.0.0.1:8001"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403, 403),
    ],
)
def test_other_origins_and_hosts_are_refused(channels, headers, on_loopback, on_network):
    for is_loopback, status in ((True, on_loopback), (False, on_network)):
        assert client_of(channels, ["map.example"], is_loopback).get("/devices", headers=headers).status_code == status


def test_a_source_goes_on_with_a_new_model_and_its_failure_ends_no_service(channels, scans, tiny, walks):
    client = client_of(scans)

    def sources(model):
        if model.layout.has_channels:
            yield replace(tiny.select(slice(2)), group=["robot"] * 2, time=[0, 1])
            raise CsilocError("The source broke.")
        yield walks.select(slice(2))
        client.service.switch_to(csiloc.load(channels).model, "second")
        yield walks.select(slice(2, 4))

    client.service.feed(sources)
    state = client.get("/devices").json()
    assert ([each["name"] for each in state["devices"]], state["notices"]) == (["0", "robot"], ["The source broke."])
    assert client.get("/health").json()["model"] == "second"


def test_the_floor_has_the_surveyed_places_and_tells_floors_from_rooms(channels, scans, tiny):
    [site] = floor_of(csiloc.load(channels).model, [])["sites"]
    [layer] = site["layers"]
    assert np.linalg.norm(tiny.position[:, None] - layer["places"], axis=2).min(1).max() < 0.002
    [site] = floor_of(csiloc.load(scans).model, [])["sites"]
    assert site["stacked"] and [len(layer["places"]) for layer in site["layers"]] == [25] * 3
    halves = csiloc.Localizer("knn").fit(replace(tiny, zone=np.where(tiny.position[:, 0] < 0.3, "west", "east")))
    assert not floor_of(halves.model, [])["sites"][0]["stacked"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("plan.png", "LEFT,BOTTOM"),
        ("plan.png:0,0,0,8", "LEFT,BOTTOM"),
        ("attic=plan.png:0,0,12,8", "no environment or zone 'attic'"),
        ("plan.pdf:0,0,12,8", "PNG"),
    ],
)
def test_a_bad_plan_is_explained(scans, text, cause):
    with pytest.raises(CsilocError, match=cause):
        Plan.read(text, csiloc.load(scans).model)
