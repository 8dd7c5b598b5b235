"""From a back end's answer to ones with exact zeros, by a guess at the rows that bind."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from formulations.types import EPS, Array
from solvers.proof.conic import ConicForm
from solvers.proof.restoration import saddle_solver

MOST_GUESSES = 5
REFINEMENTS = 10
REGULARISATION = 1e-7
APART = 1e-4  # the ratio of a cone's slack and multiplier, beyond which the smaller is taken as 0


def candidates(form: ConicForm, x: Array, z: Array) -> Iterator[tuple[Array, Array]]:
    """Points to check, the sharpest first. The form's numbers must be near 1."""
    binding, on_curve = _binding(form, x, z)
    if not on_curve.any():
        yield _polished(form, x, z, binding)
    if not (binding | on_curve).all():
        yield x, z * (binding | on_curve)
    yield x, z


def _binding(form: ConicForm, x: Array, z: Array) -> tuple[Array, Array]:
    """The rows whose slack is 0, and those of the cones where neither it nor the multiplier is."""
    slack, cones = form.b - form.A @ x, form.cones
    slacks, prices = cones.pooled(np.abs(slack)), cones.pooled(np.abs(z))
    binding, on_curve = slacks < APART * prices, prices > APART * slacks
    linear = cones.zero + cones.nonneg
    binding[:linear], on_curve[:linear] = (z > slack)[:linear], False
    binding[: cones.zero] = True
    return binding, on_curve & ~binding


def _polished(form: ConicForm, x: Array, z: Array, binding: Array) -> tuple[Array, Array]:
    """Solve the KKT equations of the rows that bind, guess again, and repeat until that stands."""
    inequalities = form.cones.inequalities
    for _ in range(MOST_GUESSES):
        A, b, prices = form.A[np.flatnonzero(binding)], form.b[binding], z[binding]
        solve = saddle_solver(form.P, A, REGULARISATION)
        for _ in range(REFINEMENTS):
            step = solve(np.r_[-(form.P @ x + form.c + A.T @ prices), b - A @ x])
            x, prices = x + step[: len(x)], prices + step[len(x) :]
        z, previous = np.zeros(len(z)), binding.copy()
        z[binding] = prices
        binding = previous.copy()
        binding[inequalities] = (z > form.b - form.A @ x)[inequalities]
        if np.array_equal(previous, binding):
            break
    return _without_dust(x), _without_dust(z)


def _without_dust(values: Array) -> Array:
    """Zero for what is only the rounding of the other entries, or of numbers near 1."""
    return np.where(np.abs(values) > 10 * EPS * np.abs(values).max(initial=1e-3), values, 0.0)
