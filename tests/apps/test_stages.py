# SPDX-License-Identifier: LGPL-2.1-or-later
"""What holds along a chain of stages: origins, gaps, times, waits and costs."""

import signal
import threading
import time
from fractions import Fraction

from support import (
    AppTest,
    cudaipc,
    grey_of,
    needs_elements,
    needs_module,
    picture,
    publish_grey,
    wait_until,
)

ORIGINAL = "lossless=true timestamp-mode=original"


class Chain(AppTest):
    def await_consumers(self, at, count=1):
        wait_until(lambda: len(cudaipc.stat(self.address + at)["consumers"]) == count)


class Origins(Chain):
    def test_forwarding_and_like_keep_the_origin_and_a_restart_begins_a_new_stream(self):
        camera, frames = self.link(forward_eos=False)
        results, viewer = self.link(at="b")
        publish_grey(camera, 1)
        publish_grey(camera, 2)
        first, second = frames.receive(10), frames.receive(10)
        self.assertEqual(second.origin, (first.origin.stream, 2))
        results.forward(second)
        results.publish_tensors({"a": b"a"}, like=second.copy())
        publish_grey(results, 3)
        forwarded, alike, own = (viewer.receive(10) for _ in range(3))
        self.assertEqual({forwarded.origin, alike.origin}, {second.origin})
        self.assertNotEqual(own.origin.stream, first.origin.stream)
        self.assertIsNone(camera.borrow("GRAY8", 8, 8).origin)

        camera.close()
        camera = self.producer()
        self.assertTrue(camera.wait_for_consumers(1, 60))
        publish_grey(camera, 4)
        results.forward(frames.receive(10))
        restarted = viewer.receive(10)
        self.assertNotIn(restarted.origin.stream, (first.origin.stream, own.origin.stream))
        self.assertEqual([forwarded.follows_gap, restarted.follows_gap], [False, True])

    @needs_elements("videoconvert", "videoscale")
    def test_an_origin_and_a_gap_survive_a_stage_that_scales_and_converts(self):
        camera, frames = self.link({"rate": 25}, lossless=False, buffer_size=1)
        results = self.producer("b")
        middle = "videoconvert ! videoscale ! video/x-raw,format=RGB,width=4,height=4"
        self.relay("b", "c", ORIGINAL, middle)
        viewer = self.consumer("c")
        self.await_consumers("c")
        seen = []
        for burst in ([1], [2], [3, 4, 5], [6]):
            for value in burst:
                publish_grey(camera, value)
            frame = frames.receive(10)
            while frame.sequence != burst[-1]:
                frame = frames.receive(10)
            results.forward(frame)
            got = viewer.receive(30)
            self.assertEqual((got.origin, got.clock_time), (frame.origin, frame.clock_time))
            seen.append((got.width, got.follows_gap))
        self.assertEqual(seen, [(4, False), (4, False), (4, True), (4, False)])

    def test_a_gap_outlasts_a_frame_that_the_stage_or_a_max_rate_leaves_out(self):
        camera, frames = self.link(lossless=False, buffer_size=1)
        results, viewer = self.link(at="b")
        for value in range(3):
            publish_grey(camera, value)
        self.assertTrue(frames.receive(10).follows_gap)
        publish_grey(camera, 3)
        results.forward(frames.receive(10))
        self.assertTrue(viewer.receive(10).follows_gap)


class Times(Chain):
    def test_a_producer_gives_the_clock_time_and_the_dts(self):
        camera, viewer = self.link()
        captured = time.monotonic_ns() - 50_000_000
        for n in range(2):
            camera.publish_bytes(b"x", "a/b", clock_time=captured + 1000 * n, dts=7 + n)
        got = [(f.clock_time, f.pts, f.dts) for f in (viewer.receive(10), viewer.receive(10))]
        self.assertEqual(got, [(captured, 0, 7), (captured + 1000, 1000, 8)])
        self.assertRaisesRegex(ValueError, "negative dts", camera.publish_bytes, b"", "a/b", dts=-1)
        with self.assertRaisesRegex(ValueError, "CLOCK_MONOTONIC"):
            camera.publish_bytes(b"", "a/b", clock_time=2**62)

    def test_caps_and_durations_follow_a_stages_max_rate(self):
        camera, frames = self.link({"rate": 30}, max_rate=7.5)
        results, viewer = self.link(at="b")
        camera.publish_copy(picture(8, 8), "GRAY8", colorimetry="1:4:0:0")
        results.forward(frames.receive(10))
        got = viewer.receive(10)
        self.assertEqual((got.rate, got.duration), (Fraction(15, 2), 133_333_333))
        self.assertIn("framerate=(fraction)15/2, colorimetry=(string)1:4:0:0", got.caps)

    def test_consumers_at_one_rate_get_the_same_frames_whenever_they_joined(self):
        camera, start, consumers = self.producer(rate=30), time.monotonic_ns(), []
        for n in range(90):
            if n in (0, 8, 15):
                consumers.append(self.consumer(max_rate=5, window=64))
                self.assertTrue(camera.wait_for_consumers(len(consumers), 60))
            camera.publish_copy(picture(8, 8), "GRAY8", clock_time=start + n * 33_333_333)
        camera.close()
        first, *later = ([frame.sequence for frame in frames] for frames in consumers)
        self.assertIn(len(first), (14, 15))
        self.assertEqual(later, [[n for n in first if n > joined] for joined in (8, 15)])


class Waits(Chain):
    def test_only_the_hop_next_to_a_frozen_consumer_times_out(self):
        camera = self.producer(stall_timeout=1)
        self.relay("", "b", ORIGINAL, sink="stall-timeout=1")
        self.relay("b", "c", ORIGINAL, sink="stall-timeout=3")
        code = "print([f.origin.frame for f in cudaipc.Consumer(address + 'c', lossless=True)])"
        recorder, frozen = self.python(code), self.python(code)
        self.await_consumers("c", 2)
        frozen.send_signal(signal.SIGSTOP)
        for value in range(100):
            publish_grey(camera, value)
        skipped = camera.stats.skipped
        camera.close()
        self.assertEqual((self.output_of(recorder), skipped), (f"{list(range(1, 101))}\n", 0))

    def test_a_killed_stage_restarts_at_max_clients_while_its_frames_are_held(self):
        camera = self.producer(max_clients=1)
        held, viewer = [], self.consumer("b")
        for value in range(3):
            stage = self.relay("", "b", ORIGINAL)
            self.await_consumers("b")
            publish_grey(camera, value)
            held.append(viewer.receive(30))
            stage.kill()
        self.assertEqual(
            [(grey_of(f), f.follows_gap) for f in held], [(0, False), (1, True), (2, True)]
        )

    def test_a_lossy_consumer_ends_on_the_newest_frame_of_a_burst(self):
        camera, viewer = self.link(lossless=False, window=2)
        publish_grey(camera, 0)
        publish_grey(camera, 1)
        held = [viewer.receive(10)]
        while len(held) < 2:
            publish_grey(camera, 1)
            held.append(viewer.receive(10))
        for value in range(2, 100):
            publish_grey(camera, value)
        held.clear()
        self.assertEqual(grey_of(viewer.receive(10)), 99)

    def test_tensors_with_no_picture_queue_for_a_lossy_consumer(self):
        model, viewer = self.link(lossless=False)
        for n in range(100):
            model.publish_tensors({"n": bytes([n])}, pts=n)
        model.close()
        self.assertEqual([frame.pts for frame in viewer], list(range(100)))

    def test_a_timeout_includes_the_wait_for_another_threads_turn(self):
        camera, viewer = self.link({"stall_timeout": None}, window=1)
        publish_grey(camera, 0)
        waiters = [threading.Thread(target=publish_grey, args=(camera, 1)) for _ in range(4)]
        for waiter in waiters:
            waiter.start()
        start = time.monotonic()
        for _ in range(5):
            with self.assertRaisesRegex(TimeoutError, "within 0.02 s"):
                camera.publish_copy(picture(8, 8), "GRAY8", tensors={"a": b"a"}, timeout=0.02)
        elapsed = time.monotonic() - start
        viewer.close()
        for waiter in waiters:
            waiter.join()
        self.assertLess(elapsed, 1)


class Costs(Chain):
    def test_a_stage_merges_160_cameras_with_no_copy(self):
        links = [self.link(at=f"camera{n}") for n in range(160)]
        results, viewer = self.link(at="b")
        for turn in range(3):
            for n, (camera, frames) in enumerate(links):
                publish_grey(camera, n + turn)
                results.forward(frames.receive(10))
                self.assertEqual(grey_of(viewer.receive(10)), n + turn)
        self.assertEqual(results.stats.copied, 0)

    def test_alternating_kinds_of_frame_keep_their_pools(self):
        camera, viewer = self.link()
        addresses = set()
        for n in range(90):
            frame = camera.borrow("GRAY8", 64, 48 + n % 2)
            addresses.add(cudaipc._native.describe_tensor(frame.__dlpack__())[0])
            camera.publish(frame)
            camera.publish_bytes(b"x", "a/b")
            viewer.receive(10), viewer.receive(10)
            if n == 9:
                settled = camera.stats.pool_bytes
                addresses.clear()
        self.assertLessEqual(camera.stats.pool_bytes, settled)
        self.assertLessEqual(len(addresses), 6)

    def test_a_hundred_thousand_keys_cross_a_stage_of_elements_in_proportion(self):
        camera = self.producer()
        stage = self.relay("", "b", ORIGINAL)
        viewer = self.consumer("b")
        self.await_consumers("b")
        seconds = []
        for count in (10, 10_000, 100_000):
            meta, start = {f"key {n}": n for n in range(count)}, time.monotonic()
            camera.publish_bytes(b"", "a/b", meta=meta)
            self.assertEqual(viewer.receive(60).meta, meta)
            seconds.append(time.monotonic() - start)
        self.assertLess(seconds[2], 30 * seconds[1])
        self.assertIn("over 10,000", str(stage.expect("warning")))

    @needs_module("numpy")
    def test_what_is_too_large_is_refused_before_it_is_copied(self):
        import numpy

        # None of them takes memory until it is written out.
        huge = numpy.broadcast_to(numpy.float32(1), (1 << 20, 1 << 20))
        camera = self.producer()
        for meta in ({"a": huge}, {"a": {"b": [huge]}}, {"a": ["x" * (1 << 20)] * (1 << 20)}):
            with self.assertRaisesRegex(ValueError, "limit of 16 MiB"):
                camera.publish_bytes(b"", "a/b", meta=meta)
        self.assertRaisesRegex(ValueError, "limit of 4 GiB", camera.publish_tensors, {"a": huge})
