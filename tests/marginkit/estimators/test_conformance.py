import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginkit import estimators


@pytest.mark.filterwarnings("ignore:nu = 0.5 is infeasible")
@parametrize_with_checks([getattr(estimators, name)() for name in estimators.__all__])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)
