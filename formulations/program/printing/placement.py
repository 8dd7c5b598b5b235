"""The adjoint of an index, which a derived dual uses to place some entries among zeros."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from formulations.program.derivation.adjoints import picked, placed
from formulations.program.printing.display import Math
from formulations.program.printing.entries import Entries, Index, looked_up, require_indices
from formulations.program.printing.formula import Formula, enclosed


def placement(entries: Entries, node: Any, index: Index) -> Formula | None:
    """λ[i − 1] for a slice, and otherwise Σⱼ λⱼ [pⱼ = i]. None for any other node."""
    if (found := placed(node)) is None or node.shape != found[0].args[0].shape:
        return None
    require_indices(*index)
    atom, values = found
    sources = np.unravel_index(picked(atom).reshape(atom.shape, order="F"), node.shape, order="F")

    # An axis that a slice runs along only shifts its index. Any other needs a condition.
    grids, shifted, conditions = np.indices(atom.shape, sparse=True), {}, []
    ranges = []
    for source, position, size in zip(sources, index, node.shape, strict=True):
        start = int(np.ravel(source)[0])
        runs = (
            k for k, grid in enumerate(grids) if grid.size > 1 and np.all(source == grid + start)
        )
        if (axis := next(runs, None)) is None or axis in shifted:
            conditions += [(source, position)] if size > 1 else []
            continue
        shifted[axis] = position - start
        if atom.shape[axis] < size and values.args:  # it need not be 0 where its variables are
            ends = Formula.of(start), position, Formula.of(start + atom.shape[axis] - 1)
            ranges.append(_condition(entries, "[{} ≤ {} ≤ {}]", *ends))
        elif atom.shape[axis] < size:
            entries.symbols.meanings["outside"] = Math.words("an entry out of its range is 0")

    def term(*running: Formula) -> Formula:
        rest = iter(running)
        at = tuple(shifted[k] if k in shifted else next(rest) for k in range(atom.ndim))
        value = math.prod(ranges, start=entries.at(values, at))
        for source, position in conditions:
            value *= _condition(entries, "[{} = {}]", looked_up(entries, source, at), position)
        return value

    return entries.sum([size for k, size in enumerate(atom.shape) if k not in shifted], term)


def _condition(entries: Entries, template: str, *parts: Formula) -> Formula:
    meaning = "a condition in square brackets is 1 if it holds, and otherwise 0"
    entries.symbols.meanings["condition"] = Math.words(meaning)
    return enclosed(template, *parts)
