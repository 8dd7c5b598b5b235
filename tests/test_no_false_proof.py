"""A few of the draws that `python -m tests.proofs` tries by the thousand."""

import ast
from pathlib import Path

import pytest

from tests import proofs, reference
from tests.draws import draw


@pytest.mark.parametrize("seed", range(30))
def test_what_is_certified_is_true(seed):
    assert proofs.examine(seed).faults == []


def test_a_constraint_that_costs_little_is_not_left_to_rounding():
    assert proofs.examine(7821, ["model"]).faults == []  # b is 6e11, and f must reach 0.5


@pytest.mark.parametrize("seed", [8453, 8944], ids=["huge kernel", "six decimals"])
def test_a_norm_that_is_lost_in_rounding_is_not_zero(seed):
    assert proofs.attempt(draw(seed).model)[1].w_norm > 0
    assert proofs.examine(seed, ["model"]).faults == []


def test_the_rounding_of_low_rank_features_counts():
    assert proofs.examine(10018, ["model"]).faults == []  # it moves f by 0.02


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
