import re
import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.mathtext import MathTextParser

import marginkit as mk
from formulations.program.printing import spelling
from formulations.program.printing.entries import Entries

rng = np.random.default_rng(0)
X, y = rng.normal(size=(6, 2)), np.array([1.0, -1, 1, 1, -1, -1])
C = cp.Parameter(name="C", nonneg=True, value=2)
HOSTILE = "<script>x</script> $\\input{a}$ 5% _b_ ”^“ {} \n"


def hinge(kernel="rbf"):
    f, xi = mk.Function(X, kernel), cp.Variable(6, name="xi")
    return mk.Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi)),
        {"margin": cp.multiply(y, f.values) >= 1 - xi, "slack": xi >= 0},
        multipliers={"margin": "alpha", "slack": "mu"},
    )


def formulas(program):
    return [line.math.text for line in program.statement().lines]


def test_the_soft_margin_prints_as_in_a_textbook():
    assert repr(hinge(mk.RBF(gamma=1))).splitlines() == [
        "  minimise    ½‖w‖² + C Σᵢ ξᵢ",
        "  subject to  yᵢ f(xᵢ) ≥ 1 − ξᵢ   (margin)",
        "              ξᵢ ≥ 0              (slack)",
        "  where       f(x) = w·φ(x) + b",
        "              y is a given vector of 6, each ±1",
        "              φ is the feature map of RBF(gamma=1.0)",
        "              C = 2",
        "              i = 0, …, 5",
    ]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_its_derived_dual_does_too(kernel):
    assert formulas(hinge(kernel).dual())[:3] == [
        "Σᵢ αᵢ − ½ Σᵢ Σⱼ αᵢ αⱼ yᵢ yⱼ k(xᵢ, xⱼ)",
        "0 ≤ αᵢ ≤ C",
        "Σᵢ αᵢ yᵢ = 0",
    ]


def gallery():
    f, g = mk.Function(X, "rbf", outputs=3), mk.Function(X[:, :1], "rbf", name="g")
    K, h = g.kernel_matrix, mk.Function(X, intercept=False, name="h")
    x, t, W = cp.Variable(3, name="x"), cp.Variable(name="t"), cp.Variable((3, 3), name="W")
    alpha, hat = cp.Variable(6, name="alpha"), cp.Variable(6, name="alpha_hat")
    return [
        (f.squared_norm + g.norm, "Σᵢ ‖wᵢ‖² + ‖w_g‖"),
        (cp.sum(cp.log_sum_exp(f.values, axis=1)), "Σᵢ log(Σₗ exp(fₗ(xᵢ)))"),
        (f.values[:, 0] >= g.values, "f₀(xᵢ) ≥ g(zᵢ)"),
        (h.values[[0, 2, 3]] >= 1, "h(x[pᵢ]) ≥ 1"),
        (K.squared_norm(hat - alpha), "Σᵢ Σⱼ (α̂ᵢ − αᵢ) (α̂ⱼ − αⱼ) k(xᵢ, xⱼ)"),
        (g.w == K.combination(alpha), "w_g = Σᵢ αᵢ φ(xᵢ)"),
        (K.Phi @ g.w <= 1, "w_g·φ(xᵢ) ≤ 1"),
        (cp.diff(x) >= 0, "x[i + 1] − xᵢ ≥ 0"),
        (cp.sum_largest(x, 2), "sum_largest(x, k=2)"),
        (cp.cumsum(cp.exp(x)) <= 1, "cumsum((exp(xⱼ))ⱼ)ᵢ ≤ 1"),
        (cp.sum(cp.huber(x, 2)) + cp.normNuc(W) / C, "Σᵢ huber(xᵢ, 2) + ‖W‖_* / C"),
        (cp.norm_inf(x) - 1e-9 * cp.sqrt(t), "‖x‖_∞ − 1e-09 √(t)"),
        (cp.SOC(t, x), "‖x‖ ≤ t"),
        (cp.SOC(x, W, axis=1), "‖W[i, :]‖ ≤ xᵢ"),
        (cp.SOC(x, W, axis=0), "‖W[:, i]‖ ≤ xᵢ"),
        (W >> W.T / 4, "W − ¼ Wᵀ ⪰ 0"),
        (cp.ExpCone(x, x + 1, -x), "(xᵢ, xᵢ + 1, −xᵢ) ∈ ExpCone"),
        (cp.PowCone3D(t, t, t, 0.3), "(t, t, t) ∈ PowCone3D(alpha=0.3)"),
        (cp.NonNeg(x - t), "xᵢ − t ≥ 0"),
        (cp.transforms.indicator([x >= 1]), "indicator(xᵢ ≥ 1)"),
        (cp.sum(cp.Variable(2, name="z", boolean=True)), "zᵢ ∈ {0, 1}"),
        (cp.Variable(name="xi_bar", integer=True), "ξ̄ ∈ ℤ"),
        (cp.trace(cp.Variable((2, 2), name="Lambda", NSD=True)), "Λ ⪯ 0"),
        (cp.Variable(name="nu_tilde", bounds=[None, 3]), "−∞ ≤ ν̃ ≤ 3"),
        (cp.Variable(name="radius", nonneg=True), "radius ≥ 0"),
        (t + cp.Variable(name="t") + cp.Variable(name="a + b"), "t + t_2 + “a + b”"),
    ]


def program_of(part):
    if isinstance(part, cp.Constraint):
        return mk.Program(cp.Minimize(0), [part])
    return mk.Program(cp.Minimize(part))


@pytest.mark.parametrize(("part", "expected"), gallery(), ids=range(len(gallery())))
def test_notation(part, expected):
    assert expected in formulas(program_of(part))


def test_the_latex_compiles_and_every_symbol_has_a_spelling():
    parser = MathTextParser("path")
    programs = [hinge(), hinge().dual(), *(program_of(part) for part, _ in gallery())]
    for math in {line.math for program in programs for line in program.statement().lines}:
        assert re.sub(r"\\text\{[^}]*\}", "", math.latex).isascii()
        parser.parse(f"${math.latex}$")
        assert re.sub(r"[^\x00-\x7f]", spelling._spelled, math.text).isascii()


def test_nameless_things_get_letters_and_equal_arrays_share_one():
    u, named = cp.Variable(2), cp.Variable(name="a")
    constraints = [X @ u <= X[:, 0], X.copy() @ u >= named, sp.csr_array(2 * X) @ u == X[:, 0]]
    assert formulas(mk.Program(cp.Minimize(0), constraints))[1:8] == [
        "Σⱼ Aᵢⱼ uⱼ ≤ cᵢ",
        "Σⱼ Aᵢⱼ uⱼ ≥ a",
        "Σⱼ Bᵢⱼ uⱼ = cᵢ",
        "A is a given 6 x 2 matrix",
        "u is an unknown vector of 2",
        "c is a given vector of 6",
        "B is a given 6 x 2 matrix",
    ]


def test_users_names_stay_text():
    x = cp.Variable(2, name=HOSTILE)
    parameter, f = cp.Parameter(name=HOSTILE + "p"), mk.Function(X, name=HOSTILE)
    objective = cp.Minimize(cp.sum(x) * parameter + cp.sum(f.values))
    program = mk.Program(objective, {HOSTILE: x >= 0}, title=HOSTILE)
    latex = program._repr_latex_()[2:-2]
    assert not re.search(r"[<$%\n]|\\input", latex)
    assert latex.count("{") == latex.count("}")
    assert "＜script＞" in latex


def test_every_atom_of_cvxpy_prints():
    shapes = [[(3,)], [(3, 3)], [(3,), (3,)], [(3, 3), (3, 3)], [(3,), (3, 3)], [(2, 3, 3)], [()]]
    atoms = [atom for name, atom in vars(cp.atoms).items() if callable(atom) and name[0] != "_"]
    printed = 0
    for atom in atoms:
        for arguments in shapes:
            try:
                with warnings.catch_warnings(action="ignore"):
                    constraint = atom(*map(cp.Variable, arguments)) == 0
            except Exception:  # it takes other arguments
                continue
            if isinstance(constraint, cp.Constraint):
                assert re.search(" = ", formulas(program_of(constraint))[1])
                printed += 1
    assert printed > 200


def test_a_huge_sparse_matrix_is_never_made_dense():
    A, x = sp.eye_array(10**6, format="csr"), cp.Variable(10**6, name="x")
    assert formulas(program_of(cp.sum_squares(A @ x - 1)))[0] == "‖A x − 1‖²"


def test_a_loop_of_constraints_is_cut_short():
    x = cp.Variable(80, name="x")
    lines = formulas(mk.Program(cp.Minimize(0), [x[k] >= k for k in range(80)]))
    assert lines[50:] == ["x₄₉ ≥ 49", "and 30 more"]


def test_nested_norms_are_not_written_out_again_at_each_level(monkeypatch):
    x = nested = cp.Variable(2, name="x")
    for _ in range(14):
        nested = cp.norm(nested + cp.exp(x))
    calls, original = [], Entries.at
    monkeypatch.setattr(Entries, "at", lambda *given: calls.append(0) or original(*given))
    assert formulas(program_of(nested))[0].count("√") == 14
    assert len(calls) < 5000


def test_a_negated_function_keeps_its_name():
    steps = mk.derive(mk.EpsilonSVR([0, 1, 2], [1, 2, 4], kernel="rbf"))
    assert "α̂ᵢ (yᵢ − f(xᵢ) − ε − ξ̂ᵢ)" in repr(steps)
