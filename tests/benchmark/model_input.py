# SPDX-License-Identifier: LGPL-2.1-or-later
"""From 16 NV12 frames of 720p to a model's input, and into ResNet-50. run.py's `vision` section.

model_input.py BUILD ROUNDS prints its tables as JSON, and on stderr what it skips.
"""

import importlib.util
import itertools
import json
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from figures import run_section

CAMERAS, WIDTH, HEIGHT, SIDE = 16, 1280, 720, 384
SETS = 4  # Of frames and outputs, used in turn. Together they exceed the GPU's cache.
BYTES = CAMERAS * (WIDTH * HEIGHT * 3 // 2 + 3 * SIDE * SIDE * 2)


class Way(NamedTuple):
    name: str
    make: object  # From frames, and an output that it may use, to a tensor.


def plainly(frames, _out):
    """BT.709, bilinear and letterboxed, as one would write it with PyTorch alone."""
    import torch
    from torch.nn import functional

    images = []
    for frame in frames:
        luma, chroma = (torch.from_dlpack(plane).float() for plane in frame.planes)
        y = (luma - 16) / 219
        u, v = functional.interpolate((chroma.permute(2, 0, 1)[None] - 128) / 224, y.shape)[0]
        rgb = torch.stack([y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u])
        height = SIDE * HEIGHT // WIDTH
        small = functional.interpolate(rgb[None].clamp(0, 1), (height, SIDE), mode="bilinear")
        images.append(functional.pad(small, (0, 0, (SIDE - height) // 2, (SIDE - height) // 2)))
    return torch.cat(images).half()


def with_batch(frames, _out):
    import cudaipc
    import torch

    return torch.from_dlpack(cudaipc.vision.batch(frames, SIDE))


def with_out(frames, out):
    import cudaipc

    return cudaipc.vision.batch(frames, SIDE, out=out).array


def stretched(frames, out):
    import cudaipc

    return cudaipc.vision.batch(frames, SIDE, fit="stretch", out=out).array


def publish(directory, package, stop):
    """Each camera has a new frame every 2 ms. A slot is written only when it is first lent, so that
    this process leaves the GPU to the model."""
    sys.path.insert(0, package)
    import cudaipc
    import torch

    cameras = [cudaipc.Producer(f"{directory}/{n}", backend="cuda") for n in range(CAMERAS)]
    written = set()
    while not stop.wait(0.002):
        for camera in cameras:
            frame = camera.borrow("NV12", WIDTH, HEIGHT)
            luma, chroma = frame.planes
            if (address := luma.__cuda_array_interface__["data"][0]) not in written:
                written.add(address)
                # No colour is out of range, since the plain code clips before it resizes.
                torch.from_dlpack(luma).random_(60, 190)
                torch.from_dlpack(chroma).fill_(112 + len(written) % 32)
            camera.publish(frame)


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


class Rig:
    def __init__(self, directory):
        import cudaipc
        import torch
        import torchvision

        torch.backends.cudnn.benchmark = True
        self.model = torchvision.models.resnet50().eval().half().cuda()
        self.cameras = cudaipc.Cameras(directory)
        whole = (batch for batch in self.cameras if len(batch) == CAMERAS or time.sleep(0.01))
        shape = (CAMERAS, 3, SIDE, SIDE)
        self.sets = [
            (list(batch.values()), torch.empty(shape, dtype=torch.float16, device="cuda"))
            for batch in itertools.islice(whole, SETS)
        ]
        difference = (plainly(*self.sets[0]) - with_batch(*self.sets[0])).abs().max().item()
        if difference > 0.01:
            raise RuntimeError(f"the two ways differ by {difference}")
        large = torch.empty(2, 1 << 30, dtype=torch.uint8, device="cuda")
        self.copy_rate = large.numel() / gpu_seconds(lambda: large[0].copy_(large[1]), 20)


def conversion(rig, way):
    import torch

    sets, times = itertools.cycle(rig.sets), []
    for _ in range(40):
        frames, out = next(sets)
        start = time.perf_counter()
        way.make(frames, out)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    # The plain code's kernels would overflow the driver's queue.
    count = 2 if way.make is plainly else 24
    for _ in range(2):
        on_gpu = gpu_seconds(lambda: way.make(*next(sets)), count)
    return {
        "call and wait (µs)": sorted(times)[len(times) // 2] * 1e6,
        "on the GPU (µs)": on_gpu * 1e6,
        "its bytes at the copy rate (µs)": BYTES / rig.copy_rate * 1e6,
    }


def inference(rig, way):
    import torch

    rig.sets.clear()
    counts = []
    with torch.inference_mode():
        for length in (0.5, 2):
            start, counts = time.perf_counter(), []
            while (took := time.perf_counter() - start) < length:
                frames = list(rig.cameras.receive(5).values())
                # Another size would have cuDNN choose its kernels again.
                images = way.make(frames + frames[:1] * (CAMERAS - len(frames)), None)
                rig.model(images).argmax(1).tolist()
                counts.append(len(frames))
    return {"inferences a second": sum(counts) / took, "frames a batch": sum(counts) / len(counts)}


def main(build, rounds):
    package = str(Path(build) / "lib/python")
    sys.path.insert(0, package)
    if not all(map(importlib.util.find_spec, ("torchvision", "cudaipc"))):
        print(
            "vision: skipped; it needs torchvision, and a build with the package", file=sys.stderr
        )
        return {}
    import torch

    if not torch.cuda.is_available():
        print("vision: skipped; it needs a GPU", file=sys.stderr)
        return {}
    ways = [Way("PyTorch alone", plainly), Way("vision.batch", with_batch)]
    others = [Way("vision.batch, out=", with_out), Way("the same, stretched", stretched)]
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory:
        stop = spawn.Event()
        cameras = spawn.Process(target=publish, args=(directory, package, stop), daemon=True)
        cameras.start()
        try:
            rig = Rig(directory)
            return {
                f"vision-{measure.__name__}": run_section(
                    rig, [(measure, way) for way in group], int(rounds)
                )
                for measure, group in ((conversion, ways + others), (inference, ways))
            }
        finally:
            stop.set()
            cameras.join(5)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
