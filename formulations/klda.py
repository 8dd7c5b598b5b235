"""Fisher's discriminant, under a kernel.

Its ratio J(β) = βᵀMβ / βᵀNβ is the same at every multiple of β. So fixing the numerator and
minimising the denominator is a convex problem with the same answer. Its other form is
`KLDA.eigenproblem`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.program.given import given, placeholder
from formulations.program.model import Model
from formulations.program.model_program import ModelProgram, new_parameters
from formulations.program.printing.display import Statement
from formulations.program.program import Program
from formulations.program.scatter import (
    MOST_ROWS,
    Classes,
    OverRows,
    Scatter,
    plain_scatter,
    require_size,
)
from formulations.program.size import require_room
from formulations.types import Array, cp

_G = "is K_cᵀ, where K_c is K with each column's class mean removed"
_G_IN_Z = f"{_G}, in the coordinates z"
_D = "holds the contrasts of those means: for two classes, μ₁ − μ₀"


def klda_primal(G: Any, d: Any, ridge: Any, name: str = "beta") -> Program:
    """minimise ‖K_cᵀβ‖² + ridge·‖β‖²  subject to  (μ₁ − μ₀)ᵀβ = 2,  whose value is 4 / J

    G is K_cᵀ, and d is μ₁ − μ₀. With more classes d and β have a column for each contrast.
    """
    beta = cp.Variable(d.shape, name=name)
    return Program(
        cp.Minimize(cp.sum_squares(G @ beta) + ridge * cp.sum_squares(beta)),
        {"separation": cp.sum(cp.multiply(d, beta), axis=0) == 2},
    )


class KLDA(Model):
    """The directions in feature space that set the class means furthest apart, for their scatter.

    maximise J(β) = βᵀMβ / βᵀNβ,  where N = K_c K_cᵀ + ridge·I

    μ_c is the mean of class c's columns of K, and K_c is K with each column's class mean removed.
    For two classes M = (μ₁ − μ₀)(μ₁ − μ₀)ᵀ; for more, M = Σ m_c (μ_c − μ)(μ_c − μ)ᵀ, where m_c is
    the class's size. Weights count as repeated rows. A kernel takes up to 10,000 rows; the linear
    kernel and `LowRank` take any number, with up to 4,000 features.
    """

    task = "classes"

    def __init__(
        self,
        X: Any,
        y: Any,
        ridge: float = 1e-3,
        *,
        kernel: Any = "linear",
        sample_weight: Any = None,
    ) -> None:
        self.ridge = checks.positive("ridge", ridge)
        super().__init__(X, y, kernel, sample_weight)

    def _check(self) -> None:
        require_size(self.embedding, self.data)

    def scatter(self) -> Scatter:
        """M and N as factors. It is kept, so that a Program's answer is read in its own z."""
        kept: Scatter | None = self.data.cache.get("scatter")
        if kept is None or kept.embedding is not self.embedding:
            kept = self.data.cache["scatter"] = plain_scatter(self.embedding, self.data)
        return kept

    def eigenproblem(self) -> tuple[Array, Array]:
        """The n x n matrices M and N of Mβ = λNβ, whose top eigenvalues add up to J.

        With weights the ridge is ridge·diag(1/weight), and a row of weight zero is cut off from
        the others, so that its β is 0. Forming N squares the condition number: on data that is
        not standardised, trust `solve` over an eigensolver.
        """
        if self.data.n > MOST_ROWS:
            raise InputError(
                f"X: M and N would have {self.data.n:,} rows, and the limit is {MOST_ROWS:,}. "
                "mk.solve(model) needs neither."
            )
        classes, present = Classes(self.data), self.data.weight > 0
        K = self.embedding.kernel_matrix()
        K *= present
        means = classes.means(K)
        B, G = means.T @ classes.contrasts, classes.deviations(K, means)
        N = G.T @ G
        N[np.diag_indices_from(N)] += self.ridge / np.where(present, self.data.weight, 1.0)
        return B @ B.T, N

    def primal(self, *, explicit: bool = False) -> ModelProgram:
        """minimise ‖K_cᵀβ‖² + ridge·‖β‖² subject to (μ₁ − μ₀)ᵀβ = 2, whose value is 4/J.

        With c classes β has c − 1 columns, each with its own contrast of the means; together
        they span the directions. With weights or explicit features the variable is `z`, in which
        the problem has this same form, and `beta` and `w` are expressions in it. With
        `explicit`, the features are the kernel's own.
        """
        if explicit:
            return self.replace(kernel=self.kernel.explicit()).primal()
        require_room(self.embedding)
        scatter, parameters = self.scatter(), new_parameters(self.parameters)
        d = scatter.between[:, 0] if len(scatter.classes.sizes) == 2 else scatter.between
        is_beta = isinstance(scatter, OverRows) and self.data.given_weight is None
        within = _G if is_beta else _G_IN_Z
        G, d = given("G", scatter.within, within), given("d", d, _D)
        program = klda_primal(G, d, parameters["ridge"], "beta" if is_beta else "z")
        (z,) = program.variables.values()
        program.variables |= {} if is_beta else {"beta": scatter.beta(z)}
        program.variables |= {"w": scatter.weights(z)} if self.has_explicit_features else {}
        return ModelProgram(self, "primal", program, parameters)

    def dual(self) -> ModelProgram:
        raise InputError(
            "KLDA's two forms are primal() and eigenproblem(), and it has no dual(). "
            "mk.compare(model) sets one against the other."
        )

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that a Program holds as CVXPY parameters."""
        return {"ridge": self.ridge}

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        return self if values["ridge"] == self.ridge else self.replace(**values)

    def statement(self) -> Statement:
        is_beta = self.data.given_weight is None
        n, contrasts = self.data.n, len(np.asarray(self.classes)) - 1
        G, d = (
            placeholder("G", (n, n), _G if is_beta else _G_IN_Z),
            placeholder("d", (n, contrasts)[: 1 + (contrasts > 1)], _D),
        )
        program = klda_primal(G, d, given("ridge", self.ridge), "beta" if is_beta else "z")
        return ModelProgram(self, "primal", program).statement()
