# SPDX-License-Identifier: LGPL-2.1-or-later
"""The library's log."""

from . import _native


def set_log_level(level: int) -> None:
    """Writes what producers and consumers do to stderr, as `CUDAIPC_DEBUG=level` does.

    0 is off, 2 has warnings, 4 adds connections and pools, 5 adds why a frame was copied, dropped
    or kept waiting, and 6 follows every frame.
    """
    if not 0 <= level <= 9:
        raise ValueError(f"level is {level}; give one from 0 to 6")
    # Not through `logging`: the lines come from under the link's locks, which a thread that holds
    # the GIL may be waiting for.
    _native.set_log(level)
