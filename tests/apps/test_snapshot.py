# SPDX-License-Identifier: LGPL-2.1-or-later
"""cudaipc snapshot."""

import struct

from support import (
    COMMAND,
    TARGET,
    AppTest,
    needs_elements,
    picture,
    publish_grey,
    wait_until,
)

import harness  # isort: skip

DECODER = "nvh264dec" if TARGET == "cuda" and harness.CUDA_MEMORY else "avdec_h264"
ORANGE = 240, 128, 16
LIVE_ORANGE = (
    f"videotestsrc is-live=true pattern=solid-color foreground-color=0xff{bytes(ORANGE).hex()}"
)
TO_RGB = "videoconvert ! video/x-raw,format=RGB"


@needs_elements("pngenc", "videoconvert")
class Snapshot(AppTest):
    def setUp(self):
        super().setUp()
        self.pictures = self.directory / "my pictures"
        self.pictures.mkdir()

    def snapshot(self, name, *options, status=0):
        process = self.spawn(COMMAND, "snapshot", *options, self.address, self.pictures / name)
        return self.output_of(process, status, "err")

    def rgb_from(self, source):
        raw = self.directory / "rgb"
        self.output_of(self.launch(f"{source} ! {TO_RGB} ! filesink location={raw}"))
        return raw.read_bytes()

    def shown(self, name="now.png"):
        self.snapshot(name, "--timeout=60")
        decoder = "pngdec" if name.endswith(".png") else "jpegdec"
        return self.rgb_from(f"filesrc location='{self.pictures / name}' ! {decoder}")

    def size(self):
        return struct.unpack(">II", (self.pictures / "now.png").read_bytes()[16:24])

    def stream(self, pipeline, sink=""):
        peer = self.start(f"{pipeline} ! {self.sink(sink)}")
        wait_until(lambda: self.status(None).get("frames"))
        return peer

    def assert_orange(self, pixels, count):
        self.assertEqual(len(pixels), 3 * count)
        for channel, wanted in enumerate(ORANGE):
            self.assertLessEqual(max(abs(value - wanted) for value in pixels[channel::3]), 6)

    def assert_fails(self, message, *options, name="now.png", status=1):
        self.assertIn(message, self.snapshot(name, *options, status=status))
        self.assertEqual(list(self.pictures.iterdir()), [])

    def test_an_applications_frame_is_saved_exactly_and_replaces_an_older_file(self):
        camera = self.producer(keep_last=True)
        for seed in (1, 2):
            pixels = picture(48, 64, 3, seed=seed)
            camera.publish_copy(pixels, "RGB")
            self.assertEqual(self.shown(), pixels.tobytes())
        self.assertEqual([path.name for path in self.pictures.iterdir()], ["now.png"])

    def test_yuv_keeps_its_colours_and_pixels_become_square(self):
        caps = "format=NV12,width=64,height=48,colorimetry=bt709,pixel-aspect-ratio=2/1"
        self.stream(f"{LIVE_ORANGE} ! video/x-raw,{caps}")
        pixels = self.shown()
        width, height = self.size()
        self.assertAlmostEqual(width / height, 128 / 48)
        self.assert_orange(pixels, width * height)

    @needs_elements("jpegenc")
    def test_a_jpeg_keeps_the_colours_too(self):
        self.stream(f"{LIVE_ORANGE} ! video/x-raw,format=I420,width=64,height=48,colorimetry=bt709")
        self.assert_orange(self.shown("now.JPG"), 64 * 48)

    @needs_elements("x264enc", "avdec_h264", "mpegtsmux")
    def test_compressed_video_is_decoded_from_its_next_key_frame_even_in_a_container(self):
        raw = f"{LIVE_ORANGE} ! video/x-raw,format=I420,width=64,height=48"
        video = f"{raw} ! x264enc tune=zerolatency key-int-max=15"
        for packing in ("video/x-h264,stream-format=avc", "mpegtsmux"):
            peer = self.stream(f"{video} ! {packing}")
            self.assert_orange(self.shown(), 64 * 48)
            peer.ask("state null")

    @needs_elements("qtdemux", "h264parse", DECODER)
    def test_a_decoders_frame_is_the_one_that_it_gives_with_no_link(self):
        clip = self.media("bigbuckbunny.mp4")
        decoded = (
            f"filesrc location={clip} ! qtdemux ! h264parse ! {DECODER} ! identity eos-after=10"
        )
        self.stream(decoded, "keep-last=true sync=false").expect("eos")
        pixels = self.shown()
        self.assertEqual(self.size(), (1280, 720))
        # Straight to RGB, videoconvert would repeat each chroma sample and round coarsely.
        raw = self.directory / "ayuv"
        fine = "videoconvert ! video/x-raw,format=AYUV64,colorimetry=bt709"
        self.output_of(self.launch(f"{decoded} ! {fine} ! filesink location={raw}"))
        alone = memoryview(raw.read_bytes()).cast("H")[-4 * 1280 * 720 :]
        self.assertGreater(len(set(pixels)), 100)
        for n in range(0, 1280 * 720, 97):
            y, u, v = (sample / 257 for sample in alone[4 * n + 1 : 4 * n + 4])
            y, u, v = (y - 16) / 219, (u - 128) / 224, (v - 128) / 224
            wanted = y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u
            for got, value in zip(pixels[3 * n : 3 * n + 3], wanted, strict=True):
                self.assertLessEqual(abs(got - 255 * min(max(value, 0), 1)), 3)

    def test_a_stream_with_nothing_to_show_leaves_no_file(self):
        self.assert_fails("no producer at")
        camera = self.producer(keep_last=False)
        self.assert_fails("no picture came within 1 s", "--timeout=1")
        camera.publish_bytes(b"x", "audio/x-opus")
        self.assert_fails("has no pictures: it is 'audio/x-opus'")
        camera.close()
        self.stream("videotestsrc num-buffers=1").expect("eos")
        self.assert_fails("the stream has ended")

    def test_bytes_that_nothing_decodes_leave_an_older_file_as_it_was(self):
        (self.pictures / "now.png").write_bytes(b"older")
        self.stream("fakesrc sizetype=fixed ! identity sleep-time=10000 ! application/x-odd")
        error = self.snapshot("now.png", "--timeout=60", status=1)
        self.assertIn("cannot make a picture of this stream, which is 'application/x-odd'", error)
        self.assertEqual([path.read_bytes() for path in self.pictures.iterdir()], [b"older"])

    def test_a_bad_file_name_is_refused(self):
        publish_grey(self.producer(keep_last=True), 1)
        self.assert_fails("must end in .png or .jpg", name="now.gif", status=2)
        self.assert_fails("cannot write", name="absent/now.png")
        self.assert_fails("needs an address and a file", "extra", status=2)
