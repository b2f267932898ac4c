"""A pytest plugin. With CI=true, a test that skips fails, unless its reason is listed here."""

import os

import pytest

ALLOWED_REASONS = (
    # The kernel's limit belongs to the machine, and a test must not change it.
    "net.core.rmem_max is too small",
    # Only a real ROS distribution has these.
    "launch_ros is not installed",
    "bond is not installed",
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_it_may_not_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_it_may_not_skip((yield))


def failed_if_it_may_not_skip(report):
    if os.environ.get("CI") == "true" and report.skipped:
        reason = str(report.longrepr)
        if not any(allowed in reason for allowed in ALLOWED_REASONS):
            report.outcome = "failed"
            report.longrepr = f"CI allows only the skips in test/skips.py, and not: {reason}"
            # pytest would not count an expected failure as a failure.
            vars(report).pop("wasxfail", None)
    return report
