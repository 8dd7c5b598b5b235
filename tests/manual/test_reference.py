"""The reference pages say what the source says."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

from formulations import zero_one
from formulations.data import checks
from formulations.kernels import base, standard
from formulations.program import scatter, size
from marginkit.command import libsvm_file
from solvers.native import engine, systems
from solvers.perceptron import run

ROOT = Path(__file__).parents[2]
MODULES = [
    "marginkit",
    *(f"marginkit.{name}" for name in ("plot", "estimators", "testing", "pickles")),
]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def listed(module):
    """(name, arguments or "") for each name in code type, in the module's part of the API page."""
    front, *rest = re.split(r"^## (marginkit\.\w+)$", page("api.md"), flags=re.MULTILINE)
    parts = {"marginkit": front, **dict(zip(rest[::2], rest[1::2], strict=True))}
    return re.findall(r"`(\w+)(\([^`]*\))?`", parts[module])


@pytest.mark.parametrize("module", MODULES)
def test_the_api_page_has_every_public_name(module):
    assert set(importlib.import_module(module).__all__) - dict(listed(module)).keys() == set()


@pytest.mark.parametrize("module", MODULES)
def test_the_api_pages_arguments_and_defaults_are_the_real_ones(module):
    public = importlib.import_module(module)
    for name, arguments in listed(module):
        if name not in public.__all__ or arguments in ("", "()"):
            continue
        real = inspect.signature(getattr(public, name)).parameters
        shown = ast.parse(f"lambda {arguments[1:-1]}: 0", mode="eval").body.args
        names = [argument.arg for argument in shown.args]
        assert names == [parameter for parameter in real if parameter in names], name
        for parameter, default in zip(names[::-1], shown.defaults[::-1], strict=False):
            assert real[parameter].default == eval(ast.unparse(default)), (name, parameter)


@pytest.mark.parametrize(
    "phrase",
    [
        f"{size.MOST_ENTRIES:,} entries: n²",
        f"which is {size.MOST_ENTRIES**0.5:,.0f} rows",
        f"plus {size.ENTRIES_PER_ROW} for each row",
        f"| {scatter.MOST_ROWS:,} rows; any number with at most {scatter.MOST_FEATURES:,} ",
        f"| {zero_one.MOST_ROWS} rows |",
        f"| {systems.MOST_FEATURES:,} explicit features |",
        f"| {standard.MOST_MONOMIAL_ENTRIES:,} entries of polynomial",
        f"| {run.MOST_PATH_ENTRIES:,} entries |",
        f"| {libsvm_file.MOST_COLUMNS:,} columns |",
        f"below {checks.LARGEST:g} in size".replace("+", ""),
        f"at most {engine.DEFAULT_MEMORY / 2**30:g} GiB",
        f"on all rows up to {base.PSD_TEST_ROWS:,},",
    ],
)
def test_the_limits_are_the_sources(phrase):
    assert phrase in page("limits.md")


def test_the_architecture_page_names_real_files_and_every_package():
    named = set(re.findall(r"`(\w+/[\w/.]*)`", page("architecture.md")))
    assert [path for path in named if not (ROOT / path).exists()] == []
    for layer in ("formulations", "solvers", "marginkit"):
        for package in ROOT.glob(f"{layer}/*/__init__.py"):
            assert f"{layer}/{package.parent.name}/" in named
