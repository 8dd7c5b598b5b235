"""Functions and kernels: Φw + b is f(xᵢ), a row of Φ is φ(xᵢ), and two rows meet in k(xᵢ, xⱼ).

So nothing that is printed depends on how the kernel matrix was factored.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from formulations.kernels.standard import Linear
from formulations.program.derivation.adjoints import index_of, picked
from formulations.program.function import Function, KernelMatrix, function_of, kernel_matrix_of
from formulations.program.printing.display import Math
from formulations.program.printing.entries import (
    Entries,
    Index,
    colon,
    colons,
    element,
    leaf,
    looked_up,
    require_indices,
)
from formulations.program.printing.formula import Factor, Formula, Place, call, subscripted, total
from formulations.program.printing.symbols import Symbols


def kind(node: Any) -> str:
    return type(node).__name__


def reserve_letters(
    symbols: Symbols, matrices: Iterable[KernelMatrix], functions: Iterable[Function]
) -> None:
    """Keep f, x and k from being given to anything else."""
    for function in sorted(functions, key=lambda function: function.w.id):
        _points(symbols, function.kernel_matrix)
        symbols.claim(("function", function.w.id), [function.name])
    for K in matrices:
        symbols.claim(("kernel", id(K)), ["k"])
        _points(symbols, K)


def feature_matrix(entries: Entries, node: Any, index: Index) -> Formula:
    """An entry of Φ, or a row of it."""
    K, (row, feature) = kernel_matrix_of(node), index
    assert K is not None
    require_indices(row)
    is_row = feature.math.text == ":"
    if isinstance(K.kernel, Linear):
        shown = (row,) if is_row else index
        math = subscripted(_points(entries.symbols, K), shown)
    else:
        phi = subscripted(_feature_map(entries.symbols, K), () if is_row else (feature,))
        math = call(phi, _point(entries, K, row)).math
    return Formula.of(Factor(math, row.indices | feature.indices, Place.VECTOR))


def weights(entries: Entries, node: Any, index: Index) -> Formula:
    """A function's w. With several outputs, wₖ is the vector of output k."""
    if node.ndim == 1 or index[0].math.text != ":" or colons(index[1]):
        return leaf(entries, node, index)
    math = subscripted(entries.symbols.leaf(node)[0], index[1:])
    return Formula.of(Factor(math, index[0].indices | index[1].indices, Place.VARIABLE))


def function_in(node: Any) -> Function | None:
    """The function whose Φw this is."""
    function = function_of(node.args[1]) if kind(node) == "MulExpression" else None
    return (
        function if function and kernel_matrix_of(node.args[0]) is function.kernel_matrix else None
    )


def intercept_among(function: Function, parts: Sequence[Any]) -> int | None:
    """Which of the parts of a sum is the function's b, on each row."""
    own = function.values.args[-1] if function.intercept else None
    return next((k for k, part in enumerate(parts) if _same(part, own)), None)


def _same(a: Any, b: Any) -> bool:
    if a is b or not (a.args and kind(a) == kind(b) and a.shape == b.shape):
        return a is b
    return len(a.args) == len(b.args) and all(map(_same, a.args, b.args))


def value(entries: Entries, function: Function, index: Index) -> Formula:
    """f(xᵢ), or fₖ(xᵢ)."""
    require_indices(*index)
    symbols, K = entries.symbols, function.kernel_matrix
    name = symbols.claim(("function", function.w.id), [function.name])
    symbols.functions[name] = function
    math = call(subscripted(name, index[1:]), _point(entries, K, index[0])).math
    return Formula.of(Factor(math, frozenset().union(*(position.indices for position in index))))


def definition(entries: Entries, name: Math, function: Function) -> Math:
    """f(x) = w·φ(x) + b."""
    symbols, K = entries.symbols, function.kernel_matrix
    with entries.running(function.w.shape[1:]) as output:
        x = _points(symbols, K)
        phi = x if isinstance(K.kernel, Linear) else Math.of("{}({})", _feature_map(symbols, K), x)
        w = entries.at(function.w, (colon(0), *output)).math
        line = Math.of("{}({}) = {}·{}", subscripted(name, output), x, w, phi)
        b = entries.at(function.b, output).math
    return Math.of("{} + {}", line, b) if function.intercept else line


def inner_product(entries: Entries, Phi: Any, right: Any, index: Index) -> Formula | None:
    """An entry of Φ @ right, with no sum over the features. None for any other product."""
    if (K := kernel_matrix_of(Phi)) is None:
        return None
    require_indices(*index)
    row, *output = index
    if (function := function_of(right)) and function.kernel_matrix is K and not function.intercept:
        return value(entries, function, index)
    if (found := combination(right)) and found[0] is K:
        return _weighted(entries, found[1], output, lambda j: _kernel(entries, K, row, j))
    if (vector := entries.without_indices(right, (None, *output))) is None:
        return None
    phi = entries.at(Phi, (row, colon(0)))
    indices = (vector.indices | phi.indices) - colons(phi)
    dot = Math.of("{}·{}", vector.closed(), phi.math)
    return Formula.of(Factor(dot, indices, is_closed=False))


def combined(entries: Entries, K: KernelMatrix, beta: Any, index: Index) -> Formula:
    """Σᵢ βᵢ φ(xᵢ)."""
    feature, *output = index
    require_indices(*output)
    return _weighted(entries, beta, output, lambda i: entries.at(K.Phi, (i, feature)))


def _weighted(
    entries: Entries, beta: Any, output: Sequence[Formula], of_row: Callable[[Formula], Formula]
) -> Formula:
    def part(values: Any, rows: Any) -> Formula:
        return entries.sum(
            values.shape[:1],
            lambda i: entries.at(values, (i, *output)) * of_row(_row(entries, rows, i)),
        )

    return total(part(*group) for group in by_rows(beta))


def double_sum(entries: Entries, K: KernelMatrix, beta: Any, output: Index) -> Formula:
    """βᵀKβ."""

    def part(a: Any, rows_a: Any, b: Any, rows_b: Any) -> Formula:
        def term(i: Formula, j: Formula) -> Formula:
            k = _kernel(entries, K, _row(entries, rows_a, i), _row(entries, rows_b, j))
            return entries.at(a, (i, *output)) * entries.at(b, (j, *output)) * k

        return entries.sum([a.shape[0], b.shape[0]], term)

    pairs = itertools.combinations_with_replacement(by_rows(beta), 2)
    return total(part(*a, *b) * (1 if a is b else 2) for a, b in pairs)


def by_rows(beta: Any) -> list[tuple[Any, Any]]:
    """β as a sum of parts, each with the rows that it is for, or None if it is for all.

    A derived dual places the multipliers of some rows among all of them as Sᵀv.
    """
    if beta.ndim == 1 and (selection := index_of(_transposed_factor(beta))) is not None:
        return [(beta.args[1], picked(selection))]
    if (part := scaled_part(beta)) is not None and part.shape == beta.shape:
        return [(_scaled_like(beta, values), rows) for values, rows in by_rows(part)]
    if kind(beta) != "AddExpression" or any(part.shape != beta.shape for part in beta.args):
        return [(beta, None)]
    groups: dict[bytes | None, tuple[Any, Any]] = {}
    for values, rows in itertools.chain.from_iterable(map(by_rows, beta.args)):
        key = None if rows is None else rows.tobytes()
        groups[key] = groups[key][0] + values if key in groups else values, rows
    return list(groups.values())


def _transposed_factor(node: Any) -> Any:
    """A, if the node is Aᵀ times something. Otherwise None."""
    if kind(node) != "MulExpression" or kind(node.args[0]) != "transpose":
        return None
    return node.args[0].args[0] if node.args[0].axes in (None, [1, 0], (1, 0)) else None


def _row(entries: Entries, rows: Any, i: Formula) -> Formula:
    return i if rows is None else looked_up(entries, rows, (i,))


def combination(node: Any) -> tuple[KernelMatrix, Any] | None:
    """K and β, if the node is Φᵀβ, or a sum of multiples of such."""
    if K := kernel_matrix_of(_transposed_factor(node)):
        return K, node.args[1]
    if (part := scaled_part(node)) is not None and (found := combination(part)):
        return found[0], _scaled_like(node, found[1])
    if kind(node) == "AddExpression":
        parts = [found for found in map(combination, node.args) if found]
        if len(parts) == len(node.args) and all(K is parts[0][0] for K, _ in parts):
            return parts[0][0], sum((beta for _, beta in parts[1:]), parts[0][1])
    return None


def scaled_part(node: Any) -> Any:
    """a, if the node is −a, or a times or over one number. Otherwise None."""
    if kind(node) == "NegExpression":
        return node.args[0]
    if kind(node) in ("multiply", "DivExpression") and _scalar(node.args[1]) is not None:
        return node.args[0]
    return node.args[1] if kind(node) == "multiply" and _scalar(node.args[0]) is not None else None


def _scaled_like(node: Any, other: Any) -> Any:
    part = scaled_part(node)
    scalar = next((_scalar(arg) for arg in node.args if arg is not part), -1)
    return other / scalar if kind(node) == "DivExpression" else scalar * other


def _scalar(node: Any) -> Any:
    node = node.args[0] if kind(node) == "Promote" else node
    return node if node.shape == () else None


def is_in_feature_space(node: Any) -> bool:
    """Whether the node's first axis runs over features."""
    if function_of(node) or combination(node):
        return True
    if (part := scaled_part(node)) is not None:
        return is_in_feature_space(part)
    return kind(node) == "AddExpression" and any(map(is_in_feature_space, node.args))


def _kernel(entries: Entries, K: KernelMatrix, i: Formula, j: Formula) -> Formula:
    key = "kernel", id(K)
    name = entries.symbols.claim(key, ["k"])
    entries.symbols.explain(key, name, f"is the kernel {K.kernel!r}")
    return call(name, _point(entries, K, i), _point(entries, K, j), place=Place.VECTOR)


def _feature_map(symbols: Symbols, K: KernelMatrix) -> Math:
    key = "feature map", id(K)
    name = symbols.claim(key, ["phi", "psi", "chi"])
    symbols.explain(key, name, f"is the feature map of {K.kernel!r}")
    return name


def _points(symbols: Symbols, K: KernelMatrix) -> Math:
    """One letter for equal rows. They are compared only where a problem has several X."""
    X = K.data.X
    for other, letter in symbols.points:
        if other is X or symbols.contents(other) == symbols.contents(X):
            return letter
    symbols.points.append((X, symbols.claim(("points", id(X)), "xz")))
    return symbols.points[-1][1]


def _point(entries: Entries, K: KernelMatrix, row: Formula) -> Formula:
    return element(_points(entries.symbols, K), (row,))
