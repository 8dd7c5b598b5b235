"""Compiled code on disk, and no compiler at all."""

import errno
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.caching import IndexDataCacheFile
from numba.extending import is_jitted

from solvers.linalg import disk_cache
from solvers.linalg.compiler import compiled

ROOT = Path(__file__).parents[3]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Acts as a new process that calls across two files. Gives the result and its cache hits."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "solvers").mkdir()
    (tmp_path / "solvers/caller.py").write_text("@compiled\ndef caller(): return callee()")

    def run(value):
        (tmp_path / "solvers/callee.py").write_text(f"@compiled\ndef callee(): return {value}")
        monkeypatch.setattr(disk_cache, "_STAMP", disk_cache.stamp(tmp_path))
        names = {"compiled": compiled, "__name__": "builtins"}
        for path in tmp_path.glob("solvers/calle?.py"):
            exec(compile(path.read_text(), path, "exec"), names)
        return names["caller"](), names["caller"].stats.cache_hits.total()

    return run


def fill_the_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_only_an_edit_to_compiled_code_compiles_again(run, tmp_path):
    assert run(1) == (1, 0)
    (tmp_path / "solvers/plain.py").write_text("def plain(): pass")
    assert run(1) == (1, 1)
    assert run(2) == (2, 0)


@pytest.mark.parametrize(("suffix", "content"), [("nbi", b""), ("nbc", b""), ("nbi", b"\0" * 99)])
def test_a_damaged_file_is_replaced(run, tmp_path, suffix, content):
    run(1)
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(content)
    assert [run(1), run(1)] == [(1, 0), (1, 1)]


def test_files_that_can_be_neither_read_nor_written_are_done_without(run, tmp_path):
    run(1)
    for path in list(tmp_path.rglob("*.nbi")):
        path.unlink()
        path.mkdir()
    assert run(1) == (1, 0)


def test_a_save_that_fails_halfway_does_not_bring_old_code_back(run, monkeypatch):
    run(1)
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", fill_the_disk)
    assert [run(2), run(2)] == [(2, 0), (2, 0)]


def test_no_cache_folder_is_needed(run, monkeypatch):
    monkeypatch.setattr(os, "makedirs", fill_the_disk)
    assert run(1) == (1, 0)


def test_the_stamp_covers_all_that_compiled_code_reads():
    """Numba freezes the constants that a function reads, so they belong in stamped files too."""
    stamped, seen = b"\n".join(disk_cache.compiled_sources(ROOT)).decode(), 0
    for package in "formulations", "solvers":
        for found in pkgutil.walk_packages([str(ROOT / package)], f"{package}."):
            for function in filter(is_jitted, vars(importlib.import_module(found.name)).values()):
                code, names = function.py_func.__code__, function.py_func.__globals__
                assert f"def {code.co_name}(" in stamped
                read = names.keys() & code.co_names
                for name in filter(str.isupper, read - {"EPS"}):  # float64's own cannot change
                    assert re.search(rf"^[\w, ]*\b{name}\b[\w, ]*= ", stamped, re.MULTILINE), name
                    seen += 1
    assert seen


def test_with_the_compiler_off_the_loops_run_as_python():
    script = """
import marginkit as mk, scipy.sparse as sp
X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
for rows in X, sp.csr_array(X):
    print(round(mk.solve(mk.SoftMargin(rows, y)).objective, 6))
    for loss in "hinge", "logistic":
        mk.solve(mk.SoftMargin(rows, y, loss=loss, kernel="rbf")).predict(rows)
    assert mk.train_perceptron(rows, y).converged
"""
    printed = subprocess.check_output(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", script],
        cwd=ROOT,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        text=True,
    )
    assert printed.split() == ["0.25", "0.25"]
