"""The perceptron programme, and the hard margin as it was first posed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import marginkit as mk

A = [0, 1, 3, 5], [-1, -1, 1, 1]
T = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
XOR = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]


def stated(model, form):
    return model if form == "model" else getattr(model, form)()


@pytest.mark.parametrize("form", ["model", "primal", "dual"])
class TestPerceptronProgramme:
    @pytest.mark.parametrize("margin", [1.0, 5.0])
    def test_separable_rows_all_clear_the_margin(self, form, margin):
        solution = mk.solve(stated(mk.Perceptron(*A, margin), form))
        assert solution.objective == pytest.approx(0, abs=1e-9)
        assert mk.margins(solution).functional_margin >= margin - 1e-9

    def test_overlapping_classes(self, form, cancer):
        solution = mk.solve(stated(mk.Perceptron(cancer[0][:, :2], cancer[1]), form))
        assert solution.objective == pytest.approx(0.57711607, rel=1e-6)

    def test_a_kernel_separates_xor(self, form):
        solution = mk.solve(stated(mk.Perceptron(*XOR, kernel="rbf"), form))
        assert solution.predict(XOR[0]).tolist() == XOR[1]

    def test_the_literal_problem_is_refused(self, form):
        with pytest.raises(mk.InputError, match="w = 0 and b = 0"):
            mk.solve(stated(mk.Perceptron(*A, margin=0), form))

    def test_equal_class_means_are_refused(self, form):
        with pytest.raises(mk.InputError, match="same mean"):
            mk.solve(stated(mk.Perceptron(*XOR), form))


def test_the_literal_problem_can_be_stated_and_is_zero_on_any_data():
    problem = mk.Perceptron([0, 1, 2, 3], [0, 1, 0, 1], margin=0).primal().problem
    assert problem.solve("CLARABEL") == pytest.approx(0, abs=1e-7)


def test_the_programme_compares_objectives_and_has_no_representer_form(cancer):
    comparison = mk.compare(mk.Perceptron(cancer[0][:100, :2], cancer[1][:100]))
    assert comparison.ok
    assert list(comparison.differences) == ["objective"]
    with pytest.raises(mk.InputError, match="does not apply"):
        mk.check_representer(comparison.primal)


@pytest.mark.parametrize("solver", ["auto", "ecos", "clarabel"])
@pytest.mark.parametrize("model", [mk.HardMargin(*T), mk.HardMargin(*XOR, kernel="rbf")])
def test_the_geometric_form_agrees_with_the_qp(model, solver):
    qp, program = mk.solve(model), model.geometric()
    assert mk.solve(program, solver).objective == pytest.approx(1 / qp.w_norm)
    assert program.variables["gamma"].value == pytest.approx(mk.margins(qp).geometric_margin)
    assert np.linalg.norm(program.variables["w"].value) == pytest.approx(1)


def test_the_geometric_form_is_a_plain_cone_programme():
    program = mk.HardMargin(*T).geometric()
    assert program.problem.solve("CLARABEL") == pytest.approx(2**0.5)
    assert_allclose(program.variables["w"].value, [0.5**0.5] * 2, atol=1e-4)
    with pytest.raises(mk.InputError, match="quadratic programmes"):
        mk.solve(program, "osqp")


def test_the_geometric_form_does_not_pass_off_zero_as_a_margin():
    with pytest.raises(mk.NotSeparableError):
        mk.solve(mk.HardMargin(*XOR).geometric())
