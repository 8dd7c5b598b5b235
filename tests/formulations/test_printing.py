import re

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest

import marginkit as mk

X, y = np.array([0.0, 1, 3, 5]), np.array([-1, -1, 1, 1])
HOSTILE = "<script>x</script> $\\input{a}$ 5% _b_ ”^“"


@pytest.mark.parametrize(
    ("subject", "lines"),
    [
        (mk.HardMargin(X, y), ["½‖w‖²", "yᵢ f(xᵢ) ≥ 1"]),
        (mk.SoftMargin(X, y), ["½‖w‖² + C Σᵢ ξᵢ", "yᵢ f(xᵢ) ≥ 1 − ξᵢ", "f(x) = w·x + b"]),
        (mk.SoftMargin(X, y, loss=mk.Hinge(2)), ["yᵢ f(xᵢ) ≥ 2 − ξᵢ"]),
        (mk.SoftMargin(X, y, loss="logistic", penalty="l1"), ["‖w‖₁ + C Σᵢ log(1 + exp("]),
        (mk.SoftMargin(X, y).dual(), ["maximise", "0 ≤ αᵢ ≤ C", "Σᵢ αᵢ yᵢ = 0"]),
        (mk.EpsilonSVR(X, y).dual(), ["0 ≤ αᵢ ≤ C", "0 ≤ α̂ᵢ ≤ C"]),
        (mk.NuMargin(X, y, kernel="rbf").dual(), ["Σᵢ αᵢ = ν N"]),
        (mk.NuMargin(X, y, sample_weight=[1, 3, 2, 1]).dual(), ["0 ≤ αᵢ ≤ sᵢ", "N = 7"]),
        (mk.Regression(X, y, loss="huber", intercept=False), ["huber(f(xᵢ) − yᵢ, 1)"]),
        (mk.KLDA(X, y, kernel="rbf"), ["‖G β‖² + ridge ‖β‖²", "Σᵢ dᵢ βᵢ = 2"]),
        (mk.ZeroOneMargin(X, y), ["yᵢ f(xᵢ) ≥ 1 − Mᵢ zᵢ", "zᵢ ∈ {0, 1}"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_problem_prints_its_mathematics(subject, lines):
    assert all(line in repr(subject) for line in lines)
    latex = subject._repr_latex_()
    assert latex.count("{") == latex.count("}")
    assert re.sub(r"\\text\{[^}]*\}", "", latex).isascii()


def test_a_variant_prints_its_own_mathematics():
    primal = mk.SoftMargin(np.c_[X, X**2], y).primal()
    w, xi = primal.variables["w"], primal.variables["xi"]
    margin = cp.multiply(y, primal.f) >= 1 - xi + 0.2 * cp.norm(w)
    printed = repr(primal.modified(cp.norm1(w) + primal.risk, constraints={"margin": margin}))
    assert "‖w‖₁ + C Σᵢ ξᵢ" in printed
    assert "yᵢ f(xᵢ) ≥ 1 − ξᵢ + 0.2‖w‖" in printed


@pytest.mark.parametrize(
    "kind", [mk.SoftMargin, mk.EpsilonSVR, mk.NuMargin, mk.Perceptron, mk.ZeroOneMargin, mk.KLDA]
)
def test_a_model_prints_its_primal(kind):
    model = kind(X, y, kernel="rbf", sample_weight=[1, 2, 3, 1])
    assert repr(model) == repr(model.primal())


def test_a_model_of_any_size_prints_with_no_kernel_matrix():
    points, classes = np.arange(100_000.0)[:, None], np.arange(100_000) % 2
    rows = da.from_array(points, chunks=50_000)
    large = mk.SoftMargin(points, classes, kernel="rbf")
    spread = mk.SoftMargin(rows, classes, sample_weight=classes + 1.0)
    assert "C Σᵢ ξᵢ" in repr(large)
    assert "C Σᵢ sᵢ ξᵢ" in repr(spread)
    assert all("i = 0, …, 99999" in repr(model) for model in (large, spread))


def test_a_program_prints_its_current_parameters():
    dual = mk.SoftMargin(X, y).dual()
    dual.parameters["C"].value = 7
    assert "C=7" in repr(dual)


def test_users_text_stays_text():
    rule = mk.WeightBounds(lower=0, name=HOSTILE)
    model = mk.SoftMargin(X, ["!", "!", HOSTILE, HOSTILE], constraints=[rule])
    primal = model.primal()
    variant = primal.modified(constraints={2 * HOSTILE: primal.variables["w"] <= 9})
    for subject in (model, model.dual(), variant):
        latex = subject._repr_latex_()[2:-2]
        assert not re.search(r"[<$%]|\\input", latex)
        assert latex.count("{") == latex.count("}")
    for subject in (mk.solve(model), mk.solve(variant), mk.check_kkt(model, w=[-1])):
        html = subject._repr_html_()
        assert "<script>" not in html
        assert "&lt;script&gt;" in html
        assert "$" not in html.replace("<span>$</span>", "")


def test_results_as_frames():
    model = mk.SoftMargin(X, y)
    wrong = mk.check_kkt(model, w=[1], b=-1.5, alpha=[0, 0.5, 0.5, 0])
    assert wrong.to_frame()["gap"].sum() == pytest.approx(wrong.gap)
    both = mk.compare(model).to_frame()
    assert both["dual"]["alpha"].tolist() == pytest.approx([0, 0.5, 0.5, 0])


def test_labels_stay_readable_in_latex():
    latex = mk.SoftMargin(X, ["<=50K", "<=50K", ">50K", ">50K"])._repr_latex_()
    assert "＜=50K" in latex
    assert "＞50K" in latex
