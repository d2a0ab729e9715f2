# SPDX-License-Identifier: LGPL-2.1-or-later
"""nvcodec's real encoders behind a source, on the simulated driver and its NVENC."""

import os
import shlex

from support import BUILD, AppTest, only_on

LIBRARIES = BUILD / "tests/simulated/nvenc"
FRAMES = 5


@only_on("simulated")
class Nvenc(AppTest):
    def setUp(self):
        super().setUp()
        self.env = {
            "LD_LIBRARY_PATH": f"{LIBRARIES}:{os.environ['LD_LIBRARY_PATH']}",
            "GST_REGISTRY": str(LIBRARIES / "registry.bin"),
        }
        if not LIBRARIES.is_dir():
            self.skipTest("needs gstreamer-cuda and NVENC's header")
        listed = self.output_of(self.spawn("gst-inspect-1.0", "nvcodec", env=self.env))
        self.name = "nvh264enc" if "nvh264enc" in listed else "nvcudah264enc"
        self.env["GST_PLUGIN_FEATURE_RANK"] = f"{self.name}:MAX"

    def encode(self, encoder, source="", sink="", status=0):
        """How each picture has reached NVENC."""
        packets, encoder = self.directory / "packets", encoder.replace("nvh264enc", self.name)
        self.launch(
            f"videotestsrc num-buffers={FRAMES} ! video/x-raw,format=NV12,width=64,height=64 ! "
            f"cudapoolsink address={self.address} backend=cuda sync=false {sink}"
        )
        pipeline = (
            f"cudapoolsrc address={self.address} {source} ! {encoder} ! filesink location={packets}"
        )
        self.output_of(self.spawn("gst-launch-1.0", *shlex.split(pipeline), env=self.env), status)
        return [
            way for way in ("gpu", "cpu") for _ in range(packets.read_bytes().count(way.encode()))
        ]

    def test_it_gets_every_frame_on_the_gpu_wherever_it_is(self):
        for encoder in (
            "nvh264enc",
            "nvautogpuh264enc",
            "tee name=t t. ! queue ! fakesink t. ! queue ! nvh264enc",
            "cudadownload ! nvh264enc",
            "( queue ! identity ) ! nvh264enc",
        ):
            with self.subTest(encoder):
                self.assertEqual(self.encode(encoder), ["gpu"] * FRAMES)

    def test_an_overlay_makes_the_copy_for_it_also_with_nothing_to_draw(self):
        self.assertEqual(
            self.encode("cudaipcoverlay ! nvh264enc", "io-mode=import"), ["gpu"] * FRAMES
        )

    def test_it_gets_them_in_encodebin(self):
        ways = self.encode("encodebin profile=nvh264enc")
        # Its videorate may repeat the last frame.
        self.assertIn(ways, (["gpu"] * FRAMES, ["gpu"] * (FRAMES + 1)))

    def test_it_gets_a_copy_of_a_vmm_frame_too(self):
        self.assertEqual(self.encode("nvh264enc", sink="pool-type=vmm"), ["gpu"] * FRAMES)

    def test_a_download_that_passes_cuda_memory_through_does_not_hide_it(self):
        self.assertEqual(len(self.encode("cudadownload ! video/x-raw ! nvh264enc")), FRAMES)

    def test_it_fails_without_the_copy(self):
        self.assertEqual(self.encode("nvh264enc", "io-mode=import", status=None), [])
