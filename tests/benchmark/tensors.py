# SPDX-License-Identifier: LGPL-2.1-or-later
"""From publishing in one Python process to a PyTorch tensor in another. run.py's `python` section.

tensors.py BUILD ROUNDS prints its tables as JSON, and on stderr what it skips.
"""

import importlib.util
import itertools
import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from time import monotonic_ns
from typing import NamedTuple

from figures import run_section
from measures import FPS, percentile, spread

WARM_UP, SECONDS = 0.4, 1.0


class Contender(NamedTuple):
    name: str
    lane: str
    waits: str = "sleeping"
    on_own_stream: bool = False


class Job(NamedTuple):
    contender: Contender
    address: str
    fps: int  # 0 is unpaced.


class Times(NamedTuple):
    sent: int
    began: int
    came: int
    wrapped: int


def send(lane, fps):
    """Returns the times just before each tensor was published, and before it was prepared."""
    prepare, publish, times = lane.prepare, lane.publish, []
    publish(prepare())
    time.sleep(0.2)  # The receiver maps the pool.
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < WARM_UP + SECONDS:
        if fps:
            time.sleep(max(len(times) / fps - elapsed, 0))
        began = monotonic_ns()
        item = prepare()
        times.append((monotonic_ns(), began))
        publish(item)
    time.sleep(0.01)
    lane.end()
    return times


def receive(lane):
    """Returns the times at which each item came, and at which it was a tensor."""
    wrap, came, wrapped = lane.wrap, [], []
    for item in lane.items():
        came.append(monotonic_ns())
        tensor = wrap(item)
        wrapped.append(monotonic_ns())
        del item, tensor
    return came[1:], wrapped[1:]


def serve(lane_name, sends, pipe, queue):
    """A process at one end of a lane, for one job after another."""
    os.dup2(2, 1)
    try:
        import tensor_lanes
        from tensor_lanes import torch

        if lane_name == "Holoscan":
            from holoscan_lane import Holoscan as Lane
        else:
            Lane = getattr(tensor_lanes, lane_name)  # noqa: N806
        torch.zeros(1, device=tensor_lanes.DEVICE)
        for job in iter(pipe.recv, None):
            if tensor_lanes.DEVICE == "cuda":
                own = job.contender.on_own_stream
                torch.cuda.set_stream(torch.cuda.Stream() if own else torch.cuda.default_stream())
            lane = Lane(job, sends, queue)
            pipe.send(send(lane, job.fps) if sends else receive(lane))
            pipe.recv()
            lane.close()
            del lane
    except Exception:
        pipe.send(OSError(traceback.format_exc()))


class Rig:
    """Two processes for each lane, kept between jobs, since PyTorch takes long to start."""

    def __init__(self, directory, lanes):
        import torch.multiprocessing

        self.context = torch.multiprocessing.get_context("spawn")
        self.addresses = (f"{directory}/tensors-{os.getpid()}-{n}" for n in itertools.count())
        self.pairs = {lane: self._start(lane) for lane in lanes}

    def _start(self, lane):
        queue, ends = self.context.Queue(64), []
        for sends in (True, False):
            ours, theirs = self.context.Pipe()
            process = self.context.Process(target=serve, args=(lane, sends, theirs, queue))
            process.start()
            ends.append((process, ours, queue))
        return ends

    def run(self, contender, fps):
        """The Times of each tensor after the warm-up."""
        if not (pair := self.pairs.get(contender.lane)):
            raise OSError("skipped, since its lane has failed")
        job, answers = Job(contender, next(self.addresses), fps), []
        try:
            for _, pipe, _ in pair:
                pipe.send(job)
            for _, pipe, _ in pair:
                answers.append(pipe.recv() if pipe.poll(60) else OSError("a process hangs"))
                if isinstance(answers[-1], OSError):
                    raise answers[-1]
            for _, pipe, _ in pair:
                pipe.send("close")
        except (OSError, EOFError) as error:
            for process, _, _ in self.pairs.pop(contender.lane):
                process.kill()
            raise OSError(str(error) or "a process has died") from None
        sent, (came, wrapped) = answers
        if len(sent) != len(came):
            raise OSError(f"{len(came)} of {len(sent)} tensors came")
        rows = [Times(*a, b, c) for a, b, c in zip(sent, came, wrapped, strict=True)]
        return [row for row in rows if row.sent > rows[0].sent + WARM_UP * 1e9]

    def stop(self):
        ends = [end for pair in self.pairs.values() for end in pair]
        for _, pipe, _ in ends:
            pipe.send(None)
        for process, _, _ in ends:
            process.join(5)
            process.kill()


def median(spans):
    return percentile(list(spans), 0.5) / 1000


def latency(rig, contender):
    rows = rig.run(contender, FPS)
    return {
        **spread([(row.wrapped - row.sent) / 1000 for row in rows]),
        "until received (µs)": median(row.came - row.sent for row in rows),
        "in from_dlpack (µs)": median(row.wrapped - row.came for row in rows),
        "p50 with the loan (µs)": median(row.wrapped - row.began for row in rows),
    }


def throughput(rig, contender):
    rows = rig.run(contender, 0)
    return {
        "tensors a second": (len(rows) - 1) * 1e9 / (rows[-1].wrapped - rows[0].wrapped),
        "in from_dlpack (µs)": median(row.wrapped - row.came for row in rows),
    }


def contenders():
    import torch

    found = [Contender("cudaipc", "Cudaipc")]
    found += [Contender(f"cudaipc, {way}", "Cudaipc", way) for way in ("wake-ahead", "busy-poll")]
    found += [Contender("torch.multiprocessing", "TorchQueue")]
    if not (torch.cuda.is_available() and importlib.util.find_spec("holoscan")):
        print("python: Holoscan is skipped; it needs a GPU and holoscan-core-cu13", file=sys.stderr)
        return found
    for waits, own in itertools.product(("sleeping", "polled"), (True, False)):
        name = f"Holoscan, {waits}, {'own' if own else 'default'} stream"
        found.append(Contender(name, "Holoscan", waits, own))
    return found


def main(build, rounds):
    package = Path(build) / "lib/python"
    if not (importlib.util.find_spec("torch") and (package / "cudaipc").is_dir()):
        print("python: skipped; it needs PyTorch, and a build with the package", file=sys.stderr)
        return {}
    sys.path.insert(0, str(package))
    everyone = contenders()
    sleepers = [one for one in everyone if one.waits == "sleeping"]
    with tempfile.TemporaryDirectory() as directory:
        rig = Rig(directory, {one.lane for one in everyone})
        try:
            return {
                f"python-{measure.__name__}": run_section(
                    rig, [(measure, one) for one in group], int(rounds)
                )
                for measure, group in ((latency, everyone), (throughput, sleepers))
            }
        finally:
            rig.stop()


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
