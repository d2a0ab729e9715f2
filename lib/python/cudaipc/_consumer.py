# SPDX-License-Identifier: LGPL-2.1-or-later
"""The consuming end of a link."""

import asyncio
import contextlib
import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal

from . import _native
from ._errors import EndOfStream, Error, WindowFullError
from ._link import Link, deadline_after
from ._native import Frame
from ._options import Address, Rate, address_from, addresses_from, check_short, rate_from, uids_from


def native_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """From all of `Consumer`'s arguments."""
    check_short(given["wake_ahead"], "wake_ahead", 1, 0.0002)
    check_short(given["busy_poll"], "busy_poll", 60, 0.05)
    program = os.path.basename(sys.argv[0] if sys.argv else "") or "python"
    return {
        **given,
        "address": address_from(given["address"]),
        "name": program if given["name"] is None else given["name"],
        "max_rate": rate_from(given["max_rate"], "max_rate"),
        "allowed_uids": uids_from(given["allowed_uids"]),
        "results": addresses_from(given["results"], "results"),
        "results_wait": "auto" if given["results_wait"] is None else given["results_wait"],
    }


class Consumer(Link):
    """Receives frames from a `cudaipcsink` or a `Producer`, and reconnects when it loses one.

    The options are `cudaipcsrc`'s properties, with times in seconds. Unless `lossless`,
    `buffer_size` or `max_rate` is given, it loses no frame of a stream that is not live. Each frame
    also gets the regions, tensors and meta of the streams in `results`.
    """

    _native_link: _native.Consumer

    def __init__(
        self,
        address: Address,
        *,
        lossless: bool | None = None,
        buffer_size: int | None = None,
        window: int = 0,
        name: str | None = None,
        connection_timeout: float | None = 5.0,
        forward_eos: bool = True,
        busy_poll: float = 0.0,
        wake_ahead: float = 0.0,
        max_rate: Rate = None,
        rewind: float = 0.0,
        results: Address | Iterable[Address] = (),
        results_wait: float | None = None,
        results_max_age: float = 1.0,
        backend: Literal["auto", "cuda", "host"] = "auto",
        device: int | None = None,
        io_mode: Literal["auto", "copy", "import"] = "auto",
        allowed_uids: Iterable[int] = (),
    ) -> None:
        self._wakers: set[Callable[[], object]] = set()  # One for each task that is waiting.
        self.address = address_from(address)
        self._native_link = _native.Consumer(native_options(locals()))

    def receive(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None after `timeout` seconds. Raises `EndOfStream` at the end."""
        return self._native_link.receive(timeout)

    async def receive_async(self, timeout: float | None = None) -> Frame | None:
        """`receive`, for asyncio. Cancelling it loses no frame."""
        deadline = deadline_after(timeout)
        patient_until = min(deadline, deadline_after(_native.WINDOW_PATIENCE))
        # With frames always waiting, the other tasks would otherwise never run.
        await asyncio.sleep(0)
        while True:
            now, until = time.monotonic(), deadline
            try:
                if (frame := self.receive(0)) or now >= deadline:
                    return frame
            except WindowFullError:
                if now >= patient_until:
                    raise
                until = patient_until
            await self._await_input(until - now)

    def fileno(self) -> int:
        """Readable when there may be something to `receive(0)`, for selectors."""
        return self._native_link.fileno()

    def close(self) -> None:
        """Leaves the producer. Frames and arrays that are still held stay valid."""
        # The array library has raised its own error by now, which does not know the cause.
        try:
            if not self.closed:
                _native.check_for_stray_write()
        except Error as fault:
            logging.getLogger("cudaipc").error("%s", fault)
        self._native_link.close()
        for wake in list(self._wakers):
            with contextlib.suppress(RuntimeError):  # Its loop is closed.
                wake()

    async def _await_input(self, seconds: float) -> None:
        """Ends early if there may be something to receive, or the consumer is closed."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        with contextlib.ExitStack() as undo:
            self._wakers.add(waker := partial(loop.call_soon_threadsafe, woken.set))
            undo.callback(self._wakers.discard, waker)
            # Of its own, since a loop has one reader a descriptor, and close() takes the original.
            descriptor = self._native_link.duplicate_fileno()
            undo.callback(os.close, descriptor)
            loop.add_reader(descriptor, woken.set)
            undo.callback(loop.remove_reader, descriptor)
            if seconds < math.inf:
                undo.callback(loop.call_later(seconds, woken.set).cancel)
            await woken.wait()

    def __iter__(self) -> "Consumer":
        return self

    def __next__(self) -> Frame:
        try:
            while (frame := self._native_link.receive(None)) is None:
                pass
        except EndOfStream:
            raise StopIteration from None
        return frame

    def __aiter__(self) -> "Consumer":
        return self

    async def __anext__(self) -> Frame:
        try:
            while (frame := await self.receive_async()) is None:
                pass
        except EndOfStream:
            raise StopAsyncIteration from None
        return frame

    def __enter__(self) -> "Consumer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> "Consumer":
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # While the interpreter shuts down, the kernel is about to close the socket anyway.
        if hasattr(self, "_native_link") and not sys.is_finalizing():
            self.close()
