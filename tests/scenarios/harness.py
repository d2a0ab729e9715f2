# SPDX-License-Identifier: LGPL-2.1-or-later
"""Real processes for the scenarios.

CUDAIPC_BUILD_DIR      the build directory, or a copy of it
CUDAIPC_TEST_BACKEND   host, cuda or simulated
CUDAIPC_TEST_GSTCUDA   set if the build has gstreamer-cuda
CUDAIPC_POOL_TYPE      vmm, for sinks and producers that name no type
CUDAIPC_REQUIRE_GPU    set to fail, not skip, without a GPU
CUDAIPC_MEDIA          a directory with bigbuckbunny.mp4 and bigbuckbunny.i420.md5
"""

import ctypes
import functools
import json
import os
import queue
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUDAIPC_BUILD_DIR", ROOT / "build"))
TARGET = os.environ.get("CUDAIPC_TEST_BACKEND", "host")
ON_GPU = TARGET != "host"
BACKEND = "cuda" if ON_GPU else "host"
CUDA_MEMORY = ON_GPU and bool(os.environ.get("CUDAIPC_TEST_GSTCUDA"))
PATIENCE = 60
ON_VMM = ON_GPU and os.environ.get("CUDAIPC_POOL_TYPE") == "vmm"
POOL_STEP = 32 << 20


def only_on(*targets):
    """Leaves a test or a class out on the other targets, where it has no meaning."""

    def mark(test):
        test.targets = targets
        return test

    return mark


def wait_until(condition, what="a condition", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(0.01)
    return result


@functools.cache
def has_gpu():
    probe = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    run = subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False)
    return run.returncode == 0


@functools.cache
def has_element(name):
    query = ["gst-inspect-1.0", "--atleast-version=1.0", name]
    return subprocess.run(query, check=False).returncode == 0


@functools.cache
def _driver():
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    return driver


def gpu_memory():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert _driver().cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    return total.value - free.value


def memory_in_use(*peers):
    """On a GPU, all that is in use there. Otherwise one step for each pool that the peers map."""
    if TARGET == "cuda":
        return gpu_memory()
    lines = [line for peer in peers for line in peer.proc("maps").read_text().splitlines()]
    return POOL_STEP * len({line.split()[4] for line in lines if "memfd:cudaipc" in line})


def stamp_caps(width=64, height=48):
    memory = "(memory:CUDAMemory)" if CUDA_MEMORY else ""
    return f"video/x-raw{memory},format=RGBA,width={width},height={height}"


def element(factory, properties, **defaults):
    """Versions of GStreamer disagree on which of two settings of a property wins."""
    unset = (
        f"{key}={value}" for key, value in defaults.items() if f" {key}=" not in f" {properties}"
    )
    return " ".join([factory, *unset, properties])


def isolated(uid=None):
    """A command prefix: PID 1 in its own PID, IPC, mount and network namespaces, with a private
    /dev/shm; and given a uid, as that user in group 4000, with no capabilities."""
    drop = f"setpriv --reuid={uid} --regid=4000 --clear-groups --inh-caps=-all --bounding-set=-all"
    script = f'mount -t tmpfs tmpfs /dev/shm && exec {drop if uid else ""} "$@"'
    return ["unshare", "-pimnf", "--kill-child", "--mount-proc", "sh", "-c", script, "sh"]


class Peer:
    """A process that runs a pipeline; see support/peer.cpp."""

    def __init__(self, pipeline, *flags, prefix=(), env=None, build=BUILD):
        self.process = subprocess.Popen(
            [*prefix, str(build / "tests/peer"), *flags, pipeline],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(env or {})},
            text=True,
        )
        self.messages = []
        self.was_killed = False
        self._answers = queue.Queue()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            if not line.endswith("\n"):
                break
            message = json.loads(line)
            if message["type"] == "answer":
                self._answers.put(message["value"])
            else:
                self.messages.append(message)

    def ask(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()
        return self._answers.get(timeout=PATIENCE)

    def stats(self, element):
        return self.ask(f"stats {element}")

    def all(self, kind):
        return [message["value"] for message in self.messages if message["type"] == kind]

    def expect(self, kind, count=1):
        """Waits for the count-th message of a kind, and returns its value."""
        try:
            wait_until(lambda: len(self.all(kind)) >= count or not self._reader.is_alive())
        finally:
            assert len(self.all(kind)) >= count, f"no {kind} among {self.messages}"
        return self.all(kind)[count - 1]

    def take_error(self):
        text = self.expect("error")
        self.messages.remove({"type": "error", "value": text})
        return text

    def gets_frames(self, count=10, element="check"):
        goal = self.stats(element)["frames"] + count
        wait_until(lambda: self.all("error") or self.stats(element)["frames"] >= goal, "frames")
        assert not self.all("error"), self.all("error")

    def proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}")

    def cpu_seconds(self):
        fields = self.proc("stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: ") T " in self.proc("stat").read_text(), "the process to stop")

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.was_killed = True
        self.process.kill()
        self.finish()

    def dismiss(self):
        # Only once: a SIGCONT as it exits would cancel the stop that LeakSanitizer waits for.
        if not self.process.stdin.closed:
            self.thaw()
            self.process.stdin.close()

    def finish(self):
        """Ends the process, and checks that it had no unexpected error and leaked no fd."""
        self.dismiss()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self._reader.join()
            self.process.stdout.close()
        assert status == 0 or self.was_killed, f"exit status {status}: {self.process.args[-1]}"
        assert not self.all("error"), self.all("error")


class Scenario(unittest.TestCase):
    def setUp(self):
        if TARGET == "cuda" and not has_gpu():
            if os.environ.get("CUDAIPC_REQUIRE_GPU"):
                self.fail("no GPU")
            self.skipTest("no GPU")
        self.directory = Path(tempfile.mkdtemp(prefix="cudaipc-"))
        self.addCleanup(shutil.rmtree, self.directory)
        self.address = str(self.directory / "link")
        self._peers = []

    def need_elements(self, *names):
        for name in names:
            if not has_element(name):
                self.skipTest(f"no {name} element")

    def need_namespaces(self):
        probe = subprocess.run([*isolated(4001), "true"], capture_output=True, check=False)
        if probe.returncode != 0:
            self.skipTest("needs root, to make namespaces and change uids")

    def media(self, name):
        path = Path(os.environ.get("CUDAIPC_MEDIA", "")) / name
        if not path.is_file():
            self.skipTest(f"no {name} in CUDAIPC_MEDIA")
        return path

    def start(self, pipeline, *flags, **options):
        peer = Peer(pipeline, *flags, **options)
        self.addCleanup(peer.finish)
        self._peers.append(peer)
        return peer

    def doCleanups(self):  # noqa: N802
        # All at once: a producer rightly keeps its socket while a consumer holds frames.
        for peer in getattr(self, "_peers", []):
            peer.dismiss()
        return super().doCleanups()

    def sink(self, properties=""):
        """Like src(), it treats any stream as it would a live one."""
        live = {"min-clients": 0, "stall-timeout": 5}
        return element(
            "cudaipcsink", properties, name="sink", address=self.address, backend=BACKEND, **live
        )

    def src(self, properties=""):
        defaults = {"name": "src", "address": self.address, "connection-timeout": 60}
        return element("cudaipcsrc", properties, lossless="false", **defaults)

    def producer(self, sink="", source="fps=100", caps=None, flags=(), **options):
        pipeline = f"stampsrc {source} ! {caps or stamp_caps()} ! {self.sink(sink)}"
        peer = self.start(pipeline, *flags, **options)
        peer.expect("started")
        return peer

    def consumer(self, source="", check="", flags=(), **options):
        return self.start(f"{self.src(source)} ! stampsink name=check {check}", *flags, **options)

    def launch(self, pipeline, prefix=(), env=None):
        """Starts gst-launch-1.0; communicate() gives its output."""
        process = subprocess.Popen(
            [*prefix, "gst-launch-1.0", *shlex.split(pipeline)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            text=True,
        )
        self.addCleanup(process.stdout.close)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def output_of(self, process, status=0):
        output = process.communicate(timeout=PATIENCE)[0]
        self.assertEqual(process.returncode, status, output)
        return output
