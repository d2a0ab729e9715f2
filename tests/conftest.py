# SPDX-License-Identifier: LGPL-2.1-or-later
"""Fits pytest to the targets, to Meson and to CI."""

import os
import uuid

import pytest
from harness import TARGET

MESON_SKIP = 77


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if reports := os.environ.get("CUDAIPC_TEST_REPORTS"):
        config.option.xmlpath = f"{reports}/pytest-{TARGET}-{uuid.uuid4()}.xml"


def pytest_collection_modifyitems(items):
    """Leaves out what `only_on` keeps to other targets."""

    def applies(item):
        return TARGET in getattr(item.function, "targets", getattr(item.cls, "targets", [TARGET]))

    items[:] = filter(applies, items)


def pytest_sessionfinish(session, exitstatus):
    """A file in which no test has run is skipped, and has not passed."""
    has_run = "passed" in session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and not has_run:
        session.exitstatus = MESON_SKIP
