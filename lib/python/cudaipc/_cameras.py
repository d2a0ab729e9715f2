# SPDX-License-Identifier: LGPL-2.1-or-later
"""The newest frames of many streams, from one thread."""

import inspect
import os
from collections.abc import Iterable
from typing import Any

from . import _native
from ._consumer import Consumer, native_options
from ._link import Stats
from ._native import Frame
from ._options import Address, address_from


class Cameras:
    """The newest frame of each of many streams, by address. The streams may come and go.

    `where` is a directory of sockets, or a list of addresses. With `align`, the frames of one batch
    were due within that many seconds of each other, and a batch waits `wait` seconds for the
    missing ones. Other options are `Consumer`'s.
    """

    def __init__(
        self,
        where: Address | Iterable[Address],
        *,
        align: float | None = None,
        wait: float | None = None,
        **options: Any,
    ) -> None:
        for name, seconds in (("align", align), ("wait", wait)):
            if seconds is not None and not (isinstance(seconds, int | float) and 0 <= seconds <= 1):
                raise ValueError(f"{name} is {seconds!r}; give at most 1 second, such as 0.02")
        if wait is not None and align is None:
            raise ValueError("wait needs align, which says which frames belong together")
        if fixed := sorted({"connection_timeout", "forward_eos"} & set(options)):
            raise TypeError(f"Cameras takes no {fixed[0]}, since it always waits for a producer")
        directory, listed = "", []
        if isinstance(where, str | bytes | os.PathLike):
            directory = address_from(where, "where")
            if not os.path.isdir(directory):
                raise ValueError(f"{directory!r} is no directory; give addresses as a list")
        elif not (listed := [address_from(address) for address in where]):
            raise ValueError("the list of addresses is empty")

        each = inspect.signature(Consumer).bind(
            "@camera", connection_timeout=None, forward_eos=False, **options
        )
        each.apply_defaults()
        wait = (align or 0) if wait is None else wait
        self._cameras = _native.Cameras(
            directory, listed, align, wait, native_options(each.arguments)
        )

    @property
    def closed(self) -> bool:
        return self._cameras.closed

    @property
    def stats(self) -> dict[str, Stats]:
        """Those of each address, since it last failed."""
        return {address: Stats(*numbers) for address, numbers in self._cameras.stats().items()}

    @property
    def connected(self) -> tuple[str, ...]:
        """The addresses that have a producer just now."""
        return () if self.closed else tuple(name for name, its in self.stats.items() if its.peers)

    def receive(self, timeout: float | None = None) -> dict[str, Frame]:
        """A frame of each stream that has a new one, or nothing after `timeout` seconds."""
        return self._cameras.receive(timeout)

    def close(self) -> None:
        """Frames and arrays that are still held stay valid."""
        self._cameras.close()

    def __iter__(self) -> "Cameras":
        return self

    def __next__(self) -> dict[str, Frame]:
        return self._cameras.receive(None)

    def __enter__(self) -> "Cameras":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
