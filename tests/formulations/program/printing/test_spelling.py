"""Printing to an output that is not Unicode, as redirected output on Windows is."""

import io
from contextlib import redirect_stdout

import pytest

import marginkit as mk
from formulations.program.printing.spelling import printable

X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]


def printed(make, encoding="cp1252"):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)) as output:
        print(make(), end="")
    return output.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize(
    ("formula", "spelled"),
    [
        ("0 ≤ αᵢ ≤ C", "0 <= alpha_i <= C"),
        ("½‖w‖² + C Σᵢ ξ̂ᵢ", "1/2||w||^2 + C sum_i xi_hat_i"),
        ("βᵀKβ − Kᵢⱼ + λΦ⁻¹", "beta^T K beta - K_ij + lambda Phi^-1"),
        ("ν for Größe and 猫", "nu for Größe and ?"),
    ],
)
def test_formulas_are_spelled_out_only_where_they_must_be(formula, spelled):
    assert printed(lambda: printable(formula)) == spelled
    assert printed(lambda: printable(formula), "utf-8") == formula


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize(
    "kind",
    [mk.HardMargin, mk.SoftMargin, mk.Perceptron, mk.NuMargin, mk.EpsilonSVR, mk.KLDA],
)
def test_models_programs_and_solutions_lose_no_symbol(kind, encoding):
    model = kind(X, y, kernel="rbf")
    solution = mk.solve(model)
    for shown in model, model.primal(), solution, solution.certificate:
        text = printed(shown.__str__, encoding)
        assert "  " in text
        assert set(text).isdisjoint("?\\"), text
