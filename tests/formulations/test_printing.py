import re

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
        (mk.SoftMargin(X, y).dual(), ["maximise", "0 ≤ αᵢ ≤ C", "Σᵢ βᵢ = 0"]),
        (mk.EpsilonSVR(X, y).dual(), ["0 ≤ αᵢ ≤ C,  0 ≤ α̂ᵢ ≤ C"]),
        (mk.NuMargin(X, y, kernel="rbf").dual(), ["Σᵢ αᵢ = νN"]),
        (mk.Regression(X, y, loss="huber", intercept=False), ["huber(f(xᵢ) − yᵢ)"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_problem_prints_its_mathematics(subject, lines):
    assert all(line in repr(subject) for line in lines)
    latex = subject._repr_latex_()
    assert latex.count("{") == latex.count("}")
    assert re.sub(r"\\text\{[^}]*\}", "", latex).isascii()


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
