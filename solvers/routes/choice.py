"""Which route a subject takes."""

from __future__ import annotations

from typing import Any

from formulations.errors import InputError
from solvers.cluster.route import ClusterRoute
from solvers.discriminant.route import DiscriminantRoute
from solvers.family.route import MarginRoute
from solvers.programs.route import ProgramRoute
from solvers.routes.base import Route, model_of
from solvers.zero_one.route import ZeroOneRoute

ROUTES: tuple[type[Route], ...] = (
    ClusterRoute,
    DiscriminantRoute,
    ZeroOneRoute,
    ProgramRoute,
    MarginRoute,
)


def route_of(subject: Any) -> Route:
    model = model_of(subject)
    if model is None:
        return ProgramRoute()
    for route in ROUTES:
        if route.takes(subject, model):
            return route()
    raise InputError(f"{type(model).__name__} is not one of marginkit's models.")
