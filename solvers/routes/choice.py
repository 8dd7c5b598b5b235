"""Which route a subject takes."""

from __future__ import annotations

from typing import Any

from solvers.routes.base import Route, model_of
from solvers.routes.margin import MarginRoute


def route_of(subject: Any) -> Route:
    model_of(subject)
    return MarginRoute()
