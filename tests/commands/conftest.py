import shutil
import sys

import pytest

from coa_core import cli


@pytest.fixture
def coa(trained, tmp_path, monkeypatch, capsys):
    """Runs the command in a copy of the workspace, which is the current folder."""
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "copy"))

    def command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["coa", *arguments])
        try:
            cli.main()
            code = 0
        except SystemExit as exit_:
            code = exit_.code
        assert code == status, capsys.readouterr()
        return capsys.readouterr()

    return command
