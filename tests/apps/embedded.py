# SPDX-License-Identifier: LGPL-2.1-or-later
"""A GStreamer pipeline inside a Python process, through ctypes."""

import ctypes
import os
import shutil
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

NULL, PLAYING = 1, 4
ERROR, CUSTOM_UPSTREAM = 2, 270 << 8 | 1


class GError(ctypes.Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


def environment():
    """Lets a Python process find the libraries of the GStreamer that is on the PATH."""
    libraries = Path(shutil.which("gst-launch-1.0")).parents[1] / "lib"
    paths = [os.environ.get("LD_LIBRARY_PATH"), str(libraries)]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, paths))}


def loads_plugin():
    gstreamer = ctypes.CDLL("libgstreamer-1.0.so.0")
    gstreamer.gst_init(None, None)
    gstreamer.gst_plugin_load_by_name.restype = c_void_p
    return bool(gstreamer.gst_plugin_load_by_name(b"cudaipc"))


class Pipeline:
    def __init__(self, description):
        self.libraries = [ctypes.CDLL(f"libgst{name}-1.0.so.0") for name in ("app", "video")]
        self.call("gst_init", None, None)
        self.pipeline = self.call("gst_parse_launch", c_char_p(description.encode()), None)
        self.set_state(PLAYING)

    def call(self, name, *arguments):
        function = next(getattr(lib, name) for lib in self.libraries if hasattr(lib, name))
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def set_state(self, state):
        self.call("gst_element_set_state", self.pipeline, c_int(state))

    def app(self):
        return self.call("gst_bin_get_by_name", self.pipeline, b"app")

    def pull(self):
        """Takes a sample from the appsink named `app`, and drops it."""
        sample = self.call("gst_app_sink_pull_sample", self.app())
        assert sample
        self.call("gst_mini_object_unref", sample)

    def send_upstream(self, size):
        """Sends an event of this size from the appsink named `app`."""
        fields = self.call("gst_structure_new_from_string", b"note,text=" + b"x" * size)
        event = self.call("gst_event_new_custom", c_int(CUSTOM_UPSTREAM), fields)
        self.call("gst_element_send_event", self.app(), event)

    def error(self):
        bus = self.call("gst_element_get_bus", self.pipeline)
        message = self.call("gst_bus_timed_pop_filtered", bus, c_size_t(60 * 10**9), c_int(ERROR))
        error = ctypes.POINTER(GError)()
        self.call("gst_message_parse_error", message, ctypes.byref(error), None)
        return error.contents.message.decode()

    def push(self, size, label, box):
        """Gives the appsrc named `app` a buffer with a region of interest."""
        buffer = self.call("gst_buffer_new_allocate", None, c_size_t(size), None)
        self.call("gst_buffer_add_video_region_of_interest_meta", buffer, label, *map(c_uint, box))
        self.call("gst_app_src_push_buffer", self.app(), buffer)
