"""Every form of the Newton system gives the same step."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import marginkit as mk
from solvers.clock import Clock
from solvers.family.adapters import adapt
from solvers.native.systems import Iterative, OverFeatures, OverRows, Systems


def words(n=1500, d=900):
    """Columns whose frequencies follow Zipf's law, as in text."""
    rng = np.random.default_rng(0)
    return sp.csr_array(1.0 * (rng.random((n, d)) < 3 / np.arange(1, d + 1)))


def parts(X, kernel):
    rng = np.random.default_rng(1)
    problem = adapt(mk.SoftMargin(X, np.arange(X.shape[0]) % 2, kernel=kernel)).problem
    rate = 50 * rng.random(X.shape[0]) * (rng.random(X.shape[0]) < 0.4)
    right = rng.normal(size=problem.size), np.array([0.3]), rng.normal(size=X.shape[0])
    return problem.rows, rate, Systems(problem, 1e9, Clock()), right


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("slowness", [0, 500])
def test_conjugate_gradients_match_the_factors(kernel, slowness):
    rows, rate, builder, right = parts(words(), kernel)
    builder.most_iterations = slowness
    expected = OverRows(rows, rate, builder).solve(*right)
    systems = [Iterative(rows, rate, builder, 5000, None)]
    systems += [OverFeatures(rows, rate, builder, 0.0)] if kernel == "linear" else []
    for system in systems:
        for found, wanted in zip(system.solve(*right), expected, strict=True):
            assert_allclose(found, wanted, atol=1e-6 * np.abs(wanted).max())


def test_common_columns_join_the_preconditioner_once_it_is_slow():
    rows, rate, builder, right = parts(words(), "linear")
    counts = []
    for _ in range(2):
        Iterative(rows, rate, builder, 5000, None).solve(*right)
        counts.append(builder.iterations)
    assert counts[1] < counts[0] / 2
