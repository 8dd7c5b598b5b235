from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginkit as mk
from marginkit.estimators import SVC, LinearSVC

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RANDOM.normal(50, 20, 30).round(2),
        "colour": RANDOM.choice(["red", "dark blue"], 30),
        "ripe": RANDOM.random(30) < 0.5,
    }
)
KINDS = np.array(["p", "q", "r"])[(FRAME["size"] > 50) * 1 + FRAME["ripe"]]
OLD = Path(__file__).parents[2] / "solvers" / "results" / "storage" / "version1"


@pytest.mark.parametrize("y", [KINDS, KINDS == "q"])
def test_a_table_predicts_as_the_pipeline_does(command, predict, y):
    FRAME.assign(kind=y).to_csv("train.csv")
    command("train.csv --standardize --kernel rbf --solver native --save model.mk")
    encoded = pd.get_dummies(FRAME, columns=["colour", "ripe"])
    expected = make_pipeline(StandardScaler(), SVC()).fit(encoded, y).predict(encoded)
    expected = list(map(str, expected.tolist()))
    assert predict("model.mk train.csv") == expected

    other = FRAME[["ripe", "size", "colour"]].assign(note="?", kind=None)
    assert mk.load("model.mk").predict(other).tolist() == expected
    other["ripe"] = other["ripe"].map({True: "TRUE", False: "FALSE"})
    other.to_csv("new.txt", sep=";", decimal=",", index=False)
    assert predict("model.mk new.txt --output out") == []
    assert Path("out").read_text().splitlines() == expected
    other[:1].to_csv("one.csv", index=False)
    assert predict("model.mk one.csv") == expected[:1]

    other.drop(columns="size").to_csv("short.csv")
    assert "no column 'size'" in predict("model.mk short.csv", status=2)
    other.loc[1, "colour"], other.loc[3, "size"] = "green", None
    other[:3].to_csv("odd.csv")
    assert "'green', a level that training did not have" in predict("model.mk odd.csv", status=2)
    other.to_csv("odd.csv")
    expected[1] = expected[3] = "NA"
    assert predict("model.mk odd.csv --drop-incomplete") == expected
    assert "overwrite" in predict("model.mk odd.csv --output odd.csv", status=2)


def test_without_names_the_columns_are_where_they_were(command, predict):
    Path("train.csv").write_text("0,7,-1\n0,2,-2\n1,7,1\n1,2,2\n")
    command("train.csv --target 0 --ignore 1 --solver native --save model.mk")
    assert predict("model.mk train.csv") == ["0", "0", "1", "1"]
    Path("new.csv").write_text("-3\n3\n")
    assert predict("model.mk new.csv") == ["0", "1"]
    Path("new.csv").write_text("9,-3\n-9,3\n")
    assert "--ignore" in predict("model.mk new.csv", status=2)
    assert predict("model.mk new.csv --ignore 0") == ["0", "1"]


@pytest.mark.parametrize("first", [0, 1])
def test_a_libsvm_file_keeps_the_training_files_indices(command, predict, first):
    a, b, c = range(first, first + 3)
    Path("train").write_text(f"-1 {a}:1\n1 {b}:1\n-1 {c}:1\n")
    command("train --model hard --solver native --save model.mk")
    Path("narrow").write_text(f"0 {b}:1\n0 {b}:-1\n")
    Path("wide").write_text(f"{b}:1 9:5\n{a}:1\n")
    assert predict("model.mk narrow") == predict("model.mk wide") == ["1", "-1"]


def test_models_from_python_and_from_the_first_release(command, predict):
    frame = FRAME[["size", "ripe"]].astype(float)
    fitted = LinearSVC().fit(frame, KINDS)
    fitted.save("model.mk")
    frame[["ripe", "size"]].to_csv("new.csv", index=False)
    assert predict("model.mk new.csv") == fitted.predict(frame).tolist()

    old, rows = mk.load(OLD / "standardised.mk"), [[0.5, -1.0], [-1.5, 0.25], [2.0, 1.0]]
    names = old.predictor.schema.columns
    pd.DataFrame(rows, columns=names).to_csv("new.csv", index=False, header=bool(names))
    Path("old.mk").write_bytes((OLD / "standardised.mk").read_bytes())
    assert predict("old.mk new.csv") == list(map(str, old.predict(rows).tolist()))
    assert "MODEL comes before FILE" in predict("new.csv old.mk", status=2)


def test_a_kernel_matrix_from_a_table_predicts_from_libsvms_layout(command, predict):
    Path("K.csv").write_text("1,0,p\n0,1,q\n")
    command("K.csv --kernel precomputed --no-header --solver native --save model.mk")
    Path("new").write_text("0 0:? 1:1 2:0\n0 0:9 1:0 2:1\n")
    assert predict("model.mk new") == ["p", "q"]
