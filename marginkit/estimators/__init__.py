"""The models as scikit-learn estimators, under scikit-learn's names."""

from marginkit.estimators.classifiers import SVC, NuSVC
from marginkit.estimators.discriminant import KernelLDA
from marginkit.estimators.linear import LinearSVC, LinearSVR
from marginkit.estimators.regressors import SVR, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "KernelLDA", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"]

for _name in __all__:  # a pickle names a class by its module, which must be the public one
    globals()[_name].__module__ = __name__
