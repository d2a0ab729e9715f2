# SPDX-License-Identifier: LGPL-2.1-or-later
"""Kills, freezes and restarts producers and consumers at random, and checks every pixel.

Each rig has two links. On one the producer is never killed, and on the other one consumer is not:
those are the processes whose resources must return to their baseline. On a GPU, some consumers
get downloads. CUDAIPC_POOL_TYPE chooses the pools.

Each rig of chains has two as well. In one the stages die between a producer and a consumer that do
not, and in the other everything dies but the stage.
"""

import argparse
import os
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from harness import (
    BACKEND,
    ON_GPU,
    TARGET,
    Peer,
    gpu_memory,
    has_gpu,
    stamp_caps,
    wait_until,
)

MEBIBYTE = 1 << 20
KEEPER = "stampsink name=check hold=3"
ON_HOST = "backend=host window=8"
DOWNLOADS = "pool-type=auto"
SLOW = "stampsink name=check hold=2 delay=500"


class Role:
    """A place in a rig, filled by one process after another."""

    def __init__(self, pipeline, is_mortal):
        self.pipeline = pipeline
        self.is_mortal = is_mortal
        self.is_consumer = "stampsink" in pipeline
        self.is_stage = "cudaipcsrc" in pipeline and not self.is_consumer
        self.generation = 0
        self.earlier_frames = 0
        self.start()

    def start(self):
        self.generation += 1
        self.peer = Peer(self.pipeline.format(id=self.generation % 200))

    def frames(self):
        return self.earlier_frames + self.peer.stats("check")["frames"] if self.is_consumer else 0

    def suffer(self, fault, pause):
        if fault == "freeze":
            self.peer.freeze()
            time.sleep(pause)
            self.peer.thaw()
        elif fault == "restart":
            self.peer.ask("state null")
            self.peer.ask("state playing")
        else:
            self.earlier_frames = self.frames()
            self.peer.kill()
            time.sleep(pause / 4)
            self.start()
            self.peer.expect("started")

    def resources(self):
        status = dict(line.split(":") for line in self.peer.proc("status").read_text().splitlines())
        return {
            "fds": len(list(self.peer.proc("fd").iterdir())),
            "threads": int(status["Threads"]),
            "rss": int(status["VmRSS"].split()[0]) * 1024,
            "address space": int(status["VmSize"].split()[0]) * 1024,
        }


def sink(address):
    return f"cudaipcsink name=sink address={address} backend={BACKEND} sync=false stall-timeout=0.2"


def source(address):
    return f"cudaipcsrc name=src address={address} forward-eos=false connection-timeout=0"


class Rig:
    def __init__(self, prefix, seed):
        self.random = random.Random(seed)
        self.roles = self.make_roles(prefix)
        self.survivors = [role for role in self.roles if not role.is_mortal]

    def make_roles(self, prefix):
        roles = []
        for name, producer_dies in (("steady", False), ("mortal", True)):
            at = f"{prefix}{name}"
            roles += [
                Role(f"stampsrc id={{id}} ! {stamp_caps()} ! {sink(at)}", producer_dies),
                Role(f"{source(at)} lossless=true window=32 ! {KEEPER}", not producer_dies),
                Role(f"{source(at)} ! {SLOW}", True),
            ]
        if ON_GPU:
            at = f"{prefix}downloading"
            roles += [
                Role(f"{source(prefix + 'steady')} {ON_HOST} ! {KEEPER}", True),
                Role(
                    f"stampsrc id={{id}} fps=2000 ! {stamp_caps()} ! {sink(at)} {DOWNLOADS}", True
                ),
                Role(f"{source(at)} {ON_HOST} lossless=true ! {KEEPER}", False),
            ]
        return roles

    def set_resting(self, is_resting):
        """Resources are measured while it rests."""

    def settle(self):
        for role in self.roles:
            role.peer.gets_frames(200, "check" if role.is_consumer else "sink")

    def run(self, faults):
        for _ in range(faults):
            fault = self.random.choice(["kill", "kill", "kill", "freeze", "freeze", "restart"])
            victims = [role for role in self.roles if role.is_mortal or fault == "freeze"]
            self.random.choice(victims).suffer(fault, self.random.uniform(0, 0.4))
            time.sleep(self.random.uniform(0, 0.1))
        self.settle()

    def warm_up(self):
        """Every kind of fault once, so that the baseline has what is allocated on first use."""
        self.settle()
        for role in self.roles:
            role.suffer("freeze", 0.3)
            if role.is_mortal:
                role.suffer("restart", 0)
        self.settle()


class ChainRig(Rig):
    def make_roles(self, prefix):
        def camera(at):
            return f"stampsrc id={{id}} fps=1000 ! {stamp_caps()} ! {sink(prefix + at)}"

        def stage(first, second, options=""):
            return f"{source(prefix + first)} {options} ! {sink(prefix + second)}"

        return [
            Role(camera("a"), False),
            Role(stage("a", "b", "lossless=true"), True),
            Role(stage("b", "c", "lossless=true"), True),
            Role(f"{source(prefix + 'c')} lossless=true ! {KEEPER}", False),
            Role(camera("x"), True),
            Role(stage("x", "y"), False),
            Role(f"{source(prefix + 'y')} lossless=true ! {KEEPER}", True),
            Role(f"{source(prefix + 'y')} ! {SLOW}", True),
            *([Role(f"{source(prefix + 'y')} {ON_HOST} ! {KEEPER}", True)] if ON_GPU else []),
        ]

    def set_resting(self, is_resting):
        """With the mortal roles stopped, the others must have let go of every forwarded frame."""
        first, _, _, last, _, stage, *_ = self.roles
        for role in self.roles:
            if role.is_mortal:
                role.peer.ask("state null" if is_resting else "state playing")
        last.peer.ask(f"set check hold {0 if is_resting else 3}")
        if is_resting:
            wait_until(lambda: first.peer.stats("sink")["held"] == 0, "the holds to end")
            for role in (last, stage):
                wait_until(lambda r=role: r.peer.stats("src")["pool-bytes"] == 0, "the pools to go")


def measure(rigs):
    usage = {"GPU memory": gpu_memory()} if TARGET == "cuda" else {}
    for index, role in enumerate(role for rig in rigs for role in rig.survivors):
        kind = "consumer" if role.is_consumer else "stage" if role.is_stage else "producer"
        usage |= {f"{kind} {index} {name}": value for name, value in role.resources().items()}
    return usage


def excess(baseline, now, sanitized):
    """Counts must be back exactly. Sizes may differ by what the allocators keep: one 64 MiB heap of
    glibc's for a thread that has not allocated before, and a few thread stacks."""
    slack = {"rss": 8 * MEBIBYTE, "space": 160 * MEBIBYTE, "memory": 16 * MEBIBYTE}
    if sanitized:
        slack |= {"rss": float("inf"), "space": float("inf")}
    return {
        name: (baseline[name], value)
        for name, value in now.items()
        if value > baseline[name] + slack.get(name.split()[-1], 0)
    }


def endure(options, rigs, pool):
    list(pool.map(Rig.warm_up, rigs))
    list(pool.map(lambda rig: rig.set_resting(True), rigs))
    baseline = measure(rigs)
    list(pool.map(lambda rig: rig.set_resting(False), rigs))
    list(pool.map(lambda rig: rig.run(-(-options.faults // len(rigs))), rigs))

    def frames():
        return sum(role.frames() for rig in rigs for role in rig.roles)

    wait_until(lambda: frames() >= options.frames, "enough frames", 600)
    list(pool.map(lambda rig: rig.set_resting(True), rigs))
    try:
        wait_until(lambda: not excess(baseline, measure(rigs), options.sanitized), "the baseline")
    finally:
        for name, value in measure(rigs).items():
            print(f"# {name}: {baseline[name]} before, {value} after")
    return frames()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--frames", type=int, default=1_000_000, help="the least to check")
    parser.add_argument("--rigs", type=int, default=1, help="how many run at once")
    parser.add_argument("--chains", action="store_true", help="rigs of forwarding stages")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 16))
    parser.add_argument("--sanitized", action="store_true", help="the sanitizers keep memory")
    options = parser.parse_args()
    print(f"1..1\n# seed {options.seed}", flush=True)
    if TARGET == "cuda" and not has_gpu() and not os.environ.get("CUDAIPC_REQUIRE_GPU"):
        print("ok 1 - chaos # SKIP no GPU")
        return

    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(options.rigs) as pool:
        kind = ChainRig if options.chains else Rig
        rigs = [kind(f"{directory}/{i}", options.seed + i) for i in range(options.rigs)]
        roles = [role for rig in rigs for role in rig.roles]
        try:
            frames = endure(options, rigs, pool)
            for role in sorted(roles, key=lambda role: (not role.is_consumer, not role.is_stage)):
                role.peer.finish()
        finally:
            for role in roles:
                role.peer.process.kill()
    print(f"ok 1 - chaos: {options.faults} faults, {frames} frames checked, none wrong")


if __name__ == "__main__":
    main()
