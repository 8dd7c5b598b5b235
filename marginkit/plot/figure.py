"""One figure for any solution."""

from __future__ import annotations

from matplotlib.figure import Figure

from marginkit.plot import style
from marginkit.plot.fits import boundary, projection, trained, tube
from marginkit.plot.optimality import has_multipliers, kkt
from solvers.discriminant.solution import DiscriminantSolution
from solvers.results.solution import MarginSolution, Solution


def overview(solution: Solution) -> Figure:
    """The fit and, where there are multipliers, the KKT picture.

    The figure is not pyplot's, so it needs no screen: write it with its `savefig`.
    """
    trained("overview", solution, Solution)
    has_proof = has_multipliers(solution)
    figure = Figure(figsize=(style.WIDTH * (1 + has_proof), style.HEIGHT), layout="constrained")
    ax = figure.add_subplot(1, 1 + has_proof, 1)
    if isinstance(solution, DiscriminantSolution):
        projection(solution, ax=ax)
    elif isinstance(solution, MarginSolution):
        (tube if solution.task == "regression" else boundary)(solution, ax=ax)
    if has_proof:
        kkt(solution, ax=figure.add_subplot(1, 2, 2))
    return figure
