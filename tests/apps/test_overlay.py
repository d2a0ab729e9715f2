# SPDX-License-Identifier: LGPL-2.1-or-later
"""Boxes, labels and hidden regions: vision.draw, and cudaipcoverlay beside it."""

import subprocess
import sys
import unittest

from support import BACKEND, cudaipc, needs_module, only_on, wait_until
from test_vision import FORMATS, Vision

import harness  # isort: skip

Region, batch, draw = cudaipc.Region, cudaipc.vision.batch, cudaipc.vision.draw
CAT = Region(20, 40, 60, 30, "cat", 0.5, 7)
FACE = Region(101, 51, 40, 33, "face")
WIDTH, HEIGHT = 160, 90


def has_pango():
    probe = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libpangocairo-1.0.so.0')"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


@needs_module("numpy")
class Drawing(Vision):
    def noise(self, name="RGB", **given):
        return self.frame(name, self.planes(name, WIDTH, HEIGHT), **given)

    def rgb(self, frame):
        return self.values(batch(frame, (HEIGHT, WIDTH), "uint8", layout="NHWC"))[0].astype(int)

    def black(self):
        return self.frame("RGB", self.np.zeros((HEIGHT, WIDTH, 3), "uint8"))


class Python(Drawing):
    def test_a_box_is_an_outline_and_the_frame_stays_as_it_was(self):
        frame = self.noise()
        before = self.rgb(frame)
        drawn = self.rgb(draw(frame, [Region(20, 40, 60, 30), Region(500, 0, 9, 9)]))
        wanted = before.copy()
        wanted[40:70, 20:80] = drawn[40, 20]
        wanted[42:68, 22:78] = before[42:68, 22:78]
        self.np.testing.assert_array_equal(drawn, wanted)
        self.np.testing.assert_array_equal(self.rgb(frame), before)

    def test_every_format_has_the_same_colours(self):
        wanted = self.rgb(draw(self.noise(), [Region(20, 40, 4, 4), FACE], "face"))
        for name in (name for name in FORMATS if not name.startswith("GRAY")):
            for colorimetry in (None, "1:6:0:0"):
                frame = self.noise(name, colorimetry=colorimetry)
                got = self.rgb(draw(frame, [Region(20, 40, 4, 4), FACE], "face"))
                for part in (self.np.s_[41:43, 21:23], self.np.s_[52:82, 103:139]):
                    self.assertLessEqual(abs(got[part] - wanted[part]).max(), 2, name)

    def test_nothing_is_left_of_a_hidden_region_at_any_size(self):
        for box in ((101, 51, 40, 33), (3, 3, 1, 1), (-9, -9, 999, 999), (5, 6, 2, 70)):
            x, y, width, height = box
            for name in ("NV12", "P010_10LE", "I420", "BGR"):
                pair = [draw(self.noise(name), [Region(*box, "Face")], ["face"]) for _ in "ab"]
                for one, other in zip(*(f.copy("host").planes for f in pair), strict=True):
                    step = HEIGHT // one.shape[0]
                    rows = slice(max(y, 0) // step, -(-(y + height) // step))
                    part = rows, slice(max(x, 0) // step, -(-(x + width) // step))
                    self.np.testing.assert_array_equal(
                        *(self.np.asarray(p)[part] for p in (one, other))
                    )

    @unittest.skipUnless(has_pango(), "no Pango")
    def test_the_caption_has_the_label_the_confidence_and_the_track_as_text(self):
        def caption(*fields):
            return self.rgb(draw(self.black(), [Region(2, 40, 9, 9, *fields)]))[:40]

        def width(*fields):
            return caption(*fields).any(axis=(0, 2)).sum()

        self.assertTrue(0 == width() < width("cat") < width("cat", 0.5) < width("cat", 0.5, 7))
        self.assertGreater(len(self.np.unique(caption("cat"))), 20)
        self.assertFalse((caption("cat", 0.5) == caption("cat", 0.6)).all())
        self.assertGreater(width("<b>cat</b>"), 2 * width("cat"))
        for odd in ("a\nb", "\udcff", "<", "x" * 10000):
            self.assertGreater(width(odd), 0)

    def test_thousands_of_boxes_are_all_drawn(self):
        dots = [Region(n % WIDTH, n // WIDTH, 1, 1) for n in range(WIDTH * 20)]
        self.assertEqual(self.rgb(draw(self.black(), dots)).any(axis=2).sum(), len(dots))

    def test_a_drawn_frame_can_be_forwarded(self):
        frame = self.noise("NV12", regions=[CAT], meta={"n": 1}, tensors={"t": b"x"})
        stage, viewer = self.link(at="b")
        stage.forward(drawn := draw(frame))
        got = viewer.receive(10)
        self.assertEqual((got.origin, got.regions, got.meta), (frame.origin, (CAT,), {"n": 1}))
        self.assertTrue(frame.tobytes() != got.tobytes() == drawn.tobytes())
        self.assertEqual(got.tensors["t"].tobytes(), b"x")

    def test_a_frame_without_its_results_is_hidden_whole(self):
        joined = self.consumer(results=self.address + "absent")
        self.assertTrue(self.camera.wait_for_consumers(2, 60))
        plain, frame = self.noise(), joined.receive(10)
        self.assertEqual(set(draw(frame, blur="face").tobytes()), {128})
        for untouched in (draw(frame), draw(plain, blur="face")):
            self.assertEqual(untouched.tobytes(), plain.tobytes())

    @only_on("cuda")
    def test_the_gpu_draws_the_hosts_pixels(self):
        regions = [CAT, FACE, *(Region(3 * n, n, 31, 17, f"n{n}", n / 50, n) for n in range(50))]
        for name in FORMATS:
            frame = self.frame(name, self.planes(name, 333, 201))
            on_gpu, on_host = (draw(f, regions, "face") for f in (frame, frame.copy("host")))
            self.assertEqual((on_gpu.backend, on_host.backend), ("cuda", "host"))
            self.assertTrue(on_gpu.tobytes() == on_host.tobytes(), name)


class Element(Drawing):
    def overlay(self, source="", caps=""):
        stage = self.relay(
            "", "b", f"lossless=true {source}", f"{caps} cudaipcoverlay blur=plate,face"
        )
        viewer = self.consumer("b")
        wait_until(lambda: len(stage.stats("sink")["clients"]) == 1)
        return stage, viewer

    def test_it_draws_what_python_does_and_passes_an_empty_frame_through(self):
        stage, viewer = self.overlay()
        for name in ("NV12", "I420", "P010_10LE", "RGB", "RGBA"):
            for regions in ((CAT, FACE), ()):
                frame = self.noise(name, regions=regions)
                before, got = frame.tobytes(), viewer.receive(30)
                self.assertTrue(got.tobytes() == draw(frame, blur="face").tobytes(), name)
                self.assertEqual((got.tobytes() != before, got.regions), (bool(regions), regions))
                self.assertEqual((frame.tobytes() == before, got.origin), (True, frame.origin))
        if BACKEND == "host" or harness.CUDA_MEMORY:
            self.assertEqual([stage.stats(end)["copied"] for end in ("src", "sink")], [0, 0])
        self.assertEqual(stage.all("warning"), [])

    def test_a_detection_stays_one_for_the_elements_behind_it(self):
        self.need_elements("ioutracker")
        stage = self.relay("", "b", "backend=host", "cudaipcoverlay ! ioutracker")
        viewer = self.consumer("b")
        wait_until(lambda: len(stage.stats("sink")["clients"]) == 1)
        self.noise(regions=[Region(20, 40, 60, 30, "cat", 0.5)])
        (cat,) = viewer.receive(30).regions
        self.assertIsNotNone(cat.track)

    def test_it_hides_a_frame_without_its_results(self):
        _, viewer = self.overlay(f"results={self.address}absent")
        self.noise()
        self.assertEqual(set(viewer.receive(30).tobytes()), {128})

    def test_it_hides_a_region_behind_a_crop(self):
        self.need_elements("videocrop")
        _, viewer = self.overlay("backend=host", "videocrop left=120 !")
        self.noise(regions=[FACE])
        got = self.np.asarray(viewer.receive(30).copy("host"))
        self.assertTrue((got[51:84, :21] == 128).all() and (got[51:84, 21] != 128).any())
