# SPDX-License-Identifier: LGPL-2.1-or-later
"""cudaipc.h, for ctypes. Every call releases the GIL."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from ctypes import c_int32 as i32
from ctypes import c_int64 as i64
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from pathlib import Path
from typing import Any

OK, TIMEOUT, END = 0, 1, 2
AUTO, HOST, CUDA = 0, 1, 2
BACKENDS = {"auto": AUTO, "host": HOST, "cuda": CUDA}
FOREVER = -1
NO_TIME = -(2**63)
NO_TRACK = 2**64 - 1
NO_STREAM = -1

DIRECTORY = Path(__file__).parent


class Struct(ctypes.Structure):
    """Fills `struct_size`, and refuses the numbers that ctypes would wrap in silence."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        for name, value in fields.items():
            if isinstance(value, int) and getattr(self, name) != value:
                raise ValueError(f"{name} is out of range: {value}")
        if hasattr(self, "struct_size"):
            self.struct_size = ctypes.sizeof(self)


class Stats(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("frames", u64),
        ("skipped", u64),
        ("copied", u64),
        ("pool_bytes", u64),
        ("held", u32),
        ("peers", u32),
    )


class Plane(Struct):
    _fields_ = (
        ("data", c_void_p),
        ("stride", c_size_t),
        ("width", c_size_t),
        ("height", c_size_t),
        ("channels", u32),
        ("sample_bytes", u32),
    )


class Region(Struct):
    _fields_ = (
        ("x", i32),
        ("y", i32),
        ("width", i32),
        ("height", i32),
        ("confidence", c_float),
        ("track", u64),
        ("label", c_char_p),
    )


class FrameInfo(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("backend", c_int),
        ("device", c_int),
        ("format", c_char_p),
        ("caps", c_char_p),
        ("width", u32),
        ("height", u32),
        ("rate_numerator", u32),
        ("rate_denominator", u32),
        ("plane_count", u32),
        ("planes", Plane * 4),
        ("connection", u64),
        ("sequence", u64),
        ("pts", i64),
        ("dts", i64),
        ("duration", i64),
        ("clock_time", i64),
        ("follows_gap", c_bool),
        ("region_count", c_size_t),
        ("regions", POINTER(Region)),
    )


class ConsumerOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("window", u32),
        ("buffer_size", u32),
        ("connection_timeout", i32),
        ("lossless", c_bool),
        ("forward_eos", c_bool),
        ("busy_poll_ns", i64),
        ("wake_ahead_ns", i64),
        ("reserved", u64),
    )


class ProducerOptions(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("backend", c_int),
        ("device", c_int),
        ("perms", u32),
        ("max_clients", u32),
        ("stall_timeout", i32),
        ("allow_lossless", c_bool),
        ("allowed_uids", c_char_p),
    )


class Format(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("width", u32),
        ("height", u32),
        ("rate_numerator", u32),
        ("rate_denominator", u32),
        ("caps", c_char_p),
        ("size", c_size_t),
    )


class Metadata(Struct):
    _fields_ = (
        ("struct_size", c_size_t),
        ("pts", i64),
        ("duration", i64),
        ("region_count", c_size_t),
        ("regions", POINTER(Region)),
    )


def c_text(text: str, name: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{name} has a NUL character: {text!r}")
    return os.fsencode(text)


def from_c_text(text: bytes) -> str:
    return text.decode(errors="replace")


def backend_number(name: str) -> int:
    if name not in BACKENDS:
        raise ValueError(f"backend is {name!r}; use 'auto', 'cuda' or 'host'")
    return BACKENDS[name]


def _load() -> ctypes.CDLL:
    # A process must have one import table, so one library. If the plugin came first, this finds its
    # copy; if it comes later, the dynamic linker gives it ours, which has the same soname.
    soname = "libcudaipc.so.1"
    try:
        library = ctypes.CDLL(soname, mode=os.RTLD_NOLOAD)
    except OSError:
        library = ctypes.CDLL(str(DIRECTORY / soname))

    handle, stream, out = c_void_p, c_void_p, POINTER(c_void_p)
    signatures: dict[str, tuple[Any, ...]] = {
        "last_error": (c_char_p,),
        "version": (c_char_p,),
        "frame_get_info": (POINTER(FrameInfo), handle),
        "frame_retain": (None, handle),
        "frame_release": (None, handle, stream),
        "frame_copy": (c_int, handle, c_int, out),
        "frame_write": (c_int, handle, u32, c_void_p, c_size_t, c_int, stream),
        "consumer_open": (c_int, c_char_p, POINTER(ConsumerOptions), out),
        "consumer_close": (None, handle),
        "consumer_receive": (c_int, handle, i32, out),
        "consumer_fd": (c_int, handle),
        "consumer_take_warning": (c_char_p, handle),
        "consumer_get_stats": (c_int, handle, POINTER(Stats)),
        "producer_open": (c_int, c_char_p, POINTER(ProducerOptions), out),
        "producer_close": (c_int, handle, c_char_p),
        "producer_wait_for_consumers": (c_int, handle, u32, i32),
        "producer_borrow": (c_int, handle, POINTER(Format), i32, out),
        "producer_publish": (c_int, handle, out, POINTER(Metadata), stream, i32),
        "producer_take_warning": (c_char_p, handle),
        "producer_get_stats": (c_int, handle, POINTER(Stats)),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"cudaipc_{name}")
        function.restype, function.argtypes = result, arguments
    return library


lib = _load()
