# SPDX-License-Identifier: LGPL-2.1-or-later
"""Consumers that start in the past."""

import itertools
import os
import threading
import time

from support import BACKEND, AppTest, cudaipc, grey_of, needs_elements, only_on, wait_until

STEP = 100_000_000  # Ten frames a second, on a clock that the test moves.
CAPS = "video/x-test"


class Stream(AppTest):
    def setUp(self):
        super().setUp()
        self.start_time, self.count = time.monotonic_ns(), 0

    def next_frame(self):
        self.count += 1
        return bytes([self.count % 256]), {"clock_time": self.start_time + self.count * STEP}

    def pictures(self, producer, count, side=8):
        for _ in range(count):
            value, times = self.next_frame()
            producer.publish_copy(
                memoryview(value * side**2).cast("B", (side, side)), "GRAY8", **times
            )

    def packets(self, producer, count, group=10):
        """The first of each group is a key frame."""
        for _ in range(count):
            value, times = self.next_frame()
            producer.publish_bytes(value, CAPS, keyframe=self.count % group == 1, **times)

    def numbers(self, consumer, last):
        """The frames up to that one, which must have no gap after the first."""
        got = []
        while last not in got:
            with consumer.receive(20) as frame:
                self.assertEqual(grey_of(frame), frame.origin.frame % 256)
                self.assertFalse(got and frame.follows_gap)
                got.append(frame.origin.frame)
        return got

    def assert_whole(self, got, earliest, latest):
        """The producer has been idle since its last frame, and that time counts as the past too."""
        self.assertEqual(got, list(range(got[0], got[-1] + 1)))
        self.assertIn(got[0], range(earliest, latest + 1))


class Rewinding(Stream):
    def test_it_starts_that_far_back_and_catches_up_with_no_gap_or_repeat(self):
        for at, options in enumerate(
            [{}, {"lossless": False}, {"backend": "host", "lossless": False}]
        ):
            with self.subTest(**options):
                self.count = 0
                producer = self.producer(str(at), history=10)
                self.pictures(producer, 200)
                consumer = self.consumer(str(at), rewind=5, **options)
                producer.wait_for_consumers(1, 60)
                self.pictures(producer, 30)
                self.assert_whole(self.numbers(consumer, 230), 150, 190)
                self.pictures(producer, 1)
                self.assertEqual(self.numbers(consumer, 231), [231])
                self.assertEqual(producer.stats.skipped, 0)

    def test_the_history_has_its_length_and_a_longer_rewind_is_a_warning(self):
        producer = self.producer(history=1.5)
        self.pictures(producer, 100)
        self.assertLess(cudaipc.stat(self.address)["slots"], 16 + 6)
        with self.assertLogs("cudaipc", "WARNING") as logs:
            self.assertEqual(self.numbers(self.consumer(rewind=60), 100), list(range(85, 101)))
            wait_until(lambda: logs.output)
        self.assertIn("keeps only 1.5 s", logs.output[0])

    def test_a_consumer_that_does_not_rewind_gets_none_of_it(self):
        producer = self.producer(history=10)
        self.pictures(producer, 5)
        consumer = self.consumer()
        producer.wait_for_consumers(1, 60)
        self.pictures(producer, 1)
        self.assertEqual(self.numbers(consumer, 6), [6])

    def test_a_video_model_holds_the_last_16_frames_in_place(self):
        producer = self.producer(history=1.5, pool_type="vmm")
        self.pictures(producer, 40)
        consumer = self.consumer(rewind=60, window=16)
        frames = [consumer.receive(20) for _ in range(16)]
        self.assertEqual((consumer.stats.copied, producer.stats.copied), (0, 40))

        self.assertEqual([grey_of(frame) for frame in frames], list(range(25, 41)))

    def test_each_frame_has_the_format_of_its_time_and_the_end_comes_after_them(self):
        producer = self.producer(history=10)
        for side in (8, 16, 8):
            self.pictures(producer, 10, side)
        consumer = self.consumer(rewind=10)
        producer.wait_for_consumers(1, 60)
        closer = threading.Thread(target=producer.close)
        closer.start()
        self.assertEqual([frame.width for frame in consumer], [8] * 10 + [16] * 10 + [8] * 10)
        closer.join()

    def test_max_rate_thins_the_past_too(self):
        producer = self.producer(history=10)
        self.pictures(producer, 61)
        consumer = self.consumer(rewind=10, max_rate=1)
        numbers = [consumer.receive(20).sequence for _ in range(5)]
        self.assertEqual([b - a for a, b in itertools.pairwise(numbers[1:])], [10] * 3)
        self.assertEqual(consumer.stats.skipped, 0)

    def test_a_stage_has_a_history_of_forwarded_frames(self):
        camera, frames = self.link()
        stage = self.producer("2", history=3)
        for _ in range(60):
            self.pictures(camera, 1)
            stage.forward(frames.receive(20))
        self.assertEqual(self.numbers(self.consumer("2", rewind=60), 60), list(range(30, 61)))
        self.assertEqual(stage.stats.copied, 0)
        stage.close()
        wait_until(lambda: camera.stats.held == 0)


class Neighbours(Stream):
    def test_one_that_is_frozen_in_the_past_slows_nobody_and_is_told_of_its_loss(self):
        producer, neighbour = self.link({"history": 2, "stall_timeout": None})
        for number in range(1, 300):
            self.pictures(producer, 1)
            self.assertEqual(self.numbers(neighbour, number), [number])
            if number == 30:
                frozen = self.consumer(rewind=2, window=2)
                first = frozen.receive(20).sequence
            if number > 30 and producer.stats.skipped:
                break
        self.assertIn(number, range(60, 150))
        self.assertEqual([frozen.receive(20).sequence for _ in range(2)], [first + 1, first + 2])
        self.pictures(producer, 1)
        self.assertTrue(frozen.receive(20).follows_gap)

    def test_a_file_waits_for_a_lossless_one_rather_than_lose_it(self):
        producer = self.producer(history=1, live=False, min_clients=0)
        self.pictures(producer, 20)
        consumer = self.consumer(rewind=1, lossless=None)
        producer.wait_for_consumers(1, 60)
        rest = threading.Thread(target=self.pictures, args=(producer, 300))
        rest.start()
        time.sleep(0.3)
        self.assert_whole(self.numbers(consumer, 320), 10, 20)
        rest.join()

    @only_on("host")
    def test_beyond_its_limit_the_history_is_shorter_and_says_so(self):
        producer = self.producer(history=100)
        with self.assertLogs("cudaipc", "WARNING") as logs:
            for _ in range(30):
                producer.publish(producer.borrow("GRAY8", 8192, 8192))
            wait_until(lambda: logs.output)
        self.assertIn("limit of 1 GiB", logs.output[0])
        self.assertEqual(self.consumer(rewind=100).receive(20).sequence, 16)


@only_on("host")
class ShortOfMemory(AppTest):
    def test_the_history_gives_way_and_a_lossy_consumer_goes_on(self):
        if os.environ.get("CUDAIPC_TEST_SANITIZERS", "none") != "none":
            self.skipTest("a sanitizer needs all the address space")
        producer = self.python(
            """
            with cudaipc.Producer(address, backend="host", history=1000) as out:
                out.wait_for_consumers()
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20),) * 2)
                for _ in range(60):
                    out.publish(out.borrow("GRAY8", 4096, 4096))
                    time.sleep(0.01)
            """,
            imports="cudaipc, resource, time",
        )
        late = [frame.sequence > 30 for frame in self.consumer(lossless=False)]
        self.assertGreater(sum(late), 10)
        self.assertIn("memory has run out", self.output_of(producer, stream="err"))


class Compressed(Stream):
    def test_it_starts_at_the_key_frame_before(self):
        producer = self.producer(history=100)
        self.packets(producer, 1005)
        got = self.numbers(self.consumer(rewind=60, lossless=False), 1005)
        self.assert_whole(got, 401, 601)
        self.assertEqual(got[0] % 10, 1)

    def test_with_keep_last_a_joiner_has_the_last_key_frame_and_all_since(self):
        producer = self.producer(keep_last=True)
        self.packets(producer, 37)
        consumer = self.consumer(lossless=False)
        self.assertEqual(self.numbers(consumer, 37), list(range(31, 38)))
        self.packets(producer, 1)
        self.assertEqual(self.numbers(consumer, 38), [38])

    def test_a_joiner_that_is_too_slow_for_the_last_group_starts_with_the_next(self):
        producer = self.producer(keep_last=True)
        self.packets(producer, 95, group=100)
        consumer = self.consumer(window=2)
        self.assertEqual(self.numbers(consumer, 1), [1])
        wait_until(lambda: consumer.stats.held == 2)
        self.packets(producer, 7, group=100)
        self.assertEqual([consumer.receive(20).sequence for _ in range(4)], [2, 3, 101, 102])

    @only_on("host")
    def test_a_lossy_joiner_that_never_catches_up_drops_again(self):
        producer = self.producer(keep_last=True)
        self.packets(producer, 100, group=1000)
        consumer = self.consumer(lossless=False)

        def has_dropped():
            self.packets(producer, 1, group=1000)
            return consumer.stats.skipped

        wait_until(has_dropped, "a drop", 20)

    @needs_elements("x264enc", "h264parse", "avdec_h264")
    def test_a_joiners_decoder_has_the_headers_and_a_picture_at_once(self):
        # One key frame in minutes, and the parameter sets only before the first.
        camera = self.start(
            "videotestsrc is-live=true ! video/x-raw,format=I420,width=64,height=48 ! "
            "x264enc tune=zerolatency key-int-max=9000 option-string=scenecut=0 ! "
            f"video/x-h264,stream-format=byte-stream ! {self.sink('keep-last=true')}"
        )
        wait_until(lambda: camera.stats("sink")["frames"] > 30)
        self.launch(
            f"cudapoolsrc address={self.address} ! avdec_h264 ! "
            f"cudapoolsink address={self.address}2 backend={BACKEND}"
        )
        consumer = self.consumer("2")

        def is_current():
            frame = consumer.receive(20)
            return camera.stats("sink")["frames"] - frame.origin.frame < 10

        wait_until(is_current, "the present", 20)
