"""A dual's ‖Lᵀβ‖² as βᵀKβ, which halves a back end's work when L is nearly square."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from formulations.program.function import factor_product
from formulations.program.rewriting import Rewriter
from formulations.types import cp

WIDE = 0.25  # L's columns, as a share of its rows


def with_gram(problem: Any) -> Any:
    """The same problem, over the same variables and constraints."""
    swaps = list(_quadratic_forms(problem.objective.expr))
    return cp.Problem(Rewriter(swaps)(problem.objective), problem.constraints) if swaps else problem


def _quadratic_forms(node: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, cp.quad_over_lin) and node.args[0].ndim == 1 and node.args[1].is_constant():
        K, transposed = factor_product(node.args[0])
        if K and transposed and K.factor and (L := K.matrix).shape[1] > WIDE * K.n:
            yield node, cp.quad_form(node.args[0].args[1], L @ L.T, assume_PSD=True) / node.args[1]
    for argument in node.args:
        yield from _quadratic_forms(argument)
