"""Where no row is free, b is the middle of its interval."""

import numpy as np
import pytest

import marginkit as mk
from solvers.family.adapters import adapt
from solvers.family.polish import finalised
from solvers.family.problem import Point


def test_a_multiplier_one_rounding_off_its_bound_does_not_pin_b():
    # With every α at C = 0.01, w = 0.07, and b may be anywhere from −1 to 1 − 5w.
    problem = adapt(mk.SoftMargin([0, 1, 3, 5], [0, 0, 1, 1], C=0.01)).problem
    beta = np.array([np.nextafter(-0.01, 0), -0.01, 0.01, 0.01])
    point = finalised(problem, Point(np.array([0.07]), np.array([-1.0]), beta))
    assert point.b == pytest.approx([-0.175])
