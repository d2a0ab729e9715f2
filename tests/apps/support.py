# SPDX-License-Identifier: LGPL-2.1-or-later
"""The scenarios' harness, for programs other than pipelines and for the package in this process."""

import importlib.util
import json
import logging
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "scenarios"))

import harness  # noqa: E402
from harness import BACKEND, BUILD, ROOT, TARGET, has_element, only_on, wait_until  # noqa: E402

PACKAGE_PATH = BUILD / "lib/python"
sys.path.insert(0, str(PACKAGE_PATH))

import cudaipc  # noqa: E402

__all__ = [
    "BACKEND",
    "BUILD",
    "HERE",
    "ROOT",
    "TARGET",
    "cudaipc",
    "has_element",
    "only_on",
    "wait_until",
]

PYTHONPATH = f"{PACKAGE_PATH}:{HERE}:{os.environ.get('PYTHONPATH', HERE)}"
COMMAND = BUILD / "tools/command/cudaipc"

# A shell starts its background jobs with SIGINT ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
logging.getLogger("cudaipc").addHandler(logging.NullHandler())


def needs_module(name):
    return unittest.skipUnless(importlib.util.find_spec(name), f"no Python module {name}")


def needs_program(name):
    return unittest.skipUnless(shutil.which(name), f"no {name} program")


def needs_elements(*names):
    has_tools = shutil.which("gst-inspect-1.0")
    missing = [name for name in names if not (has_tools and has_element(name))]
    return unittest.skipIf(missing, f"no {', '.join(missing)} element")


def picture(*shape, seed=0):
    data = bytes((seed + 7 * i) % 251 for i in range(math.prod(shape)))
    return memoryview(data).cast("B", shape)


def publish_grey(producer, value):
    producer.publish_copy(memoryview(bytes([value]) * 64).cast("B", (8, 8)), "GRAY8")


def grey_of(frame):
    (value,) = set(frame.tobytes())
    return value


class AppTest(harness.Scenario):
    def producer(self, at="", **options):
        producer = cudaipc.Producer(self.address + at, **{"backend": BACKEND, **options})
        self.addCleanup(producer.close)
        return producer

    def consumer(self, at="", **options):
        defaults = {"lossless": True, "connection_timeout": harness.PATIENCE}
        consumer = cudaipc.Consumer(self.address + at, **{**defaults, **options})
        self.addCleanup(consumer.close)
        return consumer

    def link(self, producer=None, at="", **consumer):
        """`at` tells the addresses of one test apart."""
        ends = self.producer(at, **producer or {}), self.consumer(at, **consumer)
        self.assertTrue(ends[0].wait_for_consumers(1, harness.PATIENCE))
        return ends

    def relay(self, first, second, source="lossless=true", middle="identity", sink=""):
        """A process with a source and a sink, once its source has connected."""
        peer = self.start(
            f"{self.src(f'address={self.address}{first} {source}')} ! {middle} ! "
            f"{self.sink(f'address={self.address}{second} sync=false async=false {sink}')}"
        )
        peer.expect("cudaipc-connected")
        return peer

    def spawn(self, *command, env=None):
        """Its output goes to files, so that it never blocks and can be read while it runs."""
        logs = Path(tempfile.mkdtemp(dir=self.directory))
        with (logs / "out").open("w") as out, (logs / "err").open("w") as err:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env={**os.environ, "PYTHONPATH": PYTHONPATH, **(env or {})},
            )
        process.logs, process.was_checked = logs, False
        self.addCleanup(self._finish, process)
        return process

    def _finish(self, process):
        """A process that has failed unnoticed is often why the test has."""
        status = process.poll()
        process.kill()
        process.wait()
        if status not in (None, 0, -signal.SIGKILL) and not process.was_checked:
            self.output_of(process)

    def launch(self, pipeline):
        return self.spawn("gst-launch-1.0", *shlex.split(pipeline))

    def python(self, code, imports="cudaipc, os, signal, time", env=None):
        prelude = f"import {imports}\naddress, backend = {self.address!r}, {BACKEND!r}\n"
        return self.spawn(sys.executable, "-c", prelude + textwrap.dedent(code), env=env)

    def text_of(self, process, stream="out"):
        return (process.logs / stream).read_text(errors="replace")

    def output_of(self, process, status=0, stream="out"):
        """Waits for the process, and checks its status unless that is None."""
        process.was_checked = True
        try:
            process.wait(3 * harness.PATIENCE)
        finally:
            said = self.text_of(process)[-2000:] + self.text_of(process, "err")[-2000:]
            self.assertIsNotNone(process.returncode, f"{process.args} hangs: {said}")
        if status is not None:
            self.assertEqual(process.returncode, status, said)
        return self.text_of(process, stream)

    def status(self, status=0, address=None):
        stat = self.spawn(COMMAND, "stat", "--json", address or self.address)
        return json.loads(self.output_of(stat, status))[0]
