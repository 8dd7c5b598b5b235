"""The sweep's random fits. `draw(seed, number).fit()` repeats any one of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import kernel_ridge, linear_model, svm

import marginkit as mk
from benchmarks.data import word_counts
from marginkit import estimators

MODELS = {
    "SVC": 40,
    "SVR": 28,
    "NuSVC": 6,
    "NuSVR": 6,
    "OneClassSVM": 6,
    "HardMargin": 4,
    "Perceptron": 3,
    "KernelLDA": 4,
}
LOSSES = {
    "SVC": {"hinge": 5, "squared_hinge": 2, "logistic": 2, "exponential": 1},
    "SVR": {
        "epsilon_insensitive": 4,
        "squared_epsilon_insensitive": 1,
        "squared": 2,
        "huber": 1,
        "quantile": 1,
    },
}
KERNELS = {"linear": 9, "rbf": 8, "poly": 2, "laplacian": 1}
PENALTIES = {"l2": 5, "l1": 3, "elastic net": 1}
QUIRKS = {"": 5, "rare or tied y": 2, "duplicate rows": 1, "nearly equal columns": 1, "weights": 1}
MOST_ENTRIES = 2_000_000
MOST_KERNEL_ROWS = 6_000
PEER_ITERATIONS = 200  # for each row, in LIBSVM, which has no cap of its own


@dataclass(frozen=True)
class Draw:
    """One fit. `classes` is 0 where there are none, and `filled` is the entries in a sparse row."""

    seed: tuple[int, int]
    model: str
    loss: str
    kernel: str
    penalty: str
    constraint: str
    C: float
    nu: float
    rows: int
    columns: int
    filled: int
    classes: int
    quirk: str
    noise: float

    def __str__(self) -> str:
        strength = f"ν {self.nu:.2g}" * self.model.startswith(("Nu", "One"))
        parts = [self.model, self.loss, self.kernel, self.penalty * (self.penalty != "l2")]
        parts += [self.constraint, strength, f"C {self.C:.2g}" * self._has_C]
        parts += [f"{self.rows:,} x {self.columns:,}", "sparse" * bool(self.filled)]
        parts += [f"{self.classes} classes" * (self.classes > 2), self.quirk]
        return ", ".join(filter(None, parts))

    @property
    def _has_C(self) -> bool:
        return self.model in ("SVC", "SVR", "NuSVR")

    @cached_property
    def data(self) -> tuple[Any, Any, Any]:
        """X, y and the weights."""
        random = np.random.default_rng([*self.seed, 1])
        X = self._points(random)
        y = self._targets(X, random)
        if self.quirk == "duplicate rows":
            rows = random.integers(self.rows // 4, size=self.rows)
            X, y = X[rows], y[rows]
        return X, y, random.lognormal(size=self.rows) if self.quirk == "weights" else None

    def _points(self, random: np.random.Generator) -> Any:
        n, d = self.rows, self.columns
        if self.filled:
            return word_counts(n, d, self.filled, random)
        X = random.standard_normal((n, d))
        return X[:, :1] + 0.01 * X if self.quirk == "nearly equal columns" else X

    def _targets(self, X: Any, random: np.random.Generator) -> Any:
        n, d = X.shape
        lines = random.standard_normal((d, max(self.classes, 1)))
        lines[max(30, d // 20) :] = 0
        scores = X @ lines
        scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
        if self.kernel != "linear" and self.classes <= 2:
            scores = np.sin(2 * scores)
        scores += self.noise * random.standard_normal(scores.shape)
        if self.classes > 2:
            return scores.argmax(axis=1)
        value, lopsided = scores[:, 0], self.quirk == "rare or tied y"
        cut = np.quantile(value, 1 - max(0.02, 10 / n) if lopsided else 0.5)
        if self.classes:
            return (value > cut).astype(int)
        return np.maximum(value - cut, 0) if lopsided else value

    @property
    def _kernel(self) -> dict[str, Any]:
        return {"kernel": self.kernel} | ({"coef0": 1.0} if self.kernel == "poly" else {})

    def _settings(self) -> dict[str, Any]:
        """Those that scikit-learn's estimator of the same name has too."""
        settings = self._kernel | ({"C": self.C} if self._has_C else {})
        if self.model.startswith(("Nu", "One")):
            _, y, weight = self.data
            rarer = (
                np.bincount(y, weight).min() / np.bincount(y, weight).sum() if self.classes else 1
            )
            settings["nu"] = self.nu * min(2 * rarer, 1)
        return settings

    def _constraints(self) -> list[Any]:
        X, d = self.data[0], self.columns
        return {
            "": [],
            "w ≥ 0": [mk.WeightBounds(lower=0)],
            "Σw ≤ 0": [mk.WeightConstraint(np.ones(d), upper=0)],
            "f ≥ 0 at 5 points": [mk.ValueConstraint(X[:5], lower=0)],
        }[self.constraint]

    def fit(self) -> bool:
        """Fit with marginkit. True if the answer is proven, as that there is no margin may be."""
        X, y, weight = self.data
        if self.model == "KernelLDA":
            return bool(estimators.KernelLDA(**self._kernel).fit(X, y).certificate_.ok)
        if self.model in ("HardMargin", "Perceptron"):
            kernel = mk.Polynomial(coef0=1) if self.kernel == "poly" else self.kernel
            try:
                return bool(mk.solve(getattr(mk, self.model)(X, y, kernel=kernel)).certificate.ok)
            except mk.NotSeparableError:
                return True
        settings = self._settings() | (
            {"constraints": self._constraints()} if self.constraint else {}
        )
        if self.loss:
            penalty = mk.ElasticNet(0.5) if self.penalty == "elastic net" else self.penalty
            settings |= {"loss": self.loss, "penalty": penalty}
        fitted = getattr(estimators, self.model)(**settings).fit(X, y, sample_weight=weight)
        return bool(fitted.certificate_.ok)

    def peer(self) -> Any:
        """scikit-learn's estimator for this model, or None if it has none."""
        if self.constraint or self.kernel == "laplacian" or not hasattr(svm, self.model):
            return None
        if self.kernel == "linear" and self.loss and self.classes <= 2:
            return self._linear_peer()
        if self.loss == "squared" and self.kernel == "rbf":
            return kernel_ridge.KernelRidge(1 / self.C, kernel="rbf", gamma=self._gamma)
        if self.penalty == "l2" and self.loss in ("", "hinge", "epsilon_insensitive"):
            cap = PEER_ITERATIONS * self.rows
            return getattr(svm, self.model)(**self._settings(), cache_size=1000, max_iter=cap)
        return None

    @property
    def _gamma(self) -> float:
        X = self.data[0]
        return float(1 / (self.columns * ((X * X).mean() - X.mean() ** 2)))

    def _linear_peer(self) -> Any:
        loss, penalty, C = self.loss, self.penalty, self.C
        ratio = {"l2": 0.0, "l1": 1.0, "elastic net": 0.5}[penalty]
        if loss == "logistic":
            solver = {"l2": "lbfgs", "l1": "liblinear", "elastic net": "saga"}[penalty]
            return linear_model.LogisticRegression(
                C=C, l1_ratio=ratio, solver=solver, max_iter=1000
            )
        if loss == "squared" and ratio:
            return linear_model.ElasticNet(1 / (C * self.rows), l1_ratio=ratio)
        if loss == "squared":
            return linear_model.Ridge(1 / C)
        if (loss, penalty) in (("hinge", "l2"), ("squared_hinge", "l2"), ("squared_hinge", "l1")):
            return svm.LinearSVC(penalty, loss, C=C)
        if loss.endswith("epsilon_insensitive") and not ratio:
            return svm.LinearSVR(epsilon=0.1, C=C, loss=loss)
        if (loss, penalty) == ("quantile", "l1"):
            return linear_model.QuantileRegressor(alpha=1 / (C * self.rows))
        return None

    def neighbour(self) -> Draw:
        """The plain model on the same data: the hinge, or ε-SVR, under L2."""
        model, loss = ("SVC", "hinge") if self.classes else ("SVR", "epsilon_insensitive")
        kernel = "rbf" if self.kernel == "laplacian" else self.kernel
        plain = replace(self, model=model, loss=loss, kernel=kernel, penalty="l2", constraint="")
        vars(plain)["data"] = self.data
        return plain


def draw(seed: int, number: int) -> Draw:
    random = np.random.default_rng([seed, number])

    def pick(weights: dict[str, int]) -> str:
        shares = np.array(list(weights.values()))
        return str(random.choice(list(weights), p=shares / shares.sum()))

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    model, kernel, quirk = pick(MODELS), pick(KERNELS), pick(QUIRKS)
    loss = pick(LOSSES[model]) if model in LOSSES else ""
    linear = kernel == "linear"
    penalty = pick(PENALTIES) if loss and linear else "l2"

    classes = 0 if model in ("SVR", "NuSVR", "OneClassSVM") else 2
    if model in ("SVC", "KernelLDA") and random.random() < 0.25:
        classes = round(between(3, 150))
    constraint = ""
    if loss and classes <= 2 and random.random() < 0.15:
        constraint = pick({"w ≥ 0": 2 * linear, "Σw ≤ 0": linear, "f ≥ 0 at 5 points": 1})

    most_rows = 200_000 if linear and loss and classes <= 2 else MOST_KERNEL_ROWS
    if model in ("KernelLDA", "Perceptron") and not linear:
        most_rows = 1_000
    rows = max(round(between(200, most_rows)), 10 * classes)
    layout, widest, filled = pick({"dense": 6, "sparse": 3, "wide": 1}), MOST_ENTRIES // rows, 0
    if layout == "sparse":
        columns = round(between(100, 50_000))
        filled = min(round(between(5, 50)), widest)
    elif layout == "wide":
        rows = max(min(rows, round(between(200, 700))), 4 * classes)
        columns = round(between(rows, MOST_ENTRIES / rows))
    else:
        columns = round(between(3, min(100, widest)))

    if (filled and quirk == "nearly equal columns") or (classes > 2 and quirk == "rare or tied y"):
        quirk = ""
    if quirk == "weights" and model in ("HardMargin", "Perceptron", "KernelLDA"):
        quirk = ""
    C = between(1e-3, 1e5) if model in ("SVC", "SVR", "NuSVR") else 1.0
    nu, noise = between(0.05, 0.8), 0.0 if model == "HardMargin" else between(0.05, 1)
    shape = rows, columns, filled, classes
    return Draw(
        (seed, number), model, loss, kernel, penalty, constraint, C, nu, *shape, quirk, noise
    )
