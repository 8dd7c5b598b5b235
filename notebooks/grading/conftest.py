"""Runs a student's notebook, and makes a test of each exercise in its subject."""

import importlib
import inspect
import json
from pathlib import Path

import matplotlib as mpl
import pytest
from IPython.core.interactiveshell import InteractiveShell


def pytest_addoption(parser):
    parser.addoption("--subject", required=True, help="a module of checks/, such as hard_margin")
    parser.addoption("--notebook", required=True, type=Path, help="the notebook to grade")


def pytest_generate_tests(metafunc):
    module = importlib.import_module(f"checks.{metafunc.config.getoption('subject')}")
    checks = [
        check
        for name, check in vars(module).items()
        if inspect.isfunction(check) and check.__module__ == module.__name__ and name[0] != "_"
    ]
    metafunc.parametrize("check", checks, ids=lambda check: check.__name__)


@pytest.fixture(scope="session")
def answers(pytestconfig):
    """The names that the notebook defines. As in Jupyter, a cell that fails stops no other."""
    mpl.use("agg")
    shell = InteractiveShell.instance()
    for cell in json.loads(pytestconfig.getoption("notebook").read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            shell.run_cell("".join(cell["source"]))
    return shell.user_ns
