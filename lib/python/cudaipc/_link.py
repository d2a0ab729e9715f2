# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a producer and a consumer have in common: a handle, stats, warnings and waiting."""

import logging
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from ctypes import c_void_p
from typing import Any, NamedTuple

from . import _native
from ._errors import check

Address = str | os.PathLike[str]

log = logging.getLogger("cudaipc")

# Python handles signals only between calls, so a wait is made of calls this short.
_SLICE_MS = 50


class Stats(NamedTuple):
    frames: int
    skipped: int
    copied: int
    held: int
    pool_bytes: int
    peers: int
    """A producer's consumers. For a consumer, 1 while it is connected."""


def timeout_option(seconds: float | None, name: str) -> int:
    """As the elements' properties do, it takes 0 for no limit."""
    if seconds is not None and not seconds >= 0:
        raise ValueError(f"{name} is {seconds}; give seconds, or None for no limit")
    return math.ceil(seconds * 1000) if seconds and seconds < math.inf else _native.FOREVER


def nanoseconds_option(seconds: float, name: str) -> int:
    if math.isnan(seconds):
        raise ValueError(f"{name} is nan; give seconds")
    century = 3.2e9
    return round(max(-century, min(seconds, century)) * 1e9)


class Link:
    def __init__(self, address: Address, take_warning: Any, get_stats: Any) -> None:
        self.address = os.fsdecode(address)
        self._handle = c_void_p()
        self._closing = False
        self._take_warning = take_warning
        self._get_stats = get_stats
        self._make_locks()
        _links.add(self)

    def _make_locks(self) -> None:
        # Closing takes both. Reentrant, because a signal handler may close the link.
        self._wait_lock = threading.RLock()
        self._stats_lock = threading.RLock()

    @property
    def closed(self) -> bool:
        return self._closing

    @property
    def stats(self) -> Stats:
        stats = _native.Stats()
        with self._stats_lock:
            check(self._get_stats(self._open_handle(), stats))
        return Stats(*(getattr(stats, name) for name in Stats._fields))

    def _open_handle(self) -> c_void_p:
        if self._closing:
            raise ValueError(f"the {type(self).__name__.lower()} is closed")
        return self._handle

    def _take_handle(self) -> int | None:
        """Ends other threads' waits, and gives the handle to the one caller that closes it."""
        self._closing = True
        # As the interpreter shuts down, a daemon thread dies in its call and keeps the lock.
        if sys.is_finalizing() and not (
            self._wait_lock.acquire(blocking=False) and self._stats_lock.acquire(blocking=False)
        ):
            return None
        with self._wait_lock, self._stats_lock:
            self._log_warnings()
            handle, self._handle.value = self._handle.value, None
        return handle

    def _log_warnings(self) -> None:
        while text := self._take_warning(self._handle):
            log.warning("%s", _native.from_c_text(text))

    def _wait(
        self, call: Callable[[c_void_p, int], int], timeout: float | None, *, pause: float = 0
    ) -> int:
        """Repeats a call that takes milliseconds, until it no longer times out.

        With a `pause` between the calls they do not wait, and other threads can use the link.
        """
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout is {timeout}; give seconds, or None for no limit")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            left_ms = max(deadline - time.monotonic(), 0) * 1000
            slice_ms = 0 if pause else math.ceil(min(left_ms, _SLICE_MS))
            with self._wait_lock:
                try:
                    result = check(call(self._open_handle(), slice_ms))
                finally:
                    self._log_warnings()
            if result != _native.TIMEOUT or left_ms <= slice_ms:
                return result
            if pause:
                time.sleep(min(pause, left_ms / 1000))


_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


def _replace_locks() -> None:
    """A forked child inherits them from threads that it does not have."""
    for link in _links:
        link._make_locks()


os.register_at_fork(after_in_child=_replace_locks)
