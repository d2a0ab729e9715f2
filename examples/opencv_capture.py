#!/usr/bin/python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""Reads a stream with OpenCV's VideoCapture, and prints each picture's size and checksum.

opencv_capture.py ADDRESS
"""

import re
import sys
import zlib

import cv2


def open_stream(address: str) -> cv2.VideoCapture:
    quoted = re.sub(r'["\\]', r"\\\g<0>", address)
    # With drop=true, a slow reader gets the newest picture and does not fall behind.
    return cv2.VideoCapture(
        f'cudapoolsrc address="{quoted}" ! videoconvert ! video/x-raw,format=BGR ! '
        "appsink sync=false max-buffers=1 drop=true",
        cv2.CAP_GSTREAMER,
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        sys.exit("This OpenCV was built without GStreamer. Use the distribution's python3-opencv.")
    capture = open_stream(sys.argv[1])
    if not capture.isOpened():
        sys.exit(f"Cannot read pictures from {sys.argv[1]}.")
    while True:
        has_picture, picture = capture.read()
        if not has_picture:
            break
        height, width, _ = picture.shape
        print(f"{width}x{height} crc32 {zlib.crc32(picture):08x}", flush=True)
    capture.release()


if __name__ == "__main__":
    main()
