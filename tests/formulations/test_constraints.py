import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import marginkit as mk

random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(50, 3)), columns=["income", "debt", "age"])
score = (X.income - X.debt + 0.5 * random.normal(size=50)).to_numpy()
y = np.where(score > 0, "good", "bad")
POINTS = [[2.0, -2, 0], [-2, 2, 0]]


def solve_as(model, form):
    return mk.solve(model if form == "model" else getattr(model, form)(), tol=1e-9)


BINDING = {
    "lower bound": ("linear", 1, lambda t: mk.WeightBounds(lower={"debt": t})),
    "upper bound": ("linear", -1, lambda t: mk.WeightBounds(upper={0: 0.3 + t})),
    "equality": ("linear", 1, lambda t: mk.WeightConstraint([1, 1, 1], 2 + t, 2 + t)),
    "by name": (
        "linear",
        -1,
        lambda t: mk.WeightConstraint({"income": 1, "debt": -1}, upper=1 + t),
    ),
    "value": ("rbf", -1, lambda t: mk.ValueConstraint(POINTS[:1], upper=t - 1)),
}


@pytest.mark.parametrize("form", ["model", "primal", "dual"])
@pytest.mark.parametrize("name", BINDING)
def test_a_shadow_price_is_the_objectives_slope_in_its_bound(name, form):
    kernel, sign, constraint = BINDING[name]
    low, solution, high = (
        solve_as(mk.SoftMargin(X, y, kernel=kernel, constraints=[constraint(t)]), form)
        for t in (-1e-4, 0, 1e-4)
    )
    prices = solution.multipliers[constraint(0).name]
    assert np.sign(prices.sum()) == sign
    assert prices.sum() == pytest.approx((high.objective - low.objective) / 2e-4, rel=1e-3)
    assert mk.check_representer(solution).ok


def test_bounds_hold_exactly_and_unnamed_columns_stay_free():
    solution = mk.solve(mk.SoftMargin(X, y, constraints=[mk.WeightBounds(upper={"income": 0.3})]))
    assert solution.w[0] == 0.3
    assert solution.w[1] < -0.3
    assert_array_equal(solution.multipliers["bounds"][1:], 0)


@pytest.mark.parametrize("labels", [("good", "bad"), ("accept", "reject")])
def test_monotone_follows_the_label_and_not_its_sort_order(labels):
    rule = mk.Monotone(increasing=["income", "debt"], toward=labels[0])
    solution = mk.solve(mk.SoftMargin(X, np.where(score > 0, *labels), constraints=[rule]))
    assert solution.w[1] == 0
    assert solution.predict([[9, 0, 0], [-9, 0, 0]]).tolist() == list(labels)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", mk.Laplacian() + mk.Linear()])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_values_hold_in_predictions(kernel, container):
    rule = mk.ValueConstraint(POINTS, lower=[None, 0.5], upper=[-0.5, None])
    solution = mk.solve(mk.EpsilonSVR(container(X), score, kernel=kernel, constraints=[rule]))
    room = (solution.decision_function(POINTS) - [-0.5, 0.5]) * [-1, 1]
    assert room.min() == pytest.approx(0, abs=1e-8)
    assert_allclose(room * solution.multipliers["values"], 0, atol=1e-7)


def test_values_under_a_kernel_matrix():
    kernel, rule = mk.RBF(0.3), {"lower": 2.0}
    expected = mk.SoftMargin(X, y, kernel=kernel, constraints=mk.ValueConstraint(X[3:4], **rule))
    model = mk.SoftMargin(
        kernel(X), y, kernel="precomputed", constraints=mk.ValueConstraint([3], **rule)
    )
    assert_allclose(mk.solve(model).decision_function(kernel(X)), mk.solve(expected).f, atol=1e-6)


def test_the_checks_include_the_constraints():
    free = mk.SoftMargin(X, y)
    model = free.replace(constraints=[mk.WeightBounds(lower={"debt": 0})])
    s, unconstrained = mk.solve(model), mk.solve(free)
    assert mk.check_kkt(model, w=s.w).ok
    assert mk.check_kkt(model, alpha=s.alpha, multipliers=s.multipliers).ok
    assert not mk.check_kkt(model, alpha=s.alpha, multipliers={"bounds": [0, 0, 0]}).ok
    assert not mk.check_kkt(
        model, alpha=s.alpha, multipliers={"bounds": -s.multipliers["bounds"]}
    ).ok
    with pytest.raises(mk.InputError, match="entry 0 of 'bounds' has no bound"):
        mk.check_kkt(model, alpha=s.alpha, multipliers={"bounds": s.multipliers["bounds"] + 1})
    assert not mk.check_kkt(free, w=s.w).ok
    ignored = mk.check_kkt(model, w=unconstrained.w, b=unconstrained.b)
    assert ignored.conditions["primal_feasibility"].entries == ("bounds[1]",)


def test_names_never_collide():
    rules = [
        mk.WeightBounds(upper=0.5),
        mk.WeightBounds(lower=-0.5),
        mk.WeightBounds(-9, name="margin"),
    ]
    model = mk.SoftMargin(X, y, constraints=rules)
    assert list(mk.solve(model).multipliers) == ["bounds", "bounds_2", "margin_2"]
    assert mk.compare(model).ok


@pytest.mark.parametrize("form", ["model", "primal", "dual"])
@pytest.mark.parametrize(
    ("kernel", "rules", "names"),
    [
        (
            "linear",
            [mk.Monotone([0, 1], toward="good"), mk.WeightConstraint([1, 1, 0], upper=-1)],
            "Monotone 'monotone' .* WeightConstraint 'weights'",
        ),
        (
            "linear",
            [mk.WeightBounds(0, 0), mk.ValueConstraint(POINTS, [1, None], [None, -1])],
            "WeightBounds 'bounds' .* ValueConstraint 'values'",
        ),
        (
            "rbf",
            [mk.ValueConstraint(POINTS, 1, name="up"), mk.ValueConstraint(POINTS[1], upper=0)],
            r"'up' \(entries \[1\]\) .* 'values'",
        ),
    ],
)
def test_contradictions_are_named(kernel, rules, names, form):
    with pytest.raises(mk.InputError, match=names):
        solve_as(mk.SoftMargin(X, y, kernel=kernel, constraints=rules), form)


def test_a_constraint_that_forbids_a_hard_margin():
    model = mk.HardMargin(X, X.income > 0, constraints=[mk.WeightBounds(upper={"income": 0})])
    with pytest.raises(mk.NotSeparableError, match="bounds"):
        mk.solve(model)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda: mk.WeightBounds(1, 0), "contradicts itself at entry 0"),
        (lambda: mk.WeightBounds(), "limits nothing"),
        (lambda: mk.WeightBounds([0, 0]), "has 2 values but there are 3"),
        (lambda: mk.WeightBounds(np.nan), "holds NaN"),
        (lambda: mk.WeightBounds({"wage": 0}), "no single column is named 'wage'"),
        (lambda: mk.WeightBounds({3: 0}), "no column 3"),
        (lambda: mk.WeightBounds(0, name=3), "name must be"),
        (lambda: mk.Monotone(["age"]), "needs toward='bad' or toward='good'"),
        (lambda: mk.Monotone(["age"], toward="fine"), "It has 'fine'"),
        (lambda: mk.Monotone("age", [2], toward="bad"), "'age' as both"),
        (lambda: mk.Monotone(None, None, toward="bad"), "limits nothing"),
        (lambda: mk.WeightConstraint([[1, 1]], 0), "has 2 columns"),
        (lambda: mk.WeightConstraint([[1, 1, 1], [1]], 0), "rows differ in length"),
        (lambda: mk.WeightConstraint([0, 0, 0], 1), "no model satisfies"),
        (lambda: mk.ValueConstraint([[1, np.nan, 0]], 0), "points of 'values': row 0"),
    ],
)
def test_bad_constraints(rule, message):
    with pytest.raises(mk.InputError, match=message):
        mk.solve(mk.SoftMargin(X, y, constraints=[rule()]))


@pytest.mark.parametrize(
    "rule", [mk.WeightBounds(0), mk.Monotone([0], toward="good"), mk.WeightConstraint([1, 1, 1], 0)]
)
def test_weights_need_the_linear_kernel(rule):
    with pytest.raises(mk.InputError, match="needs the linear kernel"):
        mk.SoftMargin(X, y, kernel="rbf", constraints=[rule])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["signs", "fixed", "ordered"])
def test_an_answer_a_hair_outside_constraints_at_zero_is_still_certified(kind, seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(200, 12))
    labels = 3 * points[:, 0] - points[:, 1:].sum(axis=1) + random.normal(size=200) > 0
    steps = (np.eye(12) - np.eye(12, k=1))[1:]  # w₁ ≥ w₂ ≥ … ≥ 0
    constraint = {
        "signs": mk.WeightBounds(lower=0),
        "fixed": mk.WeightBounds(lower=0, upper=dict.fromkeys(range(1, 12), 0)),
        "ordered": mk.WeightConstraint(steps, lower=0),
    }[kind]
    model = mk.SoftMargin(points, labels, constraints=constraint)
    best = mk.solve(model, tol=1e-9)
    assert mk.check_kkt(model, w=best.w - 1e-10 * random.random(12), b=best.b).ok
    assert not mk.check_kkt(model, w=best.w - 1e-3 * random.random(12), b=best.b).ok
