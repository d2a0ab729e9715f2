# SPDX-License-Identifier: LGPL-2.1-or-later
"""Frames and their planes, as arrays for other libraries."""

import ctypes
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Any, Literal, NamedTuple, NoReturn

from . import _arrays, _native
from ._arrays import Layout, dense_strides
from ._errors import check
from ._formats import is_channels_first
from ._hold import Hold
from ._native import from_c_text, lib
from ._streams import LEGACY_DEFAULT, Stream, current_streams, with_owner


class Region(NamedTuple):
    """A region of interest or a detection, in pixels."""

    x: int
    y: int
    width: int
    height: int
    label: str = ""
    confidence: float | None = None
    track: int | None = None


def _region(region: _native.Region) -> Region:
    return Region(
        region.x,
        region.y,
        region.width,
        region.height,
        from_c_text(region.label),
        None if region.confidence < 0 else region.confidence,
        None if region.track == _native.NO_TRACK else region.track,
    )


def _time(nanoseconds: int) -> int | None:
    return None if nanoseconds == _native.NO_TIME else nanoseconds


def _plane_layout(plane: _native.Plane, is_video: bool) -> Layout:
    address, size = plane.data or 0, plane.sample_bytes
    if not is_video:
        return Layout(address, (plane.width,), (1,), 1)
    shape = (plane.height, plane.width) + ((plane.channels,) if plane.channels > 1 else ())
    return Layout(address, shape, (plane.stride, *dense_strides(shape[1:], size)), size)


class _Pixels(ABC):
    """What a frame and a plane both offer to other libraries."""

    _pin: Hold | None = None

    @abstractmethod
    def _frame(self) -> "Frame": ...

    @abstractmethod
    def _layout(self) -> Layout: ...

    @abstractmethod
    def _same_part_of(self, frame: "Frame") -> "_Pixels": ...

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout().shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._layout().strides

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._frame().device
        return (_arrays.DL_CPU, 0) if device is None else (_arrays.DL_CUDA, device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        moves = dl_device is not None and tuple(dl_device) != self.__dlpack_device__()
        if moves and (copy is False or dl_device != (_arrays.DL_CPU, 0)):
            raise BufferError("a frame can leave its device only as a copy in host memory")
        part = self
        if moves or copy:
            part = self._same_part_of(self._frame().copy("host" if moves else "auto"))

        frame, layout = part._frame(), part._layout()
        hold = frame._held()
        if frame.device is not None and stream == -1:
            frame._record_likely_streams()
        elif frame.device is not None:
            hold.record(with_owner(stream or LEGACY_DEFAULT, frame.device))
        flags = 0 if frame.writable else _arrays.READ_ONLY
        flags |= 0 if part is self else _arrays.IS_COPIED
        versioned = max_version is not None and max_version[0] >= 1
        return _arrays.to_capsule(hold, layout, part.__dlpack_device__(), versioned, flags)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._frame().device is None:
            raise AttributeError("a frame in host memory has no __cuda_array_interface__")
        # PyTorch refuses an array that says it is read-only.
        interface = self._interface(read_only=False)
        self._frame()._record_likely_streams()
        return interface

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._frame().device is not None:
            raise AttributeError("a frame on the GPU has no __array_interface__")
        return self._interface(read_only=not self._frame().writable)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        # NumPy comes here only for lack of an interface, and would otherwise wrap us as an object.
        raise TypeError("the frame is on the GPU; give NumPy frame.copy('host')")

    def _interface(self, read_only: bool) -> dict[str, Any]:
        layout = self._layout()
        # Such an array keeps only this object, so the hold must outlast even release().
        hold = self._frame()._held()
        self._pin = self._pin or hold.another()
        return {
            "version": 3,
            "data": (layout.address, read_only),
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": "|u1" if layout.itemsize == 1 else "<u2",
        }


class Plane(_Pixels):
    """One plane of a frame: height by width, and by channels if it has several."""

    def __init__(self, frame: "Frame", index: int) -> None:
        self._owner = frame
        self._index = index

    def _frame(self) -> "Frame":
        return self._owner

    def _layout(self) -> Layout:
        return self._owner._planes[self._index]

    def _same_part_of(self, frame: "Frame") -> "Plane":
        return Plane(frame, self._index)

    def __repr__(self) -> str:
        return f"<cudaipc.Plane {self._index} of {self._owner!r}>"


class Frame(_Pixels):
    """A received frame, a borrowed one, or a copy.

    Its memory is held for as long as it, or any array made from it, lives. A received frame's
    pixels are shared with the other consumers: write only to a `copy()`. Times are in nanoseconds.
    """

    def __init__(self, hold: Hold, *, writable: bool) -> None:
        info = lib.cudaipc_frame_get_info(hold.frame).contents
        self._hold: Hold | None = hold
        self._rate = (info.rate_numerator, info.rate_denominator)
        self._planes = [
            _plane_layout(p, bool(info.format)) for p in info.planes[: info.plane_count]
        ]
        self.writable = writable
        self.device: int | None = info.device if info.backend == _native.CUDA else None
        self.format = from_c_text(info.format)
        self.caps = from_c_text(info.caps)
        self.width: int = info.width
        self.height: int = info.height
        self.connection: int = info.connection
        self.sequence: int = info.sequence
        self.follows_gap: bool = info.follows_gap
        self.pts = _time(info.pts)
        self.dts = _time(info.dts)
        self.duration = _time(info.duration)
        self.clock_time = _time(info.clock_time)
        self.regions = tuple(_region(info.regions[i]) for i in range(info.region_count))

    @property
    def backend(self) -> Literal["cuda", "host"]:
        return "host" if self.device is None else "cuda"

    @property
    def rate(self) -> Fraction | None:
        return Fraction(*self._rate) if self._rate[0] else None

    @property
    def planes(self) -> tuple[Plane, ...]:
        # Not kept: with a reference cycle, the frame would be held until a garbage collection.
        return tuple(Plane(self, index) for index in range(len(self._planes)))

    def copy(self, backend: Literal["auto", "cuda", "host"] = "auto") -> "Frame":
        """A writable copy that takes up no window, by default in the same kind of memory."""
        hold, copy = self._held(), Hold()
        check(lib.cudaipc_frame_copy(hold.frame, _native.backend_number(backend), copy.frame))
        return Frame(copy, writable=True)

    def tobytes(self) -> bytes:
        """The planes' rows, one after another, without padding."""
        frame = self if self.device is None else self.copy("host")
        hold = frame._held()
        info = lib.cudaipc_frame_get_info(hold.frame).contents
        rows = []
        for plane in info.planes[: info.plane_count]:
            row = ctypes.c_char * (plane.width * plane.channels * plane.sample_bytes)
            starts = range(plane.height) if plane.data else ()
            rows += [row.from_address(plane.data + y * plane.stride) for y in starts]
        return b"".join(rows)

    def record_stream(self, stream: Stream) -> None:
        """Says that the frame is also used on `stream`, which its release must then wait for."""
        self._held().record(stream)

    def release(self) -> None:
        """Lets go now, rather than when this object is dropped. Arrays keep their own hold."""
        self._hold = None

    def __enter__(self) -> "Frame":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a frame cannot be pickled; open a Consumer in the other process")

    def __repr__(self) -> str:
        what = f"{self.format!r} {self.width}x{self.height}" if self.format else repr(self.caps)
        return f"<cudaipc.Frame {self.sequence}: {what} in {self.backend} memory>"

    def _held(self) -> Hold:
        hold = self._hold
        if hold is None or not hold.frame:
            raise ValueError("the frame has been released or published")
        return hold

    def _record_likely_streams(self) -> None:
        """For the protocols in which the reader does not name its stream."""
        if self.device is not None:
            for stream in (LEGACY_DEFAULT, *current_streams(self.device).values()):
                self.record_stream(stream)

    def _frame(self) -> "Frame":
        return self

    def _same_part_of(self, frame: "Frame") -> "Frame":
        return frame

    def _layout(self) -> Layout:
        first, *rest = self._planes
        if not rest:
            return first
        step = rest[0].address - first.address
        stack = Layout(
            first.address, (len(self._planes), *first.shape), (step, *first.strides), first.itemsize
        )
        is_even = step > 0 and all(stack.at(i) == p for i, p in enumerate(self._planes))
        if not is_channels_first(self.format) or not is_even:
            raise BufferError(f"this {self.format!r} frame is not one array; use frame.planes")
        return stack
