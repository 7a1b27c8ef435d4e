"""The fixture that runs a command."""

import pytest

from gpucvi.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return its status, output and error lines."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        status = main([*command.split(), *more])
        out, err = capsys.readouterr()
        return status, out, err.splitlines()

    return run
