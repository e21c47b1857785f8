from dataclasses import replace

import numpy as np
import pytest

from csiloc import CsilocError, Localizer
from csiloc.reporting.inspection import inspect
from csiloc.simulation import Simulation, simulate


def test_an_empty_zone_is_no_class_and_no_mistake():
    survey = simulate(Simulation(preset="floors", grid=3, sweeps=1))
    blank = replace(survey, zone=np.where(np.arange(len(survey)) == 4, "", survey.zone))
    model = Localizer("knn").fit(survey)
    for work in (Localizer("knn").fit, model.evaluate):
        with pytest.raises(CsilocError, match="zone is empty in samples 4 "):
            work(blank)
    assert "zone is empty" in str(inspect(blank).problems)
    figures = model.check(blank).evaluation
    assert "mean_error_m" in figures and "zone_accuracy" not in figures
