# SPDX-License-Identifier: LGPL-2.1-or-later
"""Share GPU frames between processes, with PyTorch, CuPy or NumPy at either end.

    with cudaipc.Consumer("/tmp/cam") as frames:
        for frame in frames:
            image = torch.from_dlpack(frame)

The pixels are shared with the other consumers, and read-only. To change them, use `frame.copy()`.
"""

from . import (
    _library,  # noqa: F401 (The extension needs it loaded.)
    vision,
)
from ._cameras import Cameras
from ._consumer import Consumer
from ._errors import (
    EndOfStream,
    Error,
    NoGpuError,
    NoProducerError,
    OutOfMemoryError,
    RefusedError,
    WindowFullError,
)
from ._frame import CustomMeta, Origin, ReferenceTimestamp, Region
from ._link import Stats
from ._log import set_log_level
from ._native import VERSION as _VERSION
from ._native import Frame, Plane, Tensor
from ._producer import Producer
from ._status import discover, stat
from ._streams import WHOLE_CONTEXT

__version__: str = _VERSION

__all__ = [
    "WHOLE_CONTEXT",
    "Cameras",
    "Consumer",
    "CustomMeta",
    "EndOfStream",
    "Error",
    "Frame",
    "NoGpuError",
    "NoProducerError",
    "Origin",
    "OutOfMemoryError",
    "Plane",
    "Producer",
    "ReferenceTimestamp",
    "RefusedError",
    "Region",
    "Stats",
    "Tensor",
    "WindowFullError",
    "discover",
    "set_log_level",
    "stat",
    "vision",
]
