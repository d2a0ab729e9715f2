# SPDX-License-Identifier: LGPL-2.1-or-later
"""A batch of 16 NV12 frames of 1080p beside CV-CUDA's, and the overlay. run.py's `kernels` section.

kernels.py BUILD ROUNDS prints its tables as JSON, and on stderr what it skips.
"""

import contextlib
import importlib.util
import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from figures import run_section

CAMERAS, WIDTH, HEIGHT, SIDE = 16, 1920, 1080, 640
SETS = 4  # Of frames and outputs, used in turn. Together they exceed the GPU's cache.


class Way(NamedTuple):
    name: str
    call: object  # It takes the number of a set.


def gpu_seconds(call, count):
    """The calls are queued behind a long kernel, so the GPU never waits for the next."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(200_000_000)
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / count


def measure(_rig, way):
    import torch

    sets, times = itertools.cycle(range(SETS)), []
    for _ in range(200):
        number = next(sets)
        start = time.perf_counter()
        way.call(number)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return {
        "call and wait (µs)": sorted(times)[len(times) // 2] * 1e6,
        "on the GPU (µs)": gpu_seconds(lambda: way.call(next(sets)), 24) * 1e6,
    }


def callers_time(_rig, way):
    """For the newest frames of all cameras. Letting go of them comes later, and is timed apart."""
    import cudaipc
    import torch

    times = []
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        producers = [
            stack.enter_context(cudaipc.Producer(f"{directory}/{n}", backend="cuda"))
            for n in range(CAMERAS)
        ]
        cameras = stack.enter_context(way.call(directory))
        for _ in range(200):
            for producer in producers:
                producer.wait_for_consumers(1)
                producer.publish(producer.borrow("NV12", WIDTH, HEIGHT), clock_time=len(times) + 1)
            until = time.perf_counter() + 0.002
            while (start := time.perf_counter()) < until:
                pass
            frames = cameras.receive(10)
            received = time.perf_counter()
            batch = cudaipc.vision.batch(frames, SIDE)
            batched = time.perf_counter()
            torch.cuda.synchronize()
            count, done = len(frames), time.perf_counter()
            del frames, batch
            if count == CAMERAS:
                times.append((batched - start, received - start, time.perf_counter() - done))
    names = "receive and batch (µs)", "of that, receive (µs)", "release (µs)"
    return {name: statistics.median(row[i] for row in times) * 1e6 for i, name in enumerate(names)}


def cv_cudas_ways(pixels, outs):
    """Its best case: the frames are one tensor already, and every array is made beforehand."""
    import cvcuda

    shape, linear, on = (CAMERAS, SIDE, SIDE, 3), cvcuda.Interp.LINEAR, cvcuda.Stream.default
    sources = [cvcuda.as_tensor(one[..., None], "NHWC") for one in pixels]
    targets = [cvcuda.as_tensor(out, "NCHW") for out in outs]
    rgb = cvcuda.Tensor((CAMERAS, HEIGHT, WIDTH, 3), cvcuda.Type.U8, "NHWC")
    small = cvcuda.Tensor(shape, cvcuda.Type.U8, "NHWC")

    def way(name, shrink=None):
        def call(n):
            cvcuda.cvtcolor_into(rgb, sources[n], cvcuda.ColorConversion.YUV2RGB_NV12, stream=on)
            if shrink:
                shrink()
            cvcuda.resize_crop_convert_reformat_into(
                targets[n],
                small if shrink else rgb,
                (SIDE, SIDE),
                linear,
                (0, 0),
                scale=1 / 255,
                srcCast=False,
                stream=on,
            )

        return Way(name, call)

    return [
        way("CV-CUDA"),
        way(
            "CV-CUDA, pillowresize",
            lambda: cvcuda.pillowresize_into(small, rgb, cvcuda.Format.RGB8, linear, stream=on),
        ),
        way(
            "CV-CUDA, hq_resize",
            lambda: cvcuda.hq_resize_into(
                small, rgb, antialias=True, interpolation=linear, stream=on
            ),
        ),
    ]


def main(build, rounds):
    sys.path.insert(0, str(Path(build) / "lib/python"))
    if not all(map(importlib.util.find_spec, ("torch", "cudaipc"))):
        print("kernels: skipped; it needs PyTorch, and a build with the package", file=sys.stderr)
        return {}
    import cudaipc
    import torch

    if not torch.cuda.is_available():
        print("kernels: skipped; it needs a GPU", file=sys.stderr)
        return {}
    shape = (SETS, CAMERAS, HEIGHT * 3 // 2, WIDTH)
    pixels = torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda")
    outs = list(torch.empty((SETS, CAMERAS, 3, SIDE, SIDE), device="cuda"))
    boxes = [cudaipc.Region(90 * n, 40 * n, 160, 240, "person", 0.5 + n / 50, n) for n in range(20)]
    with (
        tempfile.TemporaryDirectory() as directory,
        cudaipc.Producer(f"{directory}/s", backend="cuda") as camera,
        cudaipc.Consumer(camera.address, window=SETS * CAMERAS) as viewer,
    ):
        camera.wait_for_consumers(1)

        def received(one):
            planes = one[:HEIGHT], one[HEIGHT:].view(HEIGHT // 2, -1, 2)
            camera.publish_copy(planes, "NV12", regions=boxes)
            return viewer.receive(10)

        frames = [[received(one) for one in group] for group in pixels]

    def ours(name, **options):
        return Way(name, lambda n: cudaipc.vision.batch(frames[n], SIDE, "float32", **options))

    ways = [
        ours("vision.batch", fit="stretch"),
        ours("vision.batch, letterbox"),
        ours("vision.batch, antialiased", fit="stretch", antialias=True),
        Way("vision.draw, 20 boxes", lambda n: cudaipc.vision.draw(frames[n][0])),
    ]
    if importlib.util.find_spec("cvcuda"):
        ways += cv_cudas_ways(pixels, outs)
    else:
        print("kernels: no CV-CUDA to compare with", file=sys.stderr)
    readers = [
        Way("Cameras", cudaipc.Cameras),
        Way("Cameras, aligned", lambda directory: cudaipc.Cameras(directory, align=0.02)),
    ]
    return {
        title: run_section(None, [(how, way) for way in group], int(rounds))
        for title, how, group in (("kernels", measure, ways), ("caller", callers_time, readers))
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
