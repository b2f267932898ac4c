import json

import pytest

from keepsake_ros.cli.main import main


@pytest.fixture
def keepsake(capfd):
    """Runs a command with --json. Gives its object, or the message with which it failed."""

    def run(*arguments):
        try:
            status = main([*map(str, arguments), "--json"])
        except SystemExit as exit:
            status = exit.code
        out, err = capfd.readouterr()
        if status == 0:
            return json.loads(out)
        assert out == ""
        assert err.count("\n") == 1
        return err

    return run
