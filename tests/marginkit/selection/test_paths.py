import numpy as np
import pytest
from sklearn.datasets import make_moons

import marginkit as mk

X, y = make_moons(800, noise=0.3, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        mk.SoftMargin(X, y),
        mk.SoftMargin(X, y, kernel="rbf"),
        mk.SoftMargin(X, y, loss="logistic", kernel="rbf"),
        mk.SoftMargin(X, y, penalty="l1"),
        mk.EpsilonSVR(X, X[:, 0] * y, kernel="rbf"),
        mk.NuRegression(X, X[:, 0] * y, kernel="rbf"),
    ],
    ids=lambda model: model.title(),
)
def test_a_path_equals_independent_fits_in_the_order_given(model):
    values = [10, 0.01, 1, 10, 0.1]
    path = mk.path(model, C=values)
    assert path.C.tolist() == [solution.model.C for solution in path] == values
    for value, solution in zip(values, path, strict=True):
        assert mk.compare(solution, mk.solve(model.replace(C=value))).ok
    assert path.to_frame()["objective"].tolist() == [solution.objective for solution in path]


def test_a_named_solver_is_kept():
    path = mk.path(mk.SoftMargin(X[:50], y[:50]), [1, 2], solver="clarabel")
    assert [solution.solver for solution in path] == ["clarabel"] * 2


@pytest.mark.parametrize("values", [[], [1, 0], [np.nan], "many"])
def test_bad_values(values):
    with pytest.raises(mk.InputError, match=r"^C "):
        mk.path(mk.SoftMargin(X, y), values)


def test_a_model_without_c():
    with pytest.raises(mk.InputError, match="HardMargin has none"):
        mk.path(mk.HardMargin(X, y), [1])


def test_a_refusal_names_its_c():
    with pytest.raises(mk.NotCertifiedError, match="At C = 1: The time_limit"):
        mk.path(mk.SoftMargin(X, y, kernel="rbf"), [1], time_limit=1e-9)
