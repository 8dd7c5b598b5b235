import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import marginkit as mk
from marginkit.estimators import SVC, SVR

X = np.random.default_rng(0).normal(size=(24, 2))
Y = X[:, 0] * X[:, 1] > 0


def test_parameters_are_read_and_set_as_in_scikit_learn():
    kernel = mk.LowRank("rbf", 1000)
    expected = {"kernel": mk.RBF(), "rank": 1000, "seed": 0, "kernel__gamma": "scale"}
    assert kernel.get_params() == clone(kernel).get_params() == expected
    assert kernel.set_params(rank=5, kernel__gamma=2) is kernel
    assert kernel == mk.LowRank(mk.RBF(2), 5)
    for wrong in ({"rank": 0}, {"gamma": 1}, {"rank__gamma": 1}, {"seed": 1, "kernel__gamma": -1}):
        with pytest.raises(mk.InputError):
            kernel.set_params(**wrong)
    assert kernel == mk.LowRank(mk.RBF(2), 5)


def test_models_and_fitted_estimators_keep_their_own():
    inner, loss = mk.RBF(1), mk.Hinge()
    model = mk.SoftMargin(X, Y, loss=loss, kernel=2 * inner)
    fitted = SVC(kernel=inner).fit(X, Y)
    before = fitted.decision_function(X)
    inner.set_params(gamma=9)
    loss.set_params(margin=3)
    assert (model.kernel, model.loss) == (2 * mk.RBF(1), mk.Hinge())
    assert np.array_equal(fitted.decision_function(X), before)
    with pytest.raises(mk.InputError, match="immutable"):
        model.kernel.kernel.set_params(gamma=9)


def test_an_estimator_leaves_a_shared_kernel_alone():
    shared = mk.LowRank("rbf")
    assert SVC(kernel=shared).set_params(kernel__kernel__gamma=3).kernel.kernel.gamma == 3
    assert SVC().set_params(kernel=shared, kernel__rank=3).kernel.rank == 3
    assert shared == mk.LowRank("rbf")
    assert SVR(loss=mk.Huber()).set_params(loss__delta=2).loss == mk.Huber(2)
    with pytest.raises(mk.InputError, match="is a name"):
        SVC().set_params(kernel__gamma=3)


def test_a_search_over_a_kernels_gamma_is_the_search_over_gamma():
    def scores(estimator, name):
        search = GridSearchCV(estimator, {name: [0.01, 2]}, cv=2, scoring="roc_auc", refit=False)
        return search.fit(X, Y).cv_results_["mean_test_score"].tolist()

    found = scores(SVC(kernel=mk.RBF()), "kernel__gamma")
    assert found == scores(SVC(), "gamma")
    assert found[0] != found[1]
