# SPDX-License-Identifier: LGPL-2.1-or-later
"""Many streams from one thread."""

import socket
import threading
import time

from support import BACKEND, AppTest, cudaipc, grey_of, only_on, publish_grey, wait_until


def values(batch):
    return {address.rpartition("/")[2]: frame.tobytes()[0] for address, frame in batch.items()}


class Cameras(AppTest):
    def camera(self, name, **options):
        producer = cudaipc.Producer(self.directory / name, backend=BACKEND, **options)
        self.addCleanup(producer.close)
        return producer

    def watch(self, where=None, **options):
        cameras = cudaipc.Cameras(where or self.directory, **options)
        self.addCleanup(cameras.close)
        return cameras

    def await_connections(self, cameras, *producers):
        def are_connected():
            self.assertEqual(cameras.receive(0), {})
            return set(cameras.connected) == {producer.address for producer in producers}

        wait_until(are_connected)
        for producer in producers:
            self.assertTrue(producer.wait_for_consumers(1, 10))

    def deliver(self, producer, value):
        """Returns once the frame has been announced, and so has reached the consumer."""
        publish_grey(producer, value)
        time.sleep(0.05)

    def test_a_batch_has_the_newest_frame_of_each_stream_that_has_a_new_one(self):
        b, a, idle = self.camera("b"), self.camera("a"), self.camera("idle")
        cameras = self.watch()
        self.await_connections(cameras, a, b, idle)
        for producer, value in ((b, 1), (a, 2), (b, 3), (b, 4)):
            self.deliver(producer, value)
        self.assertEqual(list(values(next(cameras)).items()), [("a", 2), ("b", 4)])
        start = time.monotonic()
        self.assertEqual(cameras.receive(0.3), {})
        self.assertGreaterEqual(time.monotonic() - start, 0.3)

    def test_cameras_come_go_and_restart(self):
        (self.directory / "notes.txt").write_text("no socket")
        (self.directory / "dangling").symlink_to("nowhere")
        for where in (self.directory, [self.directory / "b", self.directory / "a"]):
            with self.subTest(str(where)), self.watch(where) as cameras:
                a = self.camera("a")
                self.await_connections(cameras, a)
                for value in (1, 2):
                    b = self.camera("b")
                    self.await_connections(cameras, a, b)
                    publish_grey(b, value)
                    b.close()
                    self.assertEqual(values(cameras.receive(10)), {"b": value})
                    self.await_connections(cameras, a)
                publish_grey(a, 3)
                self.assertEqual(values(cameras.receive(10)), {"a": 3})
                a.close()

    def test_32_cameras_are_batched_with_one_absent_and_one_restarting(self):
        absent, restarting = 5, 9
        producers = {n: self.camera(str(n)) for n in range(32) if n not in (absent, restarting)}
        cameras = self.watch([self.directory / str(n) for n in range(32)])

        def start_camera(value):
            return self.python(
                f"""
                address = {str(self.directory / str(restarting))!r}
                producer = cudaipc.Producer(address, backend=backend)
                while True:
                    producer.publish_copy(memoryview(bytes([{value}])).cast("B", (1, 1)), "GRAY8")
                    time.sleep(0.005)
                """
            )

        def has_batch(value):
            """One with every camera's value in it, and no other."""
            for number, producer in producers.items():
                publish_grey(producer, number)
            wanted = {str(n): n for n in producers} | ({str(restarting): value} if value else {})
            time.sleep(0.02)
            return values(cameras.receive(1)) == wanted

        first = start_camera(100)
        wait_until(lambda: has_batch(100))
        first.kill()
        wait_until(lambda: has_batch(None))
        start_camera(200)
        wait_until(lambda: has_batch(200))

    def test_a_camera_that_fails_is_one_warning_and_is_tried_again(self):
        good, refusing = self.camera("good"), self.camera("refusing", allow_lossless=False)
        with socket.socket(socket.AF_UNIX) as foreign, self.assertLogs("cudaipc") as logs:
            foreign.bind(str(self.directory / "foreign"))
            foreign.listen()
            cameras = self.watch(lossless=True)
            self.await_connections(cameras, good)
            self.assertEqual(cameras.receive(2.6), {})
            publish_grey(good, 1)
            self.assertEqual(values(cameras.receive(10)), {"good": 1})
            refusing.close()
            self.await_connections(cameras, good, self.camera("refusing"))
        for name, reason in (("foreign", "stream socket"), ("refusing", "not allowed")):
            (warning,) = (line for line in logs.output if f"/{name}':" in line)
            self.assertIn(reason, warning)

    def test_an_aligned_batch_takes_an_older_frame_that_fits_and_keeps_the_newer(self):
        a, b = self.camera("a"), self.camera("b")
        cameras = self.watch(align=0.5)
        self.await_connections(cameras, a, b)
        publish_grey(a, 1)
        publish_grey(b, 1)
        time.sleep(0.6)
        self.deliver(a, 2)
        self.assertEqual(values(cameras.receive()), {"a": 1, "b": 1})
        late = threading.Timer(0.05, publish_grey, (b, 2))
        late.start()
        self.addCleanup(late.join)
        self.assertEqual(values(cameras.receive()), {"a": 2, "b": 2})

    def test_a_stream_that_fits_with_no_other_neither_stops_them_nor_starves(self):
        a, b, odd = self.camera("a"), self.camera("b"), self.camera("odd")
        cameras = self.watch(align=0.3)
        self.await_connections(cameras, a, b, odd)
        publish_grey(odd, 9)
        time.sleep(0.4)
        batches = []
        for value in range(3):
            publish_grey(a, value)
            self.deliver(b, value)
            batches.append(values(cameras.receive()))
            time.sleep(0.4)
        self.assertIn({"odd": 9}, batches)
        self.assertEqual([sorted(batch) for batch in batches].count(["a", "b"]), 2)

    def test_keeping_a_cameras_whole_window_is_an_error_that_names_it(self):
        a = self.camera("a")
        cameras = self.watch(window=2)
        self.await_connections(cameras, a)
        kept = []
        for value in range(2):
            publish_grey(a, value)
            kept.append(cameras.receive(10))
        self.assertRaisesRegex(
            cudaipc.WindowFullError, "/a': .*window", lambda: wait_until(lambda: cameras.receive(0))
        )
        kept.clear()
        wait_until(lambda: a.stats.held == 0)
        publish_grey(a, 5)
        self.assertEqual(values(cameras.receive(10)), {"a": 5})

    def test_bad_input_is_refused_by_name(self):
        cameras = self.watch()
        for kind, message, call in (
            (ValueError, "no directory; give addresses", lambda: self.watch(self.address)),
            (ValueError, "is empty", lambda: cudaipc.Cameras([])),
            (ValueError, "align is 20; give at most 1", lambda: self.watch(align=20)),
            (
                ValueError,
                "window is 65; give 0 to 64",
                lambda: self.watch([self.address], window=65),
            ),
            (ValueError, "wait needs align", lambda: self.watch(wait=0.1)),
            (TypeError, "no forward_eos", lambda: self.watch(forward_eos=True)),
            (TypeError, "windwo", lambda: self.watch(windwo=4)),
            (ValueError, "timeout is -1", lambda: cameras.receive(-1)),
            (ValueError, "closed", lambda: cameras.close() or cameras.receive()),
        ):
            with self.subTest(message):
                self.assertRaisesRegex(kind, message, call)

    def test_what_it_drops_is_flagged_and_counted(self):
        for options in ({}, {"align": 0.02}):
            with (
                self.subTest(str(options)),
                self.camera("a") as a,
                self.watch(**options) as cameras,
            ):
                self.await_connections(cameras, a)
                for burst in ((1,), (2, 3), (4,), range(5, 11)):
                    for value in burst:
                        self.deliver(a, value)
                    (frame,) = cameras.receive(10).values()
                    self.assertEqual((grey_of(frame), frame.follows_gap), (value, len(burst) > 1))
                self.assertEqual(cameras.stats[a.address][:2], (4, 6))

    def test_it_drops_nothing_that_is_lossless_or_compressed(self):
        for options, is_raw in (({"lossless": True}, True), ({}, False)):
            for align in (None, 0.02):
                with self.camera("a") as a, self.watch(align=align, **options) as cameras:
                    self.await_connections(cameras, a)
                    for n in range(6):
                        if is_raw:
                            publish_grey(a, n)
                        else:
                            a.publish_bytes(bytes([n]), "video/x-h264", keyframe=n == 0)
                    time.sleep(0.1)
                    got = [values(cameras.receive(10)) for _ in range(6)]
                    self.assertEqual(got, [{"a": n} for n in range(6)])

    def publish_at(self, producer, number):
        pixels = memoryview(bytes([number])).cast("B", (1, 1))
        producer.publish_copy(pixels, "GRAY8", clock_time=10**9 + number * 33_000_000)

    def test_a_stream_that_is_five_frames_late_pairs_within_the_wait(self):
        a, b = self.camera("a"), self.camera("b")
        cameras = self.watch(align=0.005, wait=1)
        self.await_connections(cameras, a, b)
        for n in range(5):
            self.publish_at(a, n)
        for n in range(20):
            self.publish_at(a, n + 5)
            self.publish_at(b, n)
            self.assertEqual(values(cameras.receive(10)), {"a": n, "b": n})

    def test_a_frozen_stream_is_waited_for_once(self):
        a, frozen = self.camera("a"), self.camera("frozen")
        cameras = self.watch(align=0.005, wait=1)
        self.await_connections(cameras, a, frozen)
        start = time.monotonic()
        for n in range(10):
            self.publish_at(a, n)
            self.assertEqual(values(cameras.receive(10)), {"a": n})
        self.assertTrue(1 <= time.monotonic() - start < 5)

    @only_on("host")
    def test_cameras_beyond_the_descriptors_are_a_warning_and_the_rest_are_served(self):
        producers = [self.camera(f"{n:02}", keep_last=True) for n in range(30)]
        for producer in producers:
            publish_grey(producer, 1)
        script = self.python(
            f"""
            import resource
            resource.setrlimit(resource.RLIMIT_NOFILE, (164, 164))
            seen, cameras = set(), cudaipc.Cameras({str(self.directory)!r})
            while len(seen) < 20:
                seen |= cameras.receive().keys()
            """
        )
        self.assertEqual(self.output_of(script, stream="err").count("raise `ulimit -n`"), 10)

    def test_a_stream_at_half_the_rate_pairs_with_every_second_frame(self):
        a, b = self.camera("a"), self.camera("b")
        cameras = self.watch(align=0.005, wait=0.2)
        self.await_connections(cameras, a, b)
        for n in range(4):
            self.publish_at(a, n)
            late = threading.Timer(0.02, self.publish_at, (b, n))
            late.start() if n % 2 == 0 else None
            self.assertEqual(values(cameras.receive()), {"a": n} | ({} if n % 2 else {"b": n}))

    def test_a_camera_whose_socket_was_gone_comes_back_after_a_gap(self):
        cameras = self.watch()
        for is_back in (False, True):
            with self.camera("a") as a:
                self.await_connections(cameras, a)
                publish_grey(a, 1)
                self.assertEqual(cameras.receive(10)[a.address].follows_gap, is_back)
            wait_until(lambda: not cameras.receive(0) and not cameras.stats)

    def test_frames_that_wait_for_their_results_come_when_the_wait_ends(self):
        a, model = self.camera("a"), self.camera("model")
        cameras = self.watch([a.address], results=model.address, results_wait=0.2, lossless=True)
        self.await_connections(cameras, a)
        self.assertTrue(model.wait_for_consumers(1, 10))
        for value in range(3):
            publish_grey(a, value)
        got = [values(cameras.receive(10)) for _ in range(3)]
        self.assertEqual(got, [{"a": value} for value in range(3)])
