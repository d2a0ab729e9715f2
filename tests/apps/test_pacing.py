# SPDX-License-Identifier: LGPL-2.1-or-later
"""max-rate and keep-last."""

import itertools
import random
import time
from pathlib import Path

from support import AppTest, grey_of, needs_elements, publish_grey, wait_until

import harness  # isort: skip


def steps(values):
    return [later - earlier for earlier, later in itertools.pairwise(values)]


class MaxRate(AppTest):
    def camera(self, fps, count):
        """Unpaced, with the times of that rate."""
        return self.launch(
            f"videotestsrc num-buffers={count} ! video/x-raw,width=64,height=48,framerate={fps} ! "
            + self.sink("sync=false min-clients=1")
        )

    @needs_elements("videotestsrc")
    def test_frames_are_evenly_spaced_and_none_counts_as_a_drop(self):
        for fps, rate, spacings, count in (
            ("30/1", 5, {6}, 50),
            ("30000/1001", 5, {5, 6}, 50),
            ("25/1", 10, {2, 3}, 120),
            ("30/1", 0.5, {60}, 5),
            ("30/1", 30, {1}, 300),
            ("30/1", 1000, {1}, 300),
        ):
            with self.subTest(fps=fps, rate=rate):
                camera, viewer = self.camera(fps, 300), self.consumer(max_rate=rate)
                seen = [(frame.sequence, frame.follows_gap) for frame in viewer]
                # The first frame comes at once, and the others on the grid.
                first, *later = steps([number for number, _ in seen])
                self.assertLessEqual(set(later), spacings)
                self.assertIn(first, range(min(spacings), 2 * max(spacings) + 1))
                self.assertIn(len(seen), (count, count - 1) if first > 1 else (count,))
                self.assertFalse(any(gap for _, gap in seen))
                self.assertEqual(viewer.stats.skipped, 0)
                self.output_of(camera)

    def test_jitter_does_not_change_the_choice_and_the_producer_counts_no_drop(self):
        camera, viewer = self.link(max_rate=1, window=64)
        everything = self.consumer(window=64)
        self.assertTrue(camera.wait_for_consumers(2, 60))
        jitter, start = random.Random(1), time.monotonic_ns() // 10**9 * 10**9 - 10**8
        for number in range(17):
            captured = start + number * 250_000_000 + jitter.randrange(30_000_000)
            camera.publish_bytes(bytes([number]), "a/b", clock_time=captured)
        self.assertEqual(camera.stats.skipped, 0)
        camera.close()
        self.assertEqual([grey_of(frame) for frame in viewer], [0, 4, 8, 12, 16])
        self.assertEqual(len(list(everything)), 17)

    def test_the_source_is_not_woken_for_the_other_frames(self):
        camera = self.start(f"stampsrc fps=500 ! {harness.stamp_caps()} ! {self.sink()}")
        viewer = self.start(f"{self.src('max-rate=5')} ! fakesink sync=false")
        viewer.gets_frames(2, "src")

        def wake_ups():
            tasks = [Path(task, "status").read_text() for task in viewer.proc("task").iterdir()]
            ours = [task for task in tasks if task.split()[1].startswith(("cudaipc", "src:"))]
            return sum(int(task.split("voluntary_ctxt_switches:")[1].split()[0]) for task in ours)

        woken, published = wake_ups(), camera.stats("sink")["frames"]
        time.sleep(2)
        self.assertLess(wake_ups() - woken, (camera.stats("sink")["frames"] - published) / 5)
        self.assertEqual([viewer.stats("src")["skipped"], camera.stats("sink")["skipped"]], [0, 0])

    @needs_elements("videotestsrc")
    def test_the_sources_caps_and_durations_have_the_lower_rate(self):
        self.camera("30/1", 60)
        self.relay(
            "", "b", "lossless=true max-rate=5 timestamp-mode=original", sink="min-clients=1"
        )
        seen = [(frame.rate, frame.duration) for frame in self.consumer("b")]
        self.assertEqual(seen, [(5, 200_000_000)] * len(seen))
        self.assertIn(len(seen), (9, 10))

    def test_a_real_drop_is_still_counted(self):
        camera, viewer = self.link(lossless=False, max_rate=20, buffer_size=1)
        while camera.stats.skipped < 3:
            publish_grey(camera, 0)
            time.sleep(0.005)
        published = camera.stats.frames
        camera.close()
        self.assertTrue(list(viewer)[-1].follows_gap)
        self.assertIn(viewer.stats.skipped, range(3, published // 2))

    def test_a_compressed_stream_is_thinned_to_key_frames(self):
        camera, viewer = self.link(max_rate=1e6)
        for number in range(20):
            camera.publish_bytes(b"%d" % number, "video/x-test", keyframe=number % 5 == 0)
        camera.close()
        self.assertEqual([frame.tobytes() for frame in viewer], [b"0", b"5", b"10", b"15"])
        self.assertEqual(viewer.stats.skipped, 0)

    def test_a_rate_that_is_none_is_refused(self):
        for rate in (-1, float("nan"), 1e-9, "five"):
            self.assertRaisesRegex(ValueError, "max.rate is", self.consumer, max_rate=rate)


class KeepLast(AppTest):
    def test_each_consumer_that_joins_an_idle_producer_gets_its_newest_frame_once(self):
        camera = self.producer(keep_last=True)
        for value in range(5):
            publish_grey(camera, value)
        viewers = [self.consumer(lossless=bool(n)) for n in range(2)]
        self.assertEqual([grey_of(viewer.receive(10)) for viewer in viewers], [4, 4])
        publish_grey(camera, 5)
        for viewer in viewers:
            frame = viewer.receive(10)
            self.assertEqual((grey_of(frame), frame.follows_gap), (5, False))
            self.assertEqual(viewer.stats.skipped, 0)

    def test_by_default_nothing_is_kept(self):
        publish_grey(self.producer(), 1)
        viewer = self.consumer()
        wait_until(lambda: viewer.stats.peers)
        self.assertIsNone(viewer.receive(0.2))

    def test_after_a_change_of_payload_only_the_new_one_is_kept(self):
        keeper = self.producer(keep_last=True)
        publish_grey(keeper, 1)
        keeper.publish_bytes(b"text", "text/plain")
        viewer = self.consumer()
        self.assertEqual(viewer.receive(20).tobytes(), b"text")
        self.assertIsNone(viewer.receive(0.2))

    def test_the_kept_slot_is_never_lent_and_goes_with_its_producer(self):
        camera = self.producer(keep_last=True)
        publish_grey(camera, 1)
        for frame in [camera.borrow("GRAY8", 8, 8) for _ in range(8)]:
            frame.release()
        camera.publish_tensors({"a": b"xy"})
        viewer = self.consumer()
        self.assertEqual(viewer.receive(10).tensors["a"].tobytes(), b"xy")
        camera.close()
        wait_until(lambda: viewer.stats.pool_bytes == 0)

    def test_a_stage_keeps_the_last_forwarded_frame(self):
        camera, frames = self.link()
        results = self.producer("b", keep_last=True)
        publish_grey(camera, 1)
        results.forward(frames.receive(10))
        for value in range(2, 30):
            publish_grey(camera, value)
            frames.receive(10).release()
        self.assertEqual((grey_of(self.consumer("b").receive(10)), results.stats.copied), (1, 0))
        results.close()
        wait_until(lambda: camera.stats.held == 0)

    def test_a_live_source_gets_the_picture_of_a_sink_that_has_ended_and_then_the_end(self):
        sink = self.sink("keep-last=true sync=false")
        self.start(f"stampsrc num-buffers=3 ! {harness.stamp_caps()} ! {sink}").expect("eos")
        viewer = self.start(f"{self.src()} ! stampsink name=check sync=true")
        viewer.expect("eos")
        self.assertEqual((viewer.stats("check")["frames"], viewer.stats("src")["skipped"]), (1, 0))

    def test_an_old_picture_does_not_delay_the_frames_after_it(self):
        camera = self.producer(keep_last=True)
        publish_grey(camera, 1)
        time.sleep(3)
        viewer = self.start(f"{self.src()} ! fakesink name=out sync=true")
        wait_until(lambda: viewer.stats("out")["rendered"] == 1)
        start = time.monotonic()
        publish_grey(camera, 2)
        wait_until(lambda: viewer.stats("out")["rendered"] == 2)
        self.assertLess(time.monotonic() - start, 1.5)
