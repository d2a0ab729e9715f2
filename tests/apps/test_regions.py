# SPDX-License-Identifier: LGPL-2.1-or-later
"""Regions as objects: their ids, parents and attributes, through stages and through converters."""

import copy
import pickle

from support import AppTest, cudaipc, picture, wait_until

Region = cudaipc.Region
CAR = Region(20, 10, 40, 30, "car", 0.5, 7, id=5, attributes={"colour": "red", "sizes": [1, 2]})
PLATE = Region(120, 10, 40, 30, "plate", 0.25, parent=5)
SQUARE_PIXELS = "video/x-raw,pixel-aspect-ratio=1/1"


class Editing(AppTest):
    def received(self, *regions):
        camera, stage = self.link()
        camera.publish_copy(picture(8, 8), "GRAY8", regions=regions)
        return stage.receive(10)

    def test_a_region_is_still_a_tuple_of_seven(self):
        self.assertEqual(tuple(CAR), (20, 10, 40, 30, "car", 0.5, 7))
        self.assertEqual(len({CAR, CAR.replace(id=6), PLATE}), 2)
        self.assertNotEqual(CAR, CAR.replace(attributes={}))
        for same in (pickle.loads(pickle.dumps(CAR)), copy.deepcopy(CAR), CAR._replace(x=20)):
            self.assertEqual((same, same.id, type(same)), (CAR, 5, Region))
        self.assertEqual(repr(PLATE)[-20:], "rack=None, parent=5)")
        self.assertRaisesRegex(AttributeError, "replace", setattr, CAR, "id", 1)

    def test_each_gets_an_id_of_its_own_and_keeps_it(self):
        frame = self.received(PLATE, CAR, PLATE, CAR)
        ids = [region.id for region in frame.regions]
        self.assertEqual((frame.regions, ids[1], len(set(ids))), ((PLATE, CAR) * 2, 5, 4))
        stage, viewer = self.link(at="b")
        stage.forward(frame, regions=[CAR])
        later = [region.id for region in viewer.receive(10).regions]
        self.assertEqual((later[:4], len(set(later))), (ids, 5))

    def test_a_stage_filters_and_edits_them(self):
        frame = self.received(PLATE, CAR)
        stage, viewer = self.link(at="b")
        tracked = frame.regions[0].replace(track=3, attributes={"text": "AB 12"})
        stage.forward(frame, regions=[tracked], replace_regions=True)
        (got,) = viewer.receive(10).regions
        self.assertEqual((got, got.id), (tracked, frame.regions[0].id))
        self.assertRaises(TypeError, got.attributes.clear)
        stage.forward(frame, replace_regions=True)
        self.assertEqual(viewer.receive(10).regions, ())

    def test_bad_details_are_named(self):
        camera = self.producer()
        for changes, error, words in (
            ({"id": 0}, ValueError, "id is 0; count from 1"),
            ({"id": 2**31}, ValueError, "id is out of range"),
            ({"parent": "a"}, TypeError, "parent is 'a'"),
            ({"attributes": [1]}, TypeError, "attributes is a list"),
            ({"attributes": {"a": {1}}}, TypeError, r"attributes\['a'\]"),
        ):
            with self.assertRaisesRegex(error, words):
                camera.publish_bytes(b"", "a/b", regions=[CAR.replace(**changes)])


class Converters(AppTest):
    def through(self, middle, regions, at="b"):
        camera = self.producer(at + "0")
        stage = self.relay(at + "0", at, "lossless=true backend=host", middle)
        viewer = self.consumer(at)
        wait_until(lambda: len(stage.stats("sink")["clients"]) == 1)
        camera.publish_copy(picture(100, 200, 3), "RGB", regions=regions)
        frame = viewer.receive(30)
        self.assertEqual(stage.all("warning"), [])
        return frame

    def test_a_region_stays_one_with_all_its_fields_and_on_its_pixels(self):
        self.need_elements("videoconvert", "videoscale", "videoflip", "videocrop")
        cases = {
            "videoconvert ! video/x-raw,format=NV12": [CAR[:4], PLATE[:4]],
            "videoscale ! video/x-raw,width=100,height=50": [(10, 5, 20, 15), (60, 5, 20, 15)],
            f"videoscale ! {SQUARE_PIXELS},width=100,height=100": [
                (10, 30, 20, 15),
                (60, 30, 20, 15),
            ],
            "videoflip video-direction=90r": [(60, 20, 30, 40), (60, 120, 30, 40)],
            "videoflip video-direction=horiz ! queue": [(140, 10, 40, 30), (40, 10, 40, 30)],
            "videocrop left=30 top=5": [(0, 5, 30, 30), (90, 5, 40, 30)],
            "videocrop left=100 ! videoflip video-direction=180": [None, (40, 60, 40, 30)],
        }
        for n, (middle, boxes) in enumerate(cases.items()):
            with self.subTest(middle):
                wanted = tuple(
                    region.replace(x=box[0], y=box[1], width=box[2], height=box[3])
                    for region, box in zip((CAR, PLATE), boxes, strict=True)
                    if box
                )
                got = self.through(middle, [CAR, PLATE], str(n)).regions
                self.assertEqual(got, wanted)
                self.assertEqual(got[0].id == 5, boxes[0] is not None)

    def test_a_tracker_gives_a_track_that_a_later_stage_can_change(self):
        self.need_elements("ioutracker")
        frame = self.through("ioutracker", [CAR, PLATE])
        car, plate = frame.regions
        self.assertEqual((car, plate.replace(track=None)), (CAR, PLATE))
        self.assertIsNotNone(plate.track)

        editor = self.producer("c")
        stage = self.relay("c", "d", middle="videoconvert ! video/x-raw,format=NV12")
        viewer = self.consumer("d")
        wait_until(lambda: len(stage.stats("sink")["clients"]) == 1)
        for track in (99, None):
            edited = plate.replace(track=track, x=1, label="sign")
            editor.forward(frame, regions=[edited], replace_regions=True)
            (got,) = viewer.receive(30).regions
            self.assertEqual((got, got.id), (edited, plate.id))
