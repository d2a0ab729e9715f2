# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a frame says about itself, and what a stage adds: meta, regions, colorimetry and like=."""

import copy
import json
import math
from fractions import Fraction

from support import (
    AppTest,
    cudaipc,
    needs_elements,
    needs_module,
    picture,
    wait_until,
)

META = {
    "int": -3,
    "big": 2**40,
    "bigger": 2**64 - 1,
    "huge": 10**30,
    "float": 0.1,
    "floats": [1e300, 5e-324, -math.inf],
    "tiny": 5e-324,
    "whole": 2.0,
    "yes": True,
    "nothing": None,
    "word": "cat",
    "empty": "",
    "null": "NULL",
    "number as text": "12",
    "text": 'a, b=(int)1; "q" \\ <x> [y] {z}\n\t\x7f caf\u00e9 \U0001f408',
    "nul": "a\0b\udc80",
    "nested": {"a": [1, "two", {"three": None}], "": []},
    "": "no key",
    "a.json": "[1]",
    "+41, caf\u00e9=": 1,
    "0": 0,
}


class Results(AppTest):
    def through_elements(self, middle="identity"):
        """A producer, and a consumer that has a source and a sink between it and that."""
        camera = self.producer()
        stage = self.relay("", "b", "lossless=true timestamp-mode=original", middle)
        viewer = self.consumer("b")
        wait_until(lambda: len(stage.stats("sink")["clients"]) == 1)
        return camera, viewer, stage

    def test_a_meta_arrives_as_it_was_sent_also_by_way_of_gstreamer(self):
        for camera, viewer, *stage in (self.link(at="c"), self.through_elements()):
            camera.publish_copy(picture(8, 8), "GRAY8", meta=META)
            got = viewer.receive(30).meta
            self.assertEqual(json.dumps(got), json.dumps(META))
            self.assertEqual([one.all("warning") for one in stage], [[]] * len(stage))

    def test_plain_values_are_fields_of_their_own_types_in_a_custom_meta(self):
        camera, viewer = self.link()
        camera.publish_bytes(b"", "a/b", meta={"n": 1, "name": "a b", "list": [1]})
        fields = {"n": 1, "name": "a b", "list.json": "[1]"}
        self.assertEqual(viewer.receive(10).custom_metas, (("CudaIpcMeta", fields),))

    def test_a_later_stage_replaces_a_value_with_one_of_another_kind(self):
        links = [self.link(at=str(n)) for n in range(3)]
        links[0][0].publish_bytes(b"x", "a/b", meta={"a": 1})
        frame = links[0][1].receive(10)
        for (producer, consumer), value in zip(links[1:], ([2], 3), strict=True):
            producer.forward(frame, meta={"a": value})
            self.assertEqual((frame := consumer.receive(10)).meta, {"a": value})

    @needs_module("numpy")
    def test_a_meta_takes_the_numbers_and_arrays_of_a_library(self):
        import numpy

        camera, viewer = self.link()
        meta = {"a": numpy.float32(0.5), "b": numpy.arange(2), "c": [numpy.bool_(True)], "d": (1,)}
        camera.publish_bytes(b"", "a/b", meta=meta)
        self.assertEqual(viewer.receive(10).meta, {"a": 0.5, "b": [0, 1], "c": [True], "d": [1]})

    def test_a_bad_meta_is_named_and_publishes_nothing(self):
        camera = self.producer()
        loop = []
        loop.append(loop)
        for meta, error, words in (
            ({1: 2}, TypeError, "the key 1"),
            ({"a": {1, 2}}, TypeError, r"meta\['a'\].* set is not like JSON"),
            ({"a": loop}, ValueError, r"meta\['a'\].*Circular"),
            ([1], TypeError, "give a dict"),
            ({"a": "x" * (17 << 20)}, ValueError, "limit of 16 MiB"),
            ({str(n): "x" * (1 << 20) for n in range(17)}, ValueError, "limit of 16 MiB"),
        ):
            with self.assertRaisesRegex(error, words):
                camera.publish_bytes(b"", "a/b", meta=meta)
        self.assertEqual(camera.stats.frames, 0)

    def test_a_frames_own_dicts_refuse_changes_that_would_be_lost(self):
        camera, viewer = self.link()
        camera.publish_bytes(b"", "a/b")
        frame = viewer.receive(10)
        self.assertEqual((frame.meta, frame.tensors, frame.custom_metas), ({}, {}, ()))
        for mapping in (frame.meta, frame.tensors):
            self.assertRaisesRegex(TypeError, "forward", mapping.__setitem__, "a", 1)
        copy.deepcopy(frame.meta)["a"] = frame.meta.copy()["a"] = 1

    def test_regions_cross_a_stage_of_elements_once_each(self):
        camera, viewer, _ = self.through_elements()
        regions = (cudaipc.Region(1, 2, 3, 4), cudaipc.Region(1, 2, 3, 4, "cat", 0.25, 7)) * 2
        for meta in (None, {"a": 1}):
            camera.publish_copy(picture(8, 8), "GRAY8", regions=regions, meta=meta)
            self.assertEqual(viewer.receive(30).regions, regions)

    def test_colorimetry_is_the_producers_or_what_gstreamer_assumes(self):
        camera, viewer, _ = self.through_elements()
        for name, height, given, expected in (
            ("NV12", 576, None, "bt601"),
            ("NV12", 720, None, "bt709"),
            ("NV12", 720, "bt601", "bt601"),
            ("I420", 8, "1:3:5:1", "1:3:5:1"),
            ("RGB", 8, None, "sRGB"),
        ):
            camera.publish(camera.borrow(name, 16, height, colorimetry=given))
            self.assertEqual(viewer.receive(30).colorimetry, expected)
        camera.publish_bytes(b"x", "a/b")
        self.assertIsNone(viewer.receive(30).colorimetry)
        for wrong in ("BT709", "", "1:2:3", "9:9:9:9", "bt709, width=1"):
            with self.assertRaisesRegex(ValueError, "such as bt709"):
                camera.borrow("NV12", 8, 8, colorimetry=wrong)

    @needs_elements("videotestsrc")
    def test_like_keeps_the_times_and_as_much_of_the_caps_as_still_holds(self):
        self.launch(
            "videotestsrc num-buffers=2 timestamp-offset=5000 ! video/x-raw,format=NV12,width=16,"
            "height=8,framerate=25/2,colorimetry=bt2020,pixel-aspect-ratio=4/3 ! "
            + self.sink("min-clients=1 sync=false")
        )
        frame = list(self.consumer())[-1]
        results, viewer = self.link(at="b")
        results.publish_copy(frame.copy(), "NV12", like=frame)
        results.publish(results.borrow("I420", 8, 4), like=frame.copy("host"))
        results.publish_copy(picture(2, 2, 3), "RGB", like=frame)
        results.publish_tensors({"a": b"a"}, like=frame)
        results.publish_bytes(b"{}", "application/json", like=frame)
        same, smaller, rgb, *others = got = [viewer.receive(10) for _ in range(5)]
        times = {(one.pts, one.duration, one.clock_time, one.rate) for one in got}
        self.assertEqual(times, {(80_005_000, 80_000_000, frame.clock_time, Fraction(25, 2))})
        self.assertEqual(same.caps, frame.caps)
        self.assertEqual([one.colorimetry for one in (smaller, rgb)], ["bt2020", "sRGB"])
        for part in ("format=(string)I420", "width=(int)8", "pixel-aspect-ratio=(fraction)4/3"):
            self.assertIn(part, smaller.caps)
        self.assertEqual(others[1].caps, "application/json")

        player = self.launch(f"cudapoolsrc address={self.address}b lossless=true ! fakesink -v")
        self.assertTrue(results.wait_for_consumers(2, 60))
        results.publish_copy(picture(2, 2, 3), "RGB", like=frame, pts=7)
        self.assertEqual(viewer.receive(10).pts, 7)
        results.close()
        self.assertRegex(self.output_of(player), r"format=\(string\)RGB.*25/2.*4/3")

    def test_like_must_be_a_received_frame(self):
        camera = self.producer()
        borrowed = camera.borrow("GRAY8", 8, 8)
        for like, error in ((borrowed, ValueError), (1, TypeError)):
            with self.assertRaisesRegex(error, "received frame"):
                camera.publish_copy(picture(8, 8), "GRAY8", like=like)
        self.assertRaisesRegex(ValueError, "give caps", camera.publish_bytes, b"")
