import json

import pytest

from marginkit.command import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives its JSON."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        found = main([*line.split(), "--json"]), json.loads(capsys.readouterr().out)
        assert found[0] == status, found[1]["error"]
        return found[1]

    return command


@pytest.fixture
def predict(capsys):
    """Runs `marginkit predict`, and gives its lines, or on failure its message."""

    def predict(line, status=0):
        found, printed = main(["predict", *line.split()]), capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out.splitlines()

    return predict
