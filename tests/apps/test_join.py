# SPDX-License-Identifier: LGPL-2.1-or-later
"""The join: a slow model's results on every frame of its camera."""

import asyncio
import math
import os
import resource
import select
import signal
import threading
import time
from collections import Counter
from functools import partial

from support import AppTest, cudaipc, grey_of, only_on, picture, wait_until

Region = cudaipc.Region
MILLISECOND = 1_000_000

# It finds a region whose x is the frame's number.
MODEL = """
    with cudaipc.Consumer(address, connection_timeout=60, {options}) as frames:
        with cudaipc.Producer(address + {at!r}, backend=backend) as results:
            for frame in frames:
                time.sleep({seconds})
                if (number := frame.origin.frame) % {every} == 0:
                    results.forward(frame, regions=[cudaipc.Region(number, 0, 1, 1, {at!r})])
                    print(number, flush=True)
"""


def found(frame):
    return {region.label: region.x for region in frame.regions}


def mappings_of_rings():
    with open("/proc/self/maps") as maps:
        return Counter(line.split()[4] for line in maps if "producer-ring" in line)


class JoinTest(AppTest):
    def model(self, at, seconds=0, every=1, options=""):
        return self.python(MODEL.format(at=at, seconds=seconds, every=every, options=options))

    def seen_by(self, model):
        return [int(number) for number in self.text_of(model).split()]

    def join(self, *results, **options):
        addresses = [self.address + at for at in results]
        return self.consumer(**{"lossless": None, "results": addresses, **options})

    def await_readers(self, at):
        statuses = partial(cudaipc.discover, self.directory)
        wait_until(lambda: statuses().get(self.address + at, {}).get("consumers"))

    def shoot(self, camera, value=0, **given):
        camera.publish_copy(memoryview(bytes([value]) * 64).cast("B", (8, 8)), "GRAY8", **given)

    def film(self, camera, count, interval=0.0):
        """From another thread, and then it ends the stream."""

        def run():
            with camera:
                start = time.monotonic()
                for n in range(1, count + 1):
                    time.sleep(max(start + n * interval - time.monotonic(), 0))
                    self.shoot(camera, n % 256)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()


class StepByStep(JoinTest):
    """The test is the camera, the models and the join."""

    def graph(self, *names, **options):
        earlier = mappings_of_rings()
        self.camera, self.model_input = self.link()
        self.stages = [self.producer(name) for name in names]
        self.joined = self.join(*names, **{"results_wait": math.inf, **options})
        self.assertTrue(self.camera.wait_for_consumers(2, 60))
        for stage in self.stages:
            self.assertTrue(stage.wait_for_consumers(1, 60))
        # A producer counts a consumer before that has heard so, and has mapped the ring too.
        wait_until(lambda: set((mappings_of_rings() - earlier).values()) == {2})
        self.start_time = time.monotonic_ns()
        return self.stages

    def next_frame(self, at_ms=0, **given):
        self.shoot(self.camera, 7, clock_time=self.start_time + at_ms * MILLISECOND, **given)
        return self.model_input.receive(10)

    def warnings(self):
        return self.assertLogs("cudaipc", "WARNING")

    def test_a_waiting_frame_outlasts_a_call_that_fails(self):
        if "undefined" in os.environ.get("CUDAIPC_TEST_SANITIZERS", ""):
            self.skipTest("UBSan needs descriptors of its own")
        (det,) = self.graph("det")
        self.joined.fileno()
        with self.next_frame() as first:
            det.forward(first)
        self.assertTrue(self.joined.receive(10))
        frame = self.next_frame()
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            self.assertRaisesRegex(cudaipc.Error, "out of file descriptors", self.joined.receive, 0)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        det.forward(frame)
        self.assertEqual(self.joined.receive(10).origin, frame.origin)

    def test_a_frame_has_its_own_results_or_the_last_until_they_expire(self):
        (det,) = self.graph("det", results_max_age=0.5)
        with self.next_frame() as frame:
            self.assertIsNone(self.joined.receive(0.05))
            det.forward(
                frame, regions=[Region(1, 2, 3, 4)], tensors={"t": picture(5)}, meta={"n": 1}
            )
        for at_ms in (100, 500, 501):
            self.next_frame(at_ms).release()

        frames = [self.joined.receive(10) for _ in range(4)]
        ages = [frame.results.get(det.address) for frame in frames]
        self.assertEqual(ages, [0, 100 * MILLISECOND, 500 * MILLISECOND, None])
        for frame in frames[:3]:
            got = frame.regions, frame.meta, frame.tensors["t"].tobytes(), grey_of(frame)
            self.assertEqual(got, ((Region(1, 2, 3, 4),), {"n": 1}, picture(5).tobytes(), 7))
        self.assertEqual((frames[3].regions, frames[3].meta, frames[3].tensors), ((), {}, {}))

    def test_with_no_age_a_frame_has_only_its_own(self):
        (det,) = self.graph("det", results_max_age=0)
        det.forward(self.next_frame(), regions=[Region(1, 2, 3, 4)])
        self.next_frame().release()
        self.assertEqual([len(self.joined.receive(10).regions) for _ in "ab"], [1, 0])

    def test_results_that_come_out_of_order_reach_their_own_frames(self):
        (det,) = self.graph("det")
        frames = [self.next_frame(n) for n in range(3)]
        for n in (2, 1, 0):
            self.assertIsNone(self.joined.receive(0.02))
            det.forward(frames[n], meta={"n": n})
        self.assertEqual([self.joined.receive(10).meta["n"] for _ in frames], [0, 1, 2])

    def test_a_region_that_comes_by_two_paths_is_one_with_the_fields_of_both(self):
        tracker, classifier, other = self.graph("tracker", "classifier", "other")
        detector, detected = self.link(at="det")
        frame = self.next_frame()
        car = Region(1, 2, 3, 4, "car", id=1)
        detector.forward(frame, regions=[car], meta={"model": "v2"})
        cars = detected.receive(10)
        tracker.forward(cars, regions=[cars.regions[0].replace(track=9)], replace_regions=True)
        red = cars.regions[0].replace(attributes={"colour": "red"})
        classifier.forward(cars, regions=[red], replace_regions=True)
        other.forward(frame, regions=[Region(5, 5, 1, 1, id=1), Region(6, 6, 1, 1, parent=1)])

        with self.assertNoLogs("cudaipc", "WARNING"):
            merged, body, hand = self.joined.receive(10).regions
        self.assertEqual((merged, merged.id), (red.replace(track=9), 1))
        self.assertEqual((body.x, hand.parent), (5, body.id))
        self.assertNotEqual(body.id, 1)

    def test_frames_that_reuse_the_same_results_each_have_their_own_ages(self):
        first, second = self.graph("first", "second", results_max_age=0.045)
        cat, dog = Region(1, 2, 3, 4, "cat"), Region(4, 3, 2, 1, "dog")
        for at_ms, labels, ages in (
            (0, "cat", [0]),
            (10, "cat dog", [10, 0]),
            *((at_ms, "cat dog", [at_ms, at_ms - 10]) for at_ms in (20, 30, 40)),
            (50, "dog", [40]),
            (52, "dog", [42]),
            (60, "", []),
        ):
            with self.next_frame(at_ms) as frame:
                if at_ms == 0:
                    first.forward(frame, regions=[cat], meta={"n": 1})
                    second.forward(frame)
                elif at_ms == 10:
                    second.forward(frame, regions=[dog])
            got = self.joined.receive(10)
            self.assertEqual([region.label for region in got.regions], labels.split())
            self.assertEqual(got.meta, {"n": 1} if "cat" in labels else {})
            wanted = [age * MILLISECOND for age in ages + [0] * (at_ms == 0)]
            self.assertEqual(list(got.results.values()), wanted)

    def test_an_older_copy_of_a_region_only_adds_its_fields(self):
        (classifier,) = self.graph("classifier")
        car, bus = Region(0, 0, 4, 4, "car"), Region(0, 0, 1, 1, "bus", track=2)
        frame = self.next_frame(regions=[car, bus, Region(7, 7, 1, 1, "gone")])
        known = [region.replace(attributes={"is": region.label}) for region in frame.regions]
        plate = Region(1, 1, 1, 1, "plate", parent=known[0].id)
        classifier.forward(frame, regions=[*known, plate], replace_regions=True)
        self.next_frame(1, regions=[bus.replace(x=6), car.replace(x=1)]).release()
        self.assertEqual(self.joined.receive(10).regions, (*known, plate))
        later = self.joined.receive(10).regions
        moved = known[1].replace(x=6), known[0].replace(x=1), plate.replace(parent=later[1].id)
        self.assertEqual(later, moved)

    def test_the_first_stream_has_a_name_with_one_warning(self):
        first, second = self.graph("first", "second")
        with self.warnings() as logs:
            for n in range(3):
                frame = self.next_frame(n, meta={"camera": n})
                second.forward(frame, tensors={"t": b"2", "u": b"3"}, meta={"k": 2})
                first.forward(frame, tensors={"t": b"1"}, meta={"k": 1})
                got = self.joined.receive(10)
                tensors = {name: tensor.tobytes() for name, tensor in got.tensors.items()}
                self.assertEqual(
                    (tensors, got.meta), ({"t": b"1", "u": b"3"}, {"camera": n, "k": 1})
                )
            del frame
            self.next_frame(3, meta={"camera": 3}).release()
            self.assertEqual(self.joined.receive(10).meta["camera"], 3)
        self.assertEqual(len(logs.output), 2)
        self.assertRegex(logs.output[0], "tensor 't' of the result stream .*second")
        self.assertRegex(logs.output[1], "key 'k' of the result stream .*second")

    def test_results_of_a_smaller_copy_land_on_the_right_pixels(self):
        (det,) = self.graph("det")
        small = {"like": self.next_frame(), "regions": [Region(1, 1, 2, 1)]}
        det.publish_copy(picture(2, 4), "GRAY8", **small)
        self.assertEqual(self.joined.receive(10).regions, (Region(2, 4, 4, 4),))

    def test_reading_results_holds_no_picture(self):
        (tracker,) = self.graph("tracker")
        detector, detected = self.link(at="det")
        detector.forward(self.next_frame(), tensors={"t": picture(5)})
        tracker.forward(detected.receive(10))
        self.joined.receive(10).release()
        wait_until(lambda: self.camera.stats.held == 0)
        self.next_frame(1).release()
        detector.forward(self.next_frame(2))
        tracker.forward(detected.receive(10))
        self.assertEqual(self.joined.receive(10).tensors["t"].tobytes(), picture(5).tobytes())

    @only_on("cuda", "simulated")
    def test_reading_results_in_host_memory_downloads_no_picture(self):
        (det,) = self.graph("det", backend="host")
        det.forward(self.next_frame(), regions=[Region(1, 2, 3, 4)])
        self.assertEqual((len(self.joined.receive(10).regions), det.stats.copied), (1, 0))
        det.forward(self.next_frame(1), tensors={"t": picture(5)})
        tensor = self.joined.receive(10).tensors["t"]
        self.assertEqual((tensor.backend, tensor.tobytes()), ("host", picture(5).tobytes()))
        self.assertEqual(det.stats.copied, 1)

    def test_a_joined_frame_is_forwarded_with_no_copy(self):
        (det,) = self.graph("det")
        stage, viewer = self.link(at="out")
        det.forward(self.next_frame(), regions=[Region(1, 2, 3, 4)], tensors={"t": picture(5)})
        stage.forward(self.joined.receive(10))
        frame = viewer.receive(10)
        # The viewer's hold keeps the tensor, while later ones take the detector's other slots.
        for n in range(1, 80):
            det.forward(self.next_frame(n), tensors={"t": bytes(20000)})
            self.joined.receive(10)
        self.assertEqual((frame.results, len(frame.regions)), ({det.address: 0}, 1))
        self.assertEqual((frame.tensors["t"].tobytes(), grey_of(frame)), (picture(5).tobytes(), 7))
        self.assertEqual((stage.stats.copied, self.joined.stats.copied), (0, 0))

    def test_a_new_stream_never_gets_the_old_ones_results(self):
        (det,) = self.graph("det", results_wait=0.05)
        det.forward(self.next_frame(), regions=[Region(1, 2, 3, 4)])
        self.assertEqual(len(self.joined.receive(10).regions), 1)
        self.camera.close("it restarts")
        self.camera = self.producer()
        self.assertTrue(self.camera.wait_for_consumers(2, 60))
        with self.next_frame(1):
            frame = self.joined.receive(10)
        self.assertEqual((frame.origin.frame, frame.regions, frame.results), (1, (), {}))

    def test_a_stream_of_another_origin_is_a_warning_and_is_not_waited_for(self):
        (stranger,) = self.graph("stranger")
        self.shoot(stranger, regions=[Region(1, 2, 3, 4)])
        self.next_frame()
        with self.warnings() as logs:
            self.assertEqual(self.joined.receive(10).regions, ())
        self.assertRegex(logs.output[0], "stranger' comes from another origin")

    def test_a_stream_that_refuses_us_is_a_warning(self):
        self.link(at="det", producer={"max_clients": 1})
        camera, joined = self.producer(), self.join("det", results_wait=1)
        self.assertTrue(camera.wait_for_consumers(1, 60))
        with self.warnings() as logs:
            wait_until(lambda: self.shoot(camera) or (joined.receive(10) and logs.output))
        self.assertRegex("".join(logs.output), "going on without the result stream .*max-clients")

    def test_the_descriptor_follows_the_wait(self):
        (det,) = self.graph("det")
        descriptor = self.joined.fileno()
        frames = [self.next_frame(n) for n in range(2)]
        wakes, until = 0, time.monotonic() + 0.2
        while time.monotonic() < until:
            wakes += len(select.select([descriptor], [], [], 0.05)[0])
            self.assertIsNone(self.joined.receive(0))
        self.assertLess(wakes, 30)

        async def receive():
            asyncio.get_running_loop().call_later(0.05, det.forward, frames[0])
            return await self.joined.receive_async(10)

        self.assertEqual(asyncio.run(receive()).results, {det.address: 0})

    def test_addresses_are_taken_as_people_write_them(self):
        camera, det = self.producer(), self.producer("det")
        joined = self.consumer(results=f" unix:{det.address}/ , {self.address}b,", results_wait=9)
        self.assertTrue(camera.wait_for_consumers(1, 60) and det.wait_for_consumers(1, 60))
        joined.close()
        for options, words in (
            ({"results": [det.address] * 2}, "name each stream once"),
            ({"results": self.address}, "reads already"),
            ({"results": det.address, "results_wait": -1}, "results_wait is -1"),
        ):
            self.assertRaisesRegex(ValueError, words, self.consumer, **options)


class Cameras(JoinTest):
    def test_two_slow_models_beside_a_camera(self):
        camera = self.producer(rate=30)
        models = {
            at: self.model(at, seconds, options="max_rate=5")
            for at, seconds in (("det", 0.05), ("pose", 0.15))
        }
        joined = self.join("det", "pose", results_wait=1.5)
        self.assertTrue(camera.wait_for_consumers(3, 60))
        for at in models:
            self.await_readers(at)
        self.film(camera, 60, 1 / 30)
        frames = [(frame.sequence, found(frame), frame.results) for frame in joined]

        self.assertEqual([number for number, *_ in frames], list(range(1, 61)))
        self.assertEqual(joined.stats.copied, 0)
        for at, model in models.items():
            self.output_of(model)
            seen = self.seen_by(model)
            self.assertGreater(len(seen), 5)
            for number, regions, ages in frames:
                last = max(n for n in seen if n <= number)
                self.assertEqual(
                    (regions[at], ages[self.address + at] == 0), (last, last == number)
                )

    def test_a_model_that_fails_never_stalls_the_video(self):
        camera = self.producer(rate=30)
        joined = self.join("det", "absent", results_wait=0.2, results_max_age=0.3)
        self.assertTrue(camera.wait_for_consumers(1, 60))

        def until(has_results):
            """Each frame comes within the wait, and none is lost."""

            def step():
                self.shoot(camera)
                frame = joined.receive(5)
                self.assertFalse(frame.follows_gap)
                return bool(frame.regions) == has_results

            wait_until(step)

        until(False)
        for trouble in (signal.SIGSTOP, signal.SIGKILL):
            model = self.model("det")
            until(True)
            model.send_signal(trouble)
            until(False)
            model.kill()
            model.wait()

    def test_a_wait_beyond_the_window_loses_no_frame(self):
        camera, _frozen = self.link({"rate": 100}, lossless=False)
        det, joined = self.producer("det"), self.join("det", results_wait=3600)
        self.assertTrue(camera.wait_for_consumers(2, 60) and det.wait_for_consumers(1, 60))
        self.film(camera, 90, 0.02)
        self.assertEqual([grey_of(joined.receive(30)) for _ in range(20)], list(range(1, 21)))


class Files(JoinTest):
    def run_file(self, count, *results, readers, **options):
        camera = self.producer(live=False, rate=30, min_clients=readers)
        joined = self.join(*results, **options)
        self.film(camera, count)
        frames = []
        while len(frames) < count:
            frame = joined.receive(30)
            frames.append(
                (found(frame), list(frame.results.values()), [r.id for r in frame.regions])
            )
        self.assertRaises(cudaipc.EndOfStream, joined.receive, 30)
        return frames

    def test_the_output_is_the_same_on_every_run(self):
        runs = []
        for seconds in (0, 0.02):
            models = [self.model("det", seconds, options="max_rate=5"), self.model("pose", every=4)]
            runs.append(self.run_file(100, "det", "pose", readers=3))
            for model in models:
                self.output_of(model)
        self.assertEqual(runs[0], runs[1])
        wanted = [{"det": n - (n - 1) % 6, "pose": n - n % 4} for n in range(4, 101)]
        self.assertEqual([regions for regions, *_ in runs[0][3:]], wanted)

    def test_a_very_low_rate_does_not_deadlock_it_through_any_stage(self):
        self.model("det", options="max_rate=0.1")
        stage = self.sink(f"address={self.address}out sync=false min-clients=1")
        self.start(f"{self.src(f'address={self.address}det lossless=true')} ! queue ! {stage}")
        frames = self.run_file(320, "out", readers=2, results_max_age=100)
        self.assertEqual([regions["det"] for regions, *_ in frames], [1] * 300 + [301] * 20)

    def test_a_join_at_a_very_low_rate_does_not_deadlock_it(self):
        self.model("det")
        camera = self.producer(live=False, rate=30, min_clients=2)
        joined = self.join("det", max_rate=0.2)
        self.film(camera, 320)
        self.assertEqual([found(joined.receive(30))["det"] for _ in range(3)], [1, 151, 301])

    def test_a_model_at_a_very_low_rate_need_not_publish_each_frame(self):
        self.python(
            """
            with cudaipc.Consumer(address, connection_timeout=60, max_rate=0.3) as frames:
                with cudaipc.Producer(address + "det", backend=backend) as results:
                    for frame in frames:
                        if frame.sequence == 1:
                            results.forward(frame)
            """
        )
        self.assertEqual(len(self.run_file(250, "det", readers=2)), 250)

    def test_a_model_that_comes_when_the_file_stands_still_does_not_deadlock_it(self):
        det = self.producer("det")
        camera = self.producer(live=False, rate=30)
        joined = self.join("det", connection_timeout=1)
        self.assertTrue(det.wait_for_consumers(1, 60))
        self.film(camera, 100)
        with self.assertLogs("cudaipc", "WARNING") as logs:
            self.assertEqual(grey_of(joined.receive(30)), 1)
        self.assertRegex("".join(logs.output), "until it publishes")
        det.close()
        self.assertEqual([grey_of(frame) for frame in joined], list(range(2, 101)))

    def test_a_model_that_never_comes_is_a_warning(self):
        with self.assertLogs("cudaipc", "WARNING") as logs:
            frames = self.run_file(20, "absent", readers=1, connection_timeout=0.5)
        self.assertEqual(frames, [({}, [], [])] * 20)
        self.assertRegex("".join(logs.output), "absent', which has not come within 0.5 s")


class Elements(JoinTest):
    def test_results_of_a_letterboxed_and_turned_copy_reach_an_element_and_its_consumers(self):
        self.need_elements("videoscale", "videoflip")
        camera = self.producer(rate=30)
        square = "video/x-raw,width=100,height=100,pixel-aspect-ratio=1/1"
        middle = f"videoscale ! {square} ! videoflip video-direction=90r"
        scaler = self.relay("", "small", "lossless=true backend=host", middle)
        small, det = self.consumer("small"), self.producer("det")
        joiner = self.relay(
            "", "out", f"results={det.address},{self.address}absent results-wait=20"
        )
        viewer = self.consumer("out")
        for stage in (scaler, joiner):
            wait_until(lambda stage=stage: len(stage.stats("sink")["clients"]) == 1)
        self.assertTrue(det.wait_for_consumers(1, 60))

        for _ in range(2):
            camera.publish_copy(picture(100, 200, 3), "RGB")
        results = {"regions": [Region(55, 10, 15, 20, "cat", 0.5)], "meta": {"n": 1}}
        det.publish_tensors({"t": picture(5)}, like=small.receive(30), **results)
        small.receive(30).release()
        own, next_one = viewer.receive(30), viewer.receive(30)
        for frame in (own, next_one):
            got = frame.regions, frame.meta, frame.tensors["t"].tobytes()
            self.assertEqual(
                got, ((Region(20, 10, 40, 30, "cat", 0.5),), {"n": 1}, picture(5).tobytes())
            )
        self.assertEqual(own.results, {det.address: 0})
        self.assertGreater(next_one.results[det.address], 0)
        ages = {"addresses": [det.address, f"{self.address}absent"], "ages": [0, -1]}
        self.assertIn(("CudaIpcResults", ages), own.custom_metas)
        self.assertEqual((joiner.stats("sink")["copied"], joiner.all("warning")), (0, []))

    def test_the_wait_counts_in_the_latency(self):
        camera, _frozen = self.link({"rate": 30}, lossless=False)
        det = self.producer("det")
        source = self.src(f"results={det.address} results-wait=0.4")
        preview = self.start(
            f"{source} ! queue ! fakesink name=screen sync=true max-lateness=150000000"
        )
        self.assertTrue(camera.wait_for_consumers(2, 60) and det.wait_for_consumers(1, 60))
        self.film(camera, 30, 1 / 30)
        preview.expect("eos")
        self.assertEqual(preview.stats("screen")["rendered"], 30)
