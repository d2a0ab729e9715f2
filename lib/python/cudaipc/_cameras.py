# SPDX-License-Identifier: LGPL-2.1-or-later
"""The newest frames of many streams, from one thread."""

import contextlib
import inspect
import math
import os
import selectors
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from ._consumer import Consumer
from ._errors import Error, WindowFullError, warn
from ._link import deadline_after
from ._native import Frame
from ._options import Address, address_from
from ._status import sockets_in

_LOOK_AROUND = 0.25  # Seconds between two looks for cameras that have come, gone or failed.
_RETRY = 2.0  # Seconds until a camera that has failed is tried again.
_ALIGNED_DEPTH = 3  # Frames of each camera to choose from.


class _Camera:
    def __init__(self, address: str, depth: int) -> None:
        self.address = address
        self.consumer: Consumer | None = None
        self.frames: deque[tuple[float, Frame]] = deque(maxlen=depth)  # With times, oldest first.
        self.waiting_since = math.inf  # When the first of them came.
        self.retry_at = 0.0
        self.failure = ""

    def is_connected(self) -> bool:
        return self.consumer is not None and self.consumer.stats.peers > 0

    def fetch(self, consumer: Consumer) -> None:
        # Only so many, since an unpaced producer always has another.
        for _ in range(self.frames.maxlen or 1):
            try:
                frame = consumer.receive(0)
            except WindowFullError:
                if self.frames:
                    return
                raise
            if frame is None:
                return
            now = time.monotonic()
            self.frames.append((now if frame.clock_time is None else frame.clock_time / 1e9, frame))
            self.waiting_since, self.failure = min(self.waiting_since, now), ""

    def newest_within(self, start: float, end: float) -> int | None:
        fitting = [i for i, (when, _) in enumerate(self.frames) if start <= when <= end]
        return fitting[-1] if fitting else None

    def take(self, index: int) -> Frame:
        """Drops the frames before it."""
        frame = [self.frames.popleft()[1] for _ in range(index + 1)][-1]
        self.waiting_since = time.monotonic() if self.frames else math.inf
        return frame


def _best_group(cameras: list[_Camera], span: float) -> dict[_Camera, int]:
    """The most frames that lie within `span` of each other, and of those groups the newest."""
    # One that never fits with the others must still get its turn.
    first = min(cameras, key=lambda camera: camera.waiting_since)
    groups = []
    for start in sorted(when for camera in cameras for when, _ in camera.frames):
        indices = {camera: camera.newest_within(start, start + span) for camera in cameras}
        if indices[first] is not None:
            groups.append({camera: i for camera, i in indices.items() if i is not None})
    return max(reversed(groups), key=len)


class Cameras:
    """The newest frame of each of many streams, by address. The streams may come and go.

    `where` is a directory of sockets, or a list of addresses. With `align`, the frames of one batch
    were due within that many seconds of each other. Other options are `Consumer`'s. For one thread.
    """

    def __init__(
        self, where: Address | Iterable[Address], *, align: float | None = None, **options: Any
    ) -> None:
        if align is not None and not (isinstance(align, int | float) and 0 <= align <= 1):
            raise ValueError(f"align is {align!r}; give at most 1 second, such as 0.02")
        if fixed := sorted({"connection_timeout", "forward_eos"} & set(options)):
            raise TypeError(f"Cameras takes no {fixed[0]}, since it always waits for a producer")
        # Now, and not when the first camera comes.
        inspect.signature(Consumer).bind("", **options)
        self._directory: str | None = None
        self._listed: list[str] = []
        if isinstance(where, str | bytes | os.PathLike):
            self._directory = address_from(where, "where")
            if not os.path.isdir(self._directory):
                raise ValueError(f"{self._directory!r} is no directory; give addresses as a list")
        elif not (listed := [address_from(address) for address in where]):
            raise ValueError("the list of addresses is empty")
        else:
            self._listed = listed

        self._align = align
        self._depth = 1 if align is None else _ALIGNED_DEPTH
        self._options = {"buffer_size": self._depth, **options}  # Which also keeps it lossy.
        self._cameras: dict[str, _Camera] = {}
        self._selector = selectors.DefaultSelector()
        self._next_look = 0.0
        self.closed = False
        self._look_around()

    @property
    def connected(self) -> tuple[str, ...]:
        """The addresses that have a producer just now."""
        return tuple(name for name, camera in self._cameras.items() if camera.is_connected())

    def receive(self, timeout: float | None = None) -> dict[str, Frame]:
        """A frame of each stream that has a new one, or nothing after `timeout` seconds."""
        if self.closed:
            raise ValueError("the cameras are closed")
        deadline = deadline_after(timeout)
        wake = 0.0
        while True:
            for key, _ in self._selector.select(max(wake - time.monotonic(), 0)):
                self._fetch(key.data)
            if (now := time.monotonic()) >= self._next_look:
                self._look_around()
            group, due = self._choose()
            if now >= min(due, deadline):
                return {camera.address: camera.take(index) for camera, index in group.items()}
            wake = min(due, deadline, self._next_look)

    def close(self) -> None:
        """Frames and arrays that are still held stay valid."""
        for camera in self._cameras.values():
            self._disconnect(camera)
        self._cameras.clear()
        self._selector.close()
        self.closed = True

    def _choose(self) -> tuple[dict[_Camera, int], float]:
        """The next batch as it stands, and when to stop waiting for a better one."""
        ready = [camera for camera in self._cameras.values() if camera.frames]
        if not ready:
            return {}, math.inf
        if self._align is None:
            return dict.fromkeys(ready, 0), 0
        group = _best_group(ready, self._align)
        if set(self.connected) <= {camera.address for camera in group}:
            return group, 0
        return group, min(camera.waiting_since for camera in ready) + self._align

    def _look_around(self) -> None:
        now = time.monotonic()
        self._next_look = now + _LOOK_AROUND
        # A producer whose file is removed goes on, so being connected is enough to stay.
        known = self._cameras
        connected = self.connected
        # Also those that are not ready: only a receive reports a full window, or logs a warning.
        for camera in known.values():
            self._fetch(camera)
        addresses = self._listed
        if self._directory is not None:
            unread = (name for name, camera in known.items() if camera.frames)
            addresses = sorted({*sockets_in(self._directory), *connected, *unread})

        self._cameras = {name: known.get(name) or _Camera(name, self._depth) for name in addresses}
        for name in known.keys() - addresses:
            self._disconnect(known[name])
        for camera in self._cameras.values():
            if camera.consumer is None and now >= camera.retry_at:
                self._connect(camera)

    def _connect(self, camera: _Camera) -> None:
        try:
            camera.consumer = Consumer(
                camera.address, connection_timeout=None, forward_eos=False, **self._options
            )
            self._selector.register(camera.consumer, selectors.EVENT_READ, camera)
        except Error as error:
            self._give_up(camera, error)

    def _fetch(self, camera: _Camera) -> None:
        try:
            if camera.consumer:
                camera.fetch(camera.consumer)
        except WindowFullError as error:
            raise WindowFullError(f"{camera.address!r}: {error}") from None
        except Error as error:
            self._give_up(camera, error)

    def _give_up(self, camera: _Camera, error: Error) -> None:
        """For now. One camera's failure must not stop the others."""
        self._disconnect(camera)
        camera.retry_at = time.monotonic() + _RETRY
        if camera.failure != str(error):
            camera.failure = str(error)
            warn(f"going on without the camera at {camera.address!r}: {error}")

    def _disconnect(self, camera: _Camera) -> None:
        if consumer := camera.consumer:
            with contextlib.suppress(KeyError):
                self._selector.unregister(consumer)
            consumer.close()
        camera.consumer = None

    def __iter__(self) -> "Cameras":
        return self

    def __next__(self) -> dict[str, Frame]:
        return self.receive()

    def __enter__(self) -> "Cameras":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
