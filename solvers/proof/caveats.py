"""What a certificate must say about its kernel."""

from __future__ import annotations

from dataclasses import replace

from formulations.kernels.lowrank import Nystroem
from formulations.program.function import KernelMatrix
from formulations.program.model import Model
from formulations.types import Array, Matrix
from solvers.linalg.blocks import total
from solvers.linalg.embedding import shared_features
from solvers.linalg.features import Features
from solvers.proof.certificate import Certificate


def qualified(subject: Model | KernelMatrix, certificate: Certificate) -> Certificate:
    """The certificate, with the kernel's caveats and the error of a low-rank approximation."""
    kernel, data = subject.embedding.kernel, subject.data
    notes, error = kernel.caveats, None
    if isinstance(kernel, Nystroem):
        features = shared_features(subject.embedding)
        whole, kept = total(_traces, kernel, data.X, features, data.weight)
        error = max(1 - kept / whole, 0.0)
        notes += (
            "This covers the low-rank problem, not the full kernel's. "
            f"The approximation's relative trace error is {error:.2e}.",
        )
    if not notes:
        return certificate
    return replace(certificate, notes=certificate.notes + notes, trace_error=error)


def _traces(kernel: Nystroem, X: Matrix, features: Features, weight: Array) -> tuple[float, float]:
    whole, kept = kernel.kernel.diagonal(X), features.diagonal[: len(weight)]
    return float(weight @ whole), float(weight @ kept)
