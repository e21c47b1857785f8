import h5py
import numpy as np
import pytest
from scipy.io import netcdf_file, savemat

from csiloc.errors import CsilocError
from csiloc.io import read, write
from csiloc.io.store import write_store
from csiloc.survey import Survey


@pytest.fixture
def saved(tmp_path):
    def parse(variables, name="a.npz", **options):
        savemat(tmp_path / name, variables) if name.endswith(".mat") else np.savez(tmp_path / name, **variables)
        return read(tmp_path / name, **options)

    return parse


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 30, 1500), "antennas,subcarriers,samples"),
        ((3, 30, 256), "antennas,subcarriers,samples"),
        ((3, 56, 20), "antennas,subcarriers,samples"),
        ((2, 64, 500), "antennas,subcarriers,samples"),
        ((30, 1500), "subcarriers,samples"),
        ((30, 3, 1500), "subcarriers,antennas,samples"),
        ((1500, 30, 3), "samples,subcarriers,antennas"),
        ((2, 3, 30, 200), "arrays,antennas,subcarriers,samples"),
    ],
)
def test_unlikely_axes_are_refused_with_the_likely_ones(saved, make, shape, axes):
    with pytest.raises(CsilocError, match=f"probably {axes},"):
        saved({"csi": (csi := make.noise(*shape))}, "a.mat")
    survey = saved({"csi": csi}, "a.mat", axes=axes)
    assert (len(survey), survey.shape[3]) == tuple(shape[axes.split(",").index(a)] for a in ("samples", "subcarriers"))


@pytest.mark.parametrize(
    "shape", [(1500, 3, 30), (30, 64), (30, 601), (3, 16, 924), (64, 3, 30), (500, 64, 100), (1, 30)]
)
def test_likely_axes_need_no_word(saved, make, shape):
    assert len(saved({"csi": make.noise(*shape)})) == shape[0]


def test_decibels_are_refused_until_they_are_stated(saved):
    variables = {"csi": np.array([[-20, 0, 40]])}
    with pytest.raises(CsilocError, match=r"negative.*decibels"):
        saved(variables)
    np.testing.assert_allclose(saved(variables, decibels=True).csi.ravel(), [0.1, 1, 100], rtol=1e-6)
    assert saved(variables, decibels=False).csi.ravel().tolist() == [-20, 0, 40]


def test_parts_and_coordinates_in_variables_of_their_own(saved, make):
    csi = make.noise(2, 3, 8)
    survey = saved({"csi_real": csi.real, "csi_imag": csi.imag, "x": [1, 2], "y": [3, 4]}, "a.mat")
    np.testing.assert_array_equal(survey.csi[:, 0], csi)
    assert survey.position.tolist() == [[1, 3], [2, 4]]
    with pytest.raises(CsilocError, match="real and an imaginary"):
        saved({"amp": abs(csi), "phase": np.angle(csi)}, csi_variable="amp,phase")


def test_degrees_are_refused_by_name(saved):
    lat, lon = [48.13712, 48.13719], [11.5754, 11.5755]
    with pytest.raises(CsilocError, match="latitude and longitude"):
        saved({"csi": np.ones((2, 4)), "latitude": lat, "longitude": lon})
    with pytest.raises(CsilocError, match="latitude and longitude"):
        saved({"csi": np.ones((2, 4)), "lat_lon": np.c_[lat, lon]}, position_variable="lat_lon")


@pytest.mark.parametrize("name", ["a.npz", "a.mat"])
def test_variables_that_mean_something_else_and_a_single_extra_do_no_harm(saved, name):
    others = {"rssi": np.ones((5, 3)), "burst": "yes", "zone": [1, 2], "x": np.ones((5, 2)), "y": np.ones(5)}
    survey = saved({"csi": np.ones((5, 4)), "extra_gain": 7, "extra_snr": np.arange(5), **others}, name)
    assert survey.rssi is survey.zone is survey.burst is survey.position is None and survey.file[0] == name
    assert survey.select([3]).extra["snr"].tolist() == [3] and survey.constants["gain"] == 7


@pytest.mark.parametrize("form", ["npz", "h5", "store", "mat", "transposed"])
def test_scans_pass_through_every_form(tmp_path, form):
    fields = {
        "rssi": np.array([[-50, np.nan], [-60, -70], [np.nan, -80]], "f4"),
        "array_names": np.array(["door", "tür"]),
        "zone": np.array(["a", "a", "b"]),
        "burst": np.array([4, 4, 9]),
        "file": np.array(["x", "y", "y"]),
    }
    path = tmp_path / f"a.{'mat' if form == 'transposed' else form}"
    if path.suffix == ".mat":
        savemat(path, fields | ({"rssi": fields["rssi"].T} if form == "transposed" else {}))
    else:
        (write_store if form == "store" else write)(Survey(**fields), path)
    survey = read(path)
    for name, values in fields.items():
        np.testing.assert_array_equal(getattr(survey, name), values, err_msg=name)
    assert survey.position is survey.csi is None and survey.ids.tolist() == Survey(**fields).ids.tolist()


def test_files_are_joined_by_the_names_of_their_arrays_and_keep_their_bursts_apart(tmp_path, make):
    first, second = make.noise(2, 2, 1, 4), make.noise(2, 2, 1, 4, seed=1)
    grid = {"desk": [1, 2, 3, 4], "door": [5, 6, 7, 8], "window": [9, 10, 11, 12]}
    for file, csi, names in (("a", first, ["desk", "door"]), ("b", second, ["door", "window"])):
        np.savez(tmp_path / file, csi=csi, array_names=names, burst=[7, 7], frequency=[grid[name] for name in names])
    survey = read(tmp_path)
    assert survey.array_names.tolist() == list(grid) and survey.frequency.tolist() == list(grid.values())
    np.testing.assert_array_equal(survey.csi[:, 1], [*first[:, 1], *second[:, 0]])
    assert survey.valid[::2].tolist() == [[1, 1, 0], [0, 1, 1]] and survey.burst.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("version", [3, 4])
def test_netcdf_names_its_axes_and_units(tmp_path, make, version):
    csi = make.noise(3, 2, 4)
    sizes = {"sample": 3, "antenna": 2, "subcarrier": 4, "letter": 3}
    axes = ("subcarrier", "antenna", "sample")
    packed = {"scale_factor": 0.5, "_FillValue": np.int16(-999)}
    variables = {
        "csi_real": (axes, (2 * csi.real.T).astype("i2"), packed),
        "csi_imag": (axes, csi.imag.T, {}),
        "x": (("sample",), np.array([200, 400, -999], "i2"), packed | {"units": "centimeters"}),
        "y": (("sample",), np.array([4.0, 5, 6]), {"units": "m"}),
        "frequency": (("subcarrier",), np.array([1.0, 2, 3, 4]), {"units": "GHz"}),
        "time": (("sample",), np.arange(3, dtype="i4"), {"units": "milliseconds since 1970-01-02 00:00:00"}),
        "zone": (("sample", "letter"), np.array([b"lab", b"a", b"a"]).view("S1").reshape(3, 3), {}),
    }
    with netcdf_file(tmp_path / "a.nc", "w") if version == 3 else h5py.File(tmp_path / "a.nc", "w") as file:
        for name, size in sizes.items():
            if version == 3:
                file.createDimension(name, size)
            else:
                file.create_dataset(name, size, "f4").make_scale(
                    "This is a netCDF dimension but not a netCDF variable."
                )
        for name, (dimensions, values, attributes) in variables.items():
            if version == 3:
                (variable := file.createVariable(name, values.dtype, dimensions))[:] = values
                for key, value in attributes.items():
                    setattr(variable, key, value)
            else:
                (variable := file.create_dataset(name, data=values)).attrs.update(attributes)
                for axis, dimension in zip(variable.dims, dimensions, strict=True):
                    axis.attach_scale(file[dimension])
    survey = read(tmp_path / "a.nc")
    np.testing.assert_array_equal(survey.csi[:, 0], csi)
    np.testing.assert_array_equal(survey.position, [[1, 4], [2, 5], [np.nan, 6]])
    assert survey.frequency[1] == 2e9 and survey.time[2] == 86400.002 and survey.zone.tolist() == ["lab", "a", "a"]
    assert "not read" not in str(survey.notes)
