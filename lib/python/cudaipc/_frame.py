# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a frame carries besides its pixels. Frame itself is in the extension."""

from typing import Any, NamedTuple, NoReturn


class Region(NamedTuple):
    """A region of interest or a detection, in pixels."""

    x: int
    y: int
    width: int
    height: int
    label: str = ""
    confidence: float | None = None
    track: int | None = None


class Origin(NamedTuple):
    """Names a frame for the whole graph."""

    stream: int
    """Random for each run of the first producer."""
    frame: int
    """Its sequence there."""


class CustomMeta(NamedTuple):
    """One of GStreamer's custom metas."""

    name: str
    fields: dict[str, Any]


class ReferenceTimestamp(NamedTuple):
    """A frame's time on another clock, such as a camera's NTP time, in nanoseconds."""

    reference: str
    timestamp: int | None
    duration: int | None


class ReadOnlyDict(dict[str, Any]):
    """A change to a frame's own dict would never be published. Its copies are plain ones."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("a frame's dicts are read-only; give meta= or tensors= to forward()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
