"""A few of the draws that `python -m tests.proofs` tries by the thousand."""

import ast
from pathlib import Path

import pytest

from tests import proofs, reference
from tests.draws import draw


@pytest.mark.parametrize("seed", range(30))
def test_what_is_certified_is_true(seed):
    assert proofs.examine(seed).faults == []


HARD_DRAWS = {
    "a cheap constraint beside b = 6e11": (7821, "model"),
    "a hard margin's row whose rounding exceeds the margin": (29934, "model"),
    "a norm lost in a huge kernel": (8453, "model"),
    "a norm lost in six decimals": (8944, "model"),
    "a variant's norm lost in six decimals": (16333, "variant"),
    "low-rank features that cancel": (10018, "model"),
    "the same under a heavy row, in a variant": (15192, "variant"),
    "a heavy squared slack on a rounded matrix": (13569, "variant"),
    "a zero optimum under a huge kernel": (13027, "dual"),
    "a zero optimum on a rounded matrix": (15519, "primal"),
    "a polish that overflows": (13573, "primal"),
    "a back end that diverges": (16186, "variant"),
}


@pytest.mark.parametrize(("seed", "route"), HARD_DRAWS.values(), ids=HARD_DRAWS)
def test_the_hard_draws_have_no_false_proof(seed, route):
    assert proofs.examine(seed, [route]).faults == []


def test_six_decimals_count_on_a_matrix_of_1e8():
    assert proofs.examine(29003, ["model", "variant"]).faults == []


def test_few_draws_are_refused():
    verdicts = [proofs.attempt(draw(seed).model)[0] for seed in range(30)]
    assert verdicts.count("certified") >= 24


def test_a_wrong_objective_would_be_found(monkeypatch):
    right = reference.Problem.objective
    monkeypatch.setattr(reference.Problem, "objective", lambda *parts: right(*parts) * (1 + 1e-5))
    assert "but the reference has" in proofs.examine(0, ["model"]).faults[0]


def test_the_reference_shares_no_code_with_the_product():
    nodes = list(ast.walk(ast.parse(Path(reference.__file__).read_text(encoding="utf-8"))))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
    assert imported == {"dataclasses", "numpy"}
