import json
import os

from keepsake_ros.cli import settings
from keepsake_ros.cli.main import main


def test_what_a_c_library_prints_stays_out_of_the_json(monkeypatch, capfd):
    def run(arguments):
        os.write(1, b"a library's log\n")
        return {"answer": 1}

    monkeypatch.setattr(settings, "run", run)
    assert main(["settings", "--json"]) == 0
    out, err = capfd.readouterr()
    assert (json.loads(out), err) == ({"answer": 1}, "a library's log\n")
