"""Runs the notebooks. As a script, it stores their outputs, which is `make notebooks`."""

import base64
import io
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nbformat
from jupyter_client import KernelManager
from nbclient import NotebookClient
from PIL import Image

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
DOTS_PER_INCH = 80


@contextmanager
def runner():
    """Gives a function that runs a notebook in place, in an empty namespace.

    All runs share one kernel, since starting it and importing take longer than most notebooks.
    """
    paths = os.pathsep.join([str(FOLDER), str(FOLDER.parent)])
    environment = {k: v for k, v in os.environ.items() if k != "MPLBACKEND"} | {"PYTHONPATH": paths}
    manager = KernelManager()

    def run(notebook):
        reset = f"%reset -f\n__import__('matplotlib').rc('figure', dpi={DOTS_PER_INCH})"
        notebook.cells.insert(0, nbformat.v4.new_code_cell(reset))
        client = NotebookClient(notebook, manager, record_timing=False, coalesce_streams=True)
        try:
            client.execute()
        finally:
            client.kc.stop_channels()
            del notebook.cells[0]
        return notebook

    with tempfile.TemporaryDirectory() as elsewhere:
        manager.start_kernel(cwd=elsewhere, env=environment)
        try:
            yield run
        finally:
            manager.shutdown_kernel()


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tidied(notebook):
    """With nothing that tells of this run or this machine, and with small pictures."""
    notebook.metadata.language_info = {"name": "python"}
    for count, cell in enumerate(code_cells(notebook), 1):
        cell.execution_count = count
        # Notices of compiling and progress bars go to stderr. The tests look there for warnings.
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if "image/png" in output.get("data", ()):
                output.data["image/png"] = with_palette(output.data["image/png"])
    return notebook


def with_palette(png):
    image, file = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    image.quantize().save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


if __name__ == "__main__":
    with runner() as run:
        for path in NOTEBOOKS:
            print(path.name, flush=True)
            nbformat.write(tidied(run(read(path))), path)
