# SPDX-License-Identifier: LGPL-2.1-or-later
"""Applications at one end of a link, and the GStreamer elements at the other."""

import hashlib
import re

import embedded
from support import (
    BACKEND,
    BUILD,
    AppTest,
    cudaipc,
    needs_elements,
    needs_module,
    only_on,
    picture,
    publish_grey,
    wait_until,
)

SOURCE_OPTIONS = "lossless=true timestamp-mode=original"


@needs_elements("videotestsrc", "videoconvert")
class Elements(AppTest):
    def all_formats(self):
        with self.producer() as producer, self.assertRaises(ValueError) as refusal:
            producer.borrow("?", 1, 1)
        ours = str(refusal.exception).partition("one of ")[2].split(", ")
        theirs = self.output_of(self.spawn("gst-inspect-1.0", "videotestsrc"))
        return [name for name in ours if re.search(rf"\b{name}\b", theirs)]

    def relay(self, name, size, convert="identity"):
        """Sink, to consumer, to producer, to source. Returns the original, ours and the result."""
        original, result = self.directory / "original", self.directory / "result"
        onward = f"{self.address}.onward"
        sink = self.launch(
            f"videotestsrc num-buffers=1 ! video/x-raw,format={name},{size} ! tee name=t "
            f"t. ! queue ! {convert} ! filesink location={original} "
            f"t. ! queue ! cudapoolsink address={self.address} backend={BACKEND} min-clients=1"
        )
        source = self.launch(
            f"cudapoolsrc address={onward} {SOURCE_OPTIONS} ! video/x-raw,format={name} ! "
            f"{convert} ! filesink location={result}"
        )
        with self.consumer() as consumer, cudaipc.Producer(onward, backend=BACKEND) as producer:
            (frame,) = consumer
            self.assertTrue(producer.wait_for_consumers(1, 60))
            producer.publish_copy(frame, name)
        pixels = frame.tobytes()
        frame.release()
        self.output_of(sink)
        self.output_of(source)
        return original.read_bytes(), pixels, result.read_bytes()

    def test_every_format_has_the_planes_that_gstreamer_gives_it(self):
        formats = self.all_formats()
        self.assertIn("NV12", formats)
        # Each process takes a second to open a real GPU, and the table is the same there.
        for name in formats if BACKEND == "host" else ("RGB", "RGBP", "NV12", "I420", "P010_10LE"):
            with self.subTest(name):
                original, pixels, result = self.relay(name, "width=64,height=48")
                self.assertEqual(pixels, original)
                self.assertEqual(result, original)

    def test_pictures_of_odd_size_cross_both_ways(self):
        for name in ("RGB", "NV12", "I420"):
            with self.subTest(name):
                convert = "videoconvert ! video/x-raw,format=RGBA"
                original, _, result = self.relay(name, "width=33,height=17", convert)
                self.assertEqual(len(original), 33 * 17 * 4)
                self.assertEqual(result, original)

    def test_a_consumer_gets_the_sinks_caps_and_timestamps(self):
        self.launch(
            "videotestsrc num-buffers=3 ! video/x-raw,format=RGB,framerate=25/1 ! "
            f"cudapoolsink address={self.address} backend={BACKEND} min-clients=1"
        )
        frames = list(self.consumer())
        self.assertEqual([frame.pts for frame in frames], [0, 40_000_000, 80_000_000])
        self.assertEqual((frames[0].rate, frames[0].duration), (25, 40_000_000))
        self.assertIn("format=(string)RGB", frames[0].caps)

    def test_a_live_source_plays_a_producers_frames(self):
        result = self.directory / "result"
        source = self.launch(
            f"cudapoolsrc address={self.address} lossless=true ! video/x-raw ! "
            f"filesink sync=true location={result}"
        )
        with self.producer(rate=30) as producer:
            self.assertTrue(producer.wait_for_consumers(1, 60))
            for value in range(5):
                publish_grey(producer, value)
        self.output_of(source)
        self.assertEqual(result.read_bytes(), b"".join(bytes([v]) * 64 for v in range(5)))

    @needs_elements("appsrc")
    def test_a_consumer_gets_a_buffers_regions_of_interest(self):
        self.python(
            """
            from embedded import Pipeline
            pipeline = Pipeline(
                "appsrc name=app caps=video/x-raw,format=GRAY8,width=8,height=8,framerate=0/1 ! "
                f"cudapoolsink address={address} backend={backend} min-clients=1"
            )
            pipeline.push(64, b"face", (1, 2, 3, 4))
            signal.pause()
            """,
            env=embedded.environment(),
        )
        self.assertEqual(self.consumer().receive(60).regions, (cudaipc.Region(1, 2, 3, 4, "face"),))

    def test_a_producers_regions_pass_through_a_pipeline_as_metas(self):
        inward = f"{self.address}.inward"
        self.launch(
            f"cudapoolsrc address={inward} {SOURCE_OPTIONS} ! "
            f"cudapoolsink address={self.address} backend={BACKEND} min-clients=1"
        )
        cat = cudaipc.Region(1, 2, 3, 4, "cat", 0.5, 7)
        with cudaipc.Producer(inward, backend=BACKEND) as producer:
            self.assertTrue(producer.wait_for_consumers(1, 60))
            regions = [cat, cudaipc.Region(-2, 0, 5, 1)]
            producer.publish_copy(picture(8, 8, 3), "RGB", regions=regions)
            self.assertEqual(next(self.consumer()).regions, tuple(regions))

    @needs_elements("appsink")
    def test_the_plugin_and_the_package_share_one_library_whichever_loads_first(self):
        for first, directory in (("import cudaipc", "lib/python/cudaipc"), ("", "lib")):
            with self.subTest(directory), self.producer() as producer:
                child = self.python(
                    f"""
                    {first}
                    from embedded import NULL, Pipeline
                    pipeline = Pipeline(f"cudapoolsrc address={{address}} lossless=true ! "
                                        "appsink name=app sync=false")
                    import cudaipc
                    consumer = cudaipc.Consumer(address, connection_timeout=60)
                    frame = consumer.receive()
                    pipeline.pull()
                    pipeline.set_state(NULL)
                    print(open("/proc/self/maps").read(), flush=True)
                    while not os.path.exists(address + ".go") and consumer.stats.peers:
                        time.sleep(0.01)
                    print("pixel", frame.tobytes()[0])
                    """,
                    imports="os, time",
                    env=embedded.environment(),
                )
                self.assertTrue(producer.wait_for_consumers(2, 60))
                publish_grey(producer, 9)
                wait_until(lambda: producer.stats.peers == 1)
                go = self.directory / f"{self.address}.go"
                go.touch()
                output = self.output_of(child)
                go.unlink()
                mapped = set(re.findall(r"(/\S+)/libcudaipc\.so", output))
                self.assertEqual(mapped, {str((BUILD / directory).resolve())})
                self.assertIn("pixel 9", output)


@only_on("cuda")
@needs_module("torch")
@needs_elements("nvh264dec", "cudaconvert", "qtdemux", "h264parse", "rawvideoparse")
class DecodedOnTheGpu(AppTest):
    def test_the_clip_reaches_pytorch_with_no_copy_and_equals_its_download(self):
        import torch

        clip = self.media("bigbuckbunny.mp4")
        for name, shape in (("RGB", (720, 1280, 3)), ("RGBP", (3, 720, 1280))):
            with self.subTest(name):
                decode = (
                    f"filesrc location={clip} ! qtdemux ! h264parse ! nvh264dec ! "
                    f"cudaconvert ! video/x-raw(memory:CUDAMemory),format={name}"
                )
                download = self.directory / "download"
                self.output_of(
                    self.launch(
                        f"{decode} ! cudadownload ! video/x-raw ! filesink location={download}"
                    )
                )
                with download.open("rb") as file:
                    expected = [
                        hashlib.md5(frame).hexdigest()
                        for frame in iter(lambda: file.read(720 * 1280 * 3), b"")
                    ]
                download.unlink()

                sink = self.launch(
                    f"{decode} ! cudapoolsink address={self.address} min-clients=1 sync=false "
                    "stall-timeout=0"
                )
                got = []
                with self.consumer() as frames:
                    for frame in frames:
                        image = torch.from_dlpack(frame)
                        self.assertEqual((image.is_cuda, tuple(image.shape)), (True, shape))
                        got.append(hashlib.md5(image.cpu().numpy().tobytes()).hexdigest())
                        # The sink is still there: it cannot be more than a window ahead.
                        if len(got) == 120:
                            status = self.status()
                    self.assertEqual(frames.stats.copied, 0)
                self.output_of(sink)
                self.assertGreaterEqual(status["frames"], 120)
                self.assertEqual((status["backend"], status["copied"]), ("cuda", 0))
                self.assertEqual(len(got), 132)
                self.assertEqual(got, expected)

    def test_pytorchs_frames_reach_cudaconvert_with_no_copy_and_equal_their_upload(self):
        import torch

        original, expected, result = (self.directory / name for name in ("in", "expected", "out"))
        convert = (
            "video/x-raw(memory:CUDAMemory) ! cudaconvert ! "
            "video/x-raw(memory:CUDAMemory),format=BGR ! cudadownload ! video/x-raw ! filesink"
        )
        images = torch.randint(256, (30, 360, 600, 3), dtype=torch.uint8, device="cuda")
        original.write_bytes(images.cpu().numpy().tobytes())
        upload = self.launch(
            f"filesrc location={original} ! rawvideoparse format=rgb width=600 height=360 ! "
            f"cudaupload ! {convert} location={expected}"
        )
        source = self.launch(
            f"cudapoolsrc address={self.address} {SOURCE_OPTIONS} io-mode=import ! "
            f"{convert} location={result}"
        )
        with self.producer(rate=30, stall_timeout=None) as producer:
            self.assertTrue(producer.wait_for_consumers(1, 60))
            for image in images:
                frame = producer.borrow("RGB", 600, 360)
                torch.from_dlpack(frame).copy_(image)
                producer.publish(frame, timeout=60)
            self.assertEqual(producer.stats.copied, 0)
        self.output_of(upload)
        self.output_of(source)
        self.assertEqual(result.stat().st_size, images.numel())
        self.assertTrue(result.read_bytes() == expected.read_bytes(), "the pixels differ")
