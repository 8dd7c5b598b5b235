"""A kernel from the flat settings that scikit-learn and LIBSVM use."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from formulations.kernels.base import Kernel
from formulations.kernels.standard import as_kernel


def configured_kernel(kernel: Any, degree: Any, gamma: Any, coef0: Any) -> Kernel:
    """A name takes the settings that its formula has. A kernel or a function takes none."""
    chosen: Any = as_kernel(kernel)
    if isinstance(kernel, str):
        settings = {"degree": degree, "gamma": gamma, "coef0": coef0}
        chosen = replace(chosen, **{field.name: settings[field.name] for field in fields(chosen)})
    configured: Kernel = chosen
    return configured
