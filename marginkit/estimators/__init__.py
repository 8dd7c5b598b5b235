"""The models as scikit-learn estimators, under scikit-learn's names."""

from marginkit.estimators.classifiers import SVC, NuSVC
from marginkit.estimators.discriminant import KernelLDA
from marginkit.estimators.regressors import SVR, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "KernelLDA", "NuSVC", "NuSVR", "OneClassSVM"]
