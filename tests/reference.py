"""The objectives of the margin models in long double, straight from their formulas.

Nothing here comes from marginkit, so these numbers can judge its checkers.
"""

from dataclasses import dataclass

import numpy as np


def long(values):
    return np.asarray(values, dtype=np.longdouble)


def positive(z):
    return np.maximum(z, 0)


# Each takes the margin or the residual z, and the loss's own number p.
LOSSES = {
    "hinge": lambda z, p: positive(1 - z),
    "squared_hinge": lambda z, p: positive(1 - z) ** 2,
    "exponential": lambda z, p: np.exp(-z),
    "logistic": lambda z, p: np.logaddexp(0, -z),
    "epsilon_insensitive": lambda z, p: positive(abs(z) - p),
    "squared_epsilon_insensitive": lambda z, p: positive(abs(z) - p) ** 2,
    "squared": lambda z, p: z**2 / 2,
    "huber": lambda z, p: np.where(abs(z) <= p, z**2 / 2, p * abs(z) - p**2 / 2),
    "quantile": lambda z, p: np.maximum(-p * z, (1 - p) * z),
}


def kernel_matrix(kernel, A, B):
    """k(a, b), for a kernel such as ("rbf", γ) or ("sum", left, right)."""
    A, B = long(A), long(B)
    match kernel:
        case ("linear",):
            return A @ B.T
        case ("rbf", gamma):
            return np.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=2))
        case ("laplacian", gamma):
            return np.exp(-gamma * abs(A[:, None] - B).sum(axis=2))
        case ("poly", degree, gamma, coef0):
            return (gamma * (A @ B.T) + coef0) ** degree
        case ("sum", left, right):
            return kernel_matrix(left, A, B) + kernel_matrix(right, A, B)
        case ("product", left, right):
            return kernel_matrix(left, A, B) * kernel_matrix(right, A, B)
        case ("multiple", factor, inner):
            return factor * kernel_matrix(inner, A, B)
    raise ValueError(kernel)


@dataclass
class Problem:
    """A model's numbers. `y` is ±1 for two classes. The ν forms have `level`, their ρ or ε."""

    model: str
    y: np.ndarray
    weight: np.ndarray
    C: float = 1.0
    loss: str = "hinge"
    p: float = 0.0
    nu: float = 0.5
    ridge: float = 1.0
    l1: float = 0.0
    intercept: bool = True

    def objective(self, f, squared_norm, one_norm=0.0, level=0.0):
        present = self.weight > 0
        f, y, weight = long(f)[present], self.y[present], long(self.weight)[present]
        penalty = self.ridge * squared_norm / 2 + self.l1 * one_norm
        budget = self.nu * weight.sum()
        match self.model:
            case "HardMargin":
                return penalty
            case "SoftMargin":
                return penalty + self.C * weight @ LOSSES[self.loss](y * f, self.p)
            case "Regression" | "EpsilonSVR":
                return penalty + self.C * weight @ LOSSES[self.loss](f - y, self.p)
            case "Perceptron":
                slack = positive(1 - y * f)
                return sum(np.average(slack[y == k], weights=weight[y == k]) for k in (-1, 1))
            case "NuMargin":
                return penalty - budget * level + weight @ positive(level - y * f)
            case "OneClass":  # f holds −ρ already
                return penalty - budget * level + weight @ positive(-f)
            case "NuRegression":
                outside = positive(f - y - level) + positive(y - f - level)
                return penalty + self.C * (budget * level + weight @ outside)
        raise ValueError(self.model)

    def margin_shortfall(self, f):
        """How far the worst row is inside a hard margin."""
        if self.model != "HardMargin":
            return 0.0
        return positive(1 - self.y * long(f))[self.weight > 0].max()
