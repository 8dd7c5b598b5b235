"""What the problems are: the models, their losses, penalties, constraints and kernels."""

from formulations.constraints import Monotone, ValueConstraint, WeightBounds, WeightConstraint
from formulations.errors import (
    InputError,
    MarginKitError,
    NoOptimumError,
    NotCertifiedError,
    NotSeparableError,
)
from formulations.hard_margin import HardMargin
from formulations.kernels.base import Kernel
from formulations.kernels.lowrank import LowRank
from formulations.kernels.standard import RBF, Laplacian, Linear, Polynomial, Precomputed
from formulations.klda import KLDA
from formulations.losses import (
    DualTerm,
    EpsilonInsensitive,
    Exponential,
    Hinge,
    Huber,
    Logistic,
    MarginLoss,
    Quantile,
    RegressionLoss,
    Squared,
    SquaredEpsilonInsensitive,
    SquaredHinge,
)
from formulations.nu import NuMargin, NuRegression, OneClass
from formulations.penalties import ElasticNet
from formulations.perceptron import Perceptron
from formulations.program.derivation.steps import Derivation, derive
from formulations.program.function import Function, KernelMatrix
from formulations.program.program import Program
from formulations.soft_margin import SoftMargin
from formulations.svr import EpsilonSVR, Regression
from formulations.zero_one import ZeroOneMargin

__all__ = [
    "KLDA",
    "RBF",
    "Derivation",
    "DualTerm",
    "ElasticNet",
    "EpsilonInsensitive",
    "EpsilonSVR",
    "Exponential",
    "Function",
    "HardMargin",
    "Hinge",
    "Huber",
    "InputError",
    "Kernel",
    "KernelMatrix",
    "Laplacian",
    "Linear",
    "Logistic",
    "LowRank",
    "MarginKitError",
    "MarginLoss",
    "Monotone",
    "NoOptimumError",
    "NotCertifiedError",
    "NotSeparableError",
    "NuMargin",
    "NuRegression",
    "OneClass",
    "Perceptron",
    "Polynomial",
    "Precomputed",
    "Program",
    "Quantile",
    "Regression",
    "RegressionLoss",
    "SoftMargin",
    "Squared",
    "SquaredEpsilonInsensitive",
    "SquaredHinge",
    "ValueConstraint",
    "WeightBounds",
    "WeightConstraint",
    "ZeroOneMargin",
    "derive",
]
