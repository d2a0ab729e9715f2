# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a producer and a consumer have in common: stats and timeouts."""

import math
import time
from typing import NamedTuple

from . import _native


class Stats(NamedTuple):
    frames: int
    skipped: int
    copied: int
    held: int
    pool_bytes: int
    peers: int
    """A producer's consumers. For a consumer, 1 while it is connected."""


class Link:
    # A member and not a base, so that a subclass may also have other bases and any metaclass.
    _native_link: _native.Consumer | _native.Producer

    @property
    def closed(self) -> bool:
        return self._native_link.closed

    @property
    def stats(self) -> Stats:
        return Stats(*self._native_link.stats())


def deadline_after(timeout: float | None) -> float:
    """On `time.monotonic()`. Refuses what `receive` refuses."""
    if timeout is None:
        return math.inf
    _native.check_timeout(timeout)
    return time.monotonic() + timeout


class Countdown:
    """One timeout for several calls. As a number it is the seconds that are left."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._deadline = timeout, deadline_after(timeout)

    def __float__(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def __str__(self) -> str:
        return str(self._timeout)


def countdown(timeout: float | None) -> Countdown | None:
    return None if timeout is None else Countdown(timeout)
