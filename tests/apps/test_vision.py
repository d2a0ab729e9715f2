# SPDX-License-Identifier: LGPL-2.1-or-later
"""cudaipc.vision, against FFmpeg, against plain arithmetic, and on the GPU against the host."""

import os
import subprocess

from support import (
    BACKEND,
    AppTest,
    cudaipc,
    needs_module,
    needs_program,
    only_on,
    wait_until,
)

batch = cudaipc.vision.batch

# Each plane's channels, and by how much its width and height are divided.
FULL, QUARTER, HALF, PAIRS = (1, 1, 1), (1, 2, 2), (1, 2, 1), (2, 2, 2)
FORMATS = {
    "NV12": ("nv12", 1, [FULL, PAIRS]),
    "NV21": ("nv21", 1, [FULL, PAIRS]),
    "P010_10LE": ("p010le", 2, [FULL, PAIRS]),
    "P016_LE": ("p016le", 2, [FULL, PAIRS]),
    "I420": ("yuv420p", 1, [FULL, QUARTER, QUARTER]),
    "I420_10LE": ("yuv420p10le", 2, [FULL, QUARTER, QUARTER]),
    "I420_12LE": ("yuv420p12le", 2, [FULL, QUARTER, QUARTER]),
    "I422_10LE": ("yuv422p10le", 2, [FULL, HALF, HALF]),
    "Y444_10LE": ("yuv444p10le", 2, [FULL] * 3),
    "GBR_10LE": ("gbrp10le", 2, [FULL] * 3),
    "NV24": ("nv24", 1, [FULL, (2, 1, 1)]),
    "A420": ("yuva420p", 1, [FULL, QUARTER, QUARTER, FULL]),
    "Y42B": ("yuv422p", 1, [FULL, HALF, HALF]),
    "Y444": ("yuv444p", 1, [FULL] * 3),
    "YUY2": ("yuyv422", 1, [(4, 2, 1)]),
    "UYVY": ("uyvy422", 1, [(4, 2, 1)]),
    "RGB": ("rgb24", 1, [(3, 1, 1)]),
    "BGR": ("bgr24", 1, [(3, 1, 1)]),
    "RGBA": ("rgba", 1, [(4, 1, 1)]),
    "ABGR": ("abgr", 1, [(4, 1, 1)]),
    "GBR": ("gbrp", 1, [FULL] * 3),
    "GRAY8": ("gray", 1, [FULL]),
    "GRAY16_LE": ("gray16le", 2, [FULL]),
}


@needs_module("numpy")
class Vision(AppTest):
    def setUp(self):
        super().setUp()
        import numpy

        self.np = numpy
        self.random = numpy.random.default_rng(1)
        self.camera, self.viewer = self.link(window=64)

    def planes(self, name, width, height, data=None):
        """From the bytes of a picture with no padding, or else random."""
        _, size, shapes = FORMATS[name]
        data = self.random.bytes(8 * (width + 1) * (height + 1)) if data is None else data
        samples, planes = self.np.frombuffer(data, f"<u{size}"), []
        for channels, across, down in shapes:
            shape = (-(-height // down), -(-width // across), channels)
            plane, samples = self.np.split(samples, [self.np.prod(shape)])
            planes.append(plane.reshape(shape if channels > 1 else shape[:2]))
        return planes

    def frame(self, name, planes, **options):
        self.camera.publish_copy(planes, name, **options)
        return self.viewer.receive(10)

    def values(self, made):
        return self.np.asarray(made.array.copy("host"))

    def resized(self, image, height, width):
        """Bilinearly, between the centres of the pixels. Channels come first in the result."""
        image = image.astype("float64") / 255
        for axis, length in enumerate((height, width)):
            given = image.shape[axis]
            at = self.np.clip((self.np.arange(length) + 0.5) * given / length - 0.5, 0, given - 1)
            low = at.astype(int)
            weight = self.np.expand_dims(at - low, [a for a in range(3) if a != axis])
            high = self.np.minimum(low + 1, given - 1)
            image = image.take(low, axis) * (1 - weight) + image.take(high, axis) * weight
        return image.transpose(2, 0, 1)

    def assert_close(self, got, wanted, within=1e-4):
        self.np.testing.assert_allclose(got, wanted, rtol=0, atol=within)


class Geometry(Vision):
    def test_mixed_sizes_are_letterboxed_in_the_centre(self):
        images = [self.planes("RGB", w, h)[0] for w, h in ((160, 90), (9, 27), (1, 1), (900, 2))]
        made = batch([self.frame("RGB", image) for image in images], (48, 64), "float32", fill=0.5)
        wanted = self.np.full((4, 3, 48, 64), 0.5)
        wanted[0, :, 6:42] = self.resized(images[0], 36, 64)
        wanted[1, :, :, 24:40] = self.resized(images[1], 48, 16)
        wanted[2, :, :, 8:56] = self.resized(images[2], 48, 48)
        wanted[3, :, 23:24] = self.resized(images[3], 1, 64)
        self.assert_close(self.values(made), wanted)
        self.assertEqual((made.shape, made.backend, len(made)), ((4, 3, 48, 64), BACKEND, 4))
        self.assertEqual(made.strides, (3 * 48 * 64 * 4, 48 * 64 * 4, 64 * 4, 4))

    def test_stretching_mean_and_std_and_each_type(self):
        (image,) = self.planes("RGB", 31, 17)
        frame, mean, std = self.frame("RGB", image), [0.485, 0.456, 0.406], (0.229, 0.224, 0.225)
        options = {"size": [21, 45], "fit": "stretch", "mean": self.np.array(mean), "std": std}
        exact = self.values(batch(frame, dtype=self.np.float32, **options))
        column = self.np.array([mean, std])[:, :, None, None]
        self.assert_close(exact[0], (self.resized(image, 21, 45) - column[0]) / column[1])
        half = self.values(batch({"a": frame}, **options))
        self.np.testing.assert_array_equal(half, exact.astype("float16"))
        brain = batch([frame], dtype="bfloat16", **options).tobytes()
        widened = (self.np.frombuffer(brain, "<u2").astype("<u4") << 16).view("float32")
        self.np.testing.assert_allclose(widened, exact.ravel(), rtol=2**-8)

    def test_float16_is_rounded_right_when_it_is_tiny_or_too_large(self):
        frame = self.frame("GRAY8", self.np.arange(256, dtype="uint8").reshape(16, 16))
        for std in (1e7, 3e4, -1e-5):
            exact, half = (
                self.values(batch(frame, 40, dtype, mean=0.25, std=std))
                for dtype in ("float32", "float16")
            )
            with self.np.errstate(over="ignore"):
                self.np.testing.assert_array_equal(half, exact.astype("float16"))

    def test_regions_are_crops_that_read_nothing_outside_themselves(self):
        (image,) = self.planes("RGB", 40, 30)
        boxes = [(4, 6, 10, 8), (-5, 20, 15, 50), (50, 0, 5, 5)]
        regions = [cudaipc.Region(*box) for box in boxes]
        frames = [self.frame("RGB", image), self.frame("RGB", image, regions=regions)]
        wanted = [self.resized(part, 16, 16) for part in (image[6:14, 4:14], image[20:, :10])]
        for given in (True, [[], boxes], [[], self.np.array(boxes, float)]):
            made = batch(frames, 16, "float32", fit="stretch", regions=given)
            self.assert_close(self.values(made), [*wanted, self.np.zeros((3, 16, 16))])
            self.assertEqual([made.frame_index(entry) for entry in range(3)], [1] * 3)
        self.assertEqual(made.to_frame(0, [(0, 0, 8, 16)]), [(4, 6, 9, 14)])
        self.assertEqual(batch(frames[:1], 16, regions=True).shape, (0, 3, 16, 16))
        self.assertEqual(batch([], 16).shape, (0, 3, 16, 16))

    def test_hundreds_of_crops_are_one_batch(self):
        image = self.np.arange(250, dtype="uint8").reshape(10, 25)
        boxes = [(n % 25, n // 25, 1, 1) for n in range(250)]
        made = batch(self.frame("GRAY8", image), 3, "float32", regions=[boxes])
        self.assert_close(self.values(made).reshape(250, 27).T * 255, [range(250)] * 27)

    def test_a_box_around_what_the_model_sees_maps_back_to_the_frame(self):
        image = self.np.zeros((720, 1280), "uint8")
        image[200:400, 600:1000] = 255
        made = batch(self.frame("GRAY8", image), 320, "float32")
        rows, columns = self.np.nonzero(self.values(made)[0, 0] > 0.5)
        seen = self.np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
        self.assertEqual(
            made.to_regions(0, seen, ["cat"], self.np.array([0.5])),
            [cudaipc.Region(600, 200, 400, 200, "cat", 0.5)],
        )
        self.assertEqual(made.to_frame(-1, [(-9, 0, 999, 320)]), [(0, 0, 1280, 720)])
        self.assertEqual(made.to_regions(0, seen[:0]), [])

    def test_channels_last_blue_first_and_bytes(self):
        (image,) = self.planes("RGB", 31, 17)
        frame = self.frame("RGB", image)
        made = batch([frame] * 40, (17, 31), "uint8", layout="nhwc", order="BGR")
        self.np.testing.assert_array_equal(self.values(made), [image[..., ::-1]] * 40)
        shifted = self.values(batch(frame, (17, 31), "float32", order="BGR", mean=(1, 0, 0)))
        self.assert_close(shifted[0, 0], image[..., 2] / 255 - 1)

    def test_a_crop_takes_the_centre_and_maps_back(self):
        (image,) = self.planes("RGB", 40, 20)
        made = batch(self.frame("RGB", image), 10, "float32", fit="crop")
        self.assert_close(self.values(made)[0], self.resized(image, 10, 20)[:, :, 5:15])
        self.assertEqual(made.to_frame(0, [(0, 0, 10, 5)]), [(10, 0, 30, 10)])

    def test_points_map_back_and_a_box_in_the_padding_is_left_out(self):
        made = batch(self.frame("RGB", self.planes("RGB", 40, 20)), 20)
        points = self.np.array([[(2, 6, 0.5), (2, 0, 0.25)]])
        self.assertEqual(made.to_frame(0, points), [[(4, 2, 0.5), (4, 0, 0.25)]])
        self.assertEqual(made.to_frame(0, [(20, 15)]), [(40, 20)])
        regions = made.to_regions(0, [(0, 0, 20, 5), (1, 4, 3, 6)], "ab", [0.5, 0.25], [7, 8])
        self.assertEqual(regions, [cudaipc.Region(2, 0, 4, 2, "b", 0.25, 8)])

    def test_regions_are_matched_by_key(self):
        frames = {n: self.frame("GRAY8", self.np.full((8, 8), n, "uint8")) for n in (1, 2, 3)}
        box = (0, 0, 4, 4)
        made = batch(frames, 1, "uint8", regions={3: [box], 9: [box], 1: [box, box]})
        self.assertEqual(self.values(made)[:, 0].ravel().tolist(), [1, 1, 3])
        self.assertRaisesRegex(ValueError, "has the keys", batch, frames, regions={"1": [box]})

    def test_a_batch_holds_no_frame(self):
        made = batch(self.frame("RGB", self.planes("RGB", 8, 8)), 8)
        wait_until(lambda: self.camera.stats.held == 0)
        self.assertEqual(len(made), 1)

    def test_bad_arguments_are_named(self):
        frame = self.frame("RGB", self.planes("RGB", 8, 8))
        for options, words in (
            ({"size": (0, 5)}, "size is"),
            ({"size": "640x640"}, "size is"),
            ({"size": 100_000}, "to 16384"),
            ({"size": 16384, "regions": [[(0, 0, 1, 1)] * 3]}, "4 GiB"),
            ({"size": 1, "regions": [[(0, 0, 1, 1)] * 65536]}, "limit of 65535"),
            ({"dtype": "int8"}, "float16, bfloat16, float32, uint8"),
            ({"dtype": "uint8", "mean": 0.5}, "takes no mean"),
            ({"fit": "fill"}, "letterbox, stretch, crop"),
            ({"layout": "CHW"}, "NCHW, NHWC"),
            ({"order": "GBR"}, "RGB, BGR"),
            ({"regions": {0: []}}, "frames must be one too"),
            ({"fill": 114}, "114 / 255"),
            ({"std": (1, 0, 1)}, "divided"),
            ({"mean": (1, 2)}, "one for each channel"),
            ({"regions": [(0, 0, 1, 1)]}, "a list for each frame"),
            ({"regions": [[], []]}, "a list for each frame"),
        ):
            self.assertRaisesRegex(ValueError, words, batch, [frame], **options)
        self.assertRaisesRegex(TypeError, "not of ndarray", batch, [self.np.zeros(1)])
        self.camera.publish_bytes(b"x", "video/x-h264")
        self.assertRaisesRegex(
            ValueError, f"from '{self.address}'.*decode it first", batch, self.viewer.receive(10)
        )
        self.assertRaisesRegex(
            ValueError, "a row of left", batch(frame, 8).to_frame, 0, [1, 2, 3, 4]
        )
        self.assertRaises(IndexError, batch(frame, 8).to_frame, 1, [])
        frame.release()
        self.assertRaisesRegex(ValueError, "released", batch, frame)

    @only_on("host")
    def test_out_is_filled_in_place_and_must_fit(self):
        frame = self.frame("RGB", self.planes("RGB", 8, 8))
        out = self.np.zeros((2, 3, 8, 8), "float16")
        made = batch(frame, 8, out=out[1:])
        self.np.testing.assert_array_equal(out[1:], self.np.from_dlpack(batch(frame, 8)))
        self.assertTrue(self.np.shares_memory(self.np.from_dlpack(made), out) and not out[0].any())
        for wrong in (out, out[:1].astype("float32"), out[:1].transpose(0, 1, 3, 2)):
            self.assertRaisesRegex(ValueError, "must be a contiguous", batch, frame, 8, out=wrong)
        out.flags.writeable = False
        self.assertRaisesRegex(
            (ValueError, BufferError), "read-?only", batch, frame, 8, out=out[1:]
        )


class AgainstOthers(Vision):
    @needs_module("torchvision")
    def test_antialiased_is_torchvisions(self):
        import torch
        from torchvision.transforms import functional

        for name, width, height in (("RGB", 333, 201), ("NV12", 482, 270), ("I420", 41, 90)):
            frame = self.frame(name, self.planes(name, width, height))
            whole = torch.tensor(self.values(batch(frame, (height, width), "float32")))
            for size in ((64, 64), (100, 37), (300, 50), (1, 1)):
                made = batch(frame, size, "float32", fit="stretch", antialias=True)
                wanted = functional.resize(whole, size, antialias=True)
                self.assert_close(self.values(made), wanted, 0.1 / 255)
            wanted = functional.center_crop(functional.resize(whole, 32, antialias=True), 32)
            made = batch(frame, 32, "float32", fit="crop", antialias=True)
            self.assert_close(self.values(made), wanted, 0.1 / 255)

    def test_antialiasing_keeps_a_thin_line(self):
        image = self.np.zeros((60, 60), "uint8")
        image[:, 5::6] = 255
        frame = self.frame("GRAY8", image)
        plain, soft = (self.values(batch(frame, 10, "float32", antialias=a)) for a in (False, True))
        self.assertEqual(plain.max(), 0)
        self.assert_close(soft[..., 1:-1], 1 / 6)


@only_on("host")
@needs_program("ffmpeg")
class AgainstFfmpeg(Vision):
    def ffmpeg(self, source, filters, pixel_format, data=None):
        command = f"ffmpeg -v error {source} -frames:v 1 -vf {filters} -pix_fmt {pixel_format}"
        arguments = [*command.split(), "-f", "rawvideo", "-"]
        unsanitized = {**os.environ, "LD_PRELOAD": ""}
        return subprocess.check_output(arguments, input=data, env=unsanitized)

    def compare(self, name, matrix, colorimetry, is_full, size):
        """The mean and the largest difference, in steps of 8 bits."""
        theirs = FORMATS[name][0]
        flags = "flags=bilinear+accurate_rnd+full_chroma_int+full_chroma_inp"
        levels = "pc" if is_full else "tv"
        data = self.ffmpeg(
            f"-ss 3 -i {self.media('bigbuckbunny.mp4')}",
            f"scale=320:180:in_color_matrix=bt709:out_color_matrix={matrix}:out_range={levels}",
            theirs,
        )
        # A small picture's chroma lies in the centre, as GStreamer has it.
        siting = ":in_h_chr_pos=128" if any(p[1] == 2 for p in FORMATS[name][2]) else ""
        rgb = self.ffmpeg(
            f"-f rawvideo -pix_fmt {theirs} -s 320x180 -i -",
            f"scale={size[1]}:{size[0]}:{flags}:in_color_matrix={matrix}:in_range={levels}{siting}",
            "gbrp",
            data,
        )
        wanted = self.np.frombuffer(rgb, "uint8").reshape(3, *size)[[2, 0, 1]]
        frame = self.frame(name, self.planes(name, 320, 180, data), colorimetry=colorimetry)
        errors = abs(self.values(batch(frame, size, "float32", fit="stretch"))[0] * 255 - wanted)
        return errors.mean(), errors.max()

    def assert_agrees(self, *case):
        mean, largest = self.compare(*case)
        print(f"# {case}: mean {mean:.2f}, largest {largest:.1f}")
        self.assertTrue(mean < 0.6 and largest < 3, f"{case}: {mean}, {largest}")

    def test_every_format_at_its_size_and_enlarged(self):
        for name in FORMATS:
            is_full = name.startswith(("RGB", "BGR", "ABGR", "GBR", "GRAY"))
            for size in ((180, 320), (400, 500)):
                self.assert_agrees(name, "bt601", None, is_full, size)

    def test_each_matrix_and_range(self):
        for matrix, number in (("bt709", 3), ("bt601", 4), ("smpte240m", 5), ("bt2020", 6)):
            self.assert_agrees("NV12", matrix, matrix, False, (180, 320))
            self.assert_agrees("I420", matrix, f"1:{number}:0:0", True, (180, 320))
        self.assert_agrees("P010_10LE", "bt2020", "bt2100-pq", False, (180, 320))

    def test_the_comparison_sees_a_wrong_matrix_or_range(self):
        self.assertGreater(self.compare("NV12", "bt709", "bt601", False, (180, 320))[0], 1.5)
        self.assertGreater(self.compare("NV12", "bt709", "1:3:0:0", False, (180, 320))[0], 1.5)


@only_on("cuda")
class OnTheGpu(Vision):
    def test_the_gpu_gives_the_hosts_bits_for_every_format_and_type(self):
        frames = []
        for number, name in enumerate(FORMATS):
            planes = self.planes(name, 37 + 91 * number, 719 - 30 * number)
            frames.append(self.frame(name, planes, colorimetry=(None, "1:6:0:0")[number % 2]))
        copies = [frame.copy("host") for frame in frames]
        crops = [[(5, 3, 20, 33), (0, 0, 999, 999), (11, 11, 1, 2)]] * len(frames)
        for dtype in ("float16", "bfloat16", "float32"):
            for options in ({}, {"fit": "stretch", "mean": 0.4, "std": 0.2}, {"regions": crops}):
                on_gpu, on_host = (batch(f, (131, 97), dtype, **options) for f in (frames, copies))
                self.assertEqual((on_gpu.backend, on_host.backend), ("cuda", "host"))
                self.assertTrue(on_gpu.tobytes() == on_host.tobytes(), (dtype, list(options)))
        for options in ({}, {"regions": crops, "layout": "NHWC", "order": "BGR", "fit": "crop"}):
            for dtype, within in (("float32", 0.01 / 255), ("uint8", 1)):
                on_gpu, on_host = (
                    self.values(batch(f, (131, 97), dtype, antialias=True, **options)).astype(float)
                    for f in (frames, copies)
                )
                self.assert_close(on_gpu, on_host, within)
        self.assertRaisesRegex(ValueError, "one GPU", batch, [frames[0], copies[0]])

    @needs_module("torch")
    def test_it_is_one_kernel_on_the_current_stream_with_no_copy(self):
        import torch

        frames = [self.frame("NV12", self.planes("NV12", 64, 48)) for _ in range(16)]
        out = torch.empty((16, 3, 32, 32), dtype=torch.float16, device="cuda")
        wanted = torch.from_dlpack(batch(frames, 32)).clone()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            batch(frames, 32, out=out)
            torch.cuda.synchronize()
        on_gpu = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
        self.assertEqual((on_gpu, self.viewer.stats.copied), (["batch_bilinear"], 0))
        self.assertTrue(torch.equal(out, wanted))
        self.assertRaisesRegex(ValueError, "on GPU 0", batch, frames, 32, out=out.cpu())

    @needs_module("torch")
    def test_frames_are_held_and_other_streams_wait_until_the_kernel_has_run(self):
        import torch

        first, second = torch.cuda.Stream(), torch.cuda.Stream()
        for value, cycles in ((51, 1), (255, 1_000_000_000)):
            frame = self.frame("GRAY8", self.np.full((8, 8), value, "uint8"))
            with torch.cuda.stream(first):
                torch.cuda._sleep(cycles)
                made = batch(frame, 8, "float32")
            del frame
            with torch.cuda.stream(second):
                least = torch.from_dlpack(made).min()
            held = self.camera.stats.held
            self.assertTrue(cycles == 1 or (held == 1 and not first.query()))
            second.synchronize()
            self.assertAlmostEqual(least.item(), value / 255, 5)
            del made
            wait_until(lambda: self.camera.stats.held == 0)

    @needs_module("cupy")
    def test_cupy_reads_a_batch_and_gives_out(self):
        import cupy

        frame = self.frame("GRAY8", self.np.full((8, 8), 255, "uint8"))
        with cupy.cuda.Stream(non_blocking=True) as stream:
            out = cupy.zeros((1, 3, 8, 8), "float32")
            batch(frame, 8, "float32", out=out, stream=stream)
            arrays = out, cupy.from_dlpack(batch(frame, 8)), cupy.asarray(batch(frame, 8))
            self.assertEqual([float(array.mean()) for array in arrays], [1, 1, 1])
