"""Kernels and losses from the flat settings that scikit-learn and command lines use."""

from __future__ import annotations

from typing import Any, TypeVar

from formulations.kernels.base import Kernel
from formulations.kernels.standard import as_kernel
from formulations.losses import Loss, RegressionLoss, as_loss

Part = TypeVar("Part", Kernel, Loss)


def configured_kernel(kernel: Any, **settings: Any) -> Kernel:
    """A name takes those settings that its formula has. A kernel or a function takes none."""
    chosen = as_kernel(kernel)
    return _configured(chosen, settings) if isinstance(kernel, str) else chosen


def configured_loss(loss: Any, **settings: Any) -> Loss:
    """The same for a regression's loss."""
    chosen = as_loss(loss, RegressionLoss)
    return _configured(chosen, settings) if isinstance(loss, str) else chosen


def _configured(default: Part, settings: dict[str, Any]) -> Part:
    return type(default)(**{name: settings.get(name, kept) for name, kept in vars(default).items()})
