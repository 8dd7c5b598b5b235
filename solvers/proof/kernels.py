"""What a Program's kernels add to its proof.

CVXPY sees a factor L in place of K. So each function's values are computed again from the kernel
itself, and the part δ² of βᵀKβ that L misses counts against the gap. Here β stands beside the rows
of L: it is the multiplier of Lw in a primal, and the β of Lᵀβ in a dual. If the objective's
curvature along w is κ, then δ² can move the optimum by δ² / 2κ.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from formulations.errors import InputError
from formulations.kernels.base import FeatureMap
from formulations.kernels.span import orthonormal
from formulations.program.function import KernelMatrix, factor_product, kernel_matrix_of
from formulations.program.program import Program
from formulations.program.rewriting import Rewriter
from formulations.types import Array, cp
from solvers.linalg.embedding import features_of
from solvers.proof.caveats import qualified
from solvers.proof.certificate import Certificate
from solvers.proof.cones import ratio
from solvers.proof.duality import ASSUMED_RANK
from solvers.proof.evaluation import Evaluation, Measured

CANCELLED = 1e-11  # of β: what the rounding of a factor can leave in a sum that is 0
VISIBLE = 100  # ‖Lᵀβ‖² / δ², from which the answer's own ‖Lᵀβ‖ / ‖w‖ can stand for κ


class Product(NamedTuple):
    """Φw with a `stand_in` added to it, or Φᵀβ with one in its place and a `link` between them."""

    node: Any
    kernel_matrix: KernelMatrix
    stand_in: Any
    link: Any = None


class Reading(NamedTuple):
    """The mappings of arrays go by a function's name. The numbers are in the objective's units."""

    products: dict[int, Measured]  # each function's Φw, from the kernel itself
    multipliers: dict[str, Array]  # of its values: the β of the family
    coefficients: dict[str, Array]  # w, as its features hold it
    factor_error: float
    matrix_rounding: float
    assumes_rank: bool

    def notes(self, allowed: float) -> tuple[str, ...]:
        note = "The optimum depends on the last digits of the kernel matrix. Standardise X."
        hidden = self.factor_error > allowed or self.factor_error == math.inf
        return (note,) * hidden + (ASSUMED_RANK,) * self.assumes_rank


class KernelProducts:
    """`problem` is the Program's, written so that the multiplier of each product can be read."""

    def __init__(self, program: Program) -> None:
        self._functions, self._products = program.functions, []
        parts = [program.problem.objective, *program.constraints.values()]
        rewrite, links = Rewriter([]), []
        for node, K, transposed in _products(parts, set()):
            stand_in = cp.Variable(node.shape)
            if not transposed:
                self._products.append(Product(node, K, stand_in))
                rewrite.swap(node, rewrite(node) + stand_in)
            elif K.factor is not None:
                links.append(stand_in == rewrite(node))
                self._products.append(Product(node, K, stand_in, links[-1]))
                rewrite.swap(node, stand_in)
        objective, *constraints = map(rewrite, parts)
        self._ids = {new.id: old.id for new, old in zip(constraints, parts[1:], strict=True)}
        self.problem = cp.Problem(objective, constraints + links)
        self.probes = [product.stand_in for product in self._products if product.link is None]

    def by_original(self, multipliers: Mapping[int, Any]) -> dict[int, Any]:
        """Under the ids of the Program's own constraints."""
        return {self._ids[key]: value for key, value in multipliers.items() if key in self._ids}

    def slopes(self, probed: Mapping[int, Array], multipliers: Mapping[int, Any]) -> dict[int, Any]:
        """The Lagrangian's gradient along each product, by its stand-in's id."""
        links = (product for product in self._products if product.link is not None)
        linked = {
            p.stand_in.id: -np.reshape(multipliers[p.link.id], p.node.shape, "F") for p in links
        }
        return {**probed, **linked}

    def rests_on_a_factor(self, by_product: Mapping[int, Any]) -> bool:
        """Whether any of these β, by a stand-in's id, may cancel in a factor but not in K."""
        pairs = ((p.kernel_matrix, by_product.get(p.stand_in.id)) for p in self._products)
        return any(K.factor and beta is not None and not _cancels(K, beta) for K, beta in pairs)

    def arguments(self, values: Mapping[int, Measured]) -> dict[int, Any]:
        """The β of each Φᵀβ, by its stand-in's id."""
        evaluate = Evaluation(values)
        return {
            p.stand_in.id: evaluate(p.node.args[1]).value
            for p in self._products
            if p.link is not None
        }

    def qualified(self, certificate: Certificate) -> Certificate:
        """The certificate, with what must be said about each kernel."""
        for K in {id(p.kernel_matrix): p.kernel_matrix for p in self._products}.values():
            certificate = qualified(K, certificate)
        return certificate

    def read(
        self,
        known: Mapping[int, Measured],
        slopes: Mapping[int, Array],
        curvature: Mapping[int, Any],
    ) -> Reading:
        evaluate, pairs = Evaluation(known), {}
        for node, K, stand_in, link in self._products:
            other, slope = node.args[1], slopes[stand_in.id]
            if link is not None:  # here the roles of κ and 1 / κ are swapped
                compliance = float(np.max(curvature[stand_in.id])) or math.inf
                pairs[id(node)] = K, evaluate(other).value, slope, compliance
            else:
                least = float(np.min(curvature[other.id])) if isinstance(other, cp.Variable) else 0
                beta = (pairs[id(other)][1] if id(other) in pairs else 0) - slope
                pairs[id(other)] = K, beta, evaluate(other).value, 1 / least if least else math.inf
        with np.errstate(all="ignore"):
            factor_error, digits, assumed = sum(
                (_optimum_shifts(*pair) for pair in pairs.values()), np.zeros(3)
            )

        products: dict[int, Measured] = {}
        multipliers, coefficients = {}, {}
        for name, f in self._functions.items():
            K, w = f.kernel_matrix, known[id(f.w)].value
            beta = pairs[id(f.w)][1] if id(f.w) in pairs else np.zeros((K.n, *w.shape[1:]))
            multipliers[name] = beta
            c = coefficients[name] = by_column(_coefficients, K, w, beta) if K.factor else w
            if isinstance(K.kernel, FeatureMap) and K.kernel.feature_errors is None:
                continue  # Φ is the data itself
            parts = features_of(K).product, features_of(K).rounding
            values = Measured(*(np.apply_along_axis(part, 0, c) for part in parts))
            products |= {id(p.node): values for p in self._products if p.node.args[1] is f.w}
            if K.factor is None:
                continue
            # The penalty was charged on ‖w‖², and the function's own is cᵀKc.
            mismatch = abs(np.sum(c * values.value) - np.sum(w * w)) + np.sum(abs(c) * values.error)
            pull = ratio(np.linalg.norm(K.matrix.T @ beta), np.array(np.linalg.norm(w)))
            cost = float(mismatch * max(pull, np.max(curvature[f.w.id])) / 2)
            factor_error, digits = (
                (factor_error, digits + cost) if digits else (factor_error + cost, digits)
            )
        return Reading(
            products, multipliers, coefficients, float(factor_error), float(digits), bool(assumed)
        )


def _products(parts: list[Any], seen: set[int]) -> Iterator[tuple[Any, KernelMatrix, bool]]:
    """Each Φv or Φᵀv with an unknown v, inner ones first, and whether Φ is transposed."""
    for node in (node for node in parts if id(node) not in seen):
        seen.add(id(node))
        K, transposed = factor_product(node)
        yield from _products(node.args[1:] if K else node.args, seen)
        if K and not node.is_constant():
            yield node, K, transposed
        elif (K := kernel_matrix_of(node)) and K.factor is not None:
            raise InputError(
                "Under a kernel, Phi is only a factor of K, and can be used only as Phi @ w or "
                "Phi.T @ beta."
            )


def by_column(function: Any, K: KernelMatrix, w: Array, beta: Array) -> Array:
    """`function` of each output's w and β."""
    if w.ndim == 1:
        return np.asarray(function(K, w, beta))
    columns = zip(np.ascontiguousarray(w.T), np.ascontiguousarray(beta.T), strict=True)
    return np.stack([function(K, *column) for column in columns], axis=-1)


def along(K: KernelMatrix, w: Array, beta: Array) -> Array:
    """The multiple of β whose combination is nearest w. Under most penalties it gives w exactly."""
    combination = K.matrix.T @ beta
    squared, uncancelled = combination @ combination, beta**2 @ K.diagonal
    # With no penalty Φᵀβ is 0 to rounding, and says nothing.
    return np.asarray(beta * (w @ combination / squared if squared > 1e-24 * uncancelled else 0))


def _coefficients(K: KernelMatrix, w: Array, beta: Array) -> Array:
    """Of three ways to write w over the rows, the one that K itself bears out best.

    Solving with the factor is exact for L, but its small pivots can make the coefficients huge.
    """
    if not np.isfinite(w).all():
        return np.full(K.n, np.nan)
    near, values, length = along(K, w, beta), K.matrix @ w, np.linalg.norm(w)

    def miss(c: Array) -> float:
        found, error = features_of(K).product(c), features_of(K).rounding(c)
        in_values = (np.abs(found - values) + error).max() / (np.abs(values).max() or 1)
        return float(in_values + (abs(c @ found - length**2) + abs(c) @ error) / (length**2 or 1))

    # The multipliers are sparse, and so are preferred unless they are clearly worse.
    ways = [near, K.coefficients(w, near), K.coefficients(w)]
    return ways[int(np.argmin([miss(c) * bias for c, bias in zip(ways, (1, 2, 100), strict=True)]))]


def _optimum_shifts(K: KernelMatrix, beta: Array, w: Array, compliance: float) -> Array:
    """How far the optimum can move by what the factor misses, and by a given matrix's digits.

    The third number is 1 if that rests on the rank which a given matrix shows.
    """
    if K.factor is None or not beta.any():
        return np.zeros(3)
    visible = float(np.sum((K.matrix.T @ beta) ** 2))
    whole, rounding, digits = by_column(_squared_norm, K, beta, beta).reshape(3, -1).sum(axis=1)
    missed = abs(whole - visible) + rounding
    if visible > VISIBLE * (missed + digits):
        compliance = min(compliance, float(np.linalg.norm(w) / visible**0.5) or math.inf)
    elif not digits and _cancels(K, beta):
        return np.array([0.0, 0.0, not K.kernel.knows_span])
    shifts = np.array([0.0, digits + missed, 0.0] if digits else [missed, 0.0, 0.0])
    return np.where(shifts > 0, compliance * shifts / 2, 0.0)


def _cancels(K: KernelMatrix, beta: Array) -> bool:
    """Whether Σ βᵢφ(xᵢ) = 0, in a basis where no direction of the kernel is small."""
    rows = np.flatnonzero(beta.reshape(K.n, -1).any(axis=1))
    if len(rows) == 0:
        return True
    left = orthonormal(features_of(K).take(rows).span()).T @ beta[rows]
    return bool(np.linalg.norm(left) <= CANCELLED * np.linalg.norm(beta))


def _squared_norm(K: KernelMatrix, beta: Array, _: Array) -> Array:
    """βᵀKβ, its float64 error, and how far a given matrix's own digits can move it."""
    features, beta = features_of(K), np.ascontiguousarray(beta)
    rounding = np.abs(beta) @ features.rounding(beta)
    return np.array([beta @ features.product(beta), rounding, features.matrix_rounding(beta)])
