"""CI must not pass by skipping."""

import os
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

WAYS_TO_SKIP = {
    "test_inside.py": "def test(): pytest.skip('no data')",
    "test_marked.py": "@pytest.mark.skip\ndef test(): pass",
    "test_module.py": "pytest.importorskip('no_such_module')",
    "test_expected.py": "@pytest.mark.xfail\ndef test(): assert False",
    "test_allowed.py": "def test(): pytest.skip('net.core.rmem_max is too small for this')",
}


def run_pytest(*arguments, folder, ci, before="pass"):
    program = f"import sys, pytest; {before}; sys.exit(pytest.main())"
    path = os.pathsep.join([str(ROOT / "test"), os.environ.get("PYTHONPATH", "")])
    return subprocess.run(
        [sys.executable, "-c", program, "-q", "-p", "no:cacheprovider", *arguments],
        cwd=folder,
        env=os.environ | {"CI": ci, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("ci", "status", "summary"),
    [("true", 1, "2 failed, 1 skipped, 2 errors"), ("", 0, "4 skipped, 1 xfailed")],
)
def test_in_ci_only_the_listed_skips_pass(tmp_path, monkeypatch, ci, status, summary):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name, text in WAYS_TO_SKIP.items():
        (tmp_path / name).write_text(f"import pytest\n{text}\n")
    done = run_pytest("-p", "skips", "--continue-on-collection-errors", folder=tmp_path, ci=ci)
    assert summary in done.stdout
    assert done.returncode == status


def test_without_rclpy_the_node_tests_fail_in_ci():
    hide_rclpy = "sys.modules['rclpy'] = None"
    done = run_pytest("-n0", "test/ros/memory_node", folder=ROOT, ci="true", before=hide_rclpy)
    assert "CI allows only the skips" in done.stdout
    assert "rclpy is not installed" in done.stdout
    assert done.returncode == pytest.ExitCode.INTERRUPTED
