# SPDX-License-Identifier: LGPL-2.1-or-later
"""Loads the process's one libcudaipc.so.1, whose import table the extension shares."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

DIRECTORY = Path(__file__).parent
_SONAME = "libcudaipc.so.1"

# If the plugin came first, this finds its copy. If it comes later, it is given ours.
try:
    _library = ctypes.CDLL(_SONAME, mode=os.RTLD_NOLOAD)
except OSError:
    _library = ctypes.CDLL(str(DIRECTORY / _SONAME))

if not hasattr(_library, "cudaipc_get_import_table"):
    raise ImportError(
        "this process has already loaded release 1.0 of libcudaipc or of its GStreamer plugin, "
        "and the two could unmap each other's frames; update that to 1.1 or later"
    )
if not importlib.util.find_spec("._native", __package__):
    raise ImportError(
        f"{DIRECTORY} was not built for Python {sys.version_info[0]}.{sys.version_info[1]}; "
        "run `pip install .` in the checkout with this Python"
    )
