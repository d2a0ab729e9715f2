# SPDX-License-Identifier: LGPL-2.1-or-later
"""The consuming end of a link."""

import gc
import os
import sys
import time
from ctypes import c_void_p

from . import _native
from ._errors import WINDOW_FULL, EndOfStream, check
from ._frame import Frame
from ._hold import Hold
from ._link import Address, Link, nanoseconds_option, timeout_option
from ._native import c_text, lib

# Seconds that another thread has to release a frame before a full window is an error.
_WINDOW_PATIENCE = 1.0


class Consumer(Link):
    """Receives frames from a `cudaipcsink` or a `Producer`, and reconnects when it loses one.

    The options are `cudaipcsrc`'s properties, with times in seconds.
    """

    def __init__(
        self,
        address: Address,
        *,
        lossless: bool = False,
        buffer_size: int = 3,
        window: int = 0,
        name: str | None = None,
        connection_timeout: float | None = 5.0,
        forward_eos: bool = True,
        busy_poll: float = 0.0,
        wake_ahead: float = 0.0,
    ) -> None:
        super().__init__(address, lib.cudaipc_consumer_take_warning, lib.cudaipc_consumer_get_stats)
        self._unclaimed: list[Hold] = []  # Received by a call that an exception then ended.
        if name is None:
            name = os.path.basename(sys.argv[0] if sys.argv else "") or "python"
        if wake_ahead > 1:
            raise ValueError(f"wake_ahead is {wake_ahead}; give at most 1 second, such as 0.0002")
        options = _native.ConsumerOptions(
            name=c_text(name, "name"),
            window=window,
            buffer_size=buffer_size,
            connection_timeout=timeout_option(connection_timeout, "connection_timeout"),
            lossless=lossless,
            forward_eos=forward_eos,
            busy_poll_ns=nanoseconds_option(busy_poll, "busy_poll"),
            wake_ahead_ns=nanoseconds_option(wake_ahead, "wake_ahead"),
        )
        check(lib.cudaipc_consumer_open(c_text(self.address, "address"), options, self._handle))

    def receive(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None after `timeout` seconds. Raises `EndOfStream` at the end."""
        try:
            hold = self._unclaimed.pop()
        except IndexError:
            hold = Hold()
        try:
            return self._receive(hold, timeout)
        except BaseException:
            # Python raises Ctrl-C only once the library has returned, and that may be with a frame.
            if hold.frame and not self.closed:
                self._unclaimed.append(hold)
            raise

    def _receive(self, hold: Hold, timeout: float | None) -> Frame | None:
        start = time.monotonic()
        patience = _WINDOW_PATIENCE if timeout is None else min(timeout, _WINDOW_PATIENCE)
        has_collected = False

        def attempt(handle: c_void_p, milliseconds: int) -> int:
            nonlocal has_collected
            if hold.frame:
                return _native.OK
            result: int = lib.cudaipc_consumer_receive(handle, milliseconds, hold.frame)
            if result == WINDOW_FULL and not has_collected:
                has_collected = True
                gc.collect()  # Frames may be held by nothing but a reference cycle.
                result = lib.cudaipc_consumer_receive(handle, 0, hold.frame)
            is_patient = time.monotonic() - start < patience
            return _native.TIMEOUT if result == WINDOW_FULL and is_patient else result

        result = self._wait(attempt, timeout)
        if result == _native.END:
            raise EndOfStream(f"the stream at {self.address!r} has ended")
        return Frame(hold, writable=False) if result == _native.OK else None

    def fileno(self) -> int:
        """Readable when there may be something to `receive(0)`, for selectors and asyncio."""
        with self._stats_lock:
            return check(lib.cudaipc_consumer_fd(self._open_handle()))

    def close(self) -> None:
        """Leaves the producer. Frames and arrays that are still held stay valid."""
        lib.cudaipc_consumer_close(self._take_handle())
        self._unclaimed.clear()

    def __iter__(self) -> "Consumer":
        return self

    def __next__(self) -> Frame:
        try:
            while (frame := self.receive()) is None:
                pass
        except EndOfStream:
            raise StopIteration from None
        return frame

    def __enter__(self) -> "Consumer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # While the interpreter shuts down, the kernel is about to close the socket anyway.
        if getattr(self, "_handle", None) and not sys.is_finalizing():
            self.close()
