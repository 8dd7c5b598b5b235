"""How the files in this folder were written, by marginkit 0.1.0. They are never written again."""

import json
import pickle
import warnings
from pathlib import Path

import joblib
import numpy as np
import own_code
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginkit as mk
from marginkit.estimators import SVC, SVR, KernelLDA, NuSVC, NuSVR, OneClassSVM

HERE = Path(__file__).parent
warnings.simplefilter("ignore")

random = np.random.default_rng(0)
X = random.normal(size=(18, 3)).round(2)
NEW = np.vstack([random.normal(size=(4, 3)).round(2), X[:8]])
REAL = X @ [1, -1, 0.5] + 0.5 * random.normal(size=18)
TWO, RARE = np.where(np.median(REAL) < REAL, "yes", "no"), REAL.argsort().argsort() < 3
THREE = REAL.argsort().argsort() // 6
SPARSE, K = sp.csr_matrix(X * (abs(X) > 0.4)), rbf_kernel(X)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
LIMITS = [
    mk.WeightBounds(upper={0: 0.5}),
    mk.Monotone(decreasing=[1], toward="yes"),
    mk.WeightConstraint([1, 1, 1], lower=0, name="total"),
]
GRID = {"svc__kernel": [mk.Linear(), mk.RBF(0.5)], "svc__C": [1, 10]}

CASES = {
    "svc_linear": (SVC(kernel="linear"), X, TWO),
    "svc_linear_many": (SVC(kernel="linear", class_weight="balanced"), X, THREE),
    "svc_rbf": (SVC(), FRAME, TWO),
    "svc_rbf_many": (SVC(decision_function_shape="ovo"), X, THREE),
    "svc_low_rank": (SVC(kernel=mk.LowRank("rbf", 6)), X, THREE),
    "svc_summed": (SVC(kernel=2 * mk.Laplacian() + mk.RBF() * mk.Polynomial(2)), X, TWO),
    "svc_precomputed": (SVC(kernel="precomputed"), K, TWO),
    "svc_precomputed_many": (SVC(kernel=mk.Precomputed()), K, THREE),
    "svc_sparse": (SVC(kernel="linear"), SPARSE, TWO),
    "svc_sparse_many": (SVC(), SPARSE, THREE),
    "svc_hard": (SVC(C=np.inf, solver=mk.Native(n_jobs=1, max_iter=10**6)), X, TWO),
    "svc_logistic": (SVC(loss=mk.Logistic()), X, THREE),
    "svc_elastic_net": (SVC(kernel="linear", penalty=mk.ElasticNet(0.3)), X, TWO),
    "svc_constrained": (SVC(kernel="linear", loss=mk.Hinge(2), constraints=LIMITS), X, TWO),
    "svc_expression": (SVC(loss=own_code.squared_hinge), X, TWO),
    "svc_expression_many": (SVC(kernel="linear", loss=own_code.squared_hinge), X, THREE),
    "svc_kernel_function": (SVC(kernel=own_code.quadratic_kernel), X, THREE),
    "svc_subclass": (own_code.OwnSVC(kernel=own_code.Wrapped(mk.RBF(0.5))), X, TWO),
    "svc_uncertified": (SVC(max_iter=2), X, TWO),
    "svc_ignored_gamma": (SVC(kernel=mk.RBF(0.5), gamma=100), X, TWO),
    "nu_svc": (NuSVC(solver=mk.OSQP(max_iter=20_000)), X, TWO),
    "nu_svc_many": (NuSVC(nu=0.6, kernel="linear"), X, THREE),
    "nu_svc_fallback": (NuSVC(), X, RARE),
    "svr": (SVR(kernel="poly", coef0=1), X, REAL),
    "svr_huber": (SVR(kernel="linear", loss=mk.Huber(0.5), solver=mk.Clarabel()), X, REAL),
    "svr_own_loss": (SVR(kernel="linear", loss=own_code.Absolute(), penalty="l1"), SPARSE, REAL),
    "svr_constrained": (
        SVR(loss=mk.EpsilonInsensitive(0.3), constraints=mk.ValueConstraint(NEW[:2], lower=1)),
        X,
        REAL,
    ),
    "nu_svr": (NuSVR(), X, REAL),
    "one_class": (OneClassSVM(nu=0.2), X, None),
    "kernel_lda": (KernelLDA(kernel="linear"), X, TWO),
    "kernel_lda_many": (KernelLDA(n_components=1), X, THREE),
    "pipeline": (make_pipeline(StandardScaler(), KernelLDA(), SVC()), X, THREE),
    "pipeline_svr": (make_pipeline(StandardScaler(), SVR(loss=mk.Quantile(0.8))), X, REAL),
    "one_vs_rest": (OneVsRestClassifier(SVC(kernel="linear")), X, THREE),
    "grid_search": (GridSearchCV(make_pipeline(StandardScaler(), SVC()), GRID, cv=2), X, TWO),
}


def marginkit_part(fitted):
    fitted = getattr(fitted, "best_estimator_", fitted)
    return fitted[-1] if hasattr(fitted, "steps") else getattr(fitted, "estimators_", [fitted])[0]


expected = {}
for name, (estimator, rows, y) in CASES.items():
    estimator.fit(rows, y)
    (HERE / f"{name}.pkl").write_bytes(pickle.dumps(estimator))
    new = rbf_kernel(NEW, X) if rows is K else NEW
    methods = ("predict", "decision_function", "predict_proba", "transform", "score_samples")
    certificate = marginkit_part(estimator).certificate_
    expected[name] = {
        "repr": repr(marginkit_part(estimator)) if "0x" not in repr(estimator) else None,
        "rows": new.tolist(),
        "results": {
            m: getattr(estimator, m)(new).tolist() for m in methods if hasattr(estimator, m)
        },
        "certificate": {n: getattr(certificate, n) for n in ("ok", "gap", "objective", "bound")},
    }
lines = (f"{json.dumps(name)}: {json.dumps(case)}" for name, case in expected.items())
(HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

for name in ("svc_rbf_many", "pipeline", "grid_search"):
    joblib.dump(CASES[name][0], HERE / f"{name}.joblib")
everything = np.array([{name: case[0] for name, case in CASES.items()}])  # an array of objects
joblib.dump(everything, HERE / "everything.joblib.z", compress=3)
(HERE / "solution.pickle").write_bytes(pickle.dumps(mk.solve(mk.SoftMargin(X, TWO, kernel="rbf"))))
