#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""A PyTorch DataLoader with one worker for each RGB stream.

data_loader.py /run/cameras/{0..3}
"""

import sys
from collections.abc import Iterator

import cudaipc
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Streams(IterableDataset[torch.Tensor]):
    def __init__(self, addresses: list[str]) -> None:
        self.addresses = addresses

    def __iter__(self) -> Iterator[torch.Tensor]:
        # Each worker opens its own consumer, since one cannot cross to another process.
        worker = get_worker_info()
        address = self.addresses[worker.id if worker else 0]
        with cudaipc.Consumer(address, lossless=True, connection_timeout=60) as frames:
            for frame in frames:
                # Nor can a frame's memory, so what leaves the worker is a new tensor.
                yield torch.from_dlpack(frame).permute(2, 0, 1) / 255


def main(addresses: list[str]) -> None:
    loader = DataLoader(
        Streams(addresses),
        batch_size=4,
        num_workers=len(addresses),
        multiprocessing_context="spawn",  # CUDA does not survive the default, which is fork.
        persistent_workers=True,  # A worker must outlive the GPU tensors that it has sent.
    )
    for batch in loader:
        print(tuple(batch.shape), f"{batch.mean().item():.2f}", flush=True)  # Your model goes here.


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
