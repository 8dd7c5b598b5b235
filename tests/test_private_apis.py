"""Every name that we use although its library does not promise to keep it, and why.

After an upgrade, a failure here says which one has moved.
"""

from importlib import import_module
from operator import attrgetter

import cvxpy as cp
import numba
import pytest
from sklearn.svm import SVC


def cached_function():
    return numba.njit(cache=True)(cached_function)


def fitted_svc():
    return SVC().fit([[0], [1]], [0, 1])


def canonicaliser():
    return import_module("cvxpy.reductions.dcp2cone.dcp2cone").Dcp2Cone()


def solved_problem():
    (problem := cp.Problem(cp.Minimize(cp.abs(cp.Variable())))).solve("CLARABEL")
    return problem


PRIVATE = [
    # Numba has no public way to stamp its cache, or to survive a failure in it.
    ("numba.core.caching", "FunctionCache.load_overload"),
    ("numba.core.caching", "FunctionCache.save_overload"),
    ("numba.core.caching", "IndexDataCacheFile.load"),
    ("numba.core.caching", "IndexDataCacheFile.save"),
    (cached_function, "_cache._cache_file._source_stamp"),
    (cached_function, "_cache._impl.filename_base"),
    (cached_function, "_cache._impl.locator.get_source_stamp"),
    # Ctrl-C can leave this lock taken.
    ("numba.core.compiler_lock", "global_compiler_lock.is_locked"),
    # Numba has no prefetch of its own.
    ("numba.core.cgutils", "get_or_insert_function"),
    # Without it, only the thread that limited OpenBLAS can lift the limit.
    ("threadpoolctl", "OpenBLASController.clear_controlling_thread"),
    # Whether the user chose a back end that reaches a cluster.
    ("joblib.parallel", "get_active_backend"),
    ("joblib.parallel", "SequentialBackend"),
    # An atom's own domain, apart from its arguments'; and whether the fast compiler takes it.
    ("cvxpy.atoms.atom", "Atom._domain"),
    ("cvxpy.atoms.atom", "Atom._all_support_cpp"),
    # A derived dual falls back on CVXPY's own conic form of an atom that has no conjugate here.
    ("cvxpy.reductions.dcp2cone.dcp2cone", "Dcp2Cone.canonicalize_expr"),
    (canonicaliser, "cone_canon_methods"),
    ("cvxpy.atoms.quad_form", "decomp_quad"),
    # The power that CVXPY really uses, and the name that a user gave to a constant.
    (lambda: cp.Variable() ** 2, "p_used"),
    (lambda: cp.Constant(1, name="C"), "_name"),
    # CVXPY recomputes a problem's value, and gets NaN on the edge of a domain.
    (solved_problem, "_value"),
    # `audit` needs the number that gamma="scale" came to.
    (fitted_svc, "_gamma"),
]


@pytest.mark.parametrize(("owner", "name"), PRIVATE)
def test_it_is_still_there(owner, name):
    assert attrgetter(name)(import_module(owner) if isinstance(owner, str) else owner()) is not None
