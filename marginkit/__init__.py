"""Margin models as CVXPY problems, solved fast, with a proof of optimality."""

from marginkit import shadowing  # noqa: F401  (raises if the imports below would go astray)

# isort: split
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
from marginkit.auditing import audit
from marginkit.saving import load
from marginkit.selection.paths import Path, path
from marginkit.selection.tuning import Tuning, tune
from solvers.backends.adapters import ECOS, OSQP, Clarabel
from solvers.checking import check_kkt, check_representer
from solvers.comparison import Comparison, compare
from solvers.discriminant.solution import DiscriminantSolution
from solvers.native.engine import Native
from solvers.perceptron import novikoff_bound, perceptron_loss, train_perceptron
from solvers.perceptron.run import PerceptronRun
from solvers.proof.certificate import Certificate
from solvers.results.function import FittedFunction
from solvers.results.margins import Margins, margins
from solvers.results.program import ProgramSolution
from solvers.results.solution import MarginSolution, Solution
from solvers.solve import solve

__all__ = [
    "ECOS",
    "KLDA",
    "OSQP",
    "RBF",
    "Certificate",
    "Clarabel",
    "Comparison",
    "Derivation",
    "DiscriminantSolution",
    "DualTerm",
    "ElasticNet",
    "EpsilonInsensitive",
    "EpsilonSVR",
    "Exponential",
    "FittedFunction",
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
    "MarginSolution",
    "Margins",
    "Monotone",
    "Native",
    "NoOptimumError",
    "NotCertifiedError",
    "NotSeparableError",
    "NuMargin",
    "NuRegression",
    "OneClass",
    "Path",
    "Perceptron",
    "PerceptronRun",
    "Polynomial",
    "Precomputed",
    "Program",
    "ProgramSolution",
    "Quantile",
    "Regression",
    "RegressionLoss",
    "SoftMargin",
    "Solution",
    "Squared",
    "SquaredEpsilonInsensitive",
    "SquaredHinge",
    "Tuning",
    "ValueConstraint",
    "WeightBounds",
    "WeightConstraint",
    "ZeroOneMargin",
    "audit",
    "check_kkt",
    "check_representer",
    "compare",
    "derive",
    "load",
    "margins",
    "novikoff_bound",
    "path",
    "perceptron_loss",
    "solve",
    "train_perceptron",
    "tune",
]
