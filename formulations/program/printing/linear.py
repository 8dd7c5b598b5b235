"""The notation of the affine atoms. Most of them only pass the index on, rearranged."""

from __future__ import annotations

from typing import Any

import numpy as np

from formulations.program.printing import kernels
from formulations.program.printing.display import Math
from formulations.program.printing.entries import (
    Entries,
    Index,
    NeedsIndicesError,
    colon,
    colons,
    element,
    is_whole,
    looked_up,
    require_indices,
)
from formulations.program.printing.formula import COMMA, SPACE, ZERO, Factor, Formula, call, total
from formulations.program.printing.nonlinear import function_call
from formulations.program.printing.placement import placement


def unchanged(entries: Entries, node: Any, index: Index) -> Formula:
    """Broadcasting, and the atoms that only assert something of their argument."""
    (argument,) = node.args
    if kernels.kind(node) in ("real", "conj") and argument.is_complex():
        return function_call(entries, node, index)
    return _broadcast(entries, argument, node, index)


def _broadcast(entries: Entries, part: Any, node: Any, index: Index) -> Formula:
    if part.shape not in ((), node.shape):
        require_indices(*index)
    return entries.at(part, index)


def addition(entries: Entries, node: Any, index: Index) -> Formula:
    parts, formulas = list(node.args), []
    while parts:
        part = parts.pop(0)
        is_negated, term = _signed(part)
        function = kernels.function_in(term) if part.shape == node.shape else None
        alike = []
        if function:
            alike = [other if sign == is_negated else part for sign, other in map(_signed, parts)]
        if function and (found := kernels.intercept_among(function, alike)) is not None:
            del parts[found]
            value = kernels.value(entries, function, index)
            formulas.append(-value if is_negated else value)
        else:
            formulas.append(_broadcast(entries, part, node, index))
    if any(colons(formula) not in (colons(), colons(*index)) for formula in formulas):
        raise NeedsIndicesError
    return total(formulas)


def _signed(part: Any) -> tuple[bool, Any]:
    """Whether it has a minus sign, which a scalar keeps inside its broadcast; and the rest."""
    if kernels.kind(part) == "Promote" and kernels.kind(part.args[0]) == "NegExpression":
        return True, part.copy(part.args[0].args)
    return (True, part.args[0]) if kernels.kind(part) == "NegExpression" else (False, part)


def negation(entries: Entries, node: Any, index: Index) -> Formula:
    return -entries.at(node.args[0], index)


def product(entries: Entries, node: Any, index: Index) -> Formula:
    return _times(*(_broadcast(entries, part, node, index) for part in node.args))


def _times(left: Formula, right: Formula) -> Formula:
    if colons(left) and colons(right):  # side by side, they would read as a matrix product
        raise NeedsIndicesError
    return left * right


def quotient(entries: Entries, node: Any, index: Index) -> Formula:
    above, below = (_broadcast(entries, part, node, index) for part in node.args)
    require_indices(below)
    return above / below


def matrix_product(entries: Entries, node: Any, index: Index) -> Formula:
    left, right = node.args
    if not (left.ndim and right.ndim):
        return product(entries, node, index)
    if max(left.ndim, right.ndim) > 2:
        return function_call(entries, node, index)
    if (formula := kernels.inner_product(entries, left, right, index)) is not None:
        return formula
    row, column = index[: left.ndim - 1], index[left.ndim - 1 :]
    if found := kernels.combination(node):
        return kernels.combined(entries, *found, index)
    if (formula := placement(entries, node, index)) is not None:
        return formula
    if index and is_whole(index) and left.ndim == 2:
        A, B = entries.without_indices(left), entries.without_indices(right)
        if A is not None and B is not None:
            math = SPACE.join([A.closed(), B.closed()])
            return Formula.of(Factor(math, colons(*index), is_closed=False))
    return entries.sum(
        right.shape[:1],
        lambda k: _times(entries.at(left, (*row, k)), entries.at(right, (k, *column))),
    )


def transposition(entries: Entries, node: Any, index: Index) -> Formula:
    axes = range(node.ndim)[::-1] if node.axes is None else [a % node.ndim for a in node.axes]
    return entries.at(node.args[0], tuple(index[list(axes).index(k)] for k in range(node.ndim)))


def trace(entries: Entries, node: Any, index: Index) -> Formula:
    (matrix,) = node.args
    if matrix.ndim != 2:
        return function_call(entries, node, index)
    return entries.sum(matrix.shape[:1], lambda i: entries.at(matrix, (i, i)))


def diagonal(entries: Entries, node: Any, index: Index) -> Formula:
    """The diagonal of a matrix, or the matrix that has a given one."""
    (argument,) = node.args
    if node.k:
        return function_call(entries, node, index)
    if node.ndim == 1 and not colons(*index):
        return entries.at(argument, index * 2)
    return element(call("diag", entries.whole(argument)).math, index)


def reshaping(entries: Entries, node: Any, index: Index) -> Formula:
    """Axes of length 1 come and go unseen."""
    (argument,) = node.args
    if (formula := placement(entries, node, index)) is not None:
        return formula
    if argument.shape == node.shape:
        return entries.at(argument, index)
    if [size for size in argument.shape if size != 1] != [size for size in node.shape if size != 1]:
        return function_call(entries, node, index)
    require_indices(*(p for p, size in zip(index, node.shape, strict=True) if size == 1))
    kept = (p for p, size in zip(index, node.shape, strict=True) if size != 1)
    return entries.at(argument, tuple(ZERO if n == 1 else next(kept) for n in argument.shape))


def indexing(entries: Entries, node: Any, index: Index) -> Formula:
    (argument,), key = node.args, node.get_data()[-1]
    key = key if isinstance(key, tuple) else (key,)
    if not all(type(part) in (slice, int) or isinstance(part, np.integer) for part in key):
        require_indices(*index)
        grids = np.indices(argument.shape, sparse=True)
        chosen = [np.broadcast_to(grid, argument.shape)[key] for grid in grids]
        return entries.at(argument, tuple(looked_up(entries, a, index) for a in chosen))
    key += (slice(None),) * (argument.ndim - len(key))
    rest, inner = iter(index), []
    for part, size in zip(key, argument.shape, strict=True):
        picked = range(size)[part]
        is_slice = isinstance(picked, range)
        inner.append(_sliced(next(rest), picked, size) if is_slice else Formula.of(picked))
    return entries.at(argument, tuple(inner))


def _sliced(position: Formula, picked: range, size: int) -> Formula:
    if picked == range(size):
        return position
    if not colons(position):
        return position * picked.step + picked.start
    if position.math.text != ":" or picked.step != 1:
        raise NeedsIndicesError
    return colon(int(min(colons(position))[1:]), f"{picked.start}:{picked.stop}")


def stacking(entries: Entries, node: Any, index: Index) -> Formula:
    """[a, b]ᵢ is entry i of a followed by b."""
    axis = {"Vstack": 0, "Hstack": min(node.ndim - 1, 1)}.get(kernels.kind(node))
    axis = node.axis if axis is None else axis
    if axis is None:
        return function_call(entries, node, index)
    axis %= node.ndim
    require_indices(*index[:axis], *index[axis + 1 :])
    parts = []
    for part in node.args:
        is_single = part.ndim < node.ndim or part.shape[axis] == 1
        if is_single:
            parts.append(entries.at(part, (*index[:axis], ZERO, *index[axis + 1 :])))
        else:
            parts.append(entries.whole(part, (*index[:axis], None, *index[axis + 1 :])))
    entry = element(Math.of("[{}]", COMMA.join(part.math for part in parts)), (index[axis],))
    indices = entry.indices.union(*(part.indices - colons(part) for part in parts))
    return Formula.of(Factor(entry.math, indices))
