# SPDX-License-Identifier: LGPL-2.1-or-later
"""Measures cudaipc beside nvcodec's elements and a bare socket; see docs/performance.md."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import measures
import mps
from figures import plot, print_table, run_section
from rig import (
    AHEAD,
    ALONE,
    API,
    BUSY,
    FLOOR,
    HOST,
    HOST_AHEAD,
    HOST_API,
    HOST_BUSY,
    HOST_POLLED_API,
    KEEP_LAST,
    MEMORY_FLOOR,
    OURS,
    PEERS,
    POLLED_API,
    POLLED_FLOOR,
    SHM,
    SIZES,
    STREAM_FENCE,
    VMM,
    Contender,
    Rig,
)

# nvcodec's elements are not among them: they can hang, and under MPS nothing may be killed.
KERNEL_RUNNERS = OURS, BUSY, MEMORY_FLOOR, ALONE
SCRIPTS = {
    "python": "tensors.py",
    "kernels": "kernels.py",
    "cameras": "whole_job.py",
}


def card():
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    try:
        return subprocess.check_output(query, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def long_stream(clip, directory):
    """The clip's H.264, repeated so that no contender reaches its end."""
    path = Path(directory) / "long.h264"
    parse = ["qtdemux", "!", "h264parse", "!", "video/x-h264,stream-format=byte-stream"]
    command = ["filesrc", f"location={clip}", "!", *parse, "!", "filesink", f"location={path}"]
    subprocess.run(["gst-launch-1.0", "-q", *command], check=True)
    path.write_bytes(path.read_bytes() * (200_000_000 // path.stat().st_size + 1))
    return path


def plan(has_gpu, stream_file):
    """Each section's name, and its runs as (measure, contender)."""

    def each(measure, *contenders):
        return [(measure, contender) for contender in contenders]

    def scaled(key, *counts):
        return [(partial(measures.scale, **{key: n}), replace(OURS, name=str(n))) for n in counts]

    def profiled_by_size(contender):
        return [
            (partial(measures.profile, size=size), replace(contender, name=name))
            for name, size in SIZES.items()
        ]

    unwritten = partial(measures.latency, seconds=1.0, write=0)
    close_together = partial(unwritten, fps=5000)

    def by_metadata(contender):
        loads = {
            "none": {"meta": 0},
            "a custom meta": {},
            "100 detections too": {"detections": 100},
        }
        return [
            (partial(unwritten, **load), replace(contender, name=name))
            for name, load in loads.items()
        ]

    def chained(contender):
        default_window = replace(contender, lossless="lossless=true")
        return [
            (partial(measures.chain_rate, stages=n), replace(default_window, name=f"{n} stages"))
            for n in (1, 2, 4)
        ]

    def joined(contender, **camera):
        return [
            (
                partial(measures.join, streams=streams, regions=regions, every=every, **camera),
                replace(contender, name=f"{streams} streams of {regions} regions, 1 in {every}"),
            )
            for streams, regions, every in ((2, 20, 6), (2, 200, 6), (20, 20, 6), (2, 20, 1))
        ]

    floors = FLOOR, POLLED_FLOOR, MEMORY_FLOOR
    host = {
        "host-latency": each(unwritten, HOST, HOST_AHEAD, HOST_BUSY, SHM, *floors),
        "host-metadata": by_metadata(HOST_BUSY),
        "host-api-latency": each(close_together, HOST_API, HOST_POLLED_API),
        "host-throughput": each(measures.throughput, HOST, HOST_API, HOST_POLLED_API, SHM),
        "host-chain": chained(HOST),
        "host-join": joined(HOST),
        "host-first-frame": each(measures.first_frame, HOST),
        "host-profile-sizes": profiled_by_size(HOST),
    }
    if not has_gpu:
        return {
            "content": each(measures.content, HOST),
            "profile": each(measures.profile, HOST),
            **host,
        }
    alone = Contender("one process", "nvcodec")
    decoders = each(partial(measures.decode, stream_file=stream_file), OURS, alone, *PEERS)
    return {
        "content": each(measures.content, OURS, HOST, *PEERS),
        "latency": each(measures.latency, OURS, AHEAD, BUSY, *floors, *PEERS),
        "latency-unwritten": each(unwritten, OURS, BUSY, FLOOR, *PEERS),
        "busy-context": [
            (partial(measures.busy_context, busy=0), replace(STREAM_FENCE, name="idle context")),
            *each(partial(measures.busy_context, busy=1), OURS, STREAM_FENCE, *PEERS),
        ],
        "metadata": by_metadata(BUSY),
        "api-latency": each(close_together, API, POLLED_API),
        "forwarding": [
            (partial(measures.by_way_of, stages=n), replace(one, name=f"{one.name}, {n} stages"))
            for one in (OURS, BUSY)
            for n in (0, 1, 2)
        ],
        "chain": chained(OURS),
        "join": joined(OURS, stream_file=stream_file) if stream_file else [],
        "downloads": [
            (partial(measures.beside_downloads, downloaders=n), replace(OURS, name=f"{n} on host"))
            for n in (0, 1, 4)
        ],
        "pool-latency": each(measures.latency, OURS, VMM),
        "pool-memory": each(partial(measures.scale, streams=64, size=(640, 360)), OURS, VMM),
        "profile": each(measures.profile, OURS, HOST),
        "throughput": each(measures.throughput, OURS, POLLED_API, *PEERS),
        "eight-consumers": each(measures.fan_out, OURS, FLOOR, *PEERS),
        "sizes": each(measures.sizes, OURS),
        "profile-sizes": profiled_by_size(OURS),
        "decode": decoders if stream_file else [],
        "kernel-to-kernel": each(measures.kernel_to_kernel, *KERNEL_RUNNERS, *PEERS),
        "first-frame": each(measures.first_frame, OURS, KEEP_LAST, *PEERS),
        **host,
        "streams": scaled("streams", 1, 16, 64),
        "consumers": scaled("consumers", 1, 8, 32),
        "footprint": each(measures.footprint, OURS),
    }


def run_under_mps(build, rounds):
    runs = [(measures.kernel_to_kernel, contender) for contender in KERNEL_RUNNERS]
    with tempfile.TemporaryDirectory() as directory, mps.daemon() as private:
        rig = Rig(build, directory, True, private)
        try:
            figures = run_section(rig, runs, rounds)
            if not mps.has_server(private):
                raise RuntimeError("the workers did not run under MPS")
            return figures
        finally:
            rig.dismiss_all()


def run_python(name, build, rounds):
    """With the python3 on the PATH, which is the one that the package was built for."""
    command = ["python3", "-B", Path(__file__).with_name(SCRIPTS[name]), build, str(rounds)]
    return json.loads(subprocess.check_output(command))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="SECTION", help="such as latency throughput")
    parser.add_argument("--clip", type=Path, help="an H.264 MP4 file, for the decode section")
    parser.add_argument("--mps", action="store_true", help="also kernel-to-kernel under MPS")
    parser.add_argument("--json", type=Path, help="where to save the figures")
    parser.add_argument("--plot", type=Path, help="where to save the plot; needs matplotlib")
    options = parser.parse_args()
    os.environ["GST_PLUGIN_PATH"] = str(options.build.resolve() / "gst")

    gpu = card()
    if options.mps and not (gpu and shutil.which(mps.CONTROL)):
        parser.error(f"--mps needs a GPU and {mps.CONTROL}")
    results = {"card": gpu or "no GPU"}
    print(results["card"])
    with tempfile.TemporaryDirectory() as directory:
        sections = plan(bool(gpu), gpu and options.clip and long_stream(options.clip, directory))
        names = [*sections, *SCRIPTS]
        if unknown := set(options.only or []) - set(names):
            parser.error(f"no section {', '.join(unknown)}; there are {', '.join(names)}")
        rig = Rig(options.build.resolve(), directory, bool(gpu))
        try:
            for name in options.only or names:
                rounds = 1 if name in ("content", "footprint") else options.rounds
                if name in SCRIPTS:
                    rig.dismiss_all()
                    for title, rows in run_python(name, rig.build, rounds).items():
                        results[title] = rows
                        print_table(title, rows)
                elif sections[name]:
                    results[name] = run_section(rig, sections[name], rounds)
                    print_table(name, results[name])
            if options.mps:
                rig.dismiss_all()
                results["mps"] = run_under_mps(rig.build, options.rounds)
                print_table("kernel-to-kernel under MPS", results["mps"])
        finally:
            rig.dismiss_all()
            if options.json:
                options.json.write_text(json.dumps(results, indent=1, ensure_ascii=False))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
