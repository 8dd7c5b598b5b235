import datetime
import decimal
import io
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import marginkit as mk
from solvers.results.solution import ModelSolution
from solvers.results.storage import archive, records

random = np.random.default_rng(0)
X, NEW = random.normal(size=(30, 3)), random.normal(size=(8, 3))
Y = (X[:, 0] + random.normal(size=30) > 0).astype(int)


def assert_same(ours, theirs):
    if is_dataclass(ours):
        assert type(ours) is type(theirs)
        for name in {field.name for field in fields(ours)} - {"model", "program"}:
            assert_same(getattr(ours, name), getattr(theirs, name))
    elif isinstance(ours, Mapping):
        assert_same(tuple(ours.items()), tuple(theirs.items()))
    elif isinstance(ours, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif sp.issparse(ours):
        assert_same(ours.toarray(), theirs.toarray())
    else:
        np.testing.assert_array_equal(ours, theirs, strict=isinstance(ours, np.ndarray))


def assert_survives(solution, path, new=NEW):
    solution.save(path)
    loaded = mk.load(path)
    assert_same(solution, loaded)
    assert_same(solution.decision_function(new), loaded.decision_function(new))
    assert_same(solution.predict(new), loaded.predict(new))
    assert (str(loaded), str(loaded.certificate)) == (str(solution), str(solution.certificate))
    assert loaded.model is None
    return loaded


@pytest.fixture
def path(tmp_path):
    return tmp_path / "solution.mk"


@pytest.fixture(scope="module")
def solution():
    return mk.solve(mk.SoftMargin(X, Y, kernel="rbf"))


@pytest.fixture(scope="module")
def saved(solution, tmp_path_factory):
    solution.save(path := tmp_path_factory.mktemp("saved") / "solution.mk")
    return path


def variant():
    primal = mk.SoftMargin(X, Y).primal()
    return primal.modified(constraints={"positive": primal.variables["w"] >= 0})


PROBLEMS = {
    "logistic": lambda: mk.SoftMargin(X, Y, loss="logistic"),
    "sparse": lambda: mk.SoftMargin(sp.csr_array(X), Y, kernel="rbf"),
    "algebra": lambda: mk.HardMargin(X, Y, kernel=2 * mk.Laplacian() + mk.RBF() * mk.Polynomial()),
    "low rank": lambda: mk.SoftMargin(X, Y, kernel=mk.LowRank("rbf", 10)),
    "monomials": lambda: mk.SoftMargin(X, Y, kernel="poly").primal(explicit=True),
    "constrained": lambda: mk.EpsilonSVR(
        X, Y, kernel="rbf", constraints=mk.ValueConstraint(NEW, 1)
    ),
    "no support": lambda: mk.EpsilonSVR(X, Y, epsilon=5, kernel="rbf"),
    "nu": lambda: mk.NuRegression(X, Y),
    "one class": lambda: mk.OneClass(X, kernel="rbf"),
    "perceptron": lambda: mk.Perceptron(X, Y),
    "discriminant": lambda: mk.KLDA(X, np.arange(30) % 3, kernel="rbf"),
    "variant": variant,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_kind_of_solution_comes_back_whole(name, path):
    assert assert_survives(mk.solve(PROBLEMS[name]()), path).certificate.ok


def test_zero_one(path):
    pytest.importorskip("pyscipopt")
    loaded = assert_survives(mk.solve(mk.ZeroOneMargin(X[:8], Y[:8])), path)
    assert loaded.certificate.ok


def test_every_kind_of_solution_has_a_name():
    def family(kind):
        return {each for child in kind.__subclasses__() for each in (child, *family(child))}

    assert family(mk.Solution) - {ModelSolution} <= set(records.RECORDS.values())


def test_precomputed(path):
    assert_survives(mk.solve(mk.SoftMargin(X @ X.T, Y, kernel="precomputed")), path, NEW @ X.T)


def test_dask_arrays_are_gathered(solution, path):
    array = pytest.importorskip("dask.array")
    replace(solution, alpha=array.from_array(solution.alpha, 7)).save(path)
    assert_same(solution.alpha, mk.load(path).alpha)


def test_an_uncertified_solution_stays_so(path):
    with pytest.raises(mk.NotCertifiedError) as caught:
        mk.solve(mk.HardMargin(X, Y, kernel="rbf"), mk.Native(max_iter=1))
    assert not assert_survives(caught.value.solution, path).certificate.ok


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([3, 200], dtype=np.uint8),
        np.array([0.1, 0.2], dtype=np.float32),
        np.array(["nein", "größer"]),
        np.array([b"a", b"b"]),
        np.array(["a", "b"], dtype=object),
        np.array([b"a", b"\xff"], dtype=object),
        np.array(["a", "b"], dtype=np.dtypes.StringDType()),
        np.array([1, 10**30], dtype=object),
        np.array(["2020-01", "2021-01"], dtype="datetime64[ns]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(labels, path):
    assert_survives(mk.solve(mk.SoftMargin(X, labels[Y])), path)


def test_column_names_are_still_checked(path):
    frame = pd.DataFrame(X, columns=["a", "b", "type"])
    loaded = assert_survives(mk.solve(mk.SoftMargin(frame, Y)), path, frame)
    with pytest.raises(mk.InputError, match="reordered"):
        loaded.predict(frame[["b", "a", "type"]])


def test_a_refusal_or_a_failure_leaves_the_old_file(solution, path, monkeypatch):
    path.write_text("old")
    with pytest.raises(mk.InputError, match="Python function"):
        mk.solve(mk.SoftMargin(X, Y, kernel=mk.RBF() + (lambda A, B: A @ B.T))).save(path)
    with pytest.raises(mk.InputError, match="Decimal"):
        mk.solve(mk.SoftMargin(X, [decimal.Decimal(int(y)) for y in Y])).save(path)
    with pytest.raises(mk.InputError, match="folder"):
        solution.save(path.parent)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*solution\.mk"):
        solution.save(path)
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [(path.name, "old")]


def test_equal_solutions_make_equal_files(saved, path):
    mk.load(saved).save(path)
    assert path.read_bytes() == saved.read_bytes()


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_is_refused_unless_it_is_harmless(solution, saved, share, cut):
    content = bytearray(saved.read_bytes())
    position = int(share * len(content))
    content[position] ^= 0x10
    damaged = saved.with_name("damaged.mk")
    damaged.write_bytes(content[:position] if cut else content)
    try:
        outcome = mk.load(damaged)
    except mk.InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "damaged" in outcome
    else:
        assert_same(solution, outcome)


def rewritten(saved, path, edit):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        manifest = json.loads(members.pop(archive.MANIFEST))
        edit(manifest, members)
        for name, content in {archive.MANIFEST: json.dumps(manifest), **members}.items():
            new.writestr(name, content)
    return path


def with_points(array):
    def edit(manifest, members):
        np.save(content := io.BytesIO(), array)
        members[manifest["solution"]["predictor"]["points"]["file"]] = content.getvalue()

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest, _: manifest.update(version=3, solution=None), "version 3.*newer"),
        (lambda manifest, _: manifest.update(format="other"), "not a saved solution"),
        (lambda manifest, _: manifest.update(solution=3), "damaged"),
        (lambda manifest, _: manifest["solution"].update(type="pathlib.Path"), "damaged"),
        (lambda manifest, _: manifest["solution"].pop("certificate"), "damaged"),
        (lambda _, members: members.popitem(), "damaged"),
        (with_points(np.array([None])), "allow_pickle"),
        (with_points(np.zeros((2, 1))), "shape"),
    ],
)
def test_other_files_are_refused(saved, path, edit, message):
    with pytest.raises(mk.InputError, match=message):
        mk.load(rewritten(saved, path, edit))
