# SPDX-License-Identifier: LGPL-2.1-or-later
"""Podman, as root, with the example image that CUDAIPC_IMAGE names."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import harness

FILES = harness.ROOT / "examples/containers"
IMAGE = os.environ["CUDAIPC_IMAGE"]
PATIENCE = 3 * harness.PATIENCE

# With EngineTest.run(), so that a test that is stopped still removes what it made.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def attempt(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def run(*command):
    result = attempt(*command)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout


def inspect(container):
    return json.loads(run("podman", "container", "inspect", container))[0]


def checksums(consumer):
    """What watch.py has printed."""
    return re.findall(r"640x360 in host memory> crc32 (\w+)", run("podman", "logs", consumer))


class EngineTest(unittest.TestCase):
    def setUp(self):
        self.directory = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.directory)
        # Every container's name starts with this.
        self.name = f"cudaipc-{os.getpid()}"

    def run(self, result=None):
        try:
            return super().run(result)
        finally:
            self.doCleanups()

    def wait_until(self, condition, what):
        """Polls slowly, since each look starts Podman. A failure has the containers' last words."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if time.monotonic() > deadline:
                names = run("podman", "ps", "-a", f"-f=name={self.name}", "--format={{.Names}}")
                logs = {n: attempt("podman", "logs", "--tail=6", n) for n in names.split()}
                said = "".join(f"\n{n}: {log.stdout}{log.stderr}" for n, log in logs.items())
                self.fail(f"timed out waiting for {what}{said}")
            time.sleep(0.5)
        return result

    def wait_for_more_frames(self, consumer):
        seen = len(checksums(consumer))
        self.wait_until(lambda: len(checksums(consumer)) >= seen + 2, f"frames in {consumer}")

    def crash(self, container):
        """Behind the engine's back, so that its restart policy must bring the container back."""
        pid = inspect(container)["State"]["Pid"]
        self.assertGreater(pid, 0, f"{container} is not running")
        os.kill(pid, signal.SIGKILL)
        self.wait_until(lambda: inspect(container)["State"]["Pid"] not in (0, pid), "a restart")
