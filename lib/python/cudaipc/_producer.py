# SPDX-License-Identifier: LGPL-2.1-or-later
"""The producing end of a link."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, Literal

from . import _native, _writing
from ._errors import Error
from ._frame import Region
from ._link import Address, Link, timeout_option
from ._native import Frame
from ._streams import Stream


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

    `rate` is the frame rate that consumers are told; it does not pace anything. `device` is a GPU's
    ordinal, by default the current one. The other options are `cudaipcsink`'s properties.
    """

    _native_link: _native.Producer

    def __init__(
        self,
        address: Address,
        *,
        rate: int | Fraction | None = None,
        backend: Literal["auto", "cuda", "host"] = "auto",
        device: int | None = None,
        perms: int = 0o660,
        allowed_uids: Iterable[int] = (),
        max_clients: int = 64,
        allow_lossless: bool = True,
        stall_timeout: float | None = 5.0,
    ) -> None:
        self.address = os.fsdecode(address)
        self._chooses_backend = backend == "auto"
        fraction = Fraction(rate or 0).limit_denominator(1001)
        if fraction < 0:
            raise ValueError(f"rate is negative: {rate}")
        self._native_link = _native.Producer(
            self.address,
            rate=fraction,
            backend=backend,
            device=device,
            perms=perms,
            allowed_uids=",".join(f"{uid:d}" for uid in allowed_uids),
            max_clients=max_clients,
            allow_lossless=bool(allow_lossless),
            stall_timeout=timeout_option(stall_timeout, "stall_timeout"),
        )
        self._native_link.log_warnings()

    def wait_for_consumers(self, count: int = 1, timeout: float | None = None) -> bool:
        """False if fewer than `count` have connected after `timeout` seconds."""
        return self._native_link.wait_for_consumers(count, timeout)

    def borrow(self, format: str, width: int, height: int) -> Frame:
        """A frame to write through `torch.from_dlpack` or the like, and then to publish."""
        return self._native_link.borrow_picture(format, width, height)

    def publish(
        self,
        frame: Frame,
        *,
        pts: int | None = None,
        duration: int | None = None,
        regions: Iterable[Region] = (),
        timeout: float | None = None,
    ) -> None:
        """Announces a borrowed frame once the work queued on its streams is complete.

        Do not write to its arrays after this. Raises `TimeoutError`, and leaves the frame with you,
        if a lossless consumer has no room within `timeout` seconds.
        """
        self._native_link.publish(frame, pts, duration, tuple(regions), timeout)

    def publish_copy(
        self,
        pixels: Any,
        format: str,
        *,
        stream: Stream | None = None,
        pts: int | None = None,
        duration: int | None = None,
        regions: Iterable[Region] = (),
        timeout: float | None = None,
    ) -> None:
        """Publishes a copy of an HWC or CHW array, or of a sequence of one array for each plane.

        An array on the GPU is read on `stream`, by default its library's current one. It is kept
        alive until that is done.
        """
        parts = _writing.open_planes(pixels, format, stream)
        with self.borrow(format, *_writing.picture_size(parts, format)) as frame:
            _writing.write(frame, parts)
            self.publish(frame, pts=pts, duration=duration, regions=regions, timeout=timeout)

    def publish_bytes(
        self,
        data: Any,
        caps: str,
        *,
        stream: Stream | None = None,
        pts: int | None = None,
        duration: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Publishes a copy of bytes, or of a flat uint8 array, that GStreamer `caps` describe.

        With `backend="auto"`, bytes that are in host memory stay there.
        """
        parts = _writing.open_planes([data], "", stream)
        source = parts[0][0]
        shape = source.layout.shape
        if len(shape) != 1:
            raise ValueError(f"the bytes must be one-dimensional, not {shape}")
        in_host_memory = self._chooses_backend and source.device is None
        with self._native_link.borrow_bytes(caps, shape[0], in_host_memory) as frame:
            _writing.write(frame, parts)
            self.publish(frame, pts=pts, duration=duration, timeout=timeout)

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
        # Ctrl-C and sys.exit() are ways to stop. Anything else must not look like the end.
        self.close(f"it raised {type(error).__name__}" if isinstance(error, Exception) else None)

    def __del__(self) -> None:
        if hasattr(self, "_native_link") and not sys.is_finalizing():
            self._native_link.close(b"it was dropped without close()")
