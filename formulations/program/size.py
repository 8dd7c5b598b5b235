"""How large a problem CVXPY is given."""

from __future__ import annotations

from typing import Any

from formulations.errors import InputError
from formulations.kernels.embedding import Embedding

MOST_ENTRIES = 25_000_000  # 5,000 rows under a kernel; CVXPY takes some 200 bytes for each
ENTRIES_PER_ROW = 12  # what a row's slacks and constraints take


def require_room(embedding: Embedding) -> None:
    """Refuse a problem that is too big for CVXPY, before anything is allocated."""
    n = embedding.n
    entries = embedding.entries + ENTRIES_PER_ROW * n * embedding.is_explicit
    if entries > MOST_ENTRIES:
        raise InputError(
            f"X: as a CVXPY problem, these {n:,} rows need a matrix of {entries:,} entries, and "
            f"the limit is {MOST_ENTRIES:,}. Use mk.solve(model), whose native engine needs no "
            "such matrix, or kernel=mk.LowRank(...), or fewer rows."
        )


def require_problem_room(problem: Any) -> None:
    """The same limit, for a problem that is already written."""
    matrices = sum(constant.value.size for constant in problem.constants() if constant.ndim > 1)
    unknowns = sum(part.size for part in (*problem.variables(), *problem.constraints))
    if (entries := max(matrices, ENTRIES_PER_ROW // 3 * unknowns)) > MOST_ENTRIES:
        raise InputError(
            f"This problem has {matrices:,} entries in its matrices, and {unknowns:,} in its "
            f"variables and constraints. That counts as {entries:,}, and the limit is "
            f"{MOST_ENTRIES:,}. Use fewer rows, or kernel=mk.LowRank(...)."
        )
