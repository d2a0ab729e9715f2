# SPDX-License-Identifier: LGPL-2.1-or-later
"""What the library's table says of a raw video format (see formats.cpp)."""

import functools
from ctypes import c_bool

from ._hold import capsules
from ._native import c_text

capsules.is_channels_first.restype = c_bool


@functools.lru_cache
def is_channels_first(name: str) -> bool:
    return bool(capsules.is_channels_first(c_text(name, "format")))


@functools.lru_cache
def pixels_per_group(name: str) -> int:
    return int(capsules.pixels_per_group(c_text(name, "format")))
