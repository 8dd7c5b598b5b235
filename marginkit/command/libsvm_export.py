"""--save-format libsvm: a fitted model in LIBSVM's terms."""

from __future__ import annotations

import argparse
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.errors import InputError
from formulations.types import Array, Matrix
from marginkit.command.libsvm_model import KERNEL_SETTINGS, LibsvmModel
from marginkit.encoding import EncodedModel, Encoding
from solvers.linalg import matrices
from solvers.results.solution import Solution

SVM_TYPES = {"nu": "nu_svc", "svr": "epsilon_svr", "nu-svr": "nu_svr", "one-class": "one_class"}


def require_room(options: argparse.Namespace, encoding: Encoding, classes: Array | None) -> None:
    """Refuse, before the solve, a model that the format cannot hold."""
    labels = np.zeros(0, int) if classes is None else classes
    faults = {
        "a scaling, as --standardize needs": options.standardize,
        "an encoding, as columns of text need": encoding.levels,
        "--kernel laplacian": options.kernel == "laplacian",
        "labels other than whole numbers": labels.dtype.kind != "i" or (abs(labels) >= 2**31).any(),
        "--model klda with more than two classes": options.model == "klda" and len(labels) > 2,
    }
    for fault in (fault for fault, applies in faults.items() if applies):
        raise InputError(
            f"--save-format libsvm: LIBSVM's model file cannot hold {fault}. Leave --save-format "
            "out, to save in marginkit's own format."
        )


def as_libsvm(options: argparse.Namespace, fitted: EncodedModel) -> LibsvmModel:
    """A linear f is written as one point, w, which is exact where Σ βᵢxᵢ would cancel."""
    model, name = fitted.model, "polynomial" if options.kernel == "poly" else options.kernel
    is_one = isinstance(model, Solution)
    kernel = (model if is_one else model.solutions_[0]).predictor.kernel
    points, *rest = (_one_function if is_one else _pairs)(model, name)
    if name == "precomputed":
        serials = fitted.encoding.positions if fitted.encoding.first_index else None
        points = sp.csr_array((np.array(serials)[points] if serials else points + 1)[:, None])
    elif fitted.encoding.first_index != 0:
        points = sp.hstack([sp.csr_array((points.shape[0], 1)), sp.csr_array(points)], format="csr")
    settings = {setting: getattr(kernel, setting) for setting in KERNEL_SETTINGS[name]}
    return LibsvmModel(SVM_TYPES.get(options.model, "c_svc"), name, settings, points, *rest)


def _one_function(solution: Any, kernel: str) -> tuple[Any, ...]:
    """The points, or their rows under a precomputed kernel, and `LibsvmModel`'s later fields."""
    predictor = solution.predictor
    points: Matrix = predictor.points
    beta = predictor.coefficients
    b = predictor.b + getattr(solution, "boundary_tolerance", 0.0)
    if kernel == "linear":
        points, beta = beta[None], np.ones(1)
    elif kernel == "precomputed":
        points, beta = np.flatnonzero(beta), beta[beta != 0]
    if solution.classes is None:
        return points, beta[:, None], np.array([-b])
    if (margin := getattr(solution, "values", {}).get("rho", 0)) > 0:  # LIBSVM reports f / ρ
        beta, b = beta / margin, b / margin
    order, positive = np.argsort(beta < 0, kind="stable"), int((beta >= 0).sum())
    labels, counts = tuple(solution.classes.tolist()[::-1]), (positive, len(beta) - positive)
    return points[order], beta[order, None], np.array([-b]), labels, counts


def _pairs(estimator: Any, kernel: str) -> tuple[Any, ...]:
    labels, rho = tuple(estimator.classes_.tolist()), -estimator.intercept_
    if kernel == "linear":  # each pair's w counts as a point of its first class
        second = [j for _, j in combinations(range(len(labels)), 2)]
        coefficients = np.eye(len(labels))[second, 1:]
        return estimator.coef_, coefficients, rho, labels, tuple(range(len(labels))[::-1])
    points = estimator.support_ if kernel == "precomputed" else estimator.support_vectors_
    counts = tuple(estimator.n_support_.tolist())
    return points, matrices.dense(estimator.dual_coef_).T, rho, labels, counts
