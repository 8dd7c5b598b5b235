"""A user's own functions and classes, which the pickles name."""

import cvxpy as cp

import marginkit as mk
from marginkit.estimators import SVC


def squared_hinge(z):
    return cp.square(cp.pos(1 - z))


def quadratic_kernel(A, B):
    return (A @ B.T + 1) ** 2


class Absolute(mk.RegressionLoss):
    def expression(self, z):
        return cp.abs(z)

    def dual(self):
        return mk.DualTerm(lower=-1, upper=1)


class Wrapped(mk.Kernel):
    def __init__(self, inner):
        self.inner = inner

    def evaluate(self, B, A):
        return self.inner(B, A)


class OwnSVC(SVC):
    pass
