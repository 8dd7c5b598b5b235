"""Which method takes which problem, and when it gives way to the next.

1. A first-order method, where one suits. Its steps are cheap, and it needs more of them as C grows
   or the scaling worsens.

       a kernel; or linear, dense, and small or wide    SMO on working sets
       linear and sparse                                dual coordinate descent

2. If that stalls, or none suits, Newton's method. Its steps hold only the rows near a kink, and
   number from 5 for a smooth loss to hundreds for a hinge on many features at a large C.

3. The interior point, where that costs less. It takes about 15 steps at any C, each on all rows.
   Newton's method finishes its answer, which puts each β that belongs on a bound exactly there.

An L1 penalty has methods of its own, which work on few of the features: proximal Newton for a
smooth loss, and an interior point for the others and for what stalls. Tall, narrow data go to 2.

Every choice goes by sizes and counted work, never by the clock, so an answer does not depend on the
machine's load or its threads. Costs are in multiply-adds at BLAS speed. `systems.py` has the one
other choice: the cheapest form of each linear system.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from formulations.kernels.factor import Factor
from formulations.types import EPS, Array
from solvers.clock import Clock
from solvers.family.polish import polish
from solvers.family.problem import Point, Problem, Rows
from solvers.linalg import matrices
from solvers.linalg.features import Explicit
from solvers.linalg.stored import CACHE_ABOVE
from solvers.native import coordinate, interior, newton, working_set
from solvers.native.dual import Dual
from solvers.native.growing import grown
from solvers.native.l1 import feature_set, proximal
from solvers.native.l1.separable import Separable
from solvers.native.progress import Progress
from solvers.native.systems import CALL_COST, MOST_FEATURES, costs, nystrom
from solvers.proof.feasible import balanced
from solvers.search import Search

# Rows up to which SMO on a linear problem beats the overhead of Newton's steps.
SMALL_LINEAR = 400
# Rows up to which K stays in the processor's cache, so that SMO is quickest on all of it at once.
ONE_BLOCK = 640
# Rows up to which a line of K is so short that keeping the support vectors' lines beats shrinking.
GROWING_ROWS = 3_000
# Entries of Φ or K, and rows, up to which the polish costs next to nothing, and so is always tried.
POLISHED_ENTRIES, POLISHED_ROWS = 50_000, 1_000
# A stalled answer is polished only within this gap: further off, the guesses do not settle.
POLISHABLE_GAP = 1e-2
# An answer further off than this is a worse start for Newton's method than none, unless it is
# SMO's under a kernel, which saves Newton's method its widest systems.
USEFUL_GAP = 0.1
# Rows that show a kernel matrix's numerical rank, if it is below two thirds of their number.
LANDMARKS = 600

# Under L1, the features up to which Newton's method can take all of them, and the rows for each
# from which it beats the interior point, since most rows sit its rounds out.
NARROW_L1, TALL_L1 = 500, 30
# The cost of an interior-point step on all features, below which choosing among them saves nothing.
ALL_FEATURES_COST = 100 * CALL_COST
# Newton steps in its lassos after which proximal Newton gives way, if a factor is cheap and if not.
LASSO_STEPS, MOST_LASSO_STEPS = 60, 400
CHEAP_FACTOR = 2_000 * CALL_COST

Candidates = Iterator[tuple[str, Point]]


def takes(problem: Problem) -> bool:
    """With no penalty a step needs a factor over the features."""
    if problem.ridge or problem.l1:
        return True
    return not problem.has_kernel and problem.rows.features.size <= MOST_FEATURES


def prepared(problem: Problem, memory: float) -> Problem:
    """The problem with sparse features, or with a kernel cache of `memory` bytes, if that pays."""
    if not isinstance(problem.rows, Rows):
        return problem
    features = problem.rows.features
    if features.is_explicit:
        compressed = features.compressed()
        return problem if compressed is features else problem.with_features(compressed)
    n, cost = features.n, features.implicit().gram.cost
    # The dearer an entry is, the smaller the share of K that is worth keeping.
    costly = cost > CACHE_ABOVE and memory / (8 * n * n) > 12.5 / cost
    if costly or ONE_BLOCK < n <= GROWING_ROWS or not _suits_first_order(problem):
        return problem.with_features(features.cached(memory))
    return problem


def candidates(problem: Problem, start: Point | None, search: Search, memory: float) -> Candidates:
    """Answers to try, each with a note on how it was found."""
    if problem.l1:
        yield from _under_l1(problem, start, search, memory)
        return
    clock, last, progress = search.clock, None, Progress()
    name, answers = _first_order(problem, start and start.beta, search, memory)
    for point, progress in answers:
        last = note, _ = f"{name}, {progress.steps} steps", point
        if not progress.stalled or clock.expired:
            yield note, point
        elif progress.gap < POLISHABLE_GAP:
            budget = progress.work / 10
            if exact := _polished(problem, point, memory, clock, budget):
                yield f"{note}, polished", exact
    if last and (problem.has_kernel or progress.gap <= USEFUL_GAP):
        start = last[1]
    yield from _second_order(problem, start, progress, search, memory)
    if last:
        yield last  # where rounding defeats Newton's method, this may be better


def _under_l1(problem: Problem, start: Point | None, search: Search, memory: float) -> Candidates:
    form, clock, tol, near = Separable.of(problem), search.clock, search.tol, start
    n, d = form.rows.features.n, problem.size
    step_cost = min(costs(replace(problem, ridge=1.0), form.rows, n, memory)[:2])
    if not form.rows.terms.kinked.any():
        patience = LASSO_STEPS if step_cost < CHEAP_FACTOR else MOST_LASSO_STEPS
        for near in proximal.answers(form, start, tol, clock, patience):
            yield f"proximal Newton, {clock.steps} steps", near
    if d > NARROW_L1 or n < TALL_L1 * d:
        earlier, whole = clock.steps, step_cost < ALL_FEATURES_COST
        for point in feature_set.answers(form, near, tol, clock, memory, whole=whole):
            point = point._replace(beta=balanced(problem, point.beta))
            yield f"interior point, {clock.steps - earlier} steps", point
    if d <= NARROW_L1:
        yield from _second_order(problem, start, Progress(), search, memory)


def _suits_first_order(problem: Problem) -> bool:
    """They need a dual that is piecewise quadratic, with each row in at most one equality."""
    if not isinstance(problem.rows, Rows):
        return False
    _, terms, A = problem.rows
    return problem.ridge == 1 and not terms.has_entropy and (len(A) < 2 or not problem.sections)


def _first_order(
    problem: Problem, beta: Array | None, search: Search, memory: float
) -> tuple[str, Iterator[tuple[Point, Progress]]]:
    """The name and the answers of the first-order method that suits, if any does."""
    if _suits_first_order(problem):
        features = problem.rows.features
        if not features.is_explicit:
            return "SMO", _by_smo(problem, beta, search, memory)
        X, (n, d) = features.matrix, features.matrix.shape
        if not problem.sections and not matrices.is_dense(X) and n > SMALL_LINEAR:
            too_slow = partial(_descent_is_slow, problem)
            answers = coordinate.answers(problem, beta, search.tol, search.clock, too_slow)
            return "coordinate descent", answers
        if not problem.sections and n <= max(SMALL_LINEAR, 2 * d):  # K is then no dearer than X
            kernel = features.implicit().cached(memory)
            answers = _by_smo(problem.with_features(kernel), beta, search, memory)
            return "SMO", ((p._replace(w=features.combine(p.beta)), done) for p, done in answers)
    return "", iter(())


def _by_smo(
    problem: Problem, beta: Array | None, search: Search, memory: float
) -> Iterator[tuple[Point, Progress]]:
    too_slow = partial(_smo_is_slow, problem, search.tol, memory)
    dual = Dual.of(problem, search.tol, search.clock, memory, too_slow)
    n, warm = dual.features.n, beta is not None
    beta, progress = dual.feasible_start(beta), Progress()
    if n <= ONE_BLOCK:
        budget = 160 * CALL_COST  # about what Newton's method takes at this size
        point, progress = working_set.in_one_block(dual, beta, budget)
        if not progress.stalled:
            yield point, progress
        beta, progress = point.beta, progress._replace(stalled=True)
    elif n <= GROWING_ROWS and not beta.any():
        beta, progress = grown(dual)
    yield from working_set.answers(dual, beta, progress, warm=warm)


def _smo_is_slow(problem: Problem, tol: float, memory: float, progress: Progress) -> bool:
    """Whether the work so far, or at this pace all of it, would pay for a second-order method."""
    cost = min(_newton_cost(problem, memory, progress), _interior_cost(problem, memory))
    digits_done = math.log(min(progress.gap + tol, 0.5)) / math.log(tol)
    pace_is_known = progress.steps > 30 * progress.active
    return progress.work > cost * (min(digits_done, 1.0) if pace_is_known else 1.0)


def _descent_is_slow(problem: Problem, progress: Progress) -> bool:
    """Whether the gap falls more slowly than Newton's method would bring it down."""
    features = problem.rows.features
    if features.size**2 < features.entries:  # a Newton step is as cheap as a few passes
        return progress.gap > 0.1**progress.rounds
    # At a large C the gap stays near 1 until the violation is tiny, so that counts too.
    left = min(progress.gap, max(progress.violation / problem.unit, 1e-6 * progress.gap))
    return progress.rounds > 3 and left > 0.8**progress.rounds


def _second_order(
    problem: Problem, start: Point | None, progress: Progress, search: Search, memory: float
) -> Candidates:
    """Newton's method, from the interior point's answer if that is the cheaper way to get near.

    The interior point's cost is known in advance. Newton's is not, so it may spend that much.
    """
    if problem.has_kernel:
        problem = problem.with_features(problem.rows.features.cached(memory))
    if not _suits_interior_point(problem):
        yield from _by_newton(problem, start, search, memory)
        return
    expected = _newton_cost(problem, memory, progress)
    stand_in = problem
    if problem.has_kernel and expected > 5 * LANDMARKS**3:  # worth the look
        stand_in = _on_low_rank_features(problem, memory) or problem
    budget = _interior_cost(stand_in, memory)
    if budget > expected or (start is not None and not problem.has_kernel):
        with suppress(newton.OverBudgetError):
            yield from _by_newton(problem, start, search, memory, budget=budget)
            return
    features, earlier = problem.rows.features, search.clock.steps
    if problem.ridge and features.n < features.size:  # every step would form the same K
        stand_in = problem.with_features(features.implicit().stored(memory))
    # If a certified answer was not sharp enough, five more digits are cheapest here.
    aim = search.tol * (1e-6 if search.certified else 0.1)
    near, gap = interior.approach(stand_in, aim, search.clock, memory)
    note = f"interior point, {search.clock.steps - earlier} steps; "
    if gap <= USEFUL_GAP or search.clock.expired:
        if stand_in is not problem:
            near = near._replace(w=features.combine(near.beta) / problem.ridge)
        yield from _by_newton(problem, near, search, memory, note)
    yield from _by_newton(problem, start, search, memory)  # near rounding, its path may end better


def _suits_interior_point(problem: Problem) -> bool:
    """Without kinks, Newton's method needs few steps at any C.

    A ν classifier has no C, and its optimum may be w = 0, where no relative gap can close.
    """
    if not isinstance(problem.rows, Rows) or problem.has_free_margin:
        return False
    return bool(problem.rows.terms.kinked.any()) and not problem.rows.terms.has_entropy


def _on_low_rank_features(problem: Problem, memory: float) -> Problem | None:
    """The problem on a few explicit features that give K to rounding, as on narrow data some do."""
    features = problem.rows.features
    if features.n < 1.5 * LANDMARKS:
        return None
    landmarks = np.random.default_rng(0).permutation(features.n)[:LANDMARKS]
    factor = Factor.of(features.take(landmarks).kernel_matrix(), EPS * features.amplification)
    if not 0 < len(factor.pivots) <= min(LANDMARKS / 1.5, memory / (16 * features.n)):
        return None
    return problem.with_features(Explicit(nystrom(features, landmarks, factor)))


def _interior_cost(problem: Problem, memory: float) -> float:
    """About 15 steps, each with a factor over all rows, a few solves, and the work per row."""
    n = problem.rows.features.n
    over_features, over_rows, product = costs(problem, problem.rows, n, memory)
    return 15 * (10 * CALL_COST + min(over_features, over_rows) + 3 * product + 3000 * n)


def _newton_cost(problem: Problem, memory: float, progress: Progress) -> float:
    """A guess, from the steps that it takes on typical problems."""
    features, n = problem.rows.features, problem.rows.features.n
    if problem.has_kernel:
        size = max(1.5 * progress.free, 100)
        one_pass = n * progress.support * features.implicit().gram.cost
        return 60 * (8 * CALL_COST + size**3 / 4 + 30 * n * size) + 12 * one_pass
    band = min(n, 3 * features.size)
    over_features, over_rows, product = costs(problem, problem.rows, band, memory)
    system = min(over_features, over_rows, 30 * product)
    step = 8 * CALL_COST + system + 4 * features.entries + 100 * n
    return min(15 + 5 * math.sqrt(band / 3), 150) * step


def _by_newton(
    problem: Problem,
    start: Point | None,
    search: Search,
    memory: float,
    before: str = "",
    budget: float = math.inf,
) -> Candidates:
    clock, earlier = search.clock, search.clock.steps
    answers = newton.answers(problem, start, search.tol, clock, memory, budget)
    for point, converged, exhausted in answers:
        search.exhausted, note = exhausted, f"{before}Newton, {clock.steps - earlier} steps"
        if problem.has_kernel:
            point = Point(problem.canonical(point.w), point.b, problem.canonical(point.beta))
        if isinstance(problem.rows, Rows) and converged:
            # Under a kernel or with no ridge, Φᵀβ must be right to the last digit.
            delicate = problem.has_kernel or not problem.ridge
            most = math.inf if delicate and not problem.rows.terms.has_entropy else 0.0
            if exact := _polished(problem, point, memory, clock, most):
                yield f"{note}, polished", exact
        beta = problem.rows.terms.clip(point.w) if problem.has_kernel else point.beta
        yield note, point._replace(beta=balanced(problem, beta))


def _polished(
    problem: Problem, point: Point, memory: float, clock: Clock, budget: float
) -> Point | None:
    """The polish, if the problem is small or each of its factors costs under `budget`."""
    features = problem.rows.features
    if features.entries <= POLISHED_ENTRIES and features.n <= POLISHED_ROWS:
        return polish(problem, point, memory, clock)
    return polish(problem, point, memory, clock, budget, guesses=5) if budget else None
