"""What must hold on any data. Points lie on a small grid, so ties and repeats are common."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import marginkit as mk

CLASSIFYING = ("hinge", "squared_hinge", "exponential", "logistic")
REGRESSING = ("epsilon_insensitive", "squared", "huber", "quantile")
KERNELS = ("linear", mk.RBF(0.5))
powers = st.integers(-4, 4).map(lambda k: 10.0**k)
seeds = st.integers(0, 99).map(np.random.default_rng)


@st.composite
def models(draw, losses=CLASSIFYING + REGRESSING, kernels=KERNELS):
    n, d = draw(st.integers(2, 14)), draw(st.integers(1, 3))
    X = draw(arrays(float, (n, d), elements=st.integers(-4, 4), fill=st.nothing())) / 2
    y = draw(arrays(float, n, elements=st.integers(-3, 3), fill=st.nothing()))
    loss, kernel = draw(st.sampled_from(losses)), draw(st.sampled_from(kernels))
    C = draw(st.sampled_from([0.01, 1, 30]))
    if loss in REGRESSING:
        return mk.Regression(X, y, C, loss, kernel=kernel)
    return mk.SoftMargin(X, np.r_[True, False, y[2:] > 0], C, loss, kernel=kernel)


def assert_same(first, second, X, moved, objective=1.0, f=1.0):
    """Each is within 1e-6 of the optimum, so w is within about 1e-3. b need not be unique."""
    assert second.objective / objective == pytest.approx(first.objective, rel=2e-6, abs=1e-9)
    ours, theirs = first.decision_function(X), second.decision_function(moved) / f
    assert_allclose(theirs - theirs[0], ours - ours[0], atol=0.02 * first.objective**0.5 + 1e-7)


@given(models(), seeds, powers)
def test_weak_duality_and_a_true_gap(model, random, noise):
    best = mk.solve(model)
    beta = best.beta + noise * random.normal(size=len(best.beta)) / 1e3
    found = mk.check_kkt(model, beta=beta, b=best.b + noise * random.normal() / 1e3)
    slack = 1e-9 * (1 + best.objective)
    assert found.bound <= best.objective + slack or not np.isfinite(found.objective)
    assert found.objective >= best.certificate.bound - slack
    assert not found.ok or found.objective <= best.objective * (1 + 2e-6) + 1e-6 * (
        best.objective < slack
    )


@given(models())
def test_strong_duality(model):
    assert mk.compare(model).ok


@given(models(), st.sampled_from([-1e4, 3.0, 1e2]))
def test_shifting_the_rows(model, shift):
    moved = model.X + shift
    assert_same(mk.solve(model), mk.solve(model.replace(X=moved)), model.X, moved)


@given(models(kernels=["linear"]), powers)
def test_scaling_the_features(model, s):
    scaled = model.replace(X=model.X * s, C=model.C / s**2)
    assert_same(mk.solve(model), mk.solve(scaled), model.X, scaled.X, objective=s**-2)


@given(models(losses=["epsilon_insensitive"]), powers)
def test_scaling_the_targets(model, t):
    scaled = mk.EpsilonSVR(model.X, model.y * t, model.C * t, 0.1 * t, kernel=model.kernel)
    assert_same(mk.solve(model), mk.solve(scaled), model.X, model.X, objective=t**2, f=t)


@given(models(), seeds)
def test_permuting_the_rows(model, random):
    order = random.permutation(len(model.y))
    permuted = model.replace(X=model.X[order], y=model.y[order])
    assert_same(mk.solve(model), mk.solve(permuted), model.X, model.X)


@given(models(kernels=["linear", "rbf"]), seeds)
def test_a_weight_repeats_its_row(model, random):
    counts = np.r_[1, 2, random.integers(0, 4, len(model.y) - 2)]
    repeated = model.replace(X=model.X.repeat(counts, axis=0), y=model.y.repeat(counts))
    assert_same(mk.solve(model.replace(sample_weight=counts)), mk.solve(repeated), model.X, model.X)


@given(models())
def test_the_two_checkers_agree(model):
    family, general = mk.solve(model), mk.solve(model.primal().modified())
    assert general.objective == pytest.approx(family.objective, rel=2e-6, abs=1e-7)
    assert general.certificate.bound <= family.objective + 1e-9 * (1 + family.objective)
