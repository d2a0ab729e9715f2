# SPDX-License-Identifier: LGPL-2.1-or-later
"""The producing end of a link."""

import operator
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _native, _writing
from ._dtypes import dtype_of
from ._errors import Error
from ._frame import Region
from ._link import Countdown, Link, countdown
from ._native import Frame, Tensor
from ._options import Address, Rate, address_from, rate_from, uids_from
from ._streams import Stream
from ._tensors import attachments_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_METADATA = _native.Metadata(None, None, None, None, None, True, False, (), None, [])


class Published(TypedDict, total=False):
    """What every method that publishes a new frame takes."""

    pts: int | None
    dts: int | None
    duration: int | None
    clock_time: int | None
    like: Frame | None
    regions: Iterable[Region]
    meta: Mapping[str, Any] | None
    stream: Stream | None


class PublishedWithTensors(Published, total=False):
    tensors: Mapping[str, Any] | None


def _run_interruptibly(call: Callable[[], None]) -> None:
    """Ctrl-C interrupts a join, and no call into the library."""
    thread = threading.Thread(target=call, daemon=True)
    # As the interpreter shuts down, start() either hangs or raises.
    if sys.is_finalizing():
        return call()
    try:
        thread.start()
    except RuntimeError:
        return call()
    thread.join()


class Producer(Link):
    """Publishes frames to any number of `cudaipcsrc` elements and `Consumer`s.

    `rate` is the frame rate that consumers are told; it does not pace anything. With `live=False`
    the stream is a file: it waits for its first consumer, and loses nothing. `device` is a GPU's
    ordinal, by default the current one. The other options are `cudaipcsink`'s properties.

    Every method that publishes takes `regions`, `meta`, which is a JSON-like dict, and `tensors`, a
    dict of borrowed tensors or of any arrays to copy in. `like` is a received frame, whose times,
    caps, flags and origin the new one gets. `clock_time` is when the frame was captured, as
    `time.monotonic_ns()` has it. An array on the GPU is read on `stream`, by default its library's
    current one, and is kept alive until that is done.
    """

    _native_link: _native.Producer

    def __init__(
        self,
        address: Address,
        *,
        rate: Rate = None,
        live: bool = True,
        backend: Literal["auto", "cuda", "host"] = "auto",
        device: int | None = None,
        perms: int | None = None,
        allowed_uids: Iterable[int] = (),
        max_clients: int = 64,
        allow_lossless: bool = True,
        min_clients: int | None = None,
        stall_timeout: float | Literal["auto"] | None = "auto",
        keep_last: bool = False,
        history: float = 0.0,
        pool_type: Literal["auto", "mempool", "vmm"] = "auto",
    ) -> None:
        self.address = address_from(address)
        self._chooses_backend = str(backend).lower() == "auto"
        fraction = rate_from(rate, "rate").limit_denominator(1001)
        options = {**locals(), "address": self.address, "allowed_uids": uids_from(allowed_uids)}
        self._native_link = _native.Producer(options, fraction)
        self._native_link.log_warnings()

    def wait_for_consumers(self, count: int = 1, timeout: float | None = None) -> bool:
        """False if fewer than `count` have connected after `timeout` seconds."""
        return self._native_link.wait_for_consumers(count, timeout)

    def borrow(
        self, format: str, width: int, height: int, *, colorimetry: str | None = None
    ) -> Frame:
        """A frame to write through `torch.from_dlpack` or the like, and then to publish."""
        return self._native_link.borrow_picture(format, width, height, colorimetry, None)

    def borrow_tensor(
        self,
        shape: int | Sequence[int],
        dtype: object,
        *,
        backend: Literal["auto", "cuda", "host"] = "auto",
    ) -> Tensor:
        """A tensor to write in place, and then to publish among `tensors`."""
        lengths = [operator.index(n) for n in (shape if isinstance(shape, Iterable) else [shape])]
        if any(abs(length) >> 63 for length in lengths):
            raise ValueError(f"a tensor of shape {shape} exceeds the limit of 4 GiB")
        return self._native_link.borrow_tensor(lengths, dtype_of(dtype), backend, None)

    def publish(
        self, frame: Frame, *, timeout: float | None = None, **given: "Unpack[PublishedWithTensors]"
    ) -> None:
        """Announces a borrowed frame once the work queued on its streams is complete.

        Do not write to its arrays after this. Raises `TimeoutError`, and leaves the frame with you,
        if a lossless consumer has no room within `timeout` seconds.
        """
        if not given:
            self._native_link.publish(frame, _NO_METADATA, timeout)
            return
        left = countdown(timeout)
        metadata = self._metadata(left, True, **given)
        if (stream := given.get("stream")) is not None and isinstance(frame, Frame):
            frame.record_stream(stream)
        self._native_link.publish(frame, metadata, left)

    def forward(
        self,
        frame: Frame,
        *,
        regions: Iterable[Region] = (),
        replace_regions: bool = False,
        tensors: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
        stream: Stream | None = None,
        timeout: float | None = None,
    ) -> None:
        """Publishes a received frame with no copy, and with these added. It stays yours.

        With `replace_regions`, the given regions take the place of the frame's.
        """
        left = countdown(timeout)
        metadata = self._metadata(
            left, True, regions, tensors, meta, stream, replaces=replace_regions
        )
        self._native_link.forward(frame, metadata, left)

    def publish_tensors(
        self,
        tensors: Mapping[str, Any],
        *,
        timeout: float | None = None,
        **given: "Unpack[Published]",
    ) -> None:
        """Publishes a frame that has tensors and no picture."""
        left = countdown(timeout)
        metadata = self._metadata(left, True, tensors=tensors, **given)
        self._native_link.publish_tensors(metadata, left)

    def publish_copy(
        self,
        pixels: Any,
        format: str,
        *,
        colorimetry: str | None = None,
        timeout: float | None = None,
        **given: "Unpack[PublishedWithTensors]",
    ) -> None:
        """Publishes a copy of an HWC or CHW array, or of a sequence of one array for each plane."""
        parts = _writing.open_planes(pixels, format, given.get("stream"))
        left = countdown(timeout)
        metadata = self._metadata(left, True, **given)
        size = _writing.picture_size(parts, format)
        with self._native_link.borrow_picture(format, *size, colorimetry, left) as frame:
            _writing.write(frame, parts)
            self._native_link.publish(frame, metadata, left)

    def publish_bytes(
        self,
        data: Any,
        caps: str | None = None,
        *,
        keyframe: bool = True,
        timeout: float | None = None,
        **given: "Unpack[PublishedWithTensors]",
    ) -> None:
        """Publishes a copy of bytes, or of a flat uint8 array, that GStreamer `caps` describe.

        With `backend="auto"`, bytes that are in host memory stay there.
        """
        if caps is None:
            if not isinstance(like := given.get("like"), Frame) or like.format:
                raise ValueError("give caps, or as `like` a frame that is not raw video")
            caps = like.caps
        parts = _writing.open_planes([data], "", given.get("stream"))
        source = parts[0][0]
        shape = source.layout.shape
        if len(shape) != 1:
            raise ValueError(f"the bytes must be one-dimensional, not {shape}")
        left = countdown(timeout)
        metadata = self._metadata(left, keyframe, **given)
        in_host_memory = self._chooses_backend and source.device is None
        with self._native_link.borrow_bytes(caps, shape[0], in_host_memory, left) as frame:
            _writing.write(frame, parts)
            self._native_link.publish(frame, metadata, left)

    def _metadata(
        self,
        left: Countdown | None,
        keyframe: bool,
        regions: Iterable[Region] = (),
        tensors: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
        stream: Stream | None = None,
        like: Frame | None = None,
        pts: int | None = None,
        dts: int | None = None,
        duration: int | None = None,
        clock_time: int | None = None,
        replaces: bool = False,
    ) -> _native.Metadata:
        attached = attachments_for(self._native_link, tensors, stream, self._chooses_backend, left)
        return _native.Metadata(
            pts, dts, duration, clock_time, like, keyframe, replaces, tuple(regions), meta, attached
        )

    def close(self, failure: str | None = None) -> None:
        """Ends the stream. With a `failure`, consumers lose this producer and wait for one."""
        reason = None if failure is None else failure.replace("\0", " ").encode(errors="replace")
        if self.closed:
            return
        errors: list[Error] = []

        def finish() -> None:
            try:
                self._native_link.close(reason)
            except Error as error:
                errors.append(error)

        _run_interruptibly(finish)
        if errors:
            raise errors[0]

    def __enter__(self) -> "Producer":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Ctrl-C and sys.exit(0) are ways to stop. Anything else must not look like the end.
        if isinstance(error, SystemExit):
            self.close(None if error.code in (None, 0) else f"it exited with {error.code!r}")
        elif error is None or isinstance(error, KeyboardInterrupt):
            self.close()
        else:
            self.close(f"it raised {type(error).__name__}")

    def __del__(self) -> None:
        if hasattr(self, "_native_link") and not sys.is_finalizing():
            self._native_link.close(b"it was dropped without close()")
