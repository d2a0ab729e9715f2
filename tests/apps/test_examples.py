# SPDX-License-Identifier: LGPL-2.1-or-later
"""Everything in examples/, but for the containers."""

import hashlib
import signal
import sys
import unittest

from pages import PageTest, snippet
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
WHOLE_JOB = snippet("examples/README.md", "detect.py")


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
@needs_elements("qtdemux", "h264parse", "parsebin")
class WholeJob(PageTest):
    def start_part(self, word, more=""):
        line = WHOLE_JOB.line(word)
        return self.run_shown(line._replace(text=f"{line.text} {more}"))

    def setUp(self):
        super().setUp()
        (self.directory / "video.mp4").symlink_to(self.media("bigbuckbunny.mp4").resolve())
        for name in ("cameras", "results"):
            (self.directory / name).mkdir()

    def model_for_a_machine_with_no_network(self):
        """A small DETR that sees one thing, everywhere."""
        import torch
        import transformers

        stages = {"depths": [1] * 4, "hidden_sizes": [32] * 4, "out_features": ["stage4"]}
        config = transformers.DetrConfig(
            backbone=None,
            backbone_config=transformers.ResNetConfig(**stages),
            use_timm_backbone=False,
            use_pretrained_backbone=False,
            num_queries=2,
        )
        model = transformers.DetrForObjectDetection(config)
        with torch.no_grad():
            model.class_labels_classifier.bias[0] = 99
        model.save_pretrained(self.directory / "model")
        return "./model"

    def test_a_batch_of_a_decoded_frame_has_its_colours(self):
        import torch

        self.start_part("publish")
        for frame in cudaipc.Consumer(self.directory / "cameras/door", connection_timeout=60):
            rgb = torch.from_dlpack(cudaipc.vision.batch([frame], size=(640, 640)))
        red, green, blue = rgb[0, :, 140:500].float().mean((1, 2)).tolist()
        self.assertEqual(rgb.shape, (1, 3, 640, 640))
        self.assertEqual(rgb.device.type, BACKEND.replace("host", "cpu"))
        # The last picture is mostly grass.
        self.assertTrue(0.6 > green > red > blue > 0.2, (red, green, blue))

    @needs_module("transformers")
    @needs_elements("x264enc", "matroskamux", "mp4mux")
    def test_a_detectors_boxes_reach_every_frame_of_the_recording_and_cause_a_clip(self):
        import numpy

        model = self.model_for_a_machine_with_no_network() if BACKEND == "cuda" else ""
        detector, recorder = self.start_part("detect.py", model), self.start_part("cudaipcoverlay")
        wait_until(lambda: "ready" in self.text_of(detector) or detector.poll(), patience=300)
        self.output_of(self.start_part("publish"))
        self.assertNotIn("WARNING", self.output_of(recorder))
        forwarding = self.status(address=self.directory / "results/door")
        detector.send_signal(signal.SIGINT)
        self.output_of(detector)
        self.assertEqual(forwarding["backend"], BACKEND)
        # The first frame is of a pool that is not read-only.
        self.assertLessEqual(forwarding["copied"], 1 if BACKEND == "cuda" else 0)

        def pictures_of(video):
            pixels = self.directory / "pixels"
            rgb = "decodebin ! videoconvert ! video/x-raw,format=RGB"
            self.output_of(
                self.launch(f"filesrc location={video} ! {rgb} ! filesink location={pixels}")
            )
            return numpy.fromfile(pixels, "uint8").reshape(-1, 720, 1280, 3)

        (clip,) = self.directory.glob("door-*.mp4")
        self.assertGreater(len(pictures_of(clip)), 25)
        drawn, plain = (pictures_of(self.directory / name) for name in ("door.mkv", "video.mp4"))
        # The file may start a moment before the recorder is there.
        self.assertGreater(len(drawn), 110)
        changed = [
            (abs(one[::2].astype("int16") - other[::2]).max(-1) > 80).sum()
            for one, other in zip(drawn, plain[-len(drawn) :], strict=True)
        ]
        self.assertGreater(sum(500 < count < 50000 for count in changed), 30, changed)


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
