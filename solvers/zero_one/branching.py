"""The mixed-integer QP as SCIP takes it. It gives a lower bound, and a choice of rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from formulations.errors import MissingExtraError
from formulations.types import EPS, Array
from formulations.zero_one import ZeroOneMargin
from solvers.linalg.embedding import features_of

TOLERANCE = 1e-8  # SCIP's, on constraints and on whole numbers
LARGEST_M = 0.1 / TOLERANCE  # beyond it, a z that counts as 0 frees its row


def require_scip() -> Any:
    try:
        import pyscipopt
    except ImportError as error:
        raise MissingExtraError.of("SCIP, which solves the 0/1 loss,", "mip") from error
    return pyscipopt


def unseen_length(model: ZeroOneMargin) -> float:
    """The most that any φ(x) can differ from its row of `points`, which factor a rounded K."""
    features = features_of(model).take(model.rows)
    if features.is_explicit:
        return 0.0
    dropped = np.abs(features.diagonal - (model.points**2).sum(axis=1))
    return float((dropped + EPS * features.amplification * features.diagonal).max() ** 0.5)


class Outcome(NamedTuple):
    status: str
    bound: float
    kept: Array | None  # for each row with weight, whether it must clear the margin


class Tree:
    """The problem in units of `upper`, a known objective: there w = √(2·upper)·v, with ‖v‖ ≤ 1."""

    def __init__(self, model: ZeroOneMargin, upper: float, tol: float) -> None:
        library = require_scip()
        upper *= 1.01  # so that the known answer is well inside every limit below
        self._total, self._upper = library.quicksum, upper
        scip = self._scip = library.Model()
        scip.hideOutput()
        scip.setParams({"numerics/feastol": TOLERANCE, "limits/gap": tol / 4})
        # Measured: on problems this small, these cost more than they save.
        scip.setHeuristics(library.SCIP_PARAMSETTING.OFF)
        scip.setSeparating(library.SCIP_PARAMSETTING.OFF)

        points = (2 * upper) ** 0.5 * model.coordinates
        y, costs = model.data.y[model.rows], model.C * model.data.weight[model.rows] / upper
        margin = 1 - (2 * upper) ** 0.5 * unseen_length(model)  # the unseen part may give the rest
        v = [scip.addVar(lb=-1, ub=1) for _ in points.T]
        squares = [scip.addVar(ub=1) for _ in v]  # one each makes SCIP's cuts far tighter
        reach = 1 + np.linalg.norm(points, axis=1).max()
        b = scip.addVar(lb=-reach, ub=reach)  # beyond that, one class is given up whole
        self._z = [scip.addVar(vtype="B", ub=int(cost <= 1)) for cost in costs]
        self._penalty = self._total(squares)

        for entry, square in zip(v, squares, strict=True):
            scip.addCons(entry * entry <= square)
        for point, sign, M, z in zip(points, y, model.big_m(upper), self._z, strict=True):
            scip.addCons(sign * (self._dot(point, v) + b) + M * z >= margin)
        scip.setObjective(self._penalty + self._dot(np.minimum(costs, 2), self._z))

    def _dot(self, numbers: Array, variables: list[Any]) -> Any:
        return self._total(a * x for a, x in zip(numbers.tolist(), variables, strict=True))

    def solve(self, seconds: float) -> Outcome:
        scip = self._scip
        if seconds < scip.infinity():  # which is 1e20, and the most that it takes
            scip.setParam("limits/time", max(seconds, 0.0))
        scip.optimize()
        if (status := scip.getStatus()) == "userinterrupt":  # SCIP takes Ctrl-C for itself
            raise KeyboardInterrupt
        kept = np.array([scip.getVal(z) < 0.5 for z in self._z]) if scip.getNSols() else None
        # The known answer is feasible, so "infeasible" is a failure and bounds nothing.
        trusted = status in ("optimal", "gaplimit", "timelimit")
        bound = max(scip.getDualbound(), 0.0) * self._upper if trusted else 0.0
        return Outcome(status, bound, kept)

    def learn(self, rows: Array, penalty: float) -> None:
        """Keeping all of `rows` is proven to cost ½‖w‖² ≥ `penalty`. That needs no big M."""
        given_up = self._total(self._z[row] for row in rows)
        if penalty > self._upper:
            self._scip.addCons(given_up >= 1)
        else:
            self._scip.addCons(self._penalty >= penalty / self._upper * (1 - given_up))
