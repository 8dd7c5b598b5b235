"""Look for false proofs: `python -m tests.proofs FIRST STOP` tries the seeds in that range.

Each draw is solved by every route. A certified objective must be the reference's at the solution's
own coefficients and predictions, and no answer from any route may reach below a certified bound.
"""

import argparse
import sys
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

import marginkit as mk
from tests.draws import draw
from tests.reference import long

TOL = 1e-6
EPS = np.finfo(float).eps
ROUTES = {
    "model": lambda model: model,
    "primal": lambda model: model.primal(),
    "dual": lambda model: model.dual(),
    "variant": lambda model: model.primal().modified(),
}


@dataclass
class Outcome:
    """For each route "certified", "refused" or "invalid"; and whatever was wrong."""

    verdicts: dict = field(default_factory=dict)
    faults: list = field(default_factory=list)


@dataclass
class Measured:
    """An answer by the reference. `breach` is its worst constraint's, as a share of that one."""

    objective: float
    at_predictions: float
    breach: float


def measure(case, solution, shift=0.0, scale=1.0):
    """`shift` and `scale` take a linear model of (X − shift) / scale back to X."""
    X, problem, b = long(case.X), case.problem, long(solution.b)
    if solution.w is None:
        extra = case.constraint[1] if case.constraint else []
        c = long(np.r_[solution.beta, solution.extra_beta]) * (solution.w_norm > 0)
        points = np.r_[np.arange(len(X)), extra].astype(int)[: len(c)]
        K = long(case.matrix(case.X, case.X))
        w, f, squared_norm = c, K[:, points] @ c + b, c @ K[np.ix_(points, points)] @ c
    else:
        if not solution.model.is_linear:  # w is over landmarks or monomials, in the model's order
            X = long(solution.model.fitted_kernel.transform(case.X))
        w = long(solution.w) / scale
        f, squared_norm = (X - shift) @ w + b, w @ w
    level = solution.values.get("rho", solution.values.get("epsilon", 0.0))
    level = -b if problem.model == "OneClass" else level
    predictions = solution.decision_function(case.inputs())
    if width := getattr(solution, "boundary_tolerance", 0.0):  # these are reported as 0
        predictions = np.where((predictions == 0) & (abs(f) <= 2 * width), f, predictions)

    breach = problem.margin_shortfall(f)
    if case.constraint:
        kind, A, lower, upper = case.constraint
        value = f[A] if kind == "values" else A @ w
        size = abs(f).max() if kind == "values" else abs(A).max(axis=1) * abs(w).max()
        excess = np.maximum(lower - value, value - upper)
        breach = max(breach, (excess / np.maximum(size, abs(lower) + 1e-300)).max())
    norms = squared_norm, abs(w).sum()
    objectives = (problem.objective(values, *norms, level) for values in (f, predictions))
    return Measured(*map(float, objectives), float(breach))


def attempt(build):
    """A verdict, and the solution if there is one, certified or not."""
    try:
        return "certified", mk.solve(build(), tol=TOL)
    except mk.NotCertifiedError as error:
        return "refused", error.solution
    except mk.MarginKitError:
        return "invalid", None


def examine(seed, routes=tuple(ROUTES)):
    case, outcome, certified, reached = draw(seed), Outcome(), {}, {}
    for route in routes:
        if route == "dual" and case.as_expression:
            continue
        try:
            verdict, solution = attempt(lambda route=route: ROUTES[route](case.model()))
            with np.errstate(all="ignore"):
                found = solution and measure(case, solution)
        except Exception:
            outcome.faults.append(f"{route} crashed: {traceback.format_exc(limit=-2)}")
            continue
        outcome.verdicts[route] = verdict
        if verdict == "certified":
            certified[route] = solution.certificate
            outcome.faults += [f"{route} {fault}" for fault in misstatements(case, solution, found)]
        trusted = verdict == "certified" or _is_well_measured(solution)
        if found and trusted and found.breach <= 4 * EPS:
            reached[route] = found.objective
    if certified:
        reached |= rivals(case)
        outcome.faults += unrounded_faults(case, certified)
    for route, certificate in certified.items():
        room = (TOL + 4 * certificate.matrix_rounding) * abs(certificate.bound)
        room += rounding_of_zero(case) if certificate.is_zero else 0.0
        outcome.faults += [
            f"{route} proved {certificate.bound:.10g}, but {other} reached {objective:.10g}"
            for other, objective in reached.items()
            if objective < certificate.bound - room
        ]
    return outcome


def _is_well_measured(solution):
    """Long double has three more digits than float64, so it can judge most refused answers."""
    return (
        solution is not None
        and solution.certificate.rounding < 100 * TOL
        and (solution.certificate.matrix_rounding < 1e-3)
    )


def rounding_of_zero(case):
    """What an objective of 0 may come to when each f is off in its last few digits."""
    problem = case.problem
    if problem.model == "Perceptron":
        return 1e-5
    return 1e3 * EPS * problem.C * problem.weight.sum() * abs(problem.y).max()


def misstatements(case, solution, found):
    certificate = solution.certificate
    objective, bound = certificate.objective, certificate.bound
    scale = max(abs(objective), abs(bound))
    room = rounding_of_zero(case) if certificate.is_zero else TOL * scale
    if not abs(objective - bound) <= room or (certificate.is_zero and scale > room):
        yield f"is certified at {objective:.10g} with the bound {bound:.10g}"
    # A hard constraint may be missed by tol, and the objective is that of the mended point.
    room *= 4 if found.breach > 0 else 1
    room += certificate.matrix_rounding * scale
    for value in (found.objective, found.at_predictions):
        if not abs(value - objective) <= room:
            yield f"claims {objective:.10g}, but the reference has {value:.10g}"
    if not found.breach <= 2 * TOL + certificate.matrix_rounding:
        yield f"breaks a constraint by {found.breach:.1e}"


def rivals(case):
    """Objectives that are found on a better-scaled statement of the same linear problem."""
    problem = case.problem
    is_linear = case.kernel == ("linear",) and case.form in ("formula", "sparse")
    if not (is_linear and problem.intercept) or problem.model == "OneClass" or case.constraint:
        return {}
    shift, spread = case.X[0], case.X.std(axis=0)
    scale = np.where(spread > 0, spread, 1) if problem.model == "Perceptron" else 1.0
    easy = replace(case, X=(case.X - shift) / scale, as_expression=False)
    verdict, solution = attempt(easy.model)
    if verdict != "certified":
        return {}
    with np.errstate(all="ignore"):
        found = measure(case, solution, shift, scale)
    return {"centred X": found.objective} if found.breach <= 4 * EPS else {}


def unrounded_faults(case, certified):
    """A rounded matrix's optimum must be as near the true one as its certificate says."""
    if case.rounding == "float64":
        return []
    verdict, solution = attempt(replace(case, rounding="float64", as_expression=False).model)
    return [
        f"{route} has {found.objective:.10g} ± {found.matrix_rounding:.1e} of it, but with all "
        f"of K's digits the optimum is {solution.objective:.10g}"
        for route, found in certified.items()
        if verdict == "certified"
        and (found.matrix_rounding or case.rounding == "float32")
        and not (found.is_zero and solution.certificate.is_zero)
        and abs(found.objective / (solution.objective or 1e-300) - 1)
        > 2 * (found.matrix_rounding + TOL)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--refusals", action="store_true", help="list the refused draws too")
    warnings.simplefilter("error", RuntimeWarning)  # as under pytest
    options, counts, faulty = parser.parse_args(), Counter(), 0
    for seed in range(options.first, options.stop):
        case, outcome = draw(seed), examine(seed, options.routes)
        faulty += bool(outcome.faults)
        refused = [route for route, verdict in outcome.verdicts.items() if verdict == "refused"]
        lines = outcome.faults + [f"refused: {refused}"] * (options.refusals and bool(refused))
        if lines:
            print(f"seed {seed}: {case}", *lines, sep="\n    ", flush=True)
        name = "expression loss" if case.as_expression else case.problem.model
        counts.update((name, route, verdict) for route, verdict in outcome.verdicts.items())

    print(f"\n{'refused, of valid':<18}", *(f"{route:>16}" for route in options.routes))
    for name in sorted({name for name, _, _ in counts}):
        cells = []
        for route in options.routes:
            refused = counts[name, route, "refused"]
            valid = refused + counts[name, route, "certified"]
            cells.append(f"{refused / valid:.1%} of {valid}" if valid else "")
        print(f"{name:<18}", *(f"{cell:>16}" for cell in cells))
    print(f"\n{faulty} of {options.stop - options.first} draws had a false proof or a crash")
    return int(faulty > 0)


if __name__ == "__main__":
    sys.exit(main())
