import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from marginkit.command import main, scoring

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 2)) * [1, 100]
QUANTITY = X[:, 0] + X[:, 1] / 100 + RANDOM.normal(size=60) / 2
TWO, THREE = (QUANTITY > 0.8) * 1, np.digitize(QUANTITY, [-1, 0.5])
LINE = "train.csv --standardize --kernel rbf --solver native"


def write(y):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    frame[:40].to_csv("train.csv", index=False)
    frame[["y", "b", "a"]][40:].to_csv("test.csv", index=False)


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def folds(count):
    return StratifiedKFold(count, shuffle=True, random_state=0)


@pytest.mark.parametrize("y", [TWO, THREE])
@pytest.mark.parametrize(("option", "weights"), [("balanced", "balanced"), ("1=4", {1: 4})])
def test_accuracy_is_scikit_learns(command, y, option, weights):
    write(y)
    found = command(f"{LINE} --gamma 0.5 --class-weight {option} --test test.csv --cv 3")
    theirs = scaled(svm.SVC(gamma=0.5, class_weight=weights, break_ties=True, tol=1e-9))
    crossed = cross_val_predict(theirs, X[:40], y[:40], cv=folds(3))
    assert found["cv"]["accuracy"] == np.mean(crossed == y[:40])
    assert found["test"]["accuracy"] == theirs.fit(X[:40], y[:40]).score(X[40:], y[40:])
    assert found["test"]["baseline"] == np.mean(y[40:] == np.bincount(y[:40]).argmax())
    assert found["b"] == pytest.approx(theirs[-1].intercept_.squeeze(), abs=1e-3)


def test_r2_is_scikit_learns(command, capsys):
    write(QUANTITY)
    found = command(f"{LINE} --model svr --test test.csv --cv 2")
    theirs = scaled(svm.SVR(tol=1e-9)).fit(X[:40], QUANTITY[:40])
    assert found["test"]["r2"] == pytest.approx(theirs.score(X[40:], QUANTITY[40:]), abs=1e-4)
    constant = np.full(20, QUANTITY[:40].mean())
    assert found["test"]["baseline"] == pytest.approx(r2_score(QUANTITY[40:], constant))
    assert found["cv"]["baseline"] < 0 < found["cv"]["r2"]
    main(f"{LINE} --model svr --test test.csv".split())
    assert f"R² {found['test']['r2']:.4f} on 20 rows; a constant guess" in capsys.readouterr().out
    assert "--model svr" in command(LINE, status=2)["error"]


def test_tuning_picks_what_scikit_learn_picks(command, monkeypatch):
    write(TWO)
    monkeypatch.setattr(scoring, "C_GRID", (0.01, 10))
    monkeypatch.setattr(scoring, "GAMMA_GRID", (0.25, 400))
    found = command(f"{LINE} --tune")
    grid = {"svc__C": [0.01, 10], "svc__gamma": [0.125, 200]}
    theirs = GridSearchCV(scaled(svm.SVC()), grid, cv=folds(5)).fit(X[:40], TWO[:40])
    assert theirs.best_params_ == {"svc__C": 10, "svc__gamma": 0.125}
    assert (found["tuning"]["C"], found["tuning"]["gamma"]) == (10, 0.125)
    assert found["tuning"]["score"] == pytest.approx(theirs.best_score_)
    assert "C=10, loss=Hinge(), kernel=RBF(gamma=0.125)" in found["model"]
    assert "C" not in command(f"{LINE} --tune -C 3 --cv 2")["tuning"]


@pytest.mark.parametrize("model", ["klda", "nu --nu 0.2", "perceptron"])
def test_every_classifier_is_cross_validated(command, model):
    write((X[:, 0] > 0) * 1)
    found = command(f"train.csv --standardize --model {model} --cv 2")
    assert found["cv"]["accuracy"] > found["cv"]["baseline"] + 0.2


def test_one_class_is_scored_against_its_outliers(command):
    write(np.where(abs(X[:, 0]) > 1.5, -1, 1))
    found = command(f"{LINE} --model one-class --nu 0.2 --target y --test test.csv")
    theirs = scaled(svm.OneClassSVM(nu=0.2, tol=1e-9)).fit(X[:40]).predict(X[40:])
    assert found["test"]["accuracy"] == np.mean(theirs == np.where(abs(X[40:, 0]) > 1.5, -1, 1))
