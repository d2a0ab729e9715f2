# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a frame carries besides its pixels. Frame itself is in the extension."""

from typing import NamedTuple


class Region(NamedTuple):
    """A region of interest or a detection, in pixels."""

    x: int
    y: int
    width: int
    height: int
    label: str = ""
    confidence: float | None = None
    track: int | None = None
