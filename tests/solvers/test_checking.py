"""The checker accepts right answers from anywhere, and rejects wrong ones in any units."""

import dataclasses

import numpy as np
import pytest
from sklearn.svm import SVC, SVR

import marginkit as mk
from marginkit.testing import assert_kkt, assert_representer, assert_strong_duality

random = np.random.default_rng(1)
X = random.normal(size=(50, 3))
y = np.where(X[:, 0] + 0.7 * random.normal(size=50) > 0, 1, -1)
targets = X[:, 0] + np.sin(X[:, 1])
SCALES = [1e-4, 1e-2, 1, 1e2, 1e4]


def changed(values, row, value):
    return np.where(np.arange(len(values)) == row, value, values)


def faults(model, s):
    """Each wrong answer, with a condition that it must break."""
    free = int(np.flatnonzero((s.alpha > 0) & (s.alpha < model.C))[0])
    other = mk.solve(model.replace(C=model.C / 2))
    right = {"alpha": s.alpha, "w": s.w, "b": s.b}
    return [
        (right | {"b": s.b + 0.01}, "complementary_slackness"),
        (right | {"w": s.w * 1.01}, "stationarity"),
        (right | {"alpha": changed(s.alpha, free, 0)}, "dual_feasibility"),
        (right | {"alpha": changed(s.alpha, s.alpha.argmax(), 1.01 * model.C)}, "dual_feasibility"),
        ({"alpha": other.alpha, "b": other.b}, "complementary_slackness"),
        ({"w": other.w}, "stationarity"),
        (right | {"alpha": changed(s.alpha, 3, np.nan)}, "dual_feasibility"),
        (right | {"b": np.nan}, "stationarity"),
        ({"w": s.w * np.inf}, "stationarity"),
        ({"alpha": 0 * s.alpha}, "complementary_slackness"),
    ]


@pytest.mark.parametrize("scale", SCALES)
def test_wrong_answers_are_rejected_at_any_scale(scale):
    model = mk.SoftMargin(X * scale, y, C=scale**-2)
    s = mk.solve(model)
    assert s.b_interval == pytest.approx((s.b, s.b))
    for answer in ({"alpha": s.alpha}, {"beta": s.beta, "b": s.b}, {"w": s.w}):
        assert mk.check_kkt(model, **answer).ok
    for answer, condition in faults(model, s):
        certificate = mk.check_kkt(model, **answer)
        assert not certificate
        assert condition in certificate.broken
    assert not mk.check_representer(model, w=s.w * 1.01, alpha=s.alpha)


@pytest.mark.parametrize("scale", SCALES)
def test_residuals_have_no_units(scale):
    def residuals(t):
        model = mk.EpsilonSVR(X, targets * t, C=t, epsilon=0.1 * t, kernel="rbf")
        s = mk.solve(model)
        certificate = mk.check_kkt(model, beta=s.beta * 0.99, b=s.b + 0.01 * t)
        return certificate.gap, certificate.conditions["complementary_slackness"].residual

    assert residuals(scale) == pytest.approx(residuals(1), rel=1e-4)


def test_the_failure_names_the_row():
    model = mk.SoftMargin(X, y)
    alpha = changed(mk.solve(model).alpha, 7, 1.5)
    certificate = mk.check_kkt(model, alpha=alpha)
    assert certificate.conditions["dual_feasibility"].rows == (7,)
    assert "NOT certified" in repr(certificate)
    assert "FAILS rows 7" in repr(certificate)


def test_a_hard_margin_that_is_too_thin_is_infeasible():
    model = mk.HardMargin(X, X[:, 0] > 0)
    s = mk.solve(model)
    certificate = mk.check_kkt(model, w=0.9 * s.w, b=0.9 * s.b)
    assert set(s.support) <= set(certificate.conditions["primal_feasibility"].rows)
    assert not certificate


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_auto_grader(kernel):
    model = mk.SoftMargin(X, y, kernel=kernel)
    alpha = mk.solve(model).alpha.round(4)
    assert mk.check_kkt(model, alpha=alpha.tolist(), tol=1e-2).ok

    forgot_the_box = mk.solve(model.replace(C=3)).alpha.round(4)
    assert "dual_feasibility" in mk.check_kkt(model, alpha=forgot_the_box, tol=1e-2).broken
    stopped_early = mk.check_kkt(model, alpha=alpha / 2, tol=1e-2)
    assert stopped_early.broken == ("complementary_slackness",)


@pytest.mark.parametrize(
    ("peer", "build", "t"), [(SVC, mk.SoftMargin, y), (SVR, mk.EpsilonSVR, targets)]
)
def test_libsvms_answer(peer, build, t):
    def check(tol):
        fitted = peer(gamma=0.3, tol=tol).fit(X, t)
        beta = np.bincount(fitted.support_, fitted.dual_coef_[0], len(X))
        return mk.check_kkt(
            build(X, t, kernel=mk.RBF(0.3)), beta=beta, b=fitted.intercept_, tol=1e-5
        )

    assert check(1e-9).ok
    assert not check(0.1).ok


def test_both_halves_of_a_regression_cannot_be_positive():
    model = mk.EpsilonSVR(X, targets)
    s = mk.solve(model)
    assert mk.check_kkt(model, alpha=s.alpha, alpha_hat=s.alpha_hat).ok
    both = 0.1 * (s.beta == 0)
    assert not mk.check_kkt(model, alpha=s.alpha + both, alpha_hat=s.alpha_hat + both).ok


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("part", ["b", "beta", "alpha"])
def test_a_tampered_solution_is_rejected(kernel, part):
    s = mk.solve(mk.SoftMargin(X, y, kernel=kernel))
    tampered = dataclasses.replace(s, **{part: getattr(s, part) * 1.1})
    assert not mk.check_kkt(tampered).ok


@pytest.mark.parametrize(("form", "name"), [("primal", "w"), ("primal", "xi"), ("dual", "alpha")])
@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_tampered_program_is_rejected(form, name, factor):
    program = getattr(mk.SoftMargin(X, y), form)()
    mk.solve(program)
    program.variables[name].value = factor * program.variables[name].value
    assert not mk.check_kkt(program).ok


def test_a_program_is_checked_at_its_current_parameters():
    dual = mk.SoftMargin(X, y).dual()
    with pytest.raises(mk.InputError, match="Solve it first"):
        mk.check_kkt(dual)
    mk.solve(dual)
    dual.parameters["C"].value = 2
    assert not mk.check_kkt(dual).ok


def test_w_outside_the_span_of_the_rows():
    model = mk.SoftMargin(np.c_[X, np.zeros(50)], y)
    w = mk.solve(model).w
    assert mk.check_representer(model, w=w).ok
    found = mk.check_representer(model, w=changed(w, 3, 0.5))
    assert found.outside_span == pytest.approx(0.5 / np.hypot(np.linalg.norm(w), 0.5))
    assert "entries of w: 3" in repr(found)


def test_compare_tells_solutions_apart():
    model = mk.SoftMargin(X, y, kernel="rbf")
    s = mk.solve(model)
    assert not mk.compare(s, mk.solve(model.replace(C=1.01))).ok
    mirrored = mk.compare(s, mk.solve(model.replace(y=-y)))  # the same objective, another w
    assert mirrored.differences["objective"].ok
    assert "DO NOT agree" in repr(mirrored)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: mk.check_kkt(m), "no answer"),
        (lambda m: mk.check_kkt(m, alpha=[1, 2]), "alpha has 2 values but X has 50 rows"),
        (lambda m: mk.check_kkt(m, alpha=y, beta=y), "not both"),
        (lambda m: mk.check_kkt(m, alpha=y, alpha_hat=y), "regression only"),
        (lambda m: mk.check_kkt(m, w=[1, 2]), "there are 3 features"),
        (lambda m: mk.check_kkt(m, alpha=y, multipliers={"x": 1}), "'x' is not among"),
        (lambda m: mk.check_kkt(m, alpha=y, multipliers=[1]), "multipliers must map"),
        (lambda m: mk.check_kkt(m, alpha=y, tol=0), "tol must be"),
        (lambda m: mk.check_kkt(m.replace(kernel="rbf"), w=[1, 2, 3]), "Give beta="),
        (lambda m: mk.check_kkt(m.replace(intercept=False), alpha=y, b=1), "intercept=False"),
        (lambda m: mk.check_kkt(m.dual(), alpha=y), "pass the model"),
        (lambda m: mk.check_kkt(X), "not ndarray"),
        (lambda m: mk.compare(mk.solve(m), mk.solve(mk.EpsilonSVR(X, y))), "same kind"),
        (lambda m: mk.compare(mk.solve(m), mk.solve(mk.SoftMargin(X[:9], y[:9]))), "same data"),
        (lambda m: mk.compare(mk.solve(m), mk.solve(m.replace(X=X[:, :2]))), "same data"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(mk.InputError, match=message):
        call(mk.SoftMargin(X, y))


def test_assertions_for_users():
    model = mk.SoftMargin(X, y)
    s = mk.solve(model)
    assert assert_kkt(s).ok
    assert assert_representer(s).ok
    assert assert_strong_duality(model, solver="clarabel").ok
    with pytest.raises(AssertionError, match=r"dual_feasibility +5.0e-01 .* FAILS rows 7"):
        assert_kkt(model, alpha=changed(s.alpha, 7, 1.5))
    with pytest.raises(AssertionError, match=r"(?s)representer form FAILS.*5.0e-01.*entries of w"):
        assert_representer(model, w=2 * s.w, alpha=s.alpha)
    with pytest.raises(AssertionError, match=r"objective .* DIFFERS"):
        assert_strong_duality(s, mk.solve(model.replace(C=2)))
