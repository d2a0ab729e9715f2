# SPDX-License-Identifier: LGPL-2.1-or-later
"""The library's log."""

from ctypes import c_int, c_void_p

from ._errors import check
from ._native import lib


def set_log_level(level: int) -> None:
    """Writes what producers and consumers do to stderr, as `CUDAIPC_DEBUG=level` does.

    0 is off, 2 has warnings, 4 adds connections and pools, 5 adds why a frame was copied, dropped
    or kept waiting, and 6 follows every frame.
    """
    if not 0 <= level <= 9:
        raise ValueError(f"level is {level}; give one from 0 to 6")
    # Not through `logging`: the lines come from under the link's locks, which a thread that holds
    # the GIL may be waiting for.
    check(lib.cudaipc_set_log(c_int(level), c_void_p(), c_void_p()))
