# SPDX-License-Identifier: LGPL-2.1-or-later
"""Everything in examples/, but for the containers."""

import hashlib
import re
import signal
import sys
import unittest

from support import (
    BACKEND,
    BUILD,
    ROOT,
    AppTest,
    cudaipc,
    needs_elements,
    needs_module,
    needs_program,
    only_on,
    wait_until,
)

BUILT = BUILD / "examples"
RECIPES = ROOT / "examples/recipes.sh"


class PlainC(AppTest):
    def test_the_consumer_gets_all_that_the_producer_publishes(self):
        producer = self.spawn(BUILT / "produce", self.address)
        lines = self.output_of(self.spawn(BUILT / "consume", self.address)).splitlines()
        self.output_of(producer)
        self.assertEqual(lines, [f"frame {i + 1}: 640x360, starts with {i}" for i in range(100)])

    @needs_elements("checksumsink")
    def test_the_producer_feeds_the_source(self):
        self.spawn(BUILT / "produce", self.address)
        sums = self.output_of(self.spawn(RECIPES, "checksums", self.address)).split()[1::2]
        expected = [hashlib.md5(bytes([i]) * 640 * 360).hexdigest() for i in range(100)]
        self.assertEqual(sums, expected)

    @needs_elements("videotestsrc")
    def test_the_consumer_reads_the_sink(self):
        self.launch(
            "videotestsrc num-buffers=2 pattern=white ! video/x-raw,format=RGB,width=8,height=6 ! "
            f"cudapoolsink address={self.address} backend={BACKEND} min-clients=1"
        )
        lines = self.output_of(self.spawn(BUILT / "consume", self.address)).splitlines()
        self.assertEqual(lines, [f"frame {i}: 8x6, starts with 255" for i in (1, 2)])


@needs_program("gst-inspect-1.0")
class Recipes(AppTest):
    @needs_elements("videotestsrc", "videoconvert", "jpegenc")
    def test_snapshot_saves_a_jpeg_of_the_pattern(self):
        pattern = self.spawn(RECIPES, "pattern", self.address)
        saved = self.directory / "a picture.jpg"
        self.output_of(self.spawn(RECIPES, "snapshot", self.address, saved))
        jpeg = saved.read_bytes()
        size = jpeg.index(b"\xff\xc0") + 5
        self.assertEqual(jpeg[size : size + 4], (360 << 16 | 640).to_bytes(4, "big"))
        pattern.send_signal(signal.SIGINT)
        self.output_of(pattern)

    @needs_elements("qtdemux", "h264parse")
    def test_compressed_shares_every_frame_of_the_clip(self):
        self.spawn(RECIPES, "compressed", self.address, self.media("bigbuckbunny.mp4"))
        kinds = [frame.caps.partition(",")[0] for frame in self.consumer()]
        self.assertEqual(kinds, ["video/x-h264"] * 132)

    @only_on("cuda")
    @needs_elements("qtdemux", "h264parse", "nvh264dec", "cudaconvert")
    def test_decode_shares_every_frame_of_the_clip_on_the_gpu(self):
        self.spawn(RECIPES, "decode", self.address, self.media("bigbuckbunny.mp4"))
        frames = [(frame.backend, frame.shape) for frame in self.consumer()]
        self.assertEqual(frames, [("cuda", (720, 1280, 3))] * 132)


@only_on("cuda")
@unittest.skipUnless((BUILT / "draw-appsrc").exists(), "built only with nvcc and gstreamer-cuda")
class Kernels(AppTest):
    def test_one_kernel_adds_up_what_the_other_drew_and_nothing_is_copied(self):
        producer = self.spawn(BUILT / "draw-appsrc", self.address)
        lines = self.output_of(self.spawn(BUILT / "sum-appsink", self.address)).splitlines()
        rows = [sum((x + start) % 256 for x in range(4 * 600)) for start in range(460)]
        expected = [f"sum {sum(rows[shift : shift + 360])}" for shift in range(100)]
        self.assertEqual(lines, [*expected, "copied 0"])
        self.assertIn("copied 0", self.output_of(producer))


@needs_elements("videotestsrc", "videoconvert", "jpegenc", "matroskamux")
class Recorder(AppTest):
    def test_each_run_of_a_killed_producer_gives_a_finished_file(self):
        recorder = self.spawn(BUILT / "recorder", self.address, self.directory)

        def finished():
            return [line for line in self.text_of(recorder).splitlines() if line.endswith(".mkv")]

        runs = [(320, signal.SIGKILL), (160, signal.SIGKILL), (80, None)]
        for done, (width, ending) in enumerate(runs, 1):
            producer = self.launch(
                f"videotestsrc is-live=true ! video/x-raw,format=I420,width={width},height=120 ! "
                f"cudapoolsink address={self.address} backend={BACKEND}"
            )
            wait_until(
                lambda: any(
                    consumer["frames"] - consumer["skipped"] >= 20
                    for consumer in self.status(None).get("consumers", [])
                )
            )
            if ending:
                producer.send_signal(ending)
                producer.wait()
            else:
                recorder.send_signal(signal.SIGINT)
            wait_until(lambda done=done: len(finished()) == done)
        self.output_of(recorder)

        self.assertEqual([str(path) for path in sorted(self.directory.glob("*.mkv"))], finished())
        for path, (width, _) in zip(finished(), runs, strict=True):
            pixels = self.directory / "pixels"
            self.output_of(
                self.launch(
                    f"filesrc location={path} ! matroskademux ! jpegdec ! "
                    f"video/x-raw,width={width} ! filesink location={pixels}"
                )
            )
            self.assertGreaterEqual(pixels.stat().st_size, 10 * width * 180)
            # Only a finished file has its segment's size, in place of "unknown".
            with open(path, "rb") as file:
                segment = file.read(100).partition(b"\x18\x53\x80\x67")[2]
            self.assertEqual(segment[:3], b"\x01\x00\x00")

    def test_it_leaves_no_file_if_no_producer_came(self):
        recorder = self.spawn(BUILT / "recorder", self.address, self.directory)
        wait_until(lambda: list(self.directory.glob("*.mkv")))
        recorder.send_signal(signal.SIGINT)
        self.output_of(recorder)
        self.assertEqual(list(self.directory.glob("*.mkv")), [])


@needs_module("torch")
@only_on("host", "cuda")
@needs_elements("qtdemux", "h264parse", "decodebin")
class WholeJob(AppTest):
    def pipelines(self):
        """The camera's and the recorder's, as the examples' README has them."""
        text = (ROOT / "examples/README.md").read_text().replace("/tmp/", f"{self.directory}/")
        text = text.replace("video.mp4", str(self.media("bigbuckbunny.mp4")))
        for name in ("cameras", "results"):
            (self.directory / name).mkdir()
        return re.findall(r"(?m)^gst-launch-1.0 (.*)$", text.replace("door.mkv", str(self.video)))

    def setUp(self):
        super().setUp()
        self.video = self.directory / "door.mkv"

    def test_the_readmes_snippet_gets_rgb_from_a_decoder(self):
        snippet = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        self.launch(self.pipelines()[0])
        code = snippet.replace("/tmp/cam", f"{self.directory}/cameras/door")
        code += (
            "print(rgb.shape, rgb.device.type, *rgb[0, :, 140:500].float().mean((1, 2)).tolist())"
        )
        *said, red, green, blue = self.output_of(self.python(code)).split()
        self.assertEqual(
            said, ["torch.Size([1,", "3,", "640,", "640])", BACKEND.replace("host", "cpu")]
        )
        # The last picture is mostly grass.
        self.assertTrue(0.6 > float(green) > float(red) > float(blue) > 0.2, (red, green, blue))

    @needs_module("transformers")
    @needs_elements("objectdetectionoverlay", "x264enc", "matroskamux")
    def test_a_detectors_boxes_reach_the_recording_with_no_copy_before_the_overlay(self):
        import numpy

        script = ROOT / "examples/detect.py"
        self.assertLess(len(script.read_text().splitlines()), 60)
        camera, recorder = map(self.launch, self.pipelines())
        cameras, results = self.directory / "cameras", self.directory / "results"
        detector = self.spawn(sys.executable, script, cameras, results)

        def has_played():
            status = self.status(None, cameras / "door")
            return status.get("frames", 0) >= 30 and status

        decoding = wait_until(has_played, patience=300)
        self.output_of(camera)
        wait_until(lambda: self.status(None, results / "door").get("frames", 0) >= 2, patience=120)
        forwarding = self.status(address=results / "door")
        detector.send_signal(signal.SIGINT)
        self.output_of(detector)
        self.output_of(recorder)
        self.assertEqual((forwarding["copied"], forwarding["backend"]), (0, BACKEND))
        # A software decoder keeps pictures of its own.
        self.assertTrue(decoding["copied"] == 0 or BACKEND == "host", decoding)

        pixels = self.directory / "pixels"
        self.output_of(
            self.launch(
                f"filesrc location={self.video} ! decodebin ! videoconvert ! "
                f"video/x-raw,format=RGB ! filesink location={pixels}"
            )
        )
        pictures = numpy.fromfile(pixels, "uint8").reshape(-1, 720, 1280, 3).astype("int16")
        magenta = (pictures[..., ::2].min(-1) - pictures[..., 1] > 100).sum((1, 2))
        self.assertGreater(magenta.max(), 500, "no picture has a box")
        print(f"# {len(pictures)} pictures, {(magenta > 500).sum()} with boxes")


@needs_module("torch")
@only_on("host", "cuda")
class DataLoader(AppTest):
    def test_each_worker_brings_the_batches_of_its_stream(self):
        addresses = [f"{self.address}{number}" for number in range(2)]
        producers = [cudaipc.Producer(address, backend=BACKEND) for address in addresses]
        for producer in producers:
            self.addCleanup(producer.close)
        loader = self.spawn(sys.executable, ROOT / "examples/data_loader.py", *addresses)
        for producer, value in zip(producers, (51, 204), strict=True):
            self.assertTrue(producer.wait_for_consumers(1, 180))
            for _ in range(8):
                producer.publish_copy(memoryview(bytes([value]) * 72).cast("B", (4, 6, 3)), "RGB")
            producer.close()
        batches = ["(4, 3, 4, 6) 0.20", "(4, 3, 4, 6) 0.80"] * 2
        self.assertEqual(self.output_of(loader).splitlines(), batches)
