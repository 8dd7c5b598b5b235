"""The model that the options describe, on its own and as an estimator."""

from __future__ import annotations

import argparse
import inspect
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.data.dataset import Dataset
from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.kernels.standard import NAMED
from formulations.klda import KLDA
from formulations.nu import NuMargin, NuRegression, OneClass
from formulations.perceptron import Perceptron
from formulations.program.model import Model
from formulations.soft_margin import SoftMargin
from formulations.svr import Regression
from formulations.types import Array
from marginkit import liblinear
from marginkit.command.arguments import WEIGHTS, given, refuse_unused
from marginkit.command.cells import is_number
from marginkit.settings import configured_kernel, configured_loss

MODELS: dict[str, type[Model]] = {
    "soft": SoftMargin,
    "hard": HardMargin,
    "nu": NuMargin,
    "svr": Regression,
    "nu-svr": NuRegression,
    "one-class": OneClass,
    "perceptron": Perceptron,
    "klda": KLDA,
}
ESTIMATORS = {
    "soft": "SVC",
    "hard": "SVC",
    "nu": "NuSVC",
    "svr": "SVR",
    "nu-svr": "NuSVR",
    "klda": "KernelLDA",
}
BY_PAIRS = ("soft", "hard", "nu")  # which take more than two classes, one against one


def takes(kind: type, name: str) -> bool:
    return name in inspect.signature(kind).parameters


def model_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for the model's constructor, other than the data."""
    settings = given(options, "degree", "gamma", "coef0")
    unused = [name for name in settings if not takes(NAMED[options.kernel], name)]
    refuse_unused(options, unused, f"--kernel {options.kernel}")
    if options.kernel == "precomputed" and options.standardize:
        raise InputError("--standardize would spoil a precomputed kernel matrix. Leave it out.")
    kernel = configured_kernel(options.kernel, **settings)

    settings, subject = given(options, "C", "nu", "loss", "ridge"), f"--model {options.model}"
    unused = [name for name in settings if not takes(MODELS[options.model], name)]
    unused += ["class_weight"] * (options.model not in ("soft", "nu"))
    unused += ["cv", "tune"] * (options.model == "one-class")
    refuse_unused(options, unused, subject)
    if options.C is not None:
        checks.positive("C", options.C)
    loss = None
    if options.model == "svr":
        name = options.loss or "epsilon_insensitive"
        loss = settings["loss"] = configured_loss(name, **given(options, "epsilon"))
        subject = f"--loss {name}"
    if not hasattr(loss, "epsilon"):
        refuse_unused(options, ["epsilon"], subject)
    return {**settings, "kernel": kernel}


def class_weight(text: str | None, labels: Array) -> str | dict[Any, float] | None:
    """--class-weight as scikit-learn takes it."""
    if text is None or text == "balanced":
        return text
    classes, weights = np.unique(labels).tolist(), {}
    for part in text.split(","):
        name, _, weight = (piece.strip() for piece in part.rpartition("="))
        label = float(name) if is_number(name) and labels.dtype.kind in "if" else name
        if label not in classes or not is_number(weight):
            raise InputError(
                f"--class-weight: {part!r} is not a class and its weight. Give {WEIGHTS}. The "
                f"classes are {', '.join(map(str, classes))}."
            )
        weights[classes[classes.index(label)]] = checks.positive("--class-weight", float(weight))
    return weights


def weighted(data: Dataset, text: str | None) -> Array | None:
    """Each row's weight under --class-weight."""
    if text is None:
        return None
    factors = liblinear.class_weights(class_weight(text, data.labels), data)
    return np.asarray(factors[data.y.astype(int)])


def estimator_of(options: argparse.Namespace, settings: dict[str, Any], weights: Any) -> Any:
    """The model as an estimator, not yet fitted."""
    from marginkit import estimators

    settings = settings | ({"C": np.inf} if options.model == "hard" else {})
    settings |= {} if weights is None else {"class_weight": weights}
    kind = getattr(estimators, ESTIMATORS[options.model])
    return kind(**settings, tol=options.tol, solver=options.solver)
