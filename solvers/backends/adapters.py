"""OSQP, ECOS and Clarabel behind one interface. Their status is recorded and never trusted.

Each is given the conic form directly, so a problem is compiled once however often it is tried.
"""

from __future__ import annotations

import importlib
import importlib.util
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.errors import InputError, MissingExtraError
from formulations.kernels.factor import Factor
from formulations.types import Array, Matrix
from solvers.linalg.locks import ForkSafeLock
from solvers.proof.cones import Cones, Exponential, Power, Run, SecondOrder, Semidefinite
from solvers.proof.conic import ConicForm

_HOLDING_CTRL_C = ForkSafeLock()  # OSQP and ECOS each take the signal, and put the handler back

Settings = dict[str, Any]


class Outcome(NamedTuple):
    """A back end's last iterate, with its status in CVXPY's words.

    After "infeasible" z is its evidence, and after "unbounded" x is.
    """

    status: str
    x: Array
    z: Array


class Backend(ABC):
    """A solver with its options, which override marginkit's own settings."""

    name: ClassVar[str]
    curved_cones: ClassVar[tuple[type[Run], ...]]  # that it takes
    ladder: ClassVar[tuple[Settings, ...]]  # to try in turn, each tighter than the last
    iteration_option: ClassVar[str] = "max_iter"
    time_option: ClassVar[str | None] = "time_limit"

    def __init__(self, **options: Any) -> None:
        self._options = tuple(options.items())

    @property
    def options(self) -> Settings:
        return dict(self._options)

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.name) is not None

    def takes(self, form: ConicForm) -> bool:
        return all(isinstance(run, self.curved_cones) for run in form.cones.curved)

    def require(self, form: ConicForm) -> None:
        """Refuse if this back end is absent, or cannot take the problem or its own options."""
        if not self.is_installed:
            raise MissingExtraError.of(type(self).__name__, self.name)
        for run in (run for run in form.cones.curved if not isinstance(run, self.curved_cones)):
            able = " or ".join(
                f'"{other.name}"' for other in (ECOS(), Clarabel()) if other.takes(form)
            )
            scope = f"no {run.name} cone" if self.curved_cones else "only quadratic programmes"
            raise InputError(
                f"solver: {type(self).__name__} takes {scope}, and this problem has {run.name} "
                f"cones. Use {able}."
            )
        if self.options:
            one = sp.csr_array([[1.0]])
            trivial = ConicForm(one, np.ones(1), 0.0, one, np.ones(1), Cones(0, 1))
            try:
                self._solve(trivial, self.options | {"verbose": False}, None)
            except Exception as error:  # each library has errors of its own
                raise InputError(f"solver: {self!r} does not accept these options.") from error

    def run(
        self, form: ConicForm, settings: Settings, seconds: float, start: Outcome | None = None
    ) -> Outcome:
        limit = {self.time_option: max(seconds, 1e-3)} if self.time_option else {}
        settings = {"verbose": False} | (limit if math.isfinite(seconds) else {}) | settings
        try:
            return self._solve(form, settings, start)
        except Exception as error:  # a solver's failure is one more status
            status = f"error: {type(error).__name__} {error}".splitlines()[0][:80]
            return Outcome(status, np.nan * form.c, np.nan * form.b)

    @abstractmethod
    def _solve(self, form: ConicForm, settings: Settings, start: Outcome | None) -> Outcome: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._options)})"


def _columns(matrix: Matrix) -> Any:
    """The one sparse type that all three take."""
    matrix = sp.csc_matrix(matrix)
    matrix.sort_indices()
    return matrix


class OSQP(Backend):
    """A first-order solver of quadratic programmes."""

    name, curved_cones = "osqp", ()
    # marginkit polishes for itself, so a rough answer is usually enough.
    ladder = tuple(
        {"eps_abs": eps, "eps_rel": eps, "adaptive_rho": adaptive, "max_iter": 10_000}
        | {"polishing": False, "eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12}
        for eps, adaptive in ((1e-4, True), (1e-6, True), (1e-8, False))
    )
    statuses: ClassVar = {
        "OSQP_SOLVED": "optimal",
        "OSQP_SOLVED_INACCURATE": "optimal_inaccurate",
        "OSQP_PRIMAL_INFEASIBLE": "infeasible",
        "OSQP_PRIMAL_INFEASIBLE_INACCURATE": "infeasible_inaccurate",
        "OSQP_DUAL_INFEASIBLE": "unbounded",
        "OSQP_DUAL_INFEASIBLE_INACCURATE": "unbounded_inaccurate",
        "OSQP_MAX_ITER_REACHED": "user_limit",
        "OSQP_TIME_LIMIT_REACHED": "user_limit",
    }

    def _solve(self, form: ConicForm, settings: Settings, start: Outcome | None) -> Outcome:
        osqp = importlib.import_module("osqp")
        lower = np.where(np.arange(len(form.b)) < form.cones.zero, form.b, -np.inf)
        solver = osqp.OSQP()
        solver.setup(_columns(sp.triu(form.P)), form.c, _columns(form.A), lower, form.b, **settings)
        if start is not None:
            solver.warm_start(start.x, start.z)
        with _HOLDING_CTRL_C:
            found = solver.solve(raise_error=False)
        if (word := osqp.SolverStatus(found.info.status_val).name) == "OSQP_SIGINT":
            raise KeyboardInterrupt
        status = self.statuses.get(word, "solver_error")
        x = found.dual_inf_cert if status.startswith("unbounded") else found.x
        z = found.prim_inf_cert if status.startswith("infeasible") else found.y
        return Outcome(status, np.array(x, dtype=float), np.array(z, dtype=float))


class ECOS(Backend):
    """An interior-point solver of cone programmes. It is GPL, so it is the extra [ecos]."""

    name, curved_cones = "ecos", (SecondOrder, Exponential)
    iteration_option, time_option = "max_iters", None
    ladder = tuple(
        {"abstol": eps, "reltol": eps, "feastol": eps, "max_iters": 300} for eps in (1e-8, 1e-12)
    )
    statuses: ClassVar = {
        0: "optimal",
        10: "optimal_inaccurate",
        1: "infeasible",
        11: "infeasible_inaccurate",
        2: "unbounded",
        12: "unbounded_inaccurate",
        -1: "user_limit",
    }
    interrupted = -4

    def _solve(self, form: ConicForm, settings: Settings, start: Outcome | None) -> Outcome:
        """ECOS has no quadratic term, so a last variable t ≥ ½‖Fx‖² stands for it, as a cone."""
        cones, F = form.cones, _root(form.P)
        t = sp.csr_array(([-1.0, -1.0], ([0, 1], [0, 0])), shape=(2 + F.shape[0], 1))
        A = sp.block_array([[form.A, None], [sp.vstack([sp.csr_array((2, len(form.c))), F]), t]])
        A, b = A.tocsr(), np.r_[form.b, 0.5, -0.5, np.zeros(F.shape[0])]

        second_order = [c for run in cones.curved if isinstance(run, SecondOrder) for c in run.rows]
        second_order.append(np.arange(len(form.b), len(b)))
        exponential = [
            run.rows[:, [0, 2, 1]] for run in cones.curved if isinstance(run, Exponential)
        ]
        rows = np.r_[cones.inequalities, *second_order, *map(np.ravel, exponential)]
        dims = {
            "l": cones.nonneg,
            "q": list(map(len, second_order)),
            "e": sum(map(len, exponential)),
        }
        equal = np.flatnonzero(np.diff(A.indptr)[: cones.zero])  # it crashes on empty ones
        equalities = (_columns(A[equal]), b[equal]) if len(equal) else ()

        with _HOLDING_CTRL_C:
            found = importlib.import_module("ecos").solve(
                np.r_[form.c, 1.0], _columns(A[rows]), b[rows], dims, *equalities, **settings
            )
        if (flag := found["info"]["exitFlag"]) == self.interrupted:
            raise KeyboardInterrupt
        z = np.zeros(len(b))
        z[equal], z[rows] = found["y"], found["z"]
        return Outcome(self.statuses.get(flag, "solver_error"), found["x"][:-1], z[: len(form.b)])


def _root(P: Matrix) -> Matrix:
    """An F with P = FᵀF."""
    used = np.flatnonzero(P.diagonal())
    scaled = sp.diags_array(np.sqrt(P.diagonal()), format="csr")[used]
    if P.nnz <= len(used):
        return scaled
    scales = scaled.data
    return (
        sp.csr_array(Factor.of(P[used][:, used].toarray() / np.outer(scales, scales)).L.T) @ scaled
    )


class Clarabel(Backend):
    """An interior-point solver of cone programmes with a quadratic objective."""

    name, curved_cones = "clarabel", (SecondOrder, Semidefinite, Exponential, Power)
    _tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-12)
    _tight |= dict.fromkeys(("tol_infeas_abs", "tol_infeas_rel"), 1e-16)
    ladder = (
        {},
        _tight,
        _tight | {"static_regularization_constant": 1e-13, "max_step_fraction": 0.9},
    )
    statuses: ClassVar = {
        "Solved": "optimal",
        "AlmostSolved": "optimal_inaccurate",
        "InsufficientProgress": "optimal_inaccurate",
        "PrimalInfeasible": "infeasible",
        "AlmostPrimalInfeasible": "infeasible_inaccurate",
        "DualInfeasible": "unbounded",
        "AlmostDualInfeasible": "unbounded_inaccurate",
        "MaxIterations": "user_limit",
        "MaxTime": "user_limit",
    }

    def _solve(self, form: ConicForm, settings: Settings, start: Outcome | None) -> Outcome:
        clarabel = importlib.import_module("clarabel")
        chosen = clarabel.DefaultSettings()
        for option, value in settings.items():
            setattr(chosen, option, value)
        cones = [clarabel.ZeroConeT(form.cones.zero), clarabel.NonnegativeConeT(form.cones.nonneg)]
        for run in form.cones.curved:
            cones += [self._cone(clarabel, run)] * len(run.rows)
        data = _columns(sp.triu(form.P)), form.c, _columns(form.A), form.b
        try:
            found = clarabel.DefaultSolver(*data, cones, chosen).solve()
        except BaseException as error:
            if type(error).__name__ == "PanicException":  # Rust's, which is no Exception
                raise RuntimeError(error) from error
            raise
        status = self.statuses.get(str(found.status), "solver_error")
        return Outcome(status, np.array(found.x), np.array(found.z))

    @staticmethod
    def _cone(clarabel: Any, run: Run) -> Any:
        match run:
            case SecondOrder():
                return clarabel.SecondOrderConeT(run.rows.shape[1])
            case Semidefinite():
                return clarabel.PSDTriangleConeT(run.shape)
            case Exponential():
                return clarabel.ExponentialConeT()
            case Power(shape=(exponent, _)):
                return clarabel.PowerConeT(exponent)
        return clarabel.GenPowerConeT(run.shape, 1)
