"""Tables from libraries other than NumPy."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import marginkit as mk

COLUMNS, y = {"a": [0.0, 1, 3, 5], "b": [1, 2, 1, 2]}, [0, 0, 1, 1]
X = np.column_stack(list(COLUMNS.values()))

each_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.mark.parametrize("form", [xr.DataArray, lambda values: xr.DataArray(values).chunk(2)])
def test_an_xarray_is_an_array(form):
    solution = mk.solve(mk.SoftMargin(form(X), form(y), kernel="rbf"))
    f = solution.decision_function(form(X))
    assert isinstance(f, np.ndarray)
    assert_array_equal(f, mk.solve(mk.SoftMargin(X, y, kernel="rbf")).decision_function(X))


@each_frame
def test_a_frame_is_matched_by_its_column_names(frame):
    solution = mk.solve(mk.SoftMargin(frame(COLUMNS), y))
    for other in frame, pd.DataFrame:
        assert solution.predict(other({"a": [0.5, 4], "b": [2, 1]})).tolist() == [0, 1]
    with pytest.raises(mk.InputError, match="reordered"):
        solution.predict(frame({"b": [1], "a": [4]}))


@each_frame
@pytest.mark.parametrize(
    "value", [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1), dt.timedelta(1), dt.time(1), "text"]
)
def test_a_column_that_is_not_numbers_is_named_in_fitting_and_predicting(frame, value):
    bad, solution = frame(COLUMNS | {"b": [value] * 4}), mk.solve(mk.SoftMargin(frame(COLUMNS), y))
    for call in (lambda: mk.SoftMargin(bad, y)), (lambda: solution.predict(bad)):
        with pytest.raises(mk.InputError, match=r"column 'b' holds .* not a number"):
            call()


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_missing_label_is_named(missing):
    with pytest.raises(mk.InputError, match=r"row 1 is .*, not a label"):
        mk.SoftMargin([0, 1, 2], np.array(["a", missing, "b"], dtype=object))
