# SPDX-License-Identifier: LGPL-2.1-or-later
"""Ways to hand an RGB 1080p tensor from one Python process to another.

A lane is one end of one run. The sender calls prepare() and publish() for each tensor, and then
end(). The receiver calls wrap() on each of items(). Both close() once the other has finished.
"""

import itertools

import torch

SHAPE = 1080, 1920, 3
DEPTH = 64
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Cudaipc:
    wrap = staticmethod(torch.from_dlpack)

    def __init__(self, job, sends, queue):
        import cudaipc

        if sends:
            self.link = cudaipc.Producer(job.address, backend=DEVICE.replace("cpu", "host"))
            if not self.link.wait_for_consumers(1, 30):
                raise OSError("no consumer came")
            self.publish, self.end = self.link.publish, self.link.close
        else:
            options = {"busy-poll": {"busy_poll": 0.01}, "wake-ahead": {"wake_ahead": 0.0002}}
            self.link = cudaipc.Consumer(
                job.address,
                lossless=True,
                window=DEPTH,
                connection_timeout=30,
                **options.get(job.contender.waits, {}),
            )
        self.close = self.link.close

    def prepare(self):
        return self.link.borrow("RGB", SHAPE[1], SHAPE[0])

    def items(self):
        return self.link


class TorchQueue:
    """Its tensors are used in turn, so that the receiver maps each once."""

    def __init__(self, job, sends, queue):
        self.queue, self.publish = queue, queue.put
        count = sends * (DEPTH + 2)
        tensors = [torch.empty(SHAPE, dtype=torch.uint8, device=DEVICE) for _ in range(count)]
        self.prepare = itertools.cycle(tensors).__next__

    def end(self):
        self.queue.put(None)

    def items(self):
        while (tensor := self.queue.get(timeout=30)) is not None:
            yield tensor

    def wrap(self, tensor):
        return tensor

    def close(self):
        self.prepare = None
