# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a frame carries besides its pixels. Frame itself is in the extension."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn


class ReadOnlyDict(dict[str, Any]):
    """A change to a frame's own dict would never be published. Its copies are plain ones."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("a frame's dicts are read-only; give changed copies to forward()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    label: str = ""
    confidence: float | None = None
    track: int | None = None


class Region(_Box):
    """A region of interest or a detection, in pixels.

    As a tuple it has the fields from `x` to `track`. It gets an `id` when it is published, and
    keeps that from hop to hop. `parent` is another region's id, and `attributes` is a small
    JSON-like dict. Two regions are equal if they differ in no more than their ids.
    """

    id: int | None = None
    parent: int | None = None
    attributes: Mapping[str, Any] = ReadOnlyDict()

    def __new__(
        cls,
        x: int,
        y: int,
        width: int,
        height: int,
        label: str = "",
        confidence: float | None = None,
        track: int | None = None,
        *,
        id: int | None = None,
        parent: int | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> "Region":
        region = tuple.__new__(cls, (x, y, width, height, label, confidence, track))
        if id is not None or parent is not None or attributes is not None:
            given = {"id": id, "parent": parent, "attributes": attributes}
            vars(region).update((name, value) for name, value in given.items() if value is not None)
        return region

    def replace(self, **changes: Any) -> "Region":
        """The same region with these fields changed."""
        return type(self)(**{**self._asdict(), **vars(self), **changes})

    _replace = __replace__ = replace

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a region does not change; use region.replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Region):
            return tuple.__eq__(self, other)
        return (*self, self.parent, self.attributes) == (*other, other.parent, other.attributes)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return tuple.__hash__(self)

    def __repr__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in {**self._asdict(), **vars(self)}.items())
        return f"Region({', '.join(fields)})"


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
