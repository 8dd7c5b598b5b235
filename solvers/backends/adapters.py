"""OSQP, ECOS and Clarabel behind one interface. Their status is recorded and never trusted."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import math
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from formulations.errors import InputError, MissingExtraError
from formulations.types import cp
from solvers.clock import Clock

_ONE_AT_A_TIME = threading.RLock()  # stdout and the warning filters belong to the whole process


class Backend(ABC):
    """A CVXPY solver with its options, which override marginkit's own settings."""

    name: ClassVar[str]
    scope: ClassVar[str] = ""  # what it takes, and who takes the rest
    takes_gram: ClassVar[bool] = True  # a quadratic form given as a matrix
    iteration_option: ClassVar[str] = "max_iter"

    def __init__(self, **options: Any) -> None:
        self._options = tuple(options.items())

    @property
    def options(self) -> dict[str, Any]:
        return dict(self._options)

    @abstractmethod
    def ladder(self, tol: float) -> Iterator[dict[str, Any]]:
        """Settings to try in turn, each tighter than the last."""

    def time_settings(self, seconds: float) -> dict[str, Any]:
        return {"time_limit": max(seconds, 1e-3)} if math.isfinite(seconds) else {}

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.name) is not None

    def takes(self, problem: Any) -> bool:
        return True

    def require(self, problem: Any) -> None:
        if not self.is_installed:
            raise MissingExtraError.of(type(self).__name__, self.name)
        if not self.takes(problem):
            raise InputError(f"solver: {type(self).__name__} {self.scope}.")

    def run(self, problem: Any, settings: dict[str, Any], clock: Clock) -> tuple[str, bool]:
        """Solve. Returns the solver's status, and whether the variables now hold its answer."""
        options = settings | self.time_settings(clock.remaining) | self.options
        try:
            with quietly():
                problem.solve(solver=self.name.upper(), ignore_dpp=True, **options)
        except (cp.SolverError, TypeError, ValueError, OverflowError) as error:
            self._blame_options(error)
            return f"error: {str(error).splitlines()[0][:80]}", False
        return str(problem.status), all(v.value is not None for v in problem.variables())

    def _blame_options(self, error: Exception) -> None:
        """Raise if the user's options fail on any problem."""
        if self.options:
            x = cp.Variable()
            try:
                with quietly():
                    cp.Problem(cp.Minimize(x), [x >= 0]).solve(self.name.upper(), **self.options)
            except (cp.SolverError, TypeError, ValueError, OverflowError):
                raise InputError(f"solver: {self!r} does not accept these options.") from error

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._options)})"


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without the solvers' warnings and chatter: the checker has the last word."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


class OSQP(Backend):
    """A first-order solver of quadratic programmes."""

    name = "osqp"
    scope = (
        "takes only quadratic programmes, and this problem has an exponential or other cone. "
        'Use "ecos" or "clarabel"'
    )

    def takes(self, problem: Any) -> bool:
        return bool(problem.is_qp())

    def ladder(self, tol: float) -> Iterator[dict[str, Any]]:
        # marginkit polishes for itself, so a rough answer is usually enough.
        shared = {"polishing": False, "eps_prim_inf": 1e-12, "eps_dual_inf": 1e-12}
        for eps, adaptive in ((1e-4, True), (1e-6, True), (1e-8, False)):
            tolerances = {"eps_abs": eps, "eps_rel": eps, "adaptive_rho": adaptive}
            yield shared | tolerances | {"max_iter": 10_000, "warm_start": adaptive}


class ECOS(Backend):
    """An interior-point solver of cone programmes. It is GPL, so it is the extra [ecos]."""

    name = "ecos"
    takes_gram = False
    iteration_option = "max_iters"
    scope = 'takes no semidefinite or power cone, and this problem has one. Use "clarabel"'

    def takes(self, problem: Any) -> bool:
        beyond = cp.PSD | cp.PowCone3D | cp.PowConeND
        return not any(isinstance(constraint, beyond) for constraint in problem.constraints)

    def ladder(self, tol: float) -> Iterator[dict[str, Any]]:
        for eps in (1e-8, 1e-12):
            yield {"abstol": eps, "reltol": eps, "feastol": eps, "max_iters": 300}

    def time_settings(self, seconds: float) -> dict[str, Any]:
        return {}  # it has no such option


class Clarabel(Backend):
    """An interior-point solver of cone programmes with a quadratic objective."""

    name = "clarabel"

    def ladder(self, tol: float) -> Iterator[dict[str, Any]]:
        shared = {"warm_start": False, "accept_unknown": True}
        yield shared
        tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-12)
        tight |= dict.fromkeys(("tol_infeas_abs", "tol_infeas_rel"), 1e-16)
        yield shared | tight
        yield shared | tight | {"static_regularization_constant": 1e-13, "max_step_fraction": 0.9}


def in_order(problem: Any) -> list[Backend]:
    """The installed back ends that `solver="auto"` tries on a problem."""
    is_linear = problem.objective.expr.is_pwl()  # OSQP is slow without curvature
    backends = (ECOS(), Clarabel(), OSQP()) if is_linear else (OSQP(), ECOS(), Clarabel())
    return [backend for backend in backends if backend.is_installed and backend.takes(problem)]
