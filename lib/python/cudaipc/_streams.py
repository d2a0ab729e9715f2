# SPDX-License-Identifier: LGPL-2.1-or-later
"""CUDA streams, as PyTorch, CuPy and DLPack name them."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Final, Protocol

WHOLE_CONTEXT: Final = -2
"""In place of a stream: all of them. Not while any stream captures a CUDA graph."""

LEGACY_DEFAULT: Final = 1


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


Stream = int | _TorchStream | _CupyStream


def handle_of(stream: Stream) -> int:
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or (handle < 0 and handle != WHOLE_CONTEXT):
        raise ValueError(f"{stream!r} is no PyTorch stream, CuPy stream or CUDA stream handle")
    return handle or LEGACY_DEFAULT


def _cupy_stream(cupy: ModuleType, device: int) -> _CupyStream:
    # Before CuPy 13, this takes no device.
    current: Callable[[], _CupyStream] = cupy.cuda.get_current_stream
    if cupy.cuda.runtime.getDevice() == device:
        return current()
    with cupy.cuda.Device(device):
        return current()


def current_streams(device: int) -> dict[str, Stream]:
    """The current stream of each library that the program uses, without importing any."""
    streams: dict[str, Stream] = {}
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        # As Triton does. torch.cuda.current_stream takes 50 times as long, and PyTorch never
        # destroys a stream, so the handle is enough.
        streams["torch"] = torch._C._cuda_getCurrentRawStream(device) or LEGACY_DEFAULT
    if cupy := sys.modules.get("cupy"):
        streams["cupy"] = _cupy_stream(cupy, device)
    return streams


def with_owner(handle: int, device: int) -> Stream:
    """The object behind a handle, if keeping it matters: CuPy destroys a stream with its object."""
    if (cupy := sys.modules.get("cupy")) and (stream := _cupy_stream(cupy, device)).ptr == handle:
        return stream
    return handle
