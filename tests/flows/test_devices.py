"""compute.device, as far as it can be tried without a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from csiloc import CsilocError, Localizer
from csiloc.estimators.neural import descent
from csiloc.registry.members import read_member
from csiloc.registry.records import Record
from csiloc_flows.orchestration import steps


def test_members_take_the_gpus_in_turn():
    assert [descent.chosen("auto", turn, 2) for turn in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [descent.chosen(*each) for each in [("auto", 1, 0), ("cpu", 1, 2), ("cuda:1", 0, 2)]] == [
        "cpu",
        "cpu",
        "cuda:1",
    ]
    for device, gpus in (("cuda", 0), ("cuda:2", 2)):
        with pytest.raises(CsilocError, match=f"finds {gpus} GPUs"):
            descent.chosen(device, 0, gpus)


def test_a_network_that_runs_out_of_memory_is_trained_on_the_cpu(tiny, tmp_path, monkeypatch):
    settings = {"epochs": 2, "members": [{"layers": 1, "width": 4}]}
    training = Localizer("slope-ensemble", slope_ensemble=settings).fit(tiny).training_
    [fitted], files = training.candidates, {}
    for number, (name, table) in enumerate(training.data.features.items()):
        np.save(files.setdefault(name, str(tmp_path / f"{number}.npy")), table)
    (order := tmp_path / "order").mkdir()
    data = steps.send(replace(training.data, features={}), tmp_path)
    steps.send(steps.Fitting(fitted.spec, "key", {}, str(data), files, 1, "cpu", 0), order)

    def full_once(*arguments):
        monkeypatch.undo()
        raise torch.OutOfMemoryError

    monkeypatch.setattr(descent, "forward", full_once)
    steps.fit(order, tmp_path)
    assert steps.OUT_OF_MEMORY in Record.read(order / "member").tags
    assert read_member(order / "member").metrics == pytest.approx(fitted.metrics)
