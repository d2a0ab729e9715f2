# SPDX-License-Identifier: LGPL-2.1-or-later
"""What live cameras cost a model in another process. run.py's `cameras` section.

whole_job.py BUILD ROUNDS [ROW...] prints its tables as JSON, and on stderr what it skips.
"""

import contextlib
import importlib.util
import json
import multiprocessing
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from figures import run_section
from rig import without_our_plugin

FPS, BATCH, SIDE, FIRST_PORT = 30, 16, 384, 24000
MEASURED = 90  # Frames, in whole groups of pictures.
MOST_WARM_UPS = 20  # Of a second each, until every camera has started.
DELIMITER = b"\0\0\0\1\x09"


class Job(NamedTuple):
    name: str
    cameras: int
    options: tuple = ()


def encode_a_second(directory):
    """Each frame ends with the start of the next, so that a parser need not wait for that."""
    path = directory / "second.h264"
    pipeline = (
        f"videotestsrc num-buffers={FPS} horizontal-speed=4 ! "
        f"video/x-raw,format=I420,width=1920,height=1080,framerate={FPS}/1 ! "
        "x264enc tune=zerolatency speed-preset=veryfast threads=1 bitrate=4000 vbv-buf-capacity=100"
        f" ! video/x-h264,stream-format=byte-stream ! filesink location={path}"
    )
    subprocess.run(["gst-launch-1.0", "-q", *pipeline.split()], check=True)
    frames = [frame[1:].lstrip(b"\0")[1:] for frame in path.read_bytes().split(DELIMITER)[1:]]
    return [frame + DELIMITER + b"\xf0\0\0\0\1" for frame in frames]


def phases_of(cameras):
    return sorted(random.Random(n).random() / FPS for n in range(cameras))


def send(frames, cameras, start, count):
    """Each camera has a moment of its own in the frame period."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        phases = phases_of(cameras)
        for number in range(count):
            frame = frames[number % len(frames)]
            for camera, phase in enumerate(phases):
                time.sleep(max(start + number / FPS + phase - time.monotonic(), 0))
                for at in range(0, len(frame), 60000):
                    sender.sendto(frame[at : at + 60000], ("127.0.0.1", FIRST_PORT + camera))


class Rig:
    def __init__(self, build, directory):
        self.build, self.directory = build, directory
        self.frames = encode_a_second(directory)
        self.sender = multiprocessing.get_context("spawn").Pool(1)
        import torch
        import torchvision

        self.torch, torch.backends.cudnn.benchmark = torch, True
        self.input = torch.zeros((256, 3, SIDE, SIDE), dtype=torch.float16, device="cuda")
        self.model = torchvision.models.resnet50().eval().half().cuda()
        self.graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            self.model(self.input[:BATCH])
            with torch.cuda.graph(self.graph):
                self.model(self.input[:BATCH])
        self.infer(time.monotonic() + 0.5)

    def infer(self, until, prepare=lambda: None):
        """Inferences a second. One run is always queued behind the one that the GPU is at."""
        events, runs, start = [self.torch.cuda.Event() for _ in range(2)], 0, time.monotonic()
        while time.monotonic() < until:
            prepare()
            self.graph.replay()
            events[runs % 2].record()
            runs += 1
            events[runs % 2].synchronize()
        self.torch.cuda.synchronize()
        return runs * BATCH / (time.monotonic() - start)

    def play(self, job, count, prepare=lambda: None):
        """Returns the model's rate meanwhile, once the last frame is through."""
        self.start = time.monotonic() + 0.05
        sent = self.sender.apply_async(send, (self.frames, job.cameras, self.start, count))
        self.infer(self.start + 0.2, prepare)
        rate = self.infer(self.start + count / FPS, prepare)
        self.infer(time.monotonic() + 0.3, prepare)
        sent.get()
        return rate

    def used_mib(self):
        free, total = self.torch.cuda.mem_get_info()
        return (total - free) / 2**20


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def running(command, addresses=(), stdout=subprocess.DEVNULL, **env):
    process = subprocess.Popen(command, env={**os.environ, **env}, stdout=stdout)
    try:
        deadline = time.monotonic() + 15
        while not all(map(os.path.exists, addresses)) and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(0.3)
        yield process
        if process.poll() is not None:
            raise OSError(f"{command[0]} has failed")
    finally:
        process.kill()
        process.wait()


def costs(rig, job, processes, alone, before, prepare=lambda: None):
    cpu, start = sum(map(cpu_seconds, processes)), time.monotonic()
    rate = rig.play(job, MEASURED, prepare)
    return {
        "the model keeps (%)": 100 * rate / alone,
        "alone (inferences a second)": alone,
        "GPU memory (MiB)": rig.used_mib() - before,
        "CPU (cores)": (sum(map(cpu_seconds, processes)) - cpu) / (time.monotonic() - start),
    }


def with_publish(rig, job):
    import cudaipc

    alone, before = rig.infer(time.monotonic() + 1), rig.used_mib()
    directory = tempfile.mkdtemp(dir=rig.directory)
    addresses = [f"{directory}/{n}" for n in range(job.cameras)]
    uris = [f"{n}=udp://127.0.0.1:{FIRST_PORT + n}" for n in range(job.cameras)]
    command = [rig.build / "tools/command/cudaipc", "publish", directory, *uris, *job.options]
    seen = []

    def prepare():
        if frames := cameras.receive(0):
            cudaipc.vision.batch(frames, SIDE, out=rig.input[: len(frames)])
            now = time.monotonic()
            seen.extend((address, frame.sequence, now) for address, frame in frames.items())

    def published():
        return {address: its["frames"] for address, its in cudaipc.discover(directory, 10).items()}

    with running(command, addresses) as publisher, cudaipc.Cameras(addresses) as cameras:
        for _ in range(MOST_WARM_UPS):
            rig.play(job, FPS, prepare)
            if len({address for address, _, _ in seen}) == job.cameras:
                break
        rig.play(job, FPS, prepare)
        while (earlier := published()) != (time.sleep(0.1) or published()):
            pass
        prepare()
        seen.clear()
        figures = costs(rig, job, [publisher], alone, before, prepare)
        count = sum(published().values()) - sum(earlier.values())
    if len(seen) < 2:
        raise OSError(f"the model has had no frames, of {count} that were published")
    phases = dict(zip(addresses, phases_of(job.cameras), strict=True))
    ages = [
        1000 * (now - rig.start - phases[address] - (sequence - earlier[address] - 1) / FPS)
        for address, sequence, now in seen
    ]
    return figures | {
        "age, p50 (ms)": statistics.median(ages),
        "age, p99 (ms)": statistics.quantiles(ages, n=100)[-1],
        "lost at the producer": MEASURED * job.cameras - count,
        "read (%)": 100 * len(seen) / count,
    }


def with_nvcodec(rig, job):
    """Its frames cannot reach Python, so a third process drops them and the model gets none."""
    alone, before = rig.infer(time.monotonic() + 1), rig.used_mib()
    directory = tempfile.mkdtemp(dir=rig.directory)
    theirs = without_our_plugin(rig.directory)
    addresses = [f"{directory}/{n}" for n in range(job.cameras)]
    decode = " ".join(
        f"udpsrc address=127.0.0.1 port={FIRST_PORT + n} ! parsebin ! queue ! nvh264dec"
        f" ! cudaipcsink address={address} sync=false async=false"
        for n, address in enumerate(addresses)
    )
    read = " ".join(
        f"cudaipcsrc address={address} io-mode=import connection-timeout=60"
        " ! fakesink async=false sync=false silent=false"
        for address in addresses
    )
    log = Path(directory) / "log"

    def frames_read():
        time.sleep(0.1)
        return log.read_bytes().count(b"= chain")

    with (
        log.open("w") as lines,
        running(["gst-launch-1.0", *decode.split()], addresses, **theirs) as decoders,
        running(["gst-launch-1.0", "-v", *read.split()], stdout=lines, **theirs),
    ):
        for _ in range(MOST_WARM_UPS):
            rig.play(job, FPS)
            if (
                len(set(re.findall(rb"(\w+): last-message = chain", log.read_bytes())))
                == job.cameras
            ):
                break
        rig.play(job, FPS)
        earlier = frames_read()
        figures = costs(rig, job, [decoders], alone, before)
        return figures | {"read (%)": 100 * (frames_read() - earlier) / (MEASURED * job.cameras)}


def main(build, rounds, *rows):
    sys.path.insert(0, str(Path(build) / "lib/python"))
    if not all(map(importlib.util.find_spec, ("torchvision", "cudaipc"))):
        print("cameras: skipped; it needs torchvision, and the package", file=sys.stderr)
        return {}
    import torch

    if not torch.cuda.is_available():
        print("cameras: skipped; it needs a GPU", file=sys.stderr)
        return {}
    ours = [Job("16", 16), Job("64", 64), Job("64 --tick=0", 64, ("--tick=0",))]
    ours += [Job(str(n), n) for n in (160, 192)]
    theirs = [Job(f"{n} nvcodec", n) for n in (16, 64)]
    with tempfile.TemporaryDirectory() as directory:
        rig = Rig(Path(build), Path(directory))
        with rig.sender:
            return {
                title: run_section(
                    rig, [(measure, j) for j in jobs if not rows or j.name in rows], int(rounds)
                )
                for title, measure, jobs in (
                    ("cameras", with_publish, ours),
                    ("cameras-nvcodec", with_nvcodec, theirs),
                )
            }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
