"""The format is a promise. The files in version1/ and version2/ are never written again."""

import json
import re
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import marginkit as mk
from solvers.results.storage.records import LEFT_BEHIND, PARAMETERS, RECORDS

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "version1" / "expected.json").read_text())
VERSION_2 = json.loads((HERE / "version2" / "expected.json").read_text())
NEW = [[0.5, -1.0], [-1.5, 0.25], [2.0, 1.0]]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_file_still_predicts_what_it_did(name):
    solution, expected = mk.load(HERE / "version1" / f"{name}.mk"), EXPECTED[name]
    assert solution.certificate.ok
    assert solution.objective == expected["objective"]
    assert solution.decision_function(NEW) == pytest.approx(np.array(expected["f"]), rel=1e-10)
    if solution.task != "regression":
        assert solution.predict(NEW).tolist() == expected["predictions"]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", VERSION_2)
def test_a_version_2_file_still_gives_what_it_did(name):
    model, expected = mk.load(HERE / "version2" / f"{name}.mk"), VERSION_2[name]
    if "objective" in expected:
        assert model.objective == expected["objective"]
    else:
        values = getattr(model, expected["method"])(expected["rows"])
        assert values == pytest.approx(np.array(expected["values"]), rel=1e-10)


def test_the_version_2_files_hold_every_record():
    types = set()
    for name in VERSION_2:
        with zipfile.ZipFile(HERE / "version2" / f"{name}.mk") as archive:
            types |= set(re.findall(r'"type": "(\w+)"', archive.read("manifest.json").decode()))
    assert {*RECORDS, *PARAMETERS, "estimator", "encoding", "frame", "series"} - types == set()


@pytest.mark.parametrize("name", RECORDS)
def test_the_manual_has_every_type_and_field(name):
    page = (HERE.parents[3] / "docs" / "saving.md").read_text(encoding="utf-8")
    written = {field.name for field in fields(RECORDS[name])} - set(LEFT_BEHIND)
    assert {name, *written} <= set(re.findall(r"`(\w+)`", page))
