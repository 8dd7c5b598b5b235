"""The files in release_0_1_0/ were written by that release, and are never written again."""

import gzip
import io
import json
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import marginkit as mk
from marginkit import pickles
from marginkit.command import main
from marginkit.estimators import SVC

OLD = Path(__file__).parent / "release_0_1_0"
EXPECTED = json.loads((OLD / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:Trying to unpickle estimator"
)


@pytest.fixture(autouse=True)
def own_code(monkeypatch):
    monkeypatch.syspath_prepend(OLD)


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new"


def upgraded(name, new):
    pickles.upgrade(OLD / name, new)
    return joblib.load(new)


def marginkit_part(fitted):
    fitted = getattr(fitted, "best_estimator_", fitted)
    return fitted[-1] if hasattr(fitted, "steps") else getattr(fitted, "estimators_", [fitted])[0]


def assert_as_before(fitted, name):
    expected = EXPECTED[name]
    for method, results in expected["results"].items():
        found = getattr(fitted, method)(np.array(expected["rows"]))
        if found.dtype.kind == "f":  # another processor may round another way
            assert found == pytest.approx(np.array(results), rel=1e-11, abs=1e-13)
        else:
            assert found.tolist() == results
    ours = marginkit_part(fitted)
    certificate = expected["certificate"]
    assert {field: getattr(ours.certificate_, field) for field in certificate} == certificate
    assert expected["repr"] is None or "".join(repr(ours).split()) == "".join(
        expected["repr"].split()
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_a_pickle_predicts_and_proves_what_it_did(name, new):
    pickles.upgrade(OLD / f"{name}.pkl", new)
    content = new.read_bytes()
    assert_as_before(pickle.loads(content), name)
    for module in (b"formulations.", b"solvers.", b"marginkit.estimators.", b"cvxpy"):
        assert module not in content


@pytest.mark.parametrize("name", ["svc_rbf_many", "pipeline", "grid_search"])
def test_a_joblib_file_stays_one(name, new):
    pickles.upgrade(OLD / f"{name}.joblib", new)
    assert_as_before(fitted := joblib.load(new, mmap_mode="r"), name)
    assert isinstance(marginkit_part(fitted).dual_coef_, np.memmap)


def test_a_compressed_file_stays_so(new):
    (everything,) = upgraded("everything.joblib.z", new)
    assert new.read_bytes()[:1] == (OLD / "everything.joblib.z").read_bytes()[:1]
    assert everything.keys() == EXPECTED.keys()
    for name, fitted in everything.items():
        assert_as_before(fitted, name)


def test_several_pickles_in_one_gzip_file(tmp_path, new):
    names = "svr", "one_class"
    content = b"".join((OLD / f"{name}.pkl").read_bytes() for name in names)
    (old := tmp_path / "old").write_bytes(gzip.compress(content))
    pickles.upgrade(old, new)
    with gzip.open(new) as file:
        for name in names:
            assert_as_before(pickle.load(file), name)


def test_a_search_comes_whole(new):
    search = upgraded("grid_search.pkl", new)
    assert search.cv_results_["param_svc__kernel"].tolist() == [mk.Linear(), mk.RBF(0.5)] * 2
    assert (
        search.best_params_["svc__kernel"]
        is search.cv_results_["params"][search.best_index_]["svc__kernel"]
    )
    assert search.fit([[0], [1], [3], [5]], [0, 0, 1, 1]).best_estimator_[-1].certificate_.ok


def test_a_solution_comes_as_a_saved_one_does(new):
    solution = upgraded("solution.pickle", new)
    expected = EXPECTED["svc_rbf"]
    assert solution.predict(expected["rows"]).tolist() == expected["results"]["predict"]
    assert (solution.certificate.ok, solution.model) == (True, None)


def test_a_class_among_the_parameters(tmp_path, new):
    old = tmp_path / "old"
    old.write_bytes(b"(cmarginkit.estimators.classifiers\nSVC\ncformulations.losses\nHuber\nt.")
    assert upgraded(old, new) == (SVC, mk.Huber)


def test_no_old_module_is_imported(new, monkeypatch):
    for module in [name for name in sys.modules if name.startswith(pickles.OLD_MODULES)]:
        monkeypatch.setitem(sys.modules, module, None)  # which makes importing it an error
    (everything,) = upgraded("everything.joblib.z", new)
    monkeypatch.undo()
    assert_as_before(everything["svc_expression"], "svc_expression")


def test_a_current_file_is_only_copied(new, tmp_path):
    upgraded("svc_subclass.pkl", new)
    assert_as_before(upgraded(new, tmp_path / "again"), "svc_subclass")


def test_an_old_estimator_is_not_opened_by_halves():
    state = {"solutions_": (), "C": 1.0}
    with pytest.raises(mk.InputError, match="marginkit upgrade OLD NEW"):
        SVC().__setstate__(state)


def test_the_command(new, capsys):
    assert main(["upgrade", str(OLD / "nu_svc_fallback.pkl"), str(new)]) == 0
    assert "runs any code" in capsys.readouterr().out
    assert_as_before(pickle.loads(new.read_bytes()), "nu_svc_fallback")


def test_no_file_is_overwritten(tmp_path, new, capsys):
    (old := tmp_path / "old").write_bytes(content := (OLD / "svr.pkl").read_bytes())
    new.write_text("kept")
    for target in (old, new):
        assert main(["upgrade", str(old), str(target)]) == 2
        assert "never overwritten" in capsys.readouterr().err
    assert (old.read_bytes(), new.read_text()) == (content, "kept")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a pickle"),
        (b"a,b\n1,2\n", "not a pickle"),
        ((OLD / "svr.pkl").read_bytes()[:-99], "damaged"),
        ((OLD / "everything.joblib.z").read_bytes()[:999], "damaged"),
        (b"c__main__\nmy_loss\n.", r"my_loss from the module __main__.*pickles\.upgrade"),
        (b"csolvers.tuning\nTuning\n)R.", "holds a Tuning"),
    ],
    ids=["empty", "text", "cut", "cut and compressed", "a script's function", "another object"],
)
def test_a_refusal_names_the_cause_and_writes_nothing(content, message, tmp_path, new):
    (old := tmp_path / "old").write_bytes(content)
    with pytest.raises(mk.InputError, match=message):
        pickles.upgrade(old, new)
    assert list(tmp_path.iterdir()) == [old]


def test_a_failed_write_leaves_nothing(new, monkeypatch):
    def full(content, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pickle, "dump", full)
    assert main(["upgrade", str(OLD / "svr.pkl"), str(new)]) == 2
    assert list(new.parent.iterdir()) == []


def test_the_private_parts_of_joblib_that_are_used():
    from joblib.compressor import _COMPRESSORS
    from joblib.numpy_pickle import NumpyUnpickler

    assert _COMPRESSORS["gzip"].prefix == gzip.compress(b"")[:2]
    assert (
        NumpyUnpickler("", io.BytesIO(pickle.dumps(7)), ensure_native_byte_order=True).load() == 7
    )
