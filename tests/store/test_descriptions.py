"""The descriptions and units of a result's variables are stored with it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hdscale
from hdscale.store.results import write_result


@pytest.fixture(scope="module")
def result():
    values = np.random.default_rng(0).normal(size=(6, 4))
    frame = pd.DataFrame(values, pd.date_range("2020-01-01", periods=6, unit="ns"), list("abcd"))
    svd = hdscale.partial_svd(frame, 2)
    svd["row"].attrs["long_name"] = "The day."
    svd["column"].attrs["long_name"] = "The station."
    return svd.assign(delay=("row", np.arange(6.0), {"long_name": "The delay.", "units": "seconds"}))


def test_a_result_opens_as_it_was_written(result, tmp_path):
    write_result(result, tmp_path / "svd.zarr")
    xr.testing.assert_identical(hdscale.open_result(tmp_path / "svd.zarr"), result)


def test_plain_xarray_shows_the_descriptions(result, tmp_path):
    write_result(result, tmp_path / "svd.zarr")
    plain = xr.open_zarr(tmp_path / "svd.zarr", consolidated=False, decode_timedelta=False)
    for name, variable in result.variables.items():
        assert variable.attrs.items() <= plain[name].attrs.items()
    np.testing.assert_array_equal(plain["row"], result["row"])


@pytest.mark.filterwarnings("ignore:.*Zarr.*")
def test_a_copy_saved_by_xarray_keeps_them(result, tmp_path):
    result.to_zarr(tmp_path / "copy.zarr", consolidated=False)
    xr.testing.assert_identical(hdscale.open_result(tmp_path / "copy.zarr"), result)
