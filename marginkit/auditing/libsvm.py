"""The five problems that LIBSVM poses, and its answers to them."""

from __future__ import annotations

from typing import Any

import numpy as np

from formulations.data.dataset import Dataset
from formulations.hard_margin import HardMargin
from formulations.kernels.base import Kernel
from formulations.losses import HardTube
from formulations.nu import NuMargin, NuRegression, OneClass
from formulations.program.margin_model import MarginModel
from formulations.soft_margin import SoftMargin
from formulations.svr import EpsilonSVR, Regression
from formulations.types import Array
from marginkit.auditing.judging import judge
from solvers.linalg.embedding import features_of
from solvers.proof.certificate import Certificate


def libsvm_problem(svm_type: str, data: Dataset, kernel: Kernel, settings: Any) -> MarginModel:
    """`settings` has whichever of `C`, `nu` and `epsilon` the problem needs."""
    match svm_type:
        case "c_svc" if np.isposinf(settings.C):
            return HardMargin(data, None, kernel=kernel)
        case "c_svc":
            return SoftMargin(data, None, settings.C, kernel=kernel)
        case "nu_svc":
            return NuMargin(data, None, settings.nu, kernel=kernel)
        case "epsilon_svr" if np.isposinf(settings.C):
            return Regression(data, None, loss=HardTube(settings.epsilon), kernel=kernel)
        case "epsilon_svr":
            return EpsilonSVR(data, None, settings.C, settings.epsilon, kernel=kernel)
        case "nu_svr":
            return NuRegression(data, None, settings.C, settings.nu, kernel=kernel)
    return OneClass(data, settings.nu, kernel=kernel)


def judge_expansion(model: MarginModel, beta: Array, b: float, tol: float) -> Certificate:
    """The certificate of f = Σ βᵢ k(xᵢ, ·) + b.

    LIBSVM keeps neither the margin ρ nor the tube's ε of a ν form, so they take their best values.
    """
    features, data = features_of(model), model.data
    w = features.combine(beta)
    if isinstance(model, NuMargin):
        # It reports f / ρ, at which the objective is ½ρ²‖w‖² − ρ·gain.
        gain = model.budget - data.weight @ np.maximum(1 - data.y * (features.product(w) + b), 0)
        squared = features.squared_norm(w)
        rho = max(gain, 0.0) / squared if squared > 0 else 0.0
        return judge(model, rho * w, tol, b=rho * b, rho=rho)
    if isinstance(model, NuRegression):
        misses = np.abs(features.product(w) + b - data.y)
        epsilon = np.quantile(misses, 1 - model.nu, weights=data.weight, method="inverted_cdf")
        return judge(model, w, tol, b=b, epsilon=float(epsilon))
    return judge(model, w, tol, b=b)
