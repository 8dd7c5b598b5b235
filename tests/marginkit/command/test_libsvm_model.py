"""LIBSVM's model file, in both directions, against LIBSVM itself."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

svmutil = pytest.importorskip("libsvm.svmutil")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(70, 3)) * (RANDOM.random((70, 3)) < 0.9)
QUANTITY = X[:, 0] + X[:, 1] + RANDOM.normal(size=70) / 3
TWO, THREE = np.where(QUANTITY > 0, 1, -1), np.array([7, 2, 5])[np.digitize(QUANTITY, [-0.6, 0.6])]
CASES = [  # the targets, svm-train's options, ours for the problem, and ours for the model
    (TWO, "-t 2 -g 0.5 -c 2", "-C 2", "--kernel rbf --gamma 0.5"),
    (TWO, "-t 0 -w1 3", "--class-weight 1=3", ""),
    (TWO, "-s 1 -n 0.4 -t 2 -g 0.5", "--nu 0.4", "--model nu --kernel rbf --gamma 0.5"),
    (THREE, "-t 1 -d 2 -g 0.5 -r 1", "", "--kernel poly --degree 2 --gamma 0.5 --coef0 1"),
    (THREE, "-t 0 -c 2", "-C 2", ""),
    (THREE, "-t 4", "", "--kernel precomputed"),
    (QUANTITY, "-s 3 -t 2 -g 0.5 -p 0.2", "--epsilon 0.2", "--model svr --kernel rbf --gamma 0.5"),
    (QUANTITY, "-s 3 -t 4", "", "--model svr --kernel precomputed"),
    (QUANTITY, "-s 4 -t 0 -n 0.3", "--nu 0.3", "--model nu-svr"),
    (TWO, "-s 2 -t 2 -g 0.5 -n 0.3", "--nu 0.3", "--model one-class --kernel rbf --gamma 0.5"),
]


def write(y, precomputed=False):
    rows = np.c_[1:71, X @ X[:45].T + 1] if precomputed else X
    dump_svmlight_file(rows[:45], y[:45], "train", zero_based=precomputed)
    dump_svmlight_file(rows[45:], y[45:], "test", zero_based=precomputed)


def train(options):
    problem = svmutil.svm_problem(*svmutil.svm_read_problem("train"), isKernel="-t 4" in options)
    svmutil.svm_save_model("theirs", svmutil.svm_train(problem, f"{options} -q"))


def their_predictions(name):
    return svmutil.svm_predict(
        *svmutil.svm_read_problem("test"), svmutil.svm_load_model(name), "-q"
    )[0]


@pytest.mark.parametrize(("y", "theirs", "problem", "model"), CASES)
def test_both_directions(command, predict, y, theirs, problem, model):
    write(y, "-t 4" in theirs)
    train(f"{theirs} -e 1e-8")
    expected = their_predictions("theirs")
    assert list(map(float, predict("theirs test"))) == pytest.approx(expected, abs=1e-9)
    audit = command(f"check theirs train {problem} --tol 1e-4")

    fit = command(f"train {problem} {model} --solver native --save ours --save-format libsvm")
    assert their_predictions("ours") == pytest.approx(expected, abs=1e-3)
    assert list(map(float, predict("ours test"))) == pytest.approx(expected, abs=1e-3)
    assert audit["certificate"]["bound"] == pytest.approx(fit["objective"], rel=1e-5)
    command(f"check ours train {problem} --tol 1e-5")


@pytest.mark.parametrize(
    "model", ["klda", "klda --kernel rbf", "perceptron", "soft --loss logistic"]
)
def test_any_model_of_one_function_can_be_written(command, predict, model):
    write(TWO)
    command(f"train --model {model} --save ours --save-format libsvm")
    command(f"train --model {model} --save ours.mk")
    assert their_predictions("ours") == list(map(float, predict("ours.mk test")))


def test_a_model_that_is_not_optimal_fails(command):
    write(THREE)
    train("-c 100")
    found = command("check theirs train -C 1", status=1)
    assert not found["certified"]
    assert "times the optimum" in found["error"]
    assert "--nu does not apply" in command("check theirs train --nu 0.1", status=2)["error"]
    write(TWO)
    assert "the classes [-1, 1], not [2, 5, 7]" in command("check theirs train", status=2)["error"]


def test_the_sigmoid_predicts_but_has_no_optimum(command, predict):
    write(TWO)
    train("-t 3 -b 1")
    assert list(map(float, predict("theirs test"))) == their_predictions("theirs")
    assert "not convex" in command("check theirs train", status=2)["error"]
    Path("theirs").write_text("\n".join(Path("theirs").read_text().splitlines()[:-1]))
    assert "damaged" in predict("theirs test", status=2)


@pytest.mark.parametrize(
    ("content", "option", "fault"),
    [
        ("x,y\n0,1\n1,2\n", "--standardize", "a scaling"),
        ("x,y\nu,1\nv,2\nv,2\n", "", "an encoding"),
        ("x,y\n0,no\n1,yes\n", "", "whole numbers"),
        ("x,y\n0,1\n1,2\n", "--kernel laplacian", "laplacian"),
    ],
)
def test_what_the_format_cannot_hold(command, content, option, fault):
    Path("a.csv").write_text(content)
    assert fault in command(f"a.csv {option} --save out --save-format libsvm", status=2)["error"]
    assert not Path("out").exists()
