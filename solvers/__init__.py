"""How the problems are solved and checked."""

from solvers import hooks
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
    "OSQP",
    "Certificate",
    "Clarabel",
    "Comparison",
    "DiscriminantSolution",
    "FittedFunction",
    "MarginSolution",
    "Margins",
    "Native",
    "PerceptronRun",
    "ProgramSolution",
    "Solution",
    "check_kkt",
    "check_representer",
    "compare",
    "margins",
    "novikoff_bound",
    "perceptron_loss",
    "solve",
    "train_perceptron",
]

hooks.register()
