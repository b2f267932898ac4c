"""What installing does when the machine is not as it should be."""

import os
import subprocess
import sys

from support import ROOT


def test_an_old_setuptools_gets_advice_and_installs_no_empty_package():
    """Ubuntu 22.04's pip builds with this one. .ci/oldest installs with the real thing."""
    program = "import runpy, setuptools\n"
    program += "setuptools.__version__ = '59.6.0'\n"
    program += "runpy.run_path('setup.py')"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "setuptools 59.6.0. Run `python3 -m pip install --upgrade pip`" in done.stderr


def test_run_never_empties_a_folder_that_it_did_not_make(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    environment = os.environ | {"KEEPSAKE_VENV": str(tmp_path)}
    done = subprocess.run([ROOT / "run", "true"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "was not made by this script" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
