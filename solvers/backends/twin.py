"""What a back end really solves: the user's Program built again, centred and rescaled."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from formulations.family import Point, Problem
from formulations.models.margin import MarginModel
from formulations.programs.dual import dual_program
from formulations.programs.model_program import ModelProgram
from formulations.programs.primal import geometric_program, primal_program
from solvers.backends import exchange
from solvers.backends.adapters import Backend
from solvers.backends.scaling import Rescaled
from solvers.report import folded

BUILDERS = {"primal": primal_program, "dual": dual_program, "geometric": geometric_program}
STRETCH = 1e4


class Twin:
    """`model` is the Program's model at its current parameters, and `problem` its family form."""

    def __init__(
        self, program: ModelProgram, model: MarginModel, problem: Problem, backend: Backend
    ) -> None:
        design = program.design
        assert design is not None
        if model.intercept and not problem.totals.any():
            design = design.centred(model.data.weight)
        design = design.as_gram() if backend.takes_gram else design
        self.model, self.problem = model, problem
        self.program = BUILDERS[program.form](model, design)

    def scalings(self) -> Iterator[Rescaled]:
        """The twin in units of a likely β, then of larger ones, since a thin margin needs those."""
        problem, twin = self.problem.centred()[0], self.program
        radius, roomy = problem.radius_squared**0.5, STRETCH * problem.beta_unit
        likely = math.sqrt(problem.beta_unit * min(problem.capacity, roomy))
        w_unit = min(problem.unit / radius, likely * radius if problem.ridge else math.inf)
        for power in range(3 if problem.capacity > roomy else 1):
            beta_unit = min(likely * STRETCH**power, problem.capacity)
            w, others, objective = {
                "primal": (w_unit, problem.unit, problem.unit * beta_unit),
                "dual": (math.nan, beta_unit, problem.unit * beta_unit),
                "geometric": (1.0, radius, radius),
            }[twin.form]
            units = {
                x.id: w if x is twin.variables.get("w") else others
                for x in twin.problem.variables()
            }
            yield Rescaled(twin.problem, units, others, objective)

    def point(self) -> Point:
        """The answer that the twin now holds."""
        model, problem = self.model, self.problem
        answer = exchange.read(self.program, model)
        if answer.beta is None:  # a smooth loss: the multipliers are its derivative
            w, b, zeros = answer.point(model, problem, np.zeros(problem.rows.features.n))
            beta = problem.rows.terms.respond(problem.rows.values(w, b), zeros, 1e100)[0]
            answer = replace(answer, beta=folded(model, problem, beta)[: model.data.n])
        return answer.point(model, problem)

    def copy_values_to(self, program: ModelProgram) -> None:
        """A user's loss may have variables of its own, which only the back end can fill."""
        for name, variable in self.program.variables.items():
            program.variables[name].save_value(variable.value)
