import numpy as np
import pytest

import marginkit as mk
from solvers.clock import Clock
from solvers.family.adapters import adapt
from solvers.native.dual import Dual
from solvers.native.growing import grown

X = np.random.default_rng(0).normal(size=(800, 6))
SCORE = X[:, 0] * X[:, 1] + X[:, 2]
RBF = {"kernel": mk.RBF(0.2)}

MODELS = {
    "hinge": lambda: mk.SoftMargin(X, SCORE > 0, 100, **RBF),
    "hard": lambda: mk.HardMargin(X, SCORE > 0, **RBF),
    "no intercept": lambda: mk.SoftMargin(X, SCORE > 0, 30, intercept=False, **RBF),
    "weights": lambda: mk.SoftMargin(X, SCORE > 0, 30, sample_weight=np.arange(800) % 3, **RBF),
    "tube": lambda: mk.EpsilonSVR(X, SCORE, 10, 0.3, **RBF),
    "values": lambda: mk.HardMargin(X, SCORE > 0, constraints=mk.ValueConstraint(-X[0], 2), **RBF),
}


def grow(model, memory=1e8, clock=None):
    problem = adapt(model).problem
    features = problem.rows.features.cached(memory)
    dual = Dual.of(problem.with_features(features), 1e-8, clock or Clock(), memory, None)
    return *grown(dual), features


@pytest.mark.parametrize("name", MODELS)
def test_it_reaches_the_optimum_with_a_fraction_of_the_kernel(name):
    model = MODELS[name]()
    beta, _, features = grow(model)
    prices = {"values": beta[800:]} if model.limits else None
    assert mk.check_kkt(model, beta=beta[:800], multipliers=prices)
    assert features.gram.store.used[0] < 500


def test_it_stops_at_the_users_limits_with_a_feasible_point():
    clock = Clock()
    clock.most_steps = 50
    assert grow(MODELS["hinge"](), clock=clock)[1].steps == 50
    beta = grow(MODELS["hinge"](), memory=8 * 800 * 60)[0]
    assert 0 < np.count_nonzero(beta) <= 60
    assert beta.sum() == pytest.approx(0, abs=1e-9)
