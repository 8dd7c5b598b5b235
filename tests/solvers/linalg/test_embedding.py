"""What the engine makes of a model's rows is made once, and goes when the model does."""

import gc
import weakref

import numpy as np
import pytest

import marginkit as mk
from solvers.linalg.embedding import features_of, shared_features

X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2


@pytest.mark.parametrize("kernel", ["linear", "rbf", mk.LowRank("rbf", rank=5)])
def test_features_are_shared_and_then_released(kernel):
    model = mk.SoftMargin(X, y, kernel=kernel)
    made = weakref.ref(shared_features(model.embedding))
    assert shared_features(model.replace(C=2).embedding) is made()
    assert features_of(model).kernel_matrix() == pytest.approx(model.embedding.kernel_matrix())
    del model
    gc.collect()
    assert made() is None
