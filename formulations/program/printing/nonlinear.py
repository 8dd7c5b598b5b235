"""The notation of the atoms that act entry by entry, or along an axis, and of all others."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from formulations.program.printing import kernels
from formulations.program.printing.display import Math
from formulations.program.printing.entries import (
    Entries,
    Index,
    Notation,
    Partial,
    colons,
    element,
    filled,
    open_sizes,
    require_indices,
    sealed,
)
from formulations.program.printing.formula import (
    ONE,
    Factor,
    Formula,
    call,
    enclosed,
    subscripted,
)
from formulations.types import cp


def log(x: Formula) -> Formula:
    return call("log", x)


def exp(x: Formula) -> Formula:
    return call("exp", x)


def absolute(x: Formula) -> Formula:
    return enclosed("|{}|", x)


def elementwise(formula: Callable[..., Formula]) -> Notation:
    def notation(entries: Entries, node: Any, index: Index) -> Formula:
        require_indices(*index)
        return formula(*(entries.at(argument, index) for argument in node.args))

    return notation


def extreme(name: str) -> Notation:
    """max(0, x), with the numbers first."""
    return elementwise(lambda *parts: call(name, *sorted(parts, key=lambda x: x.number is None)))


def power(entries: Entries, node: Any, index: Index) -> Formula:
    require_indices(*index)
    return entries.at(node.args[0], index) ** entries.at(node.p)


def huber(entries: Entries, node: Any, index: Index) -> Formula:
    require_indices(*index)
    meaning = "huber(z, M) = z²“ if ”|z| ≤ M“, and otherwise ”2 M |z| − M²"
    entries.symbols.meanings["huber"] = Math.of(meaning)
    return call("huber", entries.at(node.args[0], index), entries.at(node.M, index))


def reduced(node: Any, index: Index) -> tuple[Any, Partial]:
    """The argument of an atom that runs along axes, and its index with None for those."""
    require_indices(*index)
    argument = node.args[0]
    if node.axis is None:
        while kernels.kind(argument) == "reshape":  # the order of the entries does not matter
            argument = argument.args[0]
        return argument, [None] * argument.ndim
    axes = np.atleast_1d(node.axis) % max(argument.ndim, 1)
    rest = (p for k, p in enumerate(index) if not (node.keepdims and k in axes))
    return argument, [None if k in axes else next(rest) for k in range(argument.ndim)]


def _sum_of(
    entries: Entries, node: Any, partial: Partial, term: Callable[[Formula], Formula]
) -> Formula:
    sizes = open_sizes(node, partial)
    return entries.sum(sizes, lambda *index: term(entries.at(node, filled(partial, index))))


def _over(
    entries: Entries, name: str, node: Any, partial: Partial, term: Callable[[Formula], Formula]
) -> Formula:
    """Such as maxⱼ(Aᵢⱼ)."""
    with entries.running(open_sizes(node, partial)) as index:
        entry = term(entries.at(node, filled(partial, index)))
    running = [position for position in index if position.indices]
    if not running:
        return entry
    indices = entry.indices.difference(*(position.indices for position in running))
    return Formula.of(Factor(call(subscripted(Math.of(name), running), entry).math, indices))


def summation(entries: Entries, node: Any, index: Index) -> Formula:
    return _sum_of(entries, *reduced(node, index), lambda x: x)


def log_sum_exp(entries: Entries, node: Any, index: Index) -> Formula:
    return log(_sum_of(entries, *reduced(node, index), exp))


def along_axes(name: str) -> Notation:
    return lambda entries, node, index: _over(entries, name, *reduced(node, index), lambda x: x)


def bars(array: Formula, mark: Math | None = None) -> Formula:
    """‖array‖, with a subscript that says which norm."""
    math = Math.of("‖{}‖", (-array if array.as_term().coefficient < 0 else array).math)
    if mark:
        text = {"1": "₁", "2": "₂"}.get(mark.text, f"_{mark.text}")
        math = Math(math.text + text, f"{math.latex}_{{{mark.latex}}}")
    return Formula.of(Factor(math, array.indices - colons(array)))


def _euclidean(entries: Entries, node: Any, partial: Partial) -> Formula | None:
    axes = partial.count(None)
    array = entries.without_indices(node, partial) if axes in (1, 2) else None
    return None if array is None else bars(array, Math.of("F") if axes == 2 else None)


def length(entries: Entries, node: Any, partial: Partial) -> Formula:
    """The Euclidean norm."""
    short = _euclidean(entries, node, partial)
    return _squared_length(entries, node, partial) ** 0.5 if short is None else short


def _squared_length(entries: Entries, node: Any, partial: Partial) -> Formula:
    if kernels.is_in_feature_space(node) and partial[0] is None:
        if None in partial[1:]:  # one vector for each output
            return entries.sum(
                node.shape[1:], lambda *output: _squared_length(entries, node, (None, *output))
            )
        found = kernels.combination(node)
        if found and len(kernels.by_rows(found[1])) <= 2:  # more would give too many cross terms
            return kernels.double_sum(entries, *found, filled(partial[1:], ()))
    short = _euclidean(entries, node, partial)
    return _sum_of(entries, node, partial, lambda x: x**2) if short is None else short**2


def quad_over_lin(entries: Entries, node: Any, index: Index) -> Formula:
    divisor = node.args[1]
    below = entries.at(divisor, (Formula(),) * divisor.ndim)
    return _squared_length(entries, *reduced(node, index)) / below


def norm(order: float | None = None) -> Notation:
    """‖x‖ₚ, or its definition where x is no plain vector. Without an order, the atom has one."""

    def notation(entries: Entries, node: Any, index: Index) -> Formula:
        argument, partial = reduced(node, index)
        p = Formula.of(float(order or node.p))
        if p.number == 2:
            return length(entries, argument, partial)
        vector = entries.without_indices(argument, partial) if partial.count(None) == 1 else None
        if vector is not None:
            return bars(vector, p.math if p.number == np.inf else p.closed())
        if p.number == np.inf:
            return _over(entries, "max", argument, partial, absolute)
        return _sum_of(entries, argument, partial, lambda x: absolute(x) ** p) ** (ONE / p)

    return notation


def matrix_norm(mark: str) -> Notation:
    return lambda entries, node, index: bars(entries.whole(node.args[0]), Math.of(mark))


def quad_form(entries: Entries, node: Any, index: Index) -> Formula:
    x, P = node.args
    if x.ndim != 1 or P.ndim != 2 or x.is_complex():
        return function_call(entries, node, index)
    return entries.sum(
        P.shape, lambda i, j: entries.at(P, (i, j)) * entries.at(x, (i,)) * entries.at(x, (j,))
    )


def function_call(entries: Entries, node: Any, index: Index) -> Formula:
    """Any atom at all, as it is called: sum_largest(x, k=2)."""
    name = kernels.kind(node).removesuffix("Approx")
    arguments = [_argument(entries, argument) for argument in node.args]
    math = call(Math.words(name), *arguments, *settings(entries, node)).math
    return element(math, index)


def settings(entries: Entries, node: Any) -> list[Formula]:
    """What an atom or a cone was given beside its arguments, where that is not the default."""
    listed = list(inspect.signature(type(node).__init__).parameters.values())[1 + len(node.args) :]
    shown = []
    for parameter, value in zip(listed, node.get_data() or (), strict=False):
        is_plain = isinstance(value, numbers.Number | str | tuple)
        is_default = value is None or (is_plain and value == parameter.default)
        if not is_default and parameter.name != "constr_id":
            math = Math.of("{}={}", Math.words(parameter.name), _argument(entries, value).math)
            shown.append(Formula.of(Factor(math)))
    return shown


def _argument(entries: Entries, value: Any) -> Formula:
    if isinstance(value, np.ndarray):
        value = cp.Constant(value)
    if isinstance(value, cp.Expression):
        return sealed(entries.whole(value))
    if isinstance(value, list | tuple) and len(value) <= 8:
        parts = [_argument(entries, part) for part in value]
        return sealed(call("", *parts))
    is_plain = isinstance(value, numbers.Number | str)
    return Formula.of(Factor(Math.words(str(value)) if is_plain else Math.of("…")))
