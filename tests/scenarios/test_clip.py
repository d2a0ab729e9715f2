# SPDX-License-Identifier: LGPL-2.1-or-later
"""A real clip through gst-launch-1.0 processes, against reference checksums."""

import re
import subprocess
from pathlib import Path

from harness import (
    BACKEND,
    BUILD,
    CUDA_MEMORY,
    PATIENCE,
    TARGET,
    Scenario,
    isolated,
    only_on,
    wait_until,
)

USES_NVDEC = TARGET == "cuda" and CUDA_MEMORY
# A software decoder cannot write to the GPU, nor videoconvert read from it.
IN_PLACE = TARGET == "host" or USES_NVDEC
LOG_STATS = {"GST_DEBUG": "cudaipcstats:4", "GST_DEBUG_NO_COLOR": "1"}
SUMS = "videoconvert ! video/x-raw,format=I420 ! checksumsink hash=md5 sync=false"
TO_RGBA = "cudaconvert ! video/x-raw(memory:CUDAMemory),format=RGBA !"
TO_I420 = "cudaconvert ! video/x-raw(memory:CUDAMemory),format=I420 !"
# With so small a window, a slot is written again the moment that it is released. checksumsink
# keeps its last frame, so it cannot be 1.
TIGHT_STREAM_FENCE = "fence=stream window=2 io-mode=import"


def sums_in(output):
    return re.findall(r"^\S+ ([0-9a-f]{32})$", output, re.MULTILINE)


def stat_in(output, name):
    return int(re.findall(rf"\b{name}=\(guint64\)(\d+)", output)[-1])


class Clip(Scenario):
    def setUp(self):
        super().setUp()
        self.parsed = f"filesrc location={self.media('bigbuckbunny.mp4')} ! qtdemux ! h264parse"
        self.reference = self.media("bigbuckbunny.i420.md5").read_text().split()
        self.decoder = "nvh264dec" if USES_NVDEC else "avdec_h264"
        self.need_elements("qtdemux", "h264parse", "checksumsink", self.decoder)

    def produce(self, consumers=1, filters="", prefix=(), properties=""):
        sink = self.sink(f"min-clients={consumers} sync=false {properties}")
        pipeline = f"{self.parsed} ! {self.decoder} ! {filters} {sink}"
        return self.launch(pipeline, prefix, LOG_STATS)

    def consume(self, filters="", prefix=(), properties=""):
        source = f"cudaipcsrc address={self.address} lossless=true connection-timeout=60"
        download = "cudadownload !" if USES_NVDEC else ""
        pipeline = f"{source} {properties} ! {filters} {download} {SUMS}"
        return self.launch(pipeline, prefix, LOG_STATS)

    def converted_alone(self):
        self.need_elements("cudaconvert")
        alone = f"{self.parsed} ! nvh264dec ! {TO_RGBA} {TO_I420} cudadownload ! {SUMS}"
        return sums_in(self.output_of(self.launch(alone)))

    def check(self, producer, *consumers, reference=None):
        """Returns what the consumers printed."""
        outputs = [self.output_of(consumer) for consumer in consumers]
        for output in outputs:
            self.assertEqual(sums_in(output), reference or self.reference)
            self.assertEqual(len(sums_in(output)), 132)
            self.assertLess(stat_in(output, "imports"), 40)
            if IN_PLACE:
                self.assertEqual(stat_in(output, "copied"), 0)
        output = self.output_of(producer)
        self.assertIn(f"backend=(string){BACKEND}", output)
        # In host memory, whether avdec_h264 takes the sink's pool depends on its version.
        expected = [0, 132] if TARGET == "host" else [0] if USES_NVDEC else [132]
        self.assertIn(stat_in(output, "copied"), expected)
        return outputs

    def test_the_producer_starts_first(self):
        producer = self.produce()
        wait_until(Path(self.address).exists)
        self.check(producer, self.consume())

    def test_the_consumer_starts_first(self):
        consumer = self.consume()
        while "PLAYING" not in consumer.stdout.readline():
            self.assertIsNone(consumer.poll())
        self.check(self.produce(), consumer)

    def test_three_consumers_at_once(self):
        self.check(self.produce(3), self.consume(), self.consume(), self.consume())

    @only_on("cuda", "simulated")
    def test_a_consumer_with_no_gpu_gets_every_frame_bit_exact_beside_one_with_it(self):
        env = {**LOG_STATS, "CUDA_VISIBLE_DEVICES": ""}
        without = [self.launch(f"{self.src('lossless=true')} ! {SUMS}", env=env) for _ in range(2)]
        producer, in_place = self.produce(3), self.consume()
        self.assertEqual(sums_in(self.output_of(in_place)), self.reference)
        for output in map(self.output_of, without):
            self.assertEqual(sums_in(output), self.reference)
            self.assertEqual(len(re.findall("WARNING.*through host memory", output)), 1)
        self.assertEqual(stat_in(self.output_of(producer), "copied"), 132 if USES_NVDEC else 264)

    def test_each_process_is_pid_1_in_its_own_namespaces(self):
        self.need_namespaces()
        consumers = [self.consume(prefix=isolated()) for _ in range(3)]
        self.check(self.produce(3, prefix=isolated()), *consumers)

    @only_on("cuda")
    def test_cudaconvert_writes_into_the_pool_and_reads_from_it(self):
        reference = self.converted_alone()
        self.check(self.produce(filters=TO_RGBA), self.consume(TO_I420), reference=reference)

    def test_stream_fences_tear_no_decoded_frame(self):
        producer = self.produce(properties="fence=stream")
        self.check(producer, self.consume(properties=TIGHT_STREAM_FENCE))

    @only_on("cuda")
    def test_stream_fences_tear_no_frame_between_two_cudaconverts(self):
        reference = self.converted_alone()
        for between, falls_back in (("", False), ("queue !", False), ("tee ! queue !", True)):
            with self.subTest(between):
                producer = self.produce(filters=TO_RGBA, properties="fence=stream")
                consumer = self.consume(f"{between} {TO_I420}", properties=TIGHT_STREAM_FENCE)
                (output,) = self.check(producer, consumer, reference=reference)
                self.assertEqual("wait for the whole CUDA context" in output, falls_back)

    @only_on("cuda")
    def test_cudaupload_writes_into_the_pool(self):
        self.need_elements("cudaupload")
        filters = "video/x-raw ! cudaupload ! video/x-raw(memory:CUDAMemory) !"
        self.check(self.produce(filters=filters), self.consume())

    def test_a_remuxed_file_keeps_every_timestamp(self):
        def remux(source, name):
            mux = f"{source} ! mp4mux ! filesink location={self.directory / name}"
            self.output_of(self.launch(mux))
            listing = (
                f"-v filesrc location={self.directory / name} ! qtdemux ! fakesink silent=false"
            )
            return re.findall(
                r"chain .*?(\(\d+ bytes.*?flags: \w+)", self.output_of(self.launch(listing))
            )

        producer = self.launch(f"{self.parsed} ! {self.sink('min-clients=1 sync=false')}")
        crossed = remux(
            self.src("lossless=true timestamp-mode=original ! video/x-h264"), "crossed.mp4"
        )
        self.output_of(producer)
        self.assertEqual(len(crossed), 132)
        self.assertEqual(crossed, remux(self.parsed, "direct.mp4"))

    def test_the_demo_reports_its_figures_for_a_pattern_and_for_a_file(self):
        for arguments, frames in (([], 90), ([self.media("bigbuckbunny.mp4")], 132)):
            command = [BUILD / "tools/demo/demo", *arguments]
            output = subprocess.check_output(command, text=True, timeout=PATIENCE)
            figures = rf"backend \w+, {frames} frames, 0 skipped, \d+ copies"
            self.assertRegex(output, f"producer: +{figures}")
            if not arguments:
                self.assertNotRegex(output, r"backend host.* [1-9]\d* copies")
            self.assertEqual(
                len(re.findall(rf"consumer \d: {figures}, median latency \d+", output)), 2
            )
