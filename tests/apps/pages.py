# SPDX-License-Identifier: LGPL-2.1-or-later
"""Runs the snippets of the user pages as they are printed."""

import contextlib
import os
import re
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from support import BUILD, ROOT, AppTest

FOR_CONTRIBUTORS = "architecture", "protocol", "testing"
PAGES = [
    ROOT / "README.md",
    ROOT / "examples/README.md",
    *(page for page in ROOT.glob("docs/*.md") if page.stem not in FOR_CONTRIBUTORS),
]


class Snippet(NamedTuple):
    page: str
    language: str
    text: str

    def line(self, words):
        (line,) = (line for line in self.text.splitlines() if words in line)
        return self._replace(text=line.removeprefix("$ "))


SNIPPETS = [
    Snippet(str(page.relative_to(ROOT)), *found)
    for page in PAGES
    for found in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
]
claimed = set()


def snippet(page, words):
    """The one with these words. Ask as a module loads, so that test_pages.py knows of it."""
    (found,) = (one for one in SNIPPETS if one.page == page and words in one.text)
    claimed.add(found)
    return found


EXPORT = snippet("README.md", "export GST_PLUGIN_PATH=$PWD")


class PageTest(AppTest):
    """The test's directory stands for the checkout, and for /tmp."""

    def setUp(self):
        super().setUp()
        self.address = str(self.directory / "cam")
        (self.directory / "examples").symlink_to(ROOT / "examples")

    def run_here(self, *command, env=None):
        """In a terminal that has had the README's export, and with a process group of its own."""
        export = EXPORT.text.replace("$PWD/build", str(BUILD))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        bare = {"GST_PLUGIN_PATH": "", "GST_TRACERS": "", "PATH": path, "PYTHONUNBUFFERED": "1"}
        settings = (f"{name}={value}" for name, value in (env or {}).items())
        terminal = "setsid", "sh", "-c", f'{export} exec env "$@"', "sh", "-C", self.directory
        process = self.spawn(*terminal, *settings, *command, env=bare)
        self.addCleanup(self.kill_group, process)
        return process

    def kill_group(self, process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def text_here(self, shown):
        return shown.text.replace("/tmp/", f"{self.directory}/")

    def run_shown(self, shown, before="", env=None):
        """A shell runs `before` first."""
        if shown.language == "python":
            return self.run_here(sys.executable, "-c", self.text_here(shown), env=env)
        script = f"{before}\nexec {self.text_here(shown)}"
        return self.run_here("bash", "-o", "pipefail", "-c", script, env=env)
