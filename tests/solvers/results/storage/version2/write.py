"""Wrote the files in this folder, once. To cover a new record, add a file and leave these."""

import datetime
import json
import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

import marginkit as mk
from marginkit.command import main
from marginkit.estimators import SVC, SVR, KernelLDA, LinearSVC, LinearSVR, NuSVC, OneClassSVM

HERE = Path(__file__).parent
X = np.random.default_rng(0).normal(size=(12, 2)).round(2)
FRAME, RANK = pd.DataFrame(X, columns=["a", "b"]), X[:, 0].argsort().argsort()
TWO, THREE, NEW = RANK // 6, RANK // 4, [[0.5, -1.0], [-1.5, 0.25], [2.0, 1.0]]


def solutions():
    f = mk.Function(X, "rbf")
    risk = cp.sum(cp.abs(f.values - X[:, 0]))
    yield "program", mk.Program(cp.Minimize(f.squared_norm / 2 + risk), {"low": f.b >= -1})
    primal, dual = mk.SoftMargin(X, TWO).primal(), mk.SoftMargin(X, TWO).dual()
    yield "variant", primal.modified(constraints={"flat": primal.variables["w"][1] == 0})
    yield "dual_variant", dual.modified(-cp.sum_squares(dual.variables["alpha"] - 0.5))
    yield "one_class", mk.OneClass(X, 0.3, kernel=2 * mk.RBF() + mk.Laplacian() * mk.Polynomial(2))
    days = np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)])
    yield (
        "logistic",
        mk.SoftMargin(X, days[TWO], loss="logistic", kernel=mk.Polynomial(2).explicit()),
    )
    yield "zero_one", mk.ZeroOneMargin(X, TWO)


def estimators():
    constraints = [
        mk.WeightBounds(upper=pd.Series({"a": 5.0, "b": 5.0})),
        mk.Monotone(["a"], toward=1),
        mk.WeightConstraint(pd.DataFrame({"a": [1.0], "b": [1.0]}), upper=9),
        mk.ValueConstraint(X[:1], upper=9),
    ]
    yield (
        "constrained",
        SVC(kernel="linear", penalty=mk.ElasticNet(), constraints=constraints).fit(FRAME, TWO),
    )
    yield "low_rank", SVC(kernel=mk.LowRank("rbf", 4), loss=mk.Logistic()).fit(X, TWO)
    yield "three_classes", NuSVC(solver=mk.Native(n_jobs=1)).fit(sp.csr_matrix(X), THREE)
    yield "six_classes", SVC().fit(X, RANK // 2)
    yield "precomputed", SVC(kernel="precomputed").fit(X @ X.T, THREE)
    yield "hard_tube", SVR(C=np.inf).fit(X, X[:, 0])
    yield "novelty", OneClassSVM().fit(X)
    yield "discriminant", KernelLDA().fit(X, THREE)
    yield "linear_svc", LinearSVC().fit(X, THREE)
    yield "linear_svr", LinearSVR().fit(X, X[:, 0])
    # Parameters that are set after a fit are saved too, which covers them in one small file.
    losses = (
        mk.Hinge(2),
        mk.SquaredHinge(),
        mk.Exponential(),
        mk.Squared(),
        mk.Huber(),
        mk.Quantile(),
    )
    tubes = mk.EpsilonInsensitive(), mk.SquaredEpsilonInsensitive(), mk.DualTerm(lower=0)
    tube = SVR(C=np.inf).fit(X, X[:, 0]).solutions_[0].model
    solvers = mk.OSQP(max_iter=9), mk.ECOS(), mk.Clarabel()
    changes = {"loss": (*losses, *tubes, tube.loss), "penalty": tube.penalty, "solver": solvers}
    yield "parameters", LinearSVC().fit(X, TWO).set_params(**changes)


def write():
    for name, model in solutions():
        mk.solve(model).save(HERE / f"{name}.mk")
    for name, estimator in estimators():
        estimator.save(HERE / f"{name}.mk")
    with tempfile.TemporaryDirectory() as folder:
        for name, y in (("command", TWO), ("command_three_classes", THREE)):
            FRAME.assign(colour=["red", "blue"] * 6, y=y).to_csv(table := f"{folder}/table.csv")
            assert main([table, "--standardize", "--save", str(HERE / f"{name}.mk")]) == 0

    expected = {}
    for path in sorted(HERE.glob("*.mk")):
        model, rows = mk.load(path), NEW
        if path.stem == "precomputed":
            rows = (NEW @ X.T).tolist()
        elif path.stem.startswith("command"):
            rows = [[*row, "red"] for row in NEW]
        if path.stem == "dual_variant":
            expected[path.stem] = {"objective": model.objective}
            continue
        method = "decision_function" if hasattr(model, "decision_function") else "predict"
        values = getattr(model, method)(rows).tolist()
        expected[path.stem] = {"method": method, "rows": rows, "values": values}
    lines = ",\n".join(
        f" {json.dumps(name)}: {json.dumps(case)}" for name, case in expected.items()
    )
    (HERE / "expected.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    write()
