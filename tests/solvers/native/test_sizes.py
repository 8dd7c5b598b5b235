"""Both sides of the sizes at which the engine changes its method."""

import numpy as np
import pytest

import marginkit as mk
from solvers import clock
from solvers.native import newton, systems

OPTIONS = {
    "l1": {"penalty": "l1"},
    "elastic net": {"penalty": mk.ElasticNet(0.5)},
    "bounds": {"constraints": mk.WeightBounds(upper=0.5)},
    "both": {"penalty": "l1", "constraints": mk.ValueConstraint(np.ones((1, 3)), lower=2)},
}


def noisy(n):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3))
    return X, X @ [1, -1, 0] + random.normal(size=n) > 0


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize(("n", "samples"), [(11_000, 0), (13_000, 1), (110_000, 2)])
def test_extra_rows_follow_a_sample_and_its_sample(name, n, samples, monkeypatch):
    taken, start = [], newton._start_from_sample
    monkeypatch.setattr(newton, "_start_from_sample", lambda run: taken.append(1) or start(run))
    X, y = noisy(n)
    model = mk.SoftMargin(X, y, **OPTIONS[name])
    solution = mk.solve(model, "native")
    assert len(taken) == samples
    w, penalty = solution.w, model.penalty
    loss = np.maximum(1 - np.where(y, 1, -1) * (X @ w + solution.b), 0).sum()
    objective = loss + penalty.ridge * w @ w / 2 + penalty.l1 * np.abs(w).sum()
    assert solution.certificate.bound == pytest.approx(objective, rel=1e-6)


@pytest.mark.parametrize(
    ("owner", "step", "fewest_iterations"),
    [(systems.Iterative, "_times", 0), (systems.OverRows, "_matrix", np.inf)],
    ids=["conjugate gradients", "Cholesky"],
)
def test_time_runs_out_within_a_step(owner, step, fewest_iterations, monkeypatch):
    """The clock stands still until the first step's work begins, and then jumps past the limit."""
    calls, work = [], getattr(owner, step)
    monkeypatch.setattr(clock, "time", lambda: 10.0 * len(calls))
    monkeypatch.setattr(owner, step, lambda *given: calls.append(1) or work(*given))
    monkeypatch.setattr(systems, "FEWEST_ITERATIONS", fewest_iterations)
    with pytest.raises(mk.NotCertifiedError, match="time_limit") as raised:
        mk.solve(mk.SoftMargin(*noisy(1500), 100, "logistic", kernel="rbf"), time_limit=1)
    assert len(calls) == 1
    assert raised.value.attempts[-1].steps == 0
