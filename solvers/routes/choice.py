"""Which route a subject takes."""

from __future__ import annotations

from typing import Any

from formulations.errors import InputError
from solvers.routes.base import Route, model_of
from solvers.routes.discriminant import DiscriminantRoute
from solvers.routes.margin import MarginRoute
from solvers.routes.program import ProgramRoute
from solvers.routes.spread import SpreadRoute
from solvers.routes.zero_one import ZeroOneRoute

ROUTES: tuple[type[Route], ...] = (
    SpreadRoute,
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
