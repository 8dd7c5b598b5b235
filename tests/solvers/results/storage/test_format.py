"""The format is a promise. The files in version1/ are never written again."""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import marginkit as mk
from solvers.results.storage.records import LEFT_BEHIND, RECORDS

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "version1" / "expected.json").read_text())
NEW = [[0.5, -1.0], [-1.5, 0.25], [2.0, 1.0]]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_file_still_predicts_what_it_did(name):
    solution, expected = mk.load(HERE / "version1" / f"{name}.mk"), EXPECTED[name]
    assert solution.certificate.ok
    assert solution.objective == expected["objective"]
    assert solution.decision_function(NEW) == pytest.approx(np.array(expected["f"]), rel=1e-10)
    if solution.task != "regression":
        assert solution.predict(NEW).tolist() == expected["predictions"]


@pytest.mark.parametrize("name", RECORDS)
def test_the_manual_has_every_type_and_field(name):
    page = (HERE.parents[3] / "docs" / "saving.md").read_text(encoding="utf-8")
    written = {field.name for field in fields(RECORDS[name])} - set(LEFT_BEHIND)
    assert {name, *written} <= set(re.findall(r"`(\w+)`", page))
