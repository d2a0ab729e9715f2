# SPDX-License-Identifier: LGPL-2.1-or-later
"""Loads the process's one libcudaipc, which the package shares with the GStreamer plugin."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

DIRECTORY = Path(__file__).parent
(_OURS,) = DIRECTORY.glob("libcudaipc.so.*")

# If the plugin came first, this finds its library. If it comes later, it is given ours.
try:
    _library = ctypes.CDLL(_OURS.name, mode=os.RTLD_NOLOAD)
except OSError:
    _library = ctypes.CDLL(str(_OURS))

if not importlib.util.find_spec("._native", __package__):
    raise ImportError(
        f"{DIRECTORY} was not built for Python {sys.version_info[0]}.{sys.version_info[1]}; "
        "run `pip install .` in the checkout with this Python"
    )
try:
    importlib.import_module("._native", __package__)
except ImportError as error:
    if "FROM_ONE_RELEASE" not in str(error):
        raise
    _library.cudaipc_version.restype = ctypes.c_char_p
    raise ImportError(
        f"this process has already loaded cudaipc {_library.cudaipc_version().decode()}, and "
        f"{DIRECTORY} is of another release; install the plugin and the Python package from one"
    ) from None
