"""Random convex problems, composed from every atom, have the optimum of their derived duals.

Each is strictly feasible at the point that its variables start with, and bounded below.
"""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import marginkit as mk

SHAPES = [(), (1,), (3,), (3,), (2, 3), (3, 3), (3, 1)]


class Composer:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.variables = [self.variable(name) for name in "xyz"[: self.pick(1, 2, 3)]]

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def one_of(self, *makers):
        return self.pick(*makers)()

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def variable(self, name):
        shape = self.pick(*SHAPES)
        value = self.rng.uniform(0.2, 0.8, shape)
        upper = np.where(self.rng.random(shape) < 0.5, np.inf, 1.0)
        given = self.pick({}, {}, {}, {"nonneg": True}, {"bounds": [0.1, upper]}, {"nonpos": True})
        if shape == (3, 3) and not given:
            given = {self.pick("symmetric", "PSD", "NSD", "diag"): True}
            value = np.diag(np.diag(value))
        variable = cp.Variable(shape, name=name, **given)
        variable.value = -value if given.keys() & {"nonpos", "NSD"} else value
        return variable

    def weight(self, shape=()):
        """Something that is not negative: a number, a parameter, or an array with some zeros."""
        array = self.rng.uniform(0.3, 2, shape)
        return self.one_of(
            lambda: 1.0,
            lambda: self.rng.uniform(0.3, 2),
            lambda: cp.Constant(0.7, name="C"),
            lambda: cp.Parameter(nonneg=True, value=self.pick(0.6, 1.5)),
            lambda: cp.Parameter(shape, nonneg=True, value=array),
            lambda: array,
            lambda: array * (self.rng.random(shape) < 0.7),
        )

    def rearranged(self, e):
        """An affine atom that keeps the curvature."""
        column = cp.vec(e, order=self.pick("F", "C"))
        makers = [
            lambda: cp.multiply(self.weight(e.shape), e),
            lambda: e / self.rng.uniform(0.5, 2, e.shape),
            lambda: e + self.normal(*e.shape),
            lambda: e.T,
            lambda: column[self.rng.integers(e.size, size=3)],
            lambda: cp.sum(e),
            lambda: cp.hstack([column[:2], cp.sum(e), 1.0]),
            lambda: cp.vstack([column[:3], 2 * column[-3:]]),
            lambda: cp.cumsum(cp.hstack([column[:2], cp.sum(e)])),
            lambda: cp.diag(column[:3]),
            lambda: cp.convolve(self.rng.random(2), column[:2]),
            lambda: self.rng.random((2, e.size)) @ column,
        ]
        if e.ndim == 2:
            rows, columns = e.shape
            makers += [
                lambda: cp.sum(e, axis=self.pick(0, 1), keepdims=self.pick(True, False)),
                lambda: e[::-1, 0],
                lambda: e[:2, -2:],
                lambda: e + cp.sum(e, axis=0),
                lambda: e + cp.sum(e, axis=1, keepdims=True),
                lambda: self.rng.random(rows) @ e,
                lambda: e @ self.rng.random(columns),
                lambda: e @ self.rng.random((columns, 2)),
                lambda: cp.kron(self.rng.random((1, 2)), e[:2, :2]),
                lambda: cp.concatenate([e[:1], e[-1:]], axis=self.pick(0, 1)),
                lambda: cp.reshape(e, (columns, rows), order=self.pick("F", "C")),
            ]
            if rows == columns > 1:
                makers += [lambda: cp.trace(e), lambda: cp.diag(e), lambda: cp.sum(cp.upper_tri(e))]
        return self.one_of(*makers)

    def shaped(self, e, shape):
        if e.shape == shape:
            return e
        size = int(np.prod(shape))
        mix = self.normal(size, e.size) if e.is_affine() else self.rng.random((size, e.size))
        mix = self.pick(np.asarray, sparse.csr_array)(mix / e.size)
        return cp.reshape(mix @ cp.vec(e, order="F"), shape, order="F")

    def affine(self, shape=None):
        e = wrapped(self.pick(*self.variables))
        for _ in range(self.pick(0, 0, 1, 2)):
            e = self.pick(1, -1) * self.rearranged(e)
        if self.rng.random() < 0.3:
            e = e - self.affine(e.shape) / 2 + self.normal(*e.shape)
        return e if shape is None else self.shaped(e, shape)

    def positive(self, depth, shape=None, affine=False):
        e = self.affine() if affine else -self.convex(depth)
        e = e if shape is None else self.shaped(e, shape)
        return e + (self.rng.uniform(0.5, 1.5, e.shape) - at_start(e))

    def convex(self, depth):
        if depth == 0:
            return self.affine()
        e = self.convex(self.rng.integers(depth))
        e = e - np.max(at_start(e)) + 0.5 if np.abs(at_start(e)).max() > 2 else e
        even = e if e.is_affine() else self.pick(cp.pos(e), cp.minimum(-e, 0))
        axis = self.pick(None, 0, 1) if e.ndim == 2 else None
        kept = {"axis": axis, "keepdims": axis is not None and self.pick(True, False)}
        root, x = self.normal(2, 3), wrapped(self.pick(*self.variables))
        atom = self.one_of(
            lambda: cp.square(even),
            lambda: cp.sum_squares(even, **kept),
            lambda: cp.quad_over_lin(even, self.positive(depth - 1, ())),
            lambda: cp.quad_form(self.shaped(x, (3,)) - 1, root.T @ root),
            lambda: -cp.quad_form(self.shaped(x, (2,)), -root @ root.T),
            lambda: cp.abs(even),
            lambda: cp.pos(e),
            lambda: cp.neg(-e),
            lambda: cp.maximum(self.affine(()), e, self.normal(*e.shape)),
            lambda: -cp.minimum(-e, self.affine(e.shape)),
            lambda: cp.max(e, **kept),
            lambda: -cp.min(-e, **kept),
            lambda: cp.norm1(even, **kept),
            lambda: cp.pnorm(even, 2, **kept),
            lambda: cp.norm_inf(even, **kept),
            lambda: cp.pnorm(even, 3),
            lambda: cp.huber(even, self.pick(0.3, 1)),
            lambda: cp.exp(e),
            lambda: cp.logistic(e),
            lambda: cp.log_sum_exp(e, **kept),
            lambda: -self.pick(cp.log, cp.sqrt)(self.positive(depth - 1)),
            lambda: -cp.log1p(self.positive(depth - 1, (3,))),
            lambda: cp.inv_pos(self.positive(depth - 1)),
            lambda: -cp.entr(self.positive(0)),
            lambda: cp.rel_entr(self.positive(0, e.shape), self.positive(depth - 1, e.shape)),
            lambda: cp.rel_entr(*self.pick(list, reversed)([self.positive(0), 0.8])),
            lambda: self.pick(cp.normNuc, cp.sigma_max)(self.affine((2, 3))),
            # These have no closed form.
            lambda: cp.kl_div(self.positive(0, (3,)), self.positive(0, (3,))),
            lambda: cp.sum_largest(self.shaped(e, (3,)), 2),
            lambda: -cp.geo_mean(self.positive(depth - 1, (3,))),
            lambda: cp.power(cp.pos(e), 3, approx=self.pick(True, False)),
            lambda: cp.lambda_max(self.symmetric()),
            lambda: -cp.log_det(self.definite()),
        )
        return self.rearranged(atom) if self.rng.random() < 0.4 else atom

    def symmetric(self):
        e = self.affine((2, 2))
        return (e + e.T) / 2

    def definite(self):
        e = self.symmetric()
        return e + (np.eye(2) - at_start(e))

    def constraint(self):
        def below(e):
            return e - (at_start(e) + self.rng.uniform(0.05, 0.3, e.shape))

        def level(e):
            return e == at_start(e)

        def second_order(e, axis):
            length = np.linalg.norm(at_start(e), axis=axis)
            return cp.SOC(self.positive(0, length.shape) + length, e, axis=axis)

        def one(shape):
            return self.positive(0, shape)

        return self.one_of(
            *[lambda: below(self.convex(self.pick(0, 1, 2))) <= 0] * 5,
            lambda: cp.NonNeg(-below(self.convex(1))),
            lambda: (x := self.pick(*self.variables)) >= at_start(x) - 0.1,
            lambda: level(self.affine(())),
            lambda: second_order(self.affine((3,)), 0),
            lambda: second_order(self.affine((2, 3)), self.pick(0, 1)),
            lambda: self.definite() >> 0,
            lambda: cp.ExpCone(-one((2,)), one((2,)), one((2,)) + 1),
            lambda: cp.PowCone3D(one((2,)) + 1, one((2,)) + 1, one((2,)), 0.3),
        )

    def program(self):
        parts = [self.convex(self.pick(1, 1, 2, 3)) for _ in range(self.pick(1, 2))]
        weights = [self.weight(e.shape) for e in parts]
        self.prices = [weight for weight in weights if isinstance(weight, cp.Parameter)]
        objective = 3 + sum(map(cp.sum, map(cp.multiply, weights, parts)))
        constraints = [self.constraint() for _ in range(self.pick(0, 1, 2))]
        for x in self.variables:
            if self.rng.random() < 0.7:
                objective += cp.sum_squares(wrapped(x)) / 2
            else:
                constraints += self.pick([x >= -2, x <= 2], [cp.abs(x) <= 2])
        goal = cp.Minimize(objective) if self.rng.random() < 0.6 else cp.Maximize(-objective)
        return mk.Program(goal, constraints)


def wrapped(x):
    """CVXPY's value of a diagonal variable is sparse, and 1.9 squares a symmetric one wrongly."""
    if x.attributes["diag"]:
        return np.eye(3) @ x
    return cp.reshape(x, x.shape, order="F") if x.shape == (3, 3) else x


def at_start(e):
    return e.value.toarray() if sparse.issparse(e.value) else np.asarray(e.value)


def optimum(program):
    """The solver's own value, since an entropy is infinite a rounding error outside its domain."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem = program.snapshot().problem
        problem.solve("CLARABEL")
    assert problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    return problem.solution.opt_val


@pytest.mark.parametrize("seed", range(30))
def test_strong_duality_holds_both_ways(seed):
    composer = Composer(seed)
    program = composer.program()
    dual = program.dual()
    for parameter in composer.prices:
        parameter.value = parameter.value * 1.7
    best = pytest.approx(optimum(program), rel=1e-5, abs=1e-5)
    assert optimum(dual) == best
    assert optimum(dual.dual()) == best


@pytest.mark.parametrize("seed", range(30, 40))
def test_both_sides_are_certified_and_agree(seed):
    program = Composer(seed).program()
    assert mk.compare(program).ok
    assert "4. The dual" in repr(mk.derive(program))


@pytest.mark.parametrize("seed", [1160, 1383], ids=["an idle exponential", "a sparse argument"])
def test_unusual_draws_are_certified(seed):
    assert mk.compare(Composer(seed).program()).ok
