# SPDX-License-Identifier: LGPL-2.1-or-later
"""The contenders, and the worker processes that run them."""

import contextlib
import itertools
import json
import os
import select
import subprocess
import time
from dataclasses import dataclass, replace

SINK = "name=link sync=false async=false enable-last-sample=false"
DRAIN = "fakesink sync=false async=false enable-last-sample=false"
SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160), "8K": (7680, 4320)}
DEFAULT_SIZE = SIZES["1080p"]


@dataclass(frozen=True)
class Contender:
    name: str
    plugin: str
    sink: str = ""
    source: str = ""
    lossless: str = ""
    on_gpu: bool = True
    # Or "floor", "api" or "alone", whose `source` says only whether it polls.
    lane: str = "pipeline"
    by_memory: bool = False  # For a floor.

    def with_source(self, name, properties):
        return replace(self, name=name, source=f"{self.source} {properties}")

    def bare(self, address):
        """The settings of a lane that is no pipeline."""
        flags = {"gpu": self.on_gpu, "polls": bool(self.source), "memory": self.by_memory}
        return {self.lane: address} | {name: int(flag) for name, flag in flags.items()}

    def caps(self, size):
        memory = "(memory:CUDAMemory)" if self.on_gpu else ""
        return f"video/x-raw{memory},format=NV12,width={size[0]},height={size[1]},framerate=0/1"


def nvcodec(name, sink, source):
    return Contender(
        name, "nvcodec", f"cudaipcsink address={{}} {sink}", f"cudaipcsrc address={{}} {source}"
    )


OURS = Contender(
    "cudaipc",
    "cudaipc",
    "cudapoolsink backend=cuda address={}",
    "cudapoolsrc address={}",
    "lossless=true window=64",
)
BUSY = OURS.with_source("cudaipc, busy-poll", "busy-poll=10000000")
AHEAD = OURS.with_source("cudaipc, wake-ahead", "wake-ahead=200000")
STREAM_FENCE = replace(OURS, name="cudaipc, fence=stream", sink=f"{OURS.sink} fence=stream")
KEEP_LAST = replace(OURS, name="cudaipc, keep-last", sink=f"{OURS.sink} keep-last=true")
VMM = replace(OURS, name="cudaipc, vmm", sink=f"{OURS.sink} pool-type=vmm")
DOWNLOADED = OURS.with_source("cudaipc, backend=host", "backend=host")
API = Contender("C API", "none", lane="api")
POLLED_API = replace(API, name="C API, polled", source="polls")
FLOOR = Contender("bare socket", "none", lane="floor")
POLLED_FLOOR = replace(FLOOR, name="bare socket, polled", source="polls")
MEMORY_FLOOR = replace(FLOOR, name="shared memory, polled", by_memory=True)
ALONE = Contender("one process", "none", lane="alone")
PEERS = [
    nvcodec("nvcodec legacy, copy", "ipc-mode=legacy", "io-mode=copy"),
    nvcodec("nvcodec legacy, import", "ipc-mode=legacy", "io-mode=import"),
    nvcodec("nvcodec mmap", "ipc-mode=mmap", ""),
]
HOST, HOST_BUSY, HOST_AHEAD, HOST_API, HOST_POLLED_API = (
    replace(one, name=f"{one.name}, host", sink=one.sink.replace("=cuda", "=host"), on_gpu=False)
    for one in (OURS, BUSY, AHEAD, API, POLLED_API)
)
SHM = Contender(
    "shmsink and shmsrc",
    "shm",
    "shmsink socket-path={} wait-for-connection=false shm-size=400000000",
    "shmsrc socket-path={} is-live=true",
    on_gpu=False,
)


def without_our_plugin(directory):
    """The environment in which the names cudaipcsink and cudaipcsrc are nvcodec's."""
    return {"GST_PLUGIN_PATH": "", "GST_TRACERS": "", "GST_REGISTRY": f"{directory}/registry"}


class Worker:
    def __init__(self, build, on_gpu, plugin, env, is_under_mps):
        env = {**os.environ, **env, "CUDAIPC_TEST_BACKEND": "cuda" if on_gpu else "host"}
        self.process = subprocess.Popen(
            [build / "tests/benchmark/worker", plugin],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            # Under MPS, Ctrl-C must not reach it.
            start_new_session=is_under_mps,
        )

    def tell(self, verb, **settings):
        line = "\t".join([verb, *(f"{key}={value}" for key, value in settings.items())])
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def answer(self, patience=30):
        if not select.select([self.process.stdout], [], [], patience)[0]:
            raise OSError("a worker hangs")
        if not (line := self.process.stdout.readline()):
            raise OSError("a worker has died")
        return json.loads(line)

    def ask(self, verb, **settings):
        self.tell(verb, **settings)
        return self.answer()


class Rig:
    """Keeps workers between measurements, since a CUDA context takes long to make. With `mps`, the
    environment of a daemon, they are its clients."""

    def __init__(self, build, directory, has_gpu, mps=None):
        self.mps = mps or {}
        self.build = build
        self.directory = directory
        self.has_gpu = has_gpu
        self._crews = {"nvcodec": [], "cudaipc": []}
        self._addresses = (f"{directory}/{n}" for n in itertools.count())

    def address(self):
        return next(self._addresses)

    @contextlib.contextmanager
    def workers(self, contender, count):
        plugin = "nvcodec" if contender.plugin == "nvcodec" else "cudaipc"
        crew = self._crews[plugin]
        env = without_our_plugin(self.directory) if plugin == "nvcodec" else self.mps
        hired = [
            Worker(self.build, self.has_gpu, plugin, env, bool(self.mps))
            for _ in range(count - len(crew))
        ]
        crew += hired
        try:
            for worker in hired:
                worker.answer(120)
            yield crew[:count]
            for worker in crew[:count]:
                worker.tell("close")
        except BaseException:
            self._dismiss(crew, *crew)
            raise
        # nvcodec's elements often hang as they stop, which spoils no measurement.
        deadline = time.monotonic() + (0.5 if plugin == "nvcodec" else 20)
        for worker in crew[:count]:
            try:
                worker.answer(max(deadline - time.monotonic(), 0))
            except OSError:
                self._dismiss(crew, worker)
                if plugin != "nvcodec":
                    raise

    def _dismiss(self, crew, *workers):
        for worker in workers:
            crew.remove(worker)
            # Killing a client of MPS can harm the others. A worker also ends when its input does.
            if not self.mps:
                worker.process.kill()
        for worker in workers:
            worker.process.communicate()

    def dismiss_all(self):
        for crew in self._crews.values():
            self._dismiss(crew, *crew)

    def open(self, worker, contender, **settings):
        opened = worker.ask("open", **settings)
        if opened["plugin"] != contender.plugin:
            raise RuntimeError(f"{contender.name} got an element of {opened['plugin']}")
        return opened

    def open_producer(self, worker, contender, size=DEFAULT_SIZE, readers=1, **settings):
        address = self.address()
        if contender.lane != "pipeline":
            self.open(worker, contender, readers=readers, **contender.bare(address), **settings)
        else:
            pipeline = f"{contender.sink.format(address)} {SINK}"
            self.open(worker, contender, pipeline=pipeline, caps=contender.caps(size), **settings)
        return address

    def open_consumer(self, worker, contender, address, lossless=False, **settings):
        if contender.lane != "pipeline":
            return self.open(worker, contender, **contender.bare(address), **settings)
        source = f"{contender.source.format(address)} {contender.lossless * lossless} name=link"
        return self.open(worker, contender, pipeline=f"{source} ! {DRAIN}", **settings)


def stream(producer, consumers, fps, seconds, warm_up=0.4):
    """Sends, after a warm-up that is not counted. Returns the producer's and consumers' reports."""
    everyone = [producer, *consumers]
    for length in (warm_up, seconds):
        for worker in everyone:
            worker.ask("report")
        producer.ask("send", fps=fps, ms=int(length * 1000))
        time.sleep(0.1)
    return [worker.ask("report", times=int(fps > 0)) for worker in everyone]
