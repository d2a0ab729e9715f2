# SPDX-License-Identifier: LGPL-2.1-or-later
"""A batch and a snapshot have the picture as it is to be displayed. GStreamer is the reference."""

import struct
from fractions import Fraction

import embedded
from support import BUILD, COMMAND, AppTest, cudaipc, needs_elements, needs_module

batch = cudaipc.vision.batch
TURNS = [f"{flip}rotate-{angle}" for flip in ("", "flip-") for angle in (0, 90, 180, 270)]
DIRECTIONS = ["identity", "90r", "180", "90l", "horiz", "ur-ll", "vert", "ul-lr"]


@needs_module("numpy")
@needs_elements("videoflip", "taginject", "videoconvert", "rawvideoparse")
class Display(AppTest):
    def setUp(self):
        super().setUp()
        import numpy

        self.np, self.streams = numpy, 0

    def source(self, pixels, description):
        file = self.directory / f"raw{self.streams}"
        file.write_bytes(pixels.tobytes())
        return f"filesrc location={file} ! rawvideoparse {description}"

    def frame_of(self, pipeline, count=1):
        self.streams += 1
        self.at = self.address + str(self.streams)
        self.start(f"{pipeline} ! {self.sink(f'address={self.at} min-clients=1 keep-last=true')}")
        consumer = self.consumer(str(self.streams))
        frames = [consumer.receive(60) for _ in range(count)]
        return frames if count > 1 else frames[0]

    def shown(self, frame, height, width, **options):
        made = batch(frame, (height, width), "uint8", layout="NHWC", **options)
        return self.np.asarray(made.array.copy("host"))[0]

    def snapshot_size(self):
        self.output_of(self.spawn(COMMAND, "snapshot", self.at, self.directory / "now.png"))
        return struct.unpack(">II", (self.directory / "now.png").read_bytes()[16:24])

    def test_every_orientation_is_upright_and_maps_back(self):
        image = self.np.zeros((8, 16, 3), "uint8")
        image[1:3, 2:6] = 255
        source = self.source(image, "format=rgb width=16 height=8")
        for turn, direction in zip(TURNS, DIRECTIONS, strict=True):
            with self.subTest(turn):
                tagged = f"{source} ! taginject tags=image-orientation={turn}"
                turned = self.frame_of(f"{source} ! videoflip video-direction={direction}")
                upright = self.frame_of(f"{tagged} ! videoflip video-direction=auto")
                frame = self.frame_of(tagged)
                self.assertEqual((frame.orientation, upright.orientation), (turn, "rotate-0"))
                size = turned.height, turned.width
                wanted = self.np.asarray(turned.copy("host"))
                for antialias in (False, True):
                    got = self.shown(frame, *size, antialias=antialias)
                    self.np.testing.assert_array_equal(got, wanted)
                rows, columns = self.np.nonzero(wanted[..., 0])
                box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                self.assertEqual(batch(frame, size).to_frame(0, [box]), [(2, 1, 6, 3)])
                self.assertTrue(
                    self.shown(frame, 4, 4, regions=[[(2, 1, 4, 2)]], fit="stretch").all()
                )
        larger = f"{source} ! videoscale ! video/x-raw,width=32,height=16"
        self.frame_of(f"{larger} ! taginject tags=image-orientation=rotate-90")
        self.assertEqual(self.snapshot_size(), (16, 32))

    def test_a_turned_picture_has_the_colours_of_the_upright_one(self):
        noise = self.np.random.default_rng(1).integers(0, 256, (24, 32), "uint8")
        source = self.source(noise, "format=nv12 width=32 height=16")
        upright = self.frame_of(source)
        turned = self.frame_of(f"{source} ! taginject tags=image-orientation=rotate-270")
        for antialias in (False, True):
            got = self.shown(turned, 12, 6, antialias=antialias)
            wanted = self.np.rot90(self.shown(upright, 6, 12, antialias=antialias))
            self.assertLessEqual(abs(got.astype(int) - wanted).max(), 1)

    def test_a_letterbox_has_the_shape_of_pixels_that_are_not_square(self):
        white = self.np.full((16, 16), 255, "uint8")
        frame = self.frame_of(
            self.source(white, "format=gray8 width=16 height=16 pixel-aspect-ratio=2/1")
        )
        self.assertEqual((frame.pixel_aspect, self.snapshot_size()), (2, (32, 16)))
        self.assertEqual(self.shown(frame, 8, 8)[:, 0, 0].tolist(), [0, 0] + [255] * 4 + [0, 0])
        self.assertEqual(batch(frame, 8).to_frame(0, [(0, 2, 4, 4)]), [(0, 0, 8, 8)])

    def test_each_field_has_its_own_chroma(self):
        # The top field is red and the bottom one blue.
        rows = [81, 41] * 8, [90, 240] * 4, [240, 110] * 4
        planes = [self.np.repeat(r, 16 if len(r) > 8 else 8).astype("uint8") for r in rows]
        source = self.source(
            self.np.concatenate(planes), "format=i420 width=16 height=16 interlaced=true"
        )
        got = self.shown(self.frame_of(source), 16, 16).astype(int)
        wanted = self.np.tile([[[255, 0, 0]], [[0, 0, 255]]], (8, 16, 1))
        self.assertLessEqual(abs(got - wanted).max(), 2)

    def push(self, caps, body):
        """Runs `body` in a process with an 8x8 grey stream, where push() sends a buffer."""
        caps = f"video/x-raw{caps},format=GRAY8,width=8,height=8,framerate=0/1"
        self.python(
            f"""
            import ctypes
            from embedded import Pipeline
            pipeline = Pipeline(
                "appsrc name=app caps=\\"{caps}\\" ! "
                f"cudapoolsink address={{address}} backend={{backend}} min-clients=1 keep-last=true"
            )
            call = pipeline.call
            def new(pixels):
                return call("gst_buffer_new_memdup", bytes(pixels), ctypes.c_size_t(len(pixels)))
            def push(buffer):
                call("gst_app_src_push_buffer", pipeline.app(), buffer)
            {body}
            signal.pause()
            """,
            env=embedded.environment(),
        )

    @needs_elements("appsrc")
    def test_a_single_field_is_a_whole_picture(self):
        # Row n of the picture has the value 20 n. The flags are those of a top and a bottom field.
        self.push(
            "(format:Interlaced),interlace-mode=alternate",
            """
            for first, flags in enumerate((0xB00000, 0x900000)):
                buffer = new([20 * row for row in range(first, 8, 2) for _ in range(8)])
                call("gst_buffer_set_flags", buffer, flags)
                push(buffer)""",
        )
        consumer = self.consumer()
        for field in [consumer.receive(60) for _ in range(2)]:
            self.assertEqual(
                (field.width, field.height, field.pixel_aspect), (8, 4, Fraction(1, 2))
            )
            self.assertEqual(self.shown(field, 8, 8)[1:-1, 0, 0].tolist(), [*range(20, 140, 20)])
            self.assertEqual(batch(field, 16).to_frame(0, [(2, 4, 6, 12)]), [(1, 2, 3, 6)])
            hidden = cudaipc.vision.draw(field, [cudaipc.Region(0, 6, 8, 2, "face")], "face")
            self.assertEqual(hidden.tobytes(), field.tobytes()[:24] + bytes([128] * 8))
        stage, viewer = self.link(at="b")
        stage.publish_copy(self.np.zeros((4, 8), "uint8"), "GRAY8", like=field)
        made = viewer.receive(10)
        self.assertEqual((made.height, made.pixel_aspect), (4, Fraction(1, 2)))

    @needs_elements("appsrc")
    def test_a_crop_meta_says_what_is_visible(self):
        self.push(
            "",
            """
            buffer = new(range(64))
            meta = call("gst_buffer_add_meta", buffer, call("gst_video_crop_meta_get_info"), None)
            (ctypes.c_uint * 4).from_address(meta.value + 16)[:] = 3, 1, 4, 2
            push(buffer)""",
        )
        frame, wanted = self.consumer().receive(60), [[11, 12, 13, 14], [19, 20, 21, 22]]
        self.assertEqual((frame.width, frame.height, frame.shape), (4, 2, (2, 4)))
        for same in (frame, frame.copy(), frame.copy(dense=True)):
            self.assertEqual(same.tobytes(), bytes(wanted[0] + wanted[1]))
            self.assertEqual(self.shown(same, 2, 4)[..., 0].tolist(), wanted)
        self.assertEqual(self.shown(frame, 1, 1, regions=[[(1, 1, 1, 1)]])[0, 0, 0], 20)

    @needs_elements("appsrc")
    def test_a_hidden_region_counts_from_the_corner_of_the_crop(self):
        self.push(
            "",
            """
            buffer = new(range(120))
            call("gst_buffer_add_video_meta", buffer, 0, 25, 12, 10)  # GRAY8, and larger than caps.
            meta = call("gst_buffer_add_meta", buffer, call("gst_video_crop_meta_get_info"), None)
            (ctypes.c_uint * 4).from_address(meta.value + 16)[:] = 4, 2, 8, 8
            call("gst_buffer_add_video_region_of_interest_meta", buffer, b"face", 1, 3, 2, 1)
            push(buffer)""",
        )
        wanted = self.np.arange(120).reshape(10, 12)[2:, 4:]
        wanted[3, 1:3] = 128
        drawn = cudaipc.vision.draw(self.consumer().receive(60), blur="face")
        self.relay("", "b", "backend=host", "cudaipcoverlay blur=face", "keep-last=true")
        for frame in (drawn, self.consumer("b").receive(60)):
            self.assertEqual(list(frame.tobytes()), wanted.ravel().tolist())

    def test_the_formats_of_decoders_have_their_colours(self):
        orange = "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xfff08010"
        for name in ("P012_LE", "Y41B", "YUV9", "NV16", "I422_12LE", "A444_10LE", "AYUV", "YVYU"):
            with self.subTest(name):
                frame = self.frame_of(f"{orange} ! video/x-raw,format={name},width=34,height=17")
                self.assertLessEqual(abs(self.shown(frame, 17, 34) - [240, 128, 16]).max(), 2)

    def test_a_test_pattern_with_no_caps_has_its_colours_and_can_be_drawn_on(self):
        frame = self.frame_of(
            "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xfff08010"
        )
        drawn = cudaipc.vision.draw(frame, [cudaipc.Region(0, 0, 320, 120, "face")], "face")
        pixels = self.shown(drawn, 240, 320).reshape(240, 320, 3)
        self.assertLessEqual(abs(pixels[130:] - [240, 128, 16]).max(), 2)
        self.assertLessEqual(abs(pixels[40:110, 10:310] - 128).max(), 2)

    def test_the_c_example_maps_a_box_back(self):
        white = self.np.full((40, 80), 255, "uint8")
        source = self.source(white, "format=gray8 width=80 height=40")
        self.start(f"{source} ! {self.sink('min-clients=1')}")
        said = self.output_of(self.spawn(BUILD / "examples/batch", self.address))
        self.assertEqual(said, "red 1.00 in (30, 10) to (50, 30)\n")
