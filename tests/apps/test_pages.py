# SPDX-License-Identifier: LGPL-2.1-or-later
"""Every snippet of the user pages. test_recipes.py and test_examples.py run some of them."""

import importlib
import signal
import unittest

from pages import SNIPPETS, PageTest, claimed, snippet
from support import (
    BACKEND,
    BUILD,
    ROOT,
    cudaipc,
    needs_elements,
    needs_module,
    needs_program,
    only_on,
    wait_until,
)

NOT_RUN = {
    snippet("README.md", "tools/setup demo"): "it runs these tests",
    snippet("README.md", "tools/setup install"): "it installs; .ci/install does so elsewhere",
    snippet("README.md", "pip install"): "the same",
    snippet("docs/python.md", "pip install"): "the same",
    snippet("examples/README.md", "pip install"): "the same",
    snippet("docs/recipes.md", "systemctl"): "it installs a service",
    snippet("docs/monitoring.md", "systemctl"): "the same",
    snippet("docs/containers.md", "docker compose"): "tests/containers runs it under Podman",
    snippet("docs/performance.md", "tools/setup benchmark"): "it needs an idle machine",
}

PATTERN = snippet("README.md", "videotestsrc")
STAGE = snippet("docs/graphs.md", "regions=[cat]")
CAMERAS = snippet("docs/command.md", "cudaipc publish /tmp")
DEVICE = BACKEND.replace("host", "cpu")


class Coverage(unittest.TestCase):
    def test_no_snippet_is_forgotten(self):
        for module in ("test_examples", "test_metrics", "test_recipes"):
            importlib.import_module(module)
        self.assertEqual([one for one in SNIPPETS if one not in claimed], [])

    def test_none_names_an_element_that_could_be_nvcodecs(self):
        for one in SNIPPETS:
            self.assertNotRegex(one.text, "cudaipc(sink|src)")


@needs_elements("videotestsrc")
class Page(PageTest):
    def serve(self, shown, name="cam"):
        """Starts a producer, and returns it once it listens at /tmp/NAME."""
        process = self.run_shown(shown)
        self.await_(process, (self.directory / name).exists)
        return process

    def await_(self, process, condition):
        wait_until(lambda: process.poll() is not None or condition())
        self.assertTrue(condition(), self.text_of(process) + self.text_of(process, "err"))

    def assert_prints(self, process, text):
        self.await_(process, lambda: text in self.text_of(process))

    def assert_all_end(self, producer, *consumers):
        producer.send_signal(signal.SIGINT)
        for process in (producer, *consumers):
            self.output_of(process)

    def check_reader(self, shown, text):
        producer, reader = self.serve(PATTERN), self.run_shown(shown)
        self.assert_prints(reader, text)
        self.assert_all_end(producer, reader)

    def first_frame_at(self, name):
        with cudaipc.Consumer(self.directory / name, connection_timeout=60) as frames:
            return frames.receive(60)

    def serve_cameras(self):
        self.need_elements("testsrcbin")
        self.serve(CAMERAS, "cameras/yard")
        wait_until(lambda: self.status(None, self.directory / "cameras/door").get("frames"))

    def serve_encoded_camera(self):
        self.need_elements("x264enc", "h264parse")
        address = self.directory / "cameras/encoded/door"
        address.parent.mkdir(parents=True)
        self.launch(
            "videotestsrc is-live=true ! video/x-raw,format=I420 ! x264enc tune=zerolatency "
            f"key-int-max=10 ! h264parse ! cudapoolsink address={address} history=10"
        )
        wait_until(lambda: self.status(None, address).get("frames"))


class Readme(Page):
    viewer = snippet("README.md", "autovideosink")
    decoder = snippet("README.md", "nvh264dec")
    reader = snippet("README.md", "vision.batch")

    def watch(self):
        # Probing for a display can crash where there is none.
        return self.run_shown(self.viewer, env={"GST_PLUGIN_FEATURE_RANK": "fakevideosink:MAX"})

    @needs_elements("videoconvert", "autovideosink")
    def test_the_viewer_gets_the_pattern_and_its_end(self):
        producer, viewer = self.serve(PATTERN), self.watch()
        self.await_(viewer, lambda: self.status()["frames"] > 20)
        self.assert_all_end(producer, viewer)
        self.assertIn("Got EOS", self.text_of(viewer))

    @needs_module("torch")
    def test_python_gets_rgb(self):
        self.check_reader(self.reader, f"torch.Size([1, 3, 640, 640]) {DEVICE}")

    @only_on("cuda")
    @needs_elements("nvh264dec", "autovideosink")
    @needs_module("torch")
    def test_the_viewer_and_python_get_the_decoders_whole_clip(self):
        (self.directory / "video.mp4").symlink_to(self.media("bigbuckbunny.mp4").resolve())
        producer, viewer = self.serve(self.decoder), self.watch()
        self.assertIn("Got EOS", self.output_of(viewer))
        self.output_of(producer)
        for shown, text in ((self.reader, "640]) cuda"), (Python.first, "NV12")):
            producer, reader = self.serve(self.decoder), self.run_shown(shown)
            self.assertEqual(self.output_of(reader).count(text), 132)
            self.output_of(producer)


class Python(Page):
    first = snippet("docs/python.md", "for plane in frame.planes")
    side_stream = snippet("docs/python.md", "record_stream")
    with_asyncio = snippet("docs/python.md", "asyncio.run")
    cameras = snippet("docs/python.md", "cudaipc.Cameras")
    producing = snippet("docs/python.md", "cudaipc.Producer")
    discovery = snippet("docs/python.md", "cudaipc.discover")

    @needs_module("torch")
    def test_the_first_reads_the_readmes_producer(self):
        self.check_reader(self.first, "[torch.Size([240, 320")

    @only_on("cuda")
    @needs_module("torch")
    def test_a_side_stream(self):
        self.check_reader(self.side_stream, "device='cuda:0'")

    def test_asyncio(self):
        self.check_reader(self.with_asyncio, "next: <cudaipc.Frame")

    @needs_module("torch")
    def test_cameras(self):
        self.serve_cameras()
        self.assert_prints(self.run_shown(self.cameras), "yard'] torch.Size([2, 3, 640, 640])")

    @needs_module("torch")
    def test_the_producer_waits_for_its_consumer(self):
        producer = self.serve(self.producing)
        seen = [(frame.tobytes()[0], frame.regions[0].label) for frame in self.consumer()]
        self.assertEqual(seen, [(brightness, "cat") for brightness in range(0, 240, 4)])
        self.output_of(producer)

    def test_discovery(self):
        self.serve_cameras()
        self.assertIn("/door video/x-raw", self.output_of(self.run_shown(self.discovery)))


class Graphs(Page):
    element_stage = snippet("docs/graphs.md", "identity")
    tensor_stage = snippet("docs/graphs.md", "publish_tensors")
    tensor_reader = snippet("docs/graphs.md", "frame.tensors")
    batch = snippet("docs/vision.md", "to_regions")
    overlay = snippet("docs/vision.md", "cudaipcoverlay")
    draw = snippet("docs/vision.md", "vision.draw")
    filter = snippet("docs/results.md", "replace_regions")
    element_join = snippet("docs/results.md", "fakesink")
    python_join = snippet("docs/results.md", "frame.results")
    history = snippet("docs/elements.md", "rewind")

    def serve_stage(self):
        return self.serve(PATTERN), self.serve(STAGE, "out")

    def test_a_stage_of_elements(self):
        processes = self.serve(PATTERN), self.serve(self.element_stage, "out")
        self.assertEqual(self.first_frame_at("out").origin.frame, 1)
        self.assert_all_end(*processes)

    def test_a_stage_and_a_filter_behind_it(self):
        processes = *self.serve_stage(), self.serve(self.filter, "cats")
        with self.first_frame_at("cats") as frame:
            self.assertEqual(frame.meta, {"model": "v2"})
            self.assertEqual([region.attributes for region in frame.regions], [{"colour": "grey"}])
        self.assert_all_end(*processes)

    @needs_module("torch")
    def test_tensors(self):
        processes = self.serve(PATTERN), self.run_shown(self.tensor_stage)
        reader = self.run_shown(self.tensor_reader)
        self.assert_prints(reader, "tensor(0.5000")
        self.assert_all_end(*processes, reader)

    @needs_module("torch")
    def test_a_batch_maps_its_boxes_back(self):
        self.check_reader(self.batch, "x=50, y=50, width=100, height=100, label='cat'")

    def check_drawing(self, shown):
        processes = *self.serve_stage(), self.serve(shown, "drawn")
        with cudaipc.Consumer(self.directory / "drawn", backend="host") as frames:
            frame = next(frame for frame in frames if frame.regions)
            pixels = cudaipc.vision.batch(frame, (240, 320), "uint8", layout="NHWC").tobytes()
            frame.release()
        # The pattern is white there, but for the box's lower edge.
        inside, edge = (min(pixels[3 * (320 * y + 20) :][:3]) for y in (60, 83))
        self.assertTrue(inside > 250 and edge < 200, (inside, edge))
        self.assert_all_end(*processes)

    def test_the_overlay(self):
        self.check_drawing(self.overlay)

    def test_drawing_in_python(self):
        self.check_drawing(self.draw)

    def test_joins(self):
        processes = self.serve_stage()
        joins = self.run_shown(self.python_join), self.run_shown(self.element_join)
        self.assert_prints(joins[0], "/out': 0}")
        self.assertIn("label='cat'", self.text_of(joins[0]))
        out = self.directory / "out"
        self.await_(joins[1], lambda: len(self.status(address=out)["consumers"]) == 2)
        self.assert_all_end(*processes, *joins)

    def test_a_consumer_rewinds(self):
        producer = self.serve(self.history.line("cudapoolsink"))
        wait_until(lambda: self.status()["frames"] > 20)
        consumer = self.run_shown(self.history.line("cudapoolsrc"))

        def has_the_past():
            status = self.status()
            return any(one["frames"] > min(status["frames"] - 5, 80) for one in status["consumers"])

        self.await_(consumer, has_the_past)
        self.assert_all_end(producer, consumer)


class Command(Page):
    stat = snippet("docs/command.md", "$ cudaipc stat")
    health = snippet("docs/command.md", "--max-age")
    snapshot = snippet("docs/command.md", "cudaipc snapshot")
    clip = snippet("docs/command.md", "cudaipc clip")
    monitor = snippet("docs/command.md", "gst-device-monitor")

    def test_stat_prints_such_lines(self):
        self.serve(PATTERN), self.serve(STAGE, "out")
        with cudaipc.Consumer(self.directory / "out", lossless=False) as frames:
            next(frames)
            said = self.output_of(self.run_shown(self.stat.line("$")))
        shown = self.text_here(self.stat).splitlines()[1:]
        self.assertEqual(*([line.split()[0] for line in one] for one in (said.splitlines(), shown)))

    def test_the_health_check(self):
        self.output_of(self.run_shown(self.health), 1)
        self.serve_cameras()
        self.output_of(self.run_shown(self.health))

    @needs_program("gst-device-monitor-1.0")
    def test_the_device_monitor(self):
        self.serve_cameras()
        monitor = self.run_here("sh", "-c", self.text_here(self.monitor))
        self.assertIn("cameras/door", self.output_of(monitor))

    @needs_elements("pngenc")
    def test_snapshot(self):
        self.serve(PATTERN)
        self.output_of(self.run_shown(self.snapshot))
        self.assertEqual((self.directory / "now.png").read_bytes()[:4], b"\x89PNG")

    @needs_elements("mp4mux")
    def test_clip(self):
        self.serve_encoded_camera()
        self.output_of(self.run_shown(self.clip))
        self.assertIn(b"avcC", (self.directory / "door.mp4").read_bytes())


@only_on("host")
@needs_program("pkg-config")
class C(Page):
    compiler = snippet("docs/c-api.md", "cc app.c")
    consuming = snippet("docs/c-api.md", '"%s at %p')
    forwarding = snippet("docs/c-api.md", "cudaipc_producer_forward")

    def run_program(self, shown):
        (self.directory / "app.c").write_text(self.text_here(shown))
        uninstalled = {
            "PKG_CONFIG_PATH": BUILD / "meson-uninstalled",
            "CPATH": ROOT / "lib/include",
        }
        self.assertEqual(
            self.output_of(self.run_shown(self.compiler, env=uninstalled), 0, "err"), ""
        )
        return self.run_here("stdbuf", "-oL", "./a.out", env={"LD_LIBRARY_PATH": BUILD / "lib"})

    def test_the_consumer(self):
        producer, consumer = self.serve(PATTERN), self.run_program(self.consuming)
        self.assert_prints(consumer, "LE at 0x")
        self.assert_all_end(producer, consumer)

    def test_the_stage(self):
        processes = self.serve(PATTERN), self.run_program(self.forwarding)
        with self.first_frame_at("out") as frame:
            self.assertEqual(memoryview(frame.tensors["score"].tobytes()).cast("f")[0], 0.5)
        self.assert_all_end(*processes)


class Others(Page):
    onnx_runtime = snippet("docs/recipes.md", "onnxruntime")
    passphrase = snippet("docs/containers.md", "SRT_PASSPHRASE")
    sender = snippet("docs/containers.md", "crossing.sh send")
    receiver = snippet("docs/containers.md", "crossing.sh receive")
    example = snippet("examples/README.md", "build/examples/consume")

    @needs_module("onnx")
    @needs_module("onnxruntime")
    def test_onnx_runtime_sees_the_patterns_colours(self):
        import onnx.parser

        # The top row, in the middle of the yellow bar.
        model = """<ir_version: 8, opset_import: ["" : 17]>
            pixel (float[1, 3, 224, 224] images) => (uint8[1, 3, 1, 1] colour)
            <int64[2] first = {40, 48}, int64[2] end = {41, 49}, int64[2] axes = {2, 3}> {
                pixel = Slice(images, first, end, axes)
                rounded = Round(pixel)
                colour = Cast<to = 2>(rounded)
            }"""
        onnx.save(onnx.parser.parse_model(model), self.directory / "model.onnx")
        self.check_reader(self.onnx_runtime, "[1 1 0]")

    @only_on("host")
    @needs_elements("srtsink", "mpegtsmux", "avdec_h264")
    def test_a_stream_crosses_by_srt(self):
        self.serve_encoded_camera()
        (self.directory / "passphrase").write_text("0123456789abcdef\n")
        for shown in (self.sender, self.receiver.line("receive"), self.receiver.line("decode")):
            self.run_shown(shown, self.passphrase.text)
        self.assertEqual(self.first_frame_at("door").format, "I420")

    def test_an_example_producer_feeds_an_example_consumer(self):
        (self.directory / "build").symlink_to(BUILD)
        both = self.run_here("sh", "-c", self.text_here(self.example))
        self.assert_prints(both, "640x360")
