"""Convex atoms as maxima of affine functions: m·f(z) = max over s of ⟨s, z⟩ − m·f*(s/m).

Each function takes the atom, its weight m ≥ 0, and `new`, which makes a variable of a shape. The
weight is a scalar or has the atom's shape, and it may itself be a variable. For a concave atom the
result describes −f. None means that there is no closed form.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import wraps
from typing import Any

import numpy as np

from formulations.program.derivation.shapes import (
    Shape,
    along,
    filled,
    kind,
    reshaped,
    spread,
)
from formulations.types import cp

New = Callable[[Shape], Any]


@dataclass(frozen=True)
class Conjugate:
    """m·f(z) is the greatest Σₖ⟨slopes[k], z[k]⟩ − Σ cost over `domain`.

    `cost` has the atom's shape. Where f is smooth, `attained()` gives the two sides of s = m∇f(z),
    which holds at the maximum. A slope is affine, unless its argument is a constant.
    """

    slopes: Sequence[Any]
    cost: Any = None
    domain: Sequence[Any] = ()
    attained: Callable[[], tuple[Any, Any]] | None = None


Rule = Callable[[Any, Any, New], Conjugate | None]


def _is_positive(m: Any) -> bool:
    """Whether the weight is a constant to divide by. One parameter goes by its current value."""
    if not (m.is_constant() and m.is_nonneg()) or any(p.size > 1 for p in m.parameters()):
        return False
    return m.value is None or bool(m.value.min() > 0 if m.shape else m.value > 0)


def _finite(rule: Rule) -> Rule:
    """For an f that is finite everywhere: a weight that may be 0 stays outside the conjugate."""

    @wraps(rule)
    def weighted(atom: Any, m: Any, new: New) -> Conjugate | None:
        outside = m.is_constant() and m.is_nonneg() and not _is_positive(m)
        if not outside or not all(z.is_constant() for z in atom.args[1:]):
            return rule(atom, m, new)
        if (unit := rule(atom, cp.Constant(1.0), new)) is None:
            return None
        slopes = [cp.multiply(spread(m, atom), s) for s in unit.slopes]

        def attained() -> tuple[Any, Any]:
            assert unit.attained
            return slopes[0], cp.multiply(spread(m, atom), unit.attained()[1])

        cost = cp.multiply(m, unit.cost)
        return Conjugate(slopes, cost, unit.domain, attained if unit.attained else None)

    return weighted


def _signed(s: Any, z: Any) -> tuple[Any, list[Any]]:
    """|s|, and the sign that s must have to keep ⟨s, z⟩ convex."""
    if z.is_affine():
        return cp.abs(s), []
    return (s, [s >= 0]) if z.is_convex() else (-s, [s <= 0])


def _direction(atom: Any) -> int:
    return 1 if atom.is_atom_convex() else -1


def maximum(atom: Any, m: Any, new: New) -> Conjugate:
    """The arguments share the weight. A constant, or else the last, takes what is left."""
    last = max(range(len(atom.args)), key=lambda k: (atom.args[k].is_constant(), k))
    shares = [new(atom.shape) for _ in atom.args[1:]]
    shares.insert(last, m - sum(shares[1:], shares[0]))
    domain = [s >= 0 for s in sorted(shares, key=lambda s: bool(s.args))]
    return Conjugate([_direction(atom) * s for s in shares], domain=domain)


def largest(atom: Any, m: Any, new: New) -> Conjugate:
    s = new(atom.args[0].shape)
    return Conjugate([_direction(atom) * s], domain=[s >= 0, cp.sum(s, **along(atom)) == m])


def absolute(atom: Any, m: Any, new: New) -> Conjugate:
    """|z| and ‖z‖₁."""
    s = new(atom.args[0].shape)
    size, sign = _signed(s, atom.args[0])
    return Conjugate([s], domain=[*sign, size <= spread(m, atom)])


def norm(atom: Any, m: Any, new: New) -> Conjugate | None:
    """The slope lies in the ball of the dual norm."""
    if not atom.is_atom_convex():
        return None
    s = new(atom.args[0].shape)
    size, sign = _signed(s, atom.args[0])
    if kind(atom) == "norm_inf":
        length = cp.sum(size, **along(atom)) if sign else cp.norm1(s, **along(atom))
    elif kind(atom) == "pnorm":
        length = type(atom)(s, atom.p / (atom.p - 1), **along(atom), max_denom=atom.max_denom)
    else:
        length = cp.sigma_max(s) if kind(atom) == "normnuc" else cp.normNuc(s)
    return Conjugate([s], domain=[*sign, length <= m])


def _squares_over(s: Any, m: Any, atom: Any, new: New) -> tuple[Any, list[Any]]:
    """s²/4m, summed as the atom sums, and the constraints that this needs."""
    sums = kind(atom) == "quad_over_lin"
    if _is_positive(m):
        return (cp.sum_squares(s, **along(atom)) if sums else cp.square(s)) / (4 * m), []
    if atom.size == 1:
        return cp.quad_over_lin(s, reshaped(m, ())) / 4, []
    # CVXPY divides by one variable only. Entry by entry, s² ≤ 4mt is a second-order cone.
    t = new(s.shape)
    rows = [filled(part, s.shape) for part in (s, t - spread(m, atom), t + spread(m, atom))]
    *sides, length = (reshaped(row, (s.size,)) for row in rows)
    cone = cp.norm(cp.vstack(sides), 2, axis=0) <= length
    return cp.sum(t, **along(atom)) if sums else t, [cone]


@_finite
def squares(atom: Any, m: Any, new: New) -> Conjugate:
    """z², and ‖z‖²/y."""
    z, y = (*atom.args, cp.Constant(1.0))[:2]
    s, y = new(z.shape), reshaped(y, ())
    cost, domain = _squares_over(s, m, atom, new)
    domain += _signed(s, z)[1]
    if y.is_constant() and y.is_nonneg():
        return Conjugate(
            [s], y * cost, domain, lambda: (s, 2 * cp.multiply(spread(m, atom), z) / y)
        )
    t = new(())
    return Conjugate([s, -t], domain=[*domain, cp.sum(cost) <= t])


def quadratic_form(atom: Any, m: Any, new: New) -> Conjugate | None:
    """zᵀPz is the greatest 2uᵀPz − uᵀPu, which needs no inverse and no factor of P."""
    z, P = atom.args
    if not z.is_affine():
        return None
    P = P if atom.is_atom_convex() else -P
    u, m = new((z.size,)), reshaped(m, ())
    if m.is_constant() and m.is_nonneg():
        slope, cost = reshaped(2 * m * (P @ u), z.shape), cp.quad_form(u, P, assume_PSD=True)
        return Conjugate(
            [slope], m * cost, attained=lambda: (m * (P @ u), m * (P @ reshaped(z, u.shape)))
        )
    if P.parameters():
        return Conjugate([reshaped(u, z.shape)], cp.matrix_frac(u, m * P) / 4)
    from cvxpy.atoms.quad_form import decomp_quad

    scale, factor, _ = decomp_quad(P.value)
    if not factor.size:
        return Conjugate([])
    u = new((factor.shape[1],))
    slope = reshaped(cp.Constant(factor * np.sqrt(scale)) @ u, z.shape)
    return Conjugate([slope], cp.quad_over_lin(u, m) / 4)


def power(atom: Any, m: Any, new: New) -> Conjugate | None:
    """zᵖ for p = 2, and for p < 1, where the conjugate is a power q with 1/p + 1/q = 1."""
    z, p = atom.args[0], atom.p_used
    if p == 2:
        return squares(atom, m, new)
    if p >= 1 or p == 0 or not isinstance(p, Fraction) or not _is_positive(m):
        return None
    s, q, size = new(z.shape), p / (p - 1), float(abs(p))
    powers = cp.power(s / (size * m), q, atom.max_denom)
    cost = -_direction(atom) * float(1 - p) * cp.multiply(m, powers)
    return Conjugate([-s], cost, [s >= 0], lambda: (s, size * cp.multiply(m, z ** (p - 1))))


@_finite
def huber(atom: Any, m: Any, new: New) -> Conjugate:
    s = new(atom.shape)
    size, sign = _signed(s, atom.args[0])
    cost, domain = _squares_over(s, m, atom, new)
    return Conjugate([s], cost, [*domain, *sign, size <= 2 * atom.M * m])


@_finite
def exp(atom: Any, m: Any, new: New) -> Conjugate:
    s = new(atom.shape)
    cost = cp.rel_entr(s, filled(m, s.shape)) - s
    return Conjugate([s], cost, [s >= 0], lambda: (s, cp.multiply(m, atom)))


@_finite
def logistic(atom: Any, m: Any, new: New) -> Conjugate:
    s, z = new(atom.shape), atom.args[0]
    cost = cp.rel_entr(s, filled(m, s.shape)) + cp.rel_entr(m - s, filled(m, s.shape))
    return Conjugate([s], cost, [s >= 0, s <= m], lambda: (s, m / (1 + cp.exp(-z))))


@_finite
def log_sum_exp(atom: Any, m: Any, new: New) -> Conjugate:
    z = atom.args[0]
    s, each = new(z.shape), filled(spread(m, atom), z.shape)
    cost = cp.sum(cp.rel_entr(s, each), **along(atom))

    def softmax() -> tuple[Any, Any]:
        return s, cp.multiply(each, cp.exp(z)) / spread(cp.sum(cp.exp(z), **along(atom)), atom)

    return Conjugate([s], cost, [s >= 0, cp.sum(s, **along(atom)) == m], softmax)


def log(atom: Any, m: Any, new: New) -> Conjugate:
    """log z, and log(1 + z)."""
    s, shift = new(atom.shape), float(kind(atom) == "log1p")
    cost = cp.rel_entr(filled(m, s.shape), s) - m + shift * s
    return Conjugate([-s], cost, [s >= 0], lambda: (s, m / (atom.args[0] + shift)))


def entropy(atom: Any, m: Any, new: New) -> Conjugate:
    """x log(x/y) is the greatest sx − ty with t ≥ exp(s − 1). In `entr`, y is 1."""
    x, y = (*atom.args, cp.Constant(1.0))[:2]
    s, weight = new(atom.shape), filled(m, atom.shape)
    if x.is_constant() and x.is_nonneg():
        return Conjugate([m - cp.rel_entr(weight, s), -s], domain=[s >= 0])
    if y.is_constant() and y.is_nonneg() and _is_positive(m):
        cost = cp.multiply(cp.multiply(m, y), cp.exp(s / m - 1))
        return Conjugate([s], cost, attained=lambda: (s, cp.multiply(m, 1 + cp.log(x / y))))
    t = new(atom.shape)
    domain = [s + cp.rel_entr(weight, t) <= m]
    return Conjugate([s, -t], domain=domain) if atom.args[1:] else Conjugate([s], t, domain)
