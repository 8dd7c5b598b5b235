"""A few of the draws that `python -m tests.proofs` tries by the thousand."""

import ast
from pathlib import Path

import pytest

from tests import proofs, reference
from tests.draws import draw


@pytest.mark.parametrize("seed", range(30))
def test_what_is_certified_is_true(seed):
    assert proofs.examine(seed).faults == []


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
