"""Constraints, and the attributes of variables, as relations between formulas."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from formulations.program.function import kernel_matrix_of
from formulations.program.printing import kernels, nonlinear
from formulations.program.printing.display import Math
from formulations.program.printing.entries import Entries, Index
from formulations.program.printing.formula import COMMA, Factor, Formula
from formulations.types import cp

_WITH_ZERO = {"NonNeg": "{} ≥ 0", "NonPos": "{} ≤ 0", "Zero": "{} = 0"}
_OF_ENTRIES = {
    "nonneg": "{} ≥ 0", "nonpos": "{} ≤ 0", "pos": "{} > 0", "neg": "{} < 0",
    "boolean": "{} ∈ {0, 1}", "integer": "{} ∈ ℤ",
}  # fmt: skip
_OF_THE_WHOLE = {
    "PSD": "{} ⪰ 0", "NSD": "{} ⪯ 0", "symmetric": "{}“ is symmetric”", "diag": "{}“ is diagonal”",
    "hermitian": "{}“ is Hermitian”", "complex": "{}“ is complex”", "imag": "{}“ is imaginary”",
    "sparsity": "{}“ is 0 outside a given pattern”",
}  # fmt: skip


def sides(entries: Entries, *nodes: Any) -> list[Math]:
    """The typical entry of each, under one index. Vectors of feature space stay whole."""
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    if all(node.shape in ((), shape) for node in nodes) and any(
        map(kernels.is_in_feature_space, nodes)
    ):
        with entries.running(shape[1:]) as output:
            vectors = [
                entries.without_indices(node, (None, *output)) if node.ndim else entries.at(node)
                for node in nodes
            ]
        if all(vector is not None for vector in vectors):
            return [vector.math for vector in vectors if vector is not None]
    with entries.running(shape) as index:
        return [entries.at(node, index).math for node in nodes]


def relation(entries: Entries, constraint: Any) -> Math:
    kind, arguments = kernels.kind(constraint), constraint.args
    if kind == "Equality":
        unknown_first = sorted(arguments, key=lambda side: side.is_constant())
        return Math.of("{} = {}", *sides(entries, *unknown_first))
    if kind == "Inequality":
        # CVXPY keeps a ≥ b as b ≤ a. The side that says more about the unknowns goes first.
        low, high = sides(entries, *arguments)
        is_turned = _interest(arguments[1], high) > _interest(arguments[0], low)
        return Math.of("{} ≥ {}", high, low) if is_turned else Math.of("{} ≤ {}", low, high)
    if kind in _WITH_ZERO:
        return Math.of(_WITH_ZERO[kind], *sides(entries, *arguments))
    if kind == "PSD":
        return Math.of("{} ⪰ 0", entries.whole(arguments[0]).math)
    if kind == "SOC" and arguments[1].ndim in (1, 2):
        t, X = arguments
        with entries.running(t.shape) as index:
            partial = [None, *index][: X.ndim][:: -1 if constraint.axis else 1]
            length = nonlinear.length(entries, X, partial)
            return Math.of("{} ≤ {}", length.math, entries.at(t, index).math)
    if kind == "ExpCone":
        meaning = "ExpCone“ is the closure of the ”(x, y, z)“ with ”y > 0“ and ”y exp(x / y) ≤ z"
        entries.symbols.meanings[kind] = Math.of(meaning)
        return Math.of("({}) ∈ ExpCone", COMMA.join(sides(entries, *arguments)))
    members = COMMA.join(entries.whole(argument).math for argument in arguments)
    cone = Math.words(kind)
    if settings := nonlinear.settings(entries, constraint):
        cone = Math.of("{}({})", cone, COMMA.join(setting.math for setting in settings))
    return Math.of("({}) ∈ {}", members, cone)


def _interest(node: Any, math: Math) -> tuple[bool, bool, bool, int]:
    has_rows = any(map(kernel_matrix_of, (*node.constants(), *node.parameters())))
    return has_rows, bool(node.variables()), not node.is_affine(), len(math.text)


def between(entries: Entries, low: Any, middle: Any, high: Any) -> Math:
    return Math.of("{} ≤ {} ≤ {}", *sides(entries, low, middle, high))


def attributes(entries: Entries, variable: Any) -> Iterator[Math]:
    """What `nonneg=True`, `bounds=` and the like ask of a variable."""
    for name, value in variable.attributes.items():
        if value is None or value is False:
            continue
        if name in _OF_ENTRIES:
            some = "" if value is True else "“ for some entries”"
            yield Math.of(_OF_ENTRIES[name] + some, *sides(entries, variable))
        elif name in _OF_THE_WHOLE:
            yield Math.of(_OF_THE_WHOLE[name], entries.whole(variable).math)
        elif name == "bounds":
            ends = zip(value, (-np.inf, np.inf), strict=True)
            low, high = (cp.Expression.cast_to_const(far if b is None else b) for b, far in ends)
            yield between(entries, low, variable, high)


def indicator(entries: Entries, node: Any, index: Index) -> Formula:
    """0 where its constraints hold, and ∞ elsewhere."""
    held = COMMA.join(relation(entries, constraint) for constraint in node.args)
    return Formula.of(Factor(Math.of("indicator({})", held)))
