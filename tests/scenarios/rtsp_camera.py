# SPDX-License-Identifier: LGPL-2.1-or-later
"""Serves an MP4 of H.264 and AAC at rtsp://127.0.0.1:PORT/camera, and prints the port.

rtsp_camera.py FILE PORT [USER PASSWORD]

It runs on the distribution's Python and GStreamer, whichever the tests are built against.
"""

import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f"( filesrc location={sys.argv[1]} ! qtdemux name=d"
    " d.video_0 ! queue ! h264parse ! rtph264pay name=pay0 pt=96 config-interval=-1"
    " d.audio_0 ! queue ! aacparse ! rtpmp4gpay name=pay1 pt=97 )"
)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[2])
if login := sys.argv[3:]:
    token, rights = GstRtspServer.RTSPToken(), GstRtspServer.RTSPPermissions()
    token.set_string("media.factory.role", "viewer")
    for right in ("access", "construct"):
        rights.add_permission_for_role("viewer", f"media.factory.{right}", True)
    factory.set_permissions(rights)
    server.set_auth(auth := GstRtspServer.RTSPAuth())
    auth.add_basic(auth.make_basic(*login), token)
server.get_mount_points().add_factory("/camera", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
