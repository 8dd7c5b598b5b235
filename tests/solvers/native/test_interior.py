"""The interior point, alone and as the engine uses it."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_moons

import marginkit as mk
from solvers.native import choice, interior
from tests.solvers.native.test_engine import MODELS, planes

PIECEWISE = [name for name in MODELS if name not in ("logistic", "exponential", "ridge")]


def start_from_it(monkeypatch):
    """Make the engine go straight to the interior point. Gives the gaps that it reaches."""
    gaps, approach = [], interior.approach

    def recorded(*given):
        point, gap = approach(*given)
        gaps.append(gap)
        return point, gap

    monkeypatch.setattr(interior, "approach", recorded)
    monkeypatch.setattr(choice, "_suits_first_order", lambda _: False)
    monkeypatch.setattr(choice, "_suits_interior_point", lambda _: True)
    monkeypatch.setattr(choice, "_interior_cost", lambda *_: 0)
    return gaps


@pytest.mark.parametrize("name", PIECEWISE)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_it_reaches_the_optimum_of_every_piecewise_model(name, kernel, monkeypatch):
    model = MODELS[name](*planes(90, 5), kernel=kernel, sample_weight=np.arange(90) % 3)
    expected, gaps = mk.solve(model, "native"), start_from_it(monkeypatch)
    solution = mk.solve(model, "native")
    assert gaps[0] <= 1e-7
    assert solution.attempts[-1].steps < 25
    assert solution.objective == pytest.approx(expected.objective, rel=2e-6)
    assert len(solution.support) == len(expected.support)


def test_a_contradiction_is_still_proven(monkeypatch):
    gaps = start_from_it(monkeypatch)
    with pytest.raises(mk.NotSeparableError):
        mk.solve(mk.HardMargin(*planes(200, 3)[:2]), "native")
    assert gaps[0] > 0.1


def noisy_sparse():
    X, y, _ = planes(1500, 200, density=0.05)
    return sp.csr_array(X), y


@pytest.mark.parametrize("C", [1e3, 1e6])
def test_the_steps_do_not_grow_with_c(C):
    assert mk.solve(mk.SoftMargin(*noisy_sparse(), C), mk.Native(max_iter=60)).certificate.ok


def test_it_takes_over_when_newton_has_spent_as_much(monkeypatch):
    monkeypatch.setattr(choice, "_newton_cost", lambda *_: 0)
    monkeypatch.setattr(choice, "_interior_cost", lambda *_: 3e7)
    solution = mk.solve(mk.SoftMargin(*noisy_sparse(), 1e4), "native")
    assert solution.attempts[-1].status.startswith("interior point")


def test_a_kernel_of_low_rank_needs_no_factor_over_the_rows(monkeypatch):
    widths, approach = [], interior.approach
    monkeypatch.setattr(
        interior,
        "approach",
        lambda given, *rest: widths.append(given.size) or approach(given, *rest),
    )
    X, y = make_moons(1200, noise=0.3, random_state=0)
    assert mk.solve(mk.SoftMargin(X, y, 1e6, kernel=mk.RBF(1)), "native").certificate.ok
    assert widths[0] < 300


def test_the_limit_on_steps_holds(monkeypatch):
    start_from_it(monkeypatch)
    with pytest.raises(mk.NotCertifiedError, match="ran out") as raised:
        mk.solve(mk.SoftMargin(*planes(200, 3)[:2]), mk.Native(max_iter=3))
    assert raised.value.attempts[-1].steps == 3


def test_wide_rows_go_through_their_kernel_matrix(monkeypatch):
    model = mk.SoftMargin(*planes(40, 90)[:2], 100)
    expected, gaps = mk.solve(model, "native"), start_from_it(monkeypatch)
    assert mk.solve(model, "native").w == pytest.approx(expected.w, abs=1e-6)
    assert gaps[0] <= 1e-7
