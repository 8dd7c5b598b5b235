"""Small, badly scaled problems of every kind, each drawn from a seed."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import marginkit as mk
from tests import reference

MODELS = (
    *("SoftMargin", "Regression") * 3,
    *("EpsilonSVR", "HardMargin", "Perceptron", "NuMargin", "OneClass", "NuRegression"),
)
REGRESSIONS = ("Regression", "EpsilonSVR", "NuRegression")
WITH_PENALTY = ("SoftMargin", "Regression", "EpsilonSVR", "HardMargin")

# Each loss from its own number p: built in, and as an expression with no dual.
MARGIN_LOSSES = {
    "hinge": (lambda p: "hinge", lambda z, p: cp.pos(1 - z)),
    "squared_hinge": (lambda p: "squared_hinge", lambda z, p: cp.square(cp.pos(1 - z))),
    "exponential": (lambda p: "exponential", lambda z, p: cp.exp(-z)),
    "logistic": (lambda p: "logistic", lambda z, p: cp.logistic(-z)),
}
REGRESSION_LOSSES = {
    "epsilon_insensitive": (mk.EpsilonInsensitive, lambda z, p: cp.pos(cp.abs(z) - p)),
    "squared_epsilon_insensitive": (
        mk.SquaredEpsilonInsensitive,
        lambda z, p: cp.square(cp.pos(cp.abs(z) - p)),
    ),
    "squared": (lambda p: "squared", lambda z, p: cp.square(z) / 2),
    "huber": (mk.Huber, lambda z, p: cp.huber(z, p) / 2),
    "quantile": (mk.Quantile, lambda z, p: cp.maximum(-p * z, (1 - p) * z)),
}
ROUNDINGS = {
    "float64": lambda K: K.astype(float),
    "float32": lambda K: K.astype(np.float32),
    "six decimals": lambda K: K.astype(float).round(6),
    "five digits": np.vectorize(lambda k: float(f"{k:.5g}")),
}


@dataclass
class Draw:
    """One problem, as marginkit's arguments and as the reference's numbers."""

    X: np.ndarray
    problem: reference.Problem
    kernel: tuple
    form: str  # how the kernel is given: "formula", "sparse", "low rank", "matrix" or "function"
    rounding: str  # of a matrix or a function
    as_expression: bool
    constraint: tuple | None  # (kind, A or the rows of X, lower, upper)

    def __str__(self):
        problem, kind = self.problem, self.constraint and self.constraint[0]
        return (
            f"{problem.model}, {problem.loss}{' as an expression' * self.as_expression}, "
            f"C = {problem.C:.2g}, l1 = {problem.l1}, {self.kernel[0]} ({self.form}, "
            f"{self.rounding}), constraint {kind}"
        )

    def matrix(self, A, B):
        """The kernel's matrix, as the model is given it."""
        K = reference.kernel_matrix(self.kernel, A, B)
        with np.errstate(over="ignore"):  # inf is bad input like any other
            return ROUNDINGS[self.rounding](K) if self.form in ("matrix", "function") else K

    def inputs(self):
        if self.form == "matrix":
            return self.matrix(self.X, self.X)
        return sp.csr_array(self.X) if self.form == "sparse" else self.X

    def model(self):
        problem, name = self.problem, self.problem.model
        kernel = {"matrix": "precomputed", "function": self.matrix}.get(self.form)
        kernel = kernel or _kernel(self.kernel)
        settings = {
            "kernel": mk.LowRank(kernel, 6) if self.form == "low rank" else kernel,
            "sample_weight": problem.weight,
            "constraints": self._constraints(),
        }
        if name in WITH_PENALTY:
            penalty = {0: "l2", 1: "l1"}.get(problem.l1) or mk.ElasticNet(problem.l1)
            settings |= {"penalty": penalty, "intercept": problem.intercept}
        if name in ("SoftMargin", "Regression"):
            built_in, expression = (MARGIN_LOSSES | REGRESSION_LOSSES)[problem.loss]
            given = (lambda z: expression(z, problem.p)) if self.as_expression else None
            settings["loss"] = given or built_in(problem.p)
        settings |= {"C": problem.C} if name in ("SoftMargin", *REGRESSIONS) else {}
        settings |= {"epsilon": problem.p} if name == "EpsilonSVR" else {}
        settings |= {"nu": problem.nu} if name in ("NuMargin", "OneClass", "NuRegression") else {}
        targets = () if name == "OneClass" else (problem.y,)
        return getattr(mk, name)(self.inputs(), *targets, **settings)

    def _constraints(self):
        match self.constraint:
            case ("bounds", _, lower, upper):
                return [mk.WeightBounds(lower, upper)]
            case ("monotone", *_):
                two_classes = self.problem.model not in (*REGRESSIONS, "OneClass")
                return [mk.Monotone([0], toward=1 if two_classes else None)]
            case ("weights", A, lower, upper):
                return [mk.WeightConstraint(A, lower, upper)]
            case ("values", rows, lower, upper):
                points = rows if self.form == "matrix" else self.X[rows]
                return [mk.ValueConstraint(points, lower, upper)]
        return []


def _kernel(kernel):
    match kernel:
        case ("sum", left, right):
            return _kernel(left) + _kernel(right)
        case ("product", left, right):
            return _kernel(left) * _kernel(right)
        case ("multiple", factor, inner):
            return factor * _kernel(inner)
    kinds = {"linear": mk.Linear, "rbf": mk.RBF, "laplacian": mk.Laplacian, "poly": mk.Polynomial}
    return kinds[kernel[0]](*kernel[1:])


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def chance(self, p):
        return self.random.random() < p

    def one_of(self, options):
        return list(options)[self.random.integers(len(options))]

    def power(self, low, high, size=None):
        return 10 ** self.random.uniform(low, high, size)


def draw(seed):
    dice = Dice(seed)
    name, n, d = dice.one_of(MODELS), dice.one_of(range(6, 25)), dice.one_of(range(1, 5))
    plain = dice.random.normal(size=(n, d))
    plain = plain.round() if dice.chance(0.15) else plain  # ties and repeated rows
    X = plain * (dice.power(-6, 6, d) if dice.chance(0.35) else 1)
    if dice.chance(0.35):
        X += dice.power(2, 9, d) * dice.random.integers(-1, 2, d)

    problem = _problem(dice, name, plain)
    kernel, form = _kernel_and_form(dice, X)
    is_linear = kernel == ("linear",) and form in ("formula", "sparse")
    if name in WITH_PENALTY:
        problem.intercept = dice.chance(0.85)
        problem.l1 = dice.one_of([0, 0, 0.5, 1]) if is_linear else 0
        problem.ridge = 1 - problem.l1
    rounding = dice.one_of(ROUNDINGS) if form in ("matrix", "function") else "float64"
    as_expression = name in ("SoftMargin", "Regression") and dice.chance(0.25)
    constraint = _constraint(dice, X, problem, is_linear) if dice.chance(0.25) else None
    return Draw(X, problem, kernel, form, rounding, as_expression, constraint)


def _problem(dice, name, plain):
    random, (n, d) = dice.random, plain.shape
    noise = 0 if name == "HardMargin" else dice.one_of([0, 0.3, 3])
    y = plain @ random.normal(size=d) + noise * random.normal(size=n)
    weight = dice.power(-6, 6, n) if dice.chance(0.1) else np.ones(n)
    if dice.chance(0.2):
        weight[random.integers(n)] = dice.one_of([0, 0, 1e-12, 1e6, 1e12])
    ends = [y.argmin(), y.argmax()] if np.ptp(y) else [0, 1]
    weight[ends] = np.where(weight[ends] > 0, weight[ends], 1)
    C = dice.power(-6, 6) if dice.chance(0.3) else dice.power(-1, 2)
    problem = reference.Problem(name, y, weight, C, nu=random.uniform(0.02, 0.98))

    if name not in REGRESSIONS:
        problem.y = np.where(y > np.median(y), 1, -1)
        problem.y[ends] = -1, 1
        problem.loss = dice.one_of(MARGIN_LOSSES) if name == "SoftMargin" else "hinge"
        if name == "NuMargin":
            problem.nu *= 2 * min(weight[problem.y == k].sum() for k in (-1, 1)) / weight.sum()
        return problem
    unit = dice.power(-6, 6) if dice.chance(0.3) else 1
    problem.y = unit * y + (dice.power(2, 9) if dice.chance(0.15) else 0)
    if dice.chance(0.15):
        problem.y[random.integers(n)] = unit * dice.power(3, 9)
    problem.loss = dice.one_of(REGRESSION_LOSSES) if name == "Regression" else "epsilon_insensitive"
    width = unit * dice.one_of([0.01, 0.1, 1, 10])
    problem.p = random.uniform(0.05, 0.95) if problem.loss == "quantile" else width
    return problem


def _kernel_and_form(dice, X):
    gamma = dice.power(-1, 1) / (X.var(axis=0).sum() or 1)
    linear, rbf = ("linear",), ("rbf", gamma)
    poly = "poly", dice.one_of([1, 2, 3]), dice.one_of([1.0, gamma]), dice.one_of([0.0, 1.0])
    if dice.chance(0.45):
        return linear, dice.one_of(["formula"] * 5 + ["sparse", "matrix", "function"])
    composed = ("sum", rbf, linear), ("product", poly, linear), ("multiple", 3.0, rbf)
    kernel = dice.one_of([rbf, rbf, poly, poly, ("laplacian", gamma**0.5), dice.one_of(composed)])
    return kernel, dice.one_of(["formula"] * 5 + ["sparse", "low rank", "matrix", "function"])


def _constraint(dice, X, problem, is_linear):
    d, regression = X.shape[1], problem.model in REGRESSIONS
    unit = (problem.y.std() or 1) if regression else 1
    reach = 0.3 * unit / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    match dice.one_of(["bounds", "monotone", "weights", "values"]) if is_linear else "values":
        case "bounds":
            return "bounds", np.eye(d), -reach, reach
        case "monotone":
            return "monotone", np.eye(d)[:1], 0.0, np.inf
        case "weights":
            return "weights", dice.random.normal(size=(1, d)) / reach, dice.one_of([-1, 1]), 1.0
    lower = (np.median(problem.y) if regression else 0) + 0.5 * unit
    return "values", dice.random.integers(len(X), size=1), lower, np.inf
