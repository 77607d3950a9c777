"""NetCDF files, against the values that netCDF4 masks."""

import netCDF4
import numpy as np
import pytest

import hdscale
from tests.inputs import matrix_of, table_of

VALUES = np.arange(120).reshape(4, 30)
PACKED = {"scale_factor": 0.5, "add_offset": 10.0}


def written(path, dtype, attributes, values=VALUES, records=6, form="NETCDF4"):
    """The records after those of `values` have a time but no values."""
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("time", None)
        file.createDimension("x", values.shape[1])
        file.createVariable("time", "f8", ["time"])[:records] = np.arange(records)
        variable = file.createVariable("v", dtype, ["time", "x"], fill_value=attributes.get("_FillValue"))
        variable[: len(values)] = values
        variable.setncatts({name: value for name, value in attributes.items() if name != "_FillValue"})
    return path


def test_times_counted_in_months_stay_numbers(tmp_path):
    with netCDF4.Dataset(written(tmp_path / "m.nc", "f4", {}, records=4), "a") as file:
        file["time"].units = "months since 1960-01-01"
    assert matrix_of(tmp_path / "m.nc").rows.index.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("f4", {}),
        ("i4", {}),
        ("u2", {}),
        ("i2", PACKED),
        ("f8", {"missing_value": 7.0}),
        ("f4", {"valid_range": np.float32([3, 100])}),
        ("i2", {"valid_min": np.int16(3), "_FillValue": 50}),
        ("i2", {"valid_max": np.int16(100), **PACKED}),
    ],
    ids=str,
)
def test_unwritten_and_invalid_values_are_missing(tmp_path, starved, dtype, attributes, large):
    path = written(tmp_path / "v.nc", dtype, attributes)
    with netCDF4.Dataset(path) as file:
        expected = file["v"][:].astype(float).filled(np.nan)
    if large:
        starved(2**6)
    assert matrix_of(path).in_memory != large
    np.testing.assert_array_equal(table_of(path), expected)
    assert np.isnan(expected[4:]).all()


def test_a_range_in_floats_is_that_of_the_unpacked_values(tmp_path):
    path = written(tmp_path / "v.nc", "i2", {"valid_range": [12.0, 60.0], **PACKED}, records=4)
    unpacked = VALUES / 2 + 10
    np.testing.assert_array_equal(table_of(path), np.where((unpacked < 12) | (unpacked > 60), np.nan, unpacked))


def test_unsigned_bytes_are_compared_as_such(tmp_path):
    attributes = {"_Unsigned": "true", "valid_range": np.uint8([0, 200]).view(np.int8)}
    path = written(tmp_path / "v.nc", "i1", attributes, (VALUES + 100).astype(np.uint8).view(np.int8), records=4)
    np.testing.assert_array_equal(table_of(path), np.where(VALUES > 100, np.nan, VALUES + 100))


def test_whole_numbers_stay_whole_and_white_is_a_value(tmp_path):
    matrix = matrix_of(written(tmp_path / "v.nc", "u1", {}, VALUES + 136, records=4))
    assert (matrix.dtype, matrix.array.max()) == (np.uint8, 255)
    assert matrix_of(written(tmp_path / "w.nc", "i2", {}, records=4)).dtype == np.int16


def test_a_time_that_was_never_written_does_not_stop_the_reading(tmp_path):
    path = written(tmp_path / "v.nc", "f4", {}, records=3)
    with netCDF4.Dataset(path, "a") as file:
        file["time"].units = "days since 2027-01-01"
    assert matrix_of(path).rows.index.isna().tolist() == [False, False, False, True]


def test_half_of_a_classic_file_is_an_error(tmp_path):
    path = written(tmp_path / "v.nc", "f8", {}, records=4, form="NETCDF3_CLASSIC")
    np.testing.assert_array_equal(table_of(path), VALUES)
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(hdscale.InputError, match="cut off"):
        matrix_of(path)
