import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("file", ["solvers.py", "formulations.py", "solvers/__init__.py"])
def test_a_users_module_that_hides_ours_is_named_and_not_run(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("print('ran')")
    run = subprocess.run(
        [sys.executable, "-c", "import marginkit"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert f"Python finds {tmp_path.resolve() / Path(file).parts[0]} first" in run.stderr
    assert run.stdout == ""
