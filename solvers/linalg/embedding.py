"""The engine's features for an `Embedding`, made once and kept for as long as it lives."""

from __future__ import annotations

from typing import Protocol
from weakref import WeakKeyDictionary

from formulations.errors import InputError
from formulations.kernels.base import FeatureMap
from formulations.kernels.embedding import Embedding
from formulations.kernels.standard import Linear
from formulations.types import Matrix
from solvers.linalg.blocks import each, in_blocks, view
from solvers.linalg.features import Explicit, Features, Implicit, Source
from solvers.linalg.kernels import gram_of, transform

_made: WeakKeyDictionary[Embedding, Features] = WeakKeyDictionary()


class Embedded(Protocol):
    """A model, a `KernelMatrix` or a `Scatter`."""

    @property
    def embedding(self) -> Embedding: ...


class Constrained(Protocol):
    """A margin model."""

    @property
    def design(self) -> Embedding: ...


def features_of(subject: Embedded) -> Features:
    """Φ for the subject's rows, for one solve or check."""
    if in_blocks(subject.embedding.X):
        raise InputError("X: this needs the rows in memory. Pass X.compute(), or use solve.")
    return shared_features(subject.embedding).fresh()


def design_of(model: Constrained) -> Features:
    """Φ for the data, and below it for each constraint."""
    return shared_features(model.design).fresh()


def shared_features(embedding: Embedding) -> Features:
    """The one instance that all solves start from. On a cluster it is in blocks, as X is."""
    if (features := _made.get(embedding)) is None:
        features = _made[embedding] = _make(embedding)
    return features


def _make(embedding: Embedding) -> Features:
    kernel, X = embedding.kernel, embedding.X
    if isinstance(kernel, FeatureMap):
        return (view if isinstance(kernel, Linear) else each)(_mapped, kernel, embedding.points)
    gram = gram_of(kernel, X, X)
    return Implicit(gram, embedding.kernel_diagonal, embedding.chosen, Source(kernel, X, gram))


def _mapped(kernel: FeatureMap, X: Matrix) -> Features:
    return Explicit(transform(kernel, X), kernel.feature_errors)
