# SPDX-License-Identifier: LGPL-2.1-or-later
"""Copying other libraries' arrays into a borrowed frame."""

import contextlib
import functools
import sys
import threading
from typing import Any

from . import _native
from ._arrays import Source, dense_strides, gpu_of, open_host_array, open_tensor
from ._dtypes import UNSIGNED
from ._native import Frame, Pixels, is_channels_first, pixels_per_group
from ._streams import LEGACY_DEFAULT, WHOLE_CONTEXT, Stream, current_streams, handle_of

Part = tuple[Source, Stream | None]


@functools.cache
def _start_dropping_sources() -> None:
    """Every call into the extension drops those whose copies are complete, but none may come."""
    # As the interpreter shuts down, start() either hangs or raises.
    if not sys.is_finalizing():
        with contextlib.suppress(RuntimeError):
            drop = _native.drop_kept_objects_for_ever
            threading.Thread(target=drop, name="cudaipc-sources", daemon=True).start()


def _stream_of(array: object, device: int) -> Stream:
    if isinstance(array, Pixels):
        return LEGACY_DEFAULT
    current = current_streams(device)
    for base in type(array).__mro__:
        if (library := base.__module__.partition(".")[0]) in current:
            return current[library]
    raise ValueError(f"pass stream=, since the stream of a {type(array).__name__} is unknown")


def open_array(array: object, stream: Stream | None) -> Part:
    if (device := gpu_of(array)) is None:
        return open_host_array(array), None
    stream = _stream_of(array, device) if stream is None else stream
    handle = handle_of(stream)
    # The release of one of our own frames waits for the stream anyway.
    is_ours = isinstance(array, Pixels)
    if not is_ours:
        _start_dropping_sources()
    source = open_tensor(array, -1 if handle == WHOLE_CONTEXT else handle)
    return source._replace(must_outlive_copy=not is_ours), stream


def _open(array: object, stream: Stream | None) -> Part:
    part = open_array(array, stream)
    code, _, lanes = part[0].layout.dtype
    if (code, lanes) != (UNSIGNED, 1):
        raise ValueError(
            "the array's samples are not unsigned integers; convert it to uint8, or publish it "
            "as a tensor"
        )
    return part


def open_planes(pixels: Any, format_name: str, stream: Stream | None) -> list[Part]:
    """One array for each plane, from a sequence of them or from one HWC or CHW array."""
    if isinstance(pixels, Frame):
        pixels = pixels.planes
    if isinstance(pixels, list | tuple):
        return [_open(plane, stream) for plane in pixels]
    source, stream = _open(pixels, stream)
    whole = source.layout
    if not is_channels_first(format_name):
        return [(source, stream)]
    if len(whole.shape) != 3 or whole.shape[0] > 4:
        raise ValueError(f"{format_name} needs channels by height by width, not {whole.shape}")
    return [(source._replace(layout=whole.at(i)), stream) for i in range(whole.shape[0])]


def picture_size(parts: list[Part], format_name: str) -> tuple[int, int]:
    shape = parts[0][0].layout.shape if parts else ()
    if len(shape) < 2:
        raise ValueError(f"a picture needs a height and a width, and the array's shape is {shape}")
    return shape[1] * pixels_per_group(format_name), shape[0]


def write(frame: Frame, parts: list[Part]) -> None:
    planes = frame.planes
    if len(parts) != len(planes):
        raise ValueError(f"{frame.format} has {len(planes)} planes, and got {len(parts)}")
    for index, ((source, stream), target) in enumerate(zip(parts, planes, strict=True)):
        given, itemsize = source.layout, _native.sample_bytes(target)
        if (given.shape, given.itemsize) != (target.shape, itemsize):
            raise ValueError(
                f"plane {index} of {frame.format or 'the frame'} is {target.shape} "
                f"uint{8 * itemsize}, and got {given.shape} uint{8 * given.itemsize}"
            )
        # Only the step between rows is free, and a dimension of length 1 has no step.
        dense = dense_strides(given.shape, given.itemsize)
        steps = [
            s if n > 1 else d for n, s, d in zip(given.shape, given.strides, dense, strict=True)
        ]
        in_row = 1 if frame.format else 0
        if tuple(steps[in_row:]) != dense[in_row:] or steps[0] < dense[0]:
            raise ValueError("the array's rows are not contiguous; pass a contiguous copy of it")
        copy_in(target, frame.device, source, stream, steps[0])


def copy_in(
    target: Pixels, device: int | None, source: Source, stream: Stream | None, stride: int
) -> None:
    if None not in (source.device, device) and source.device != device:
        raise ValueError(f"the array is on GPU {source.device}, the producer on {device}")
    if 0 not in source.layout.shape:
        kept = source.owner if source.must_outlive_copy else None
        _native.write_plane(target, source.layout.address, stride, stream, kept)
