# SPDX-License-Identifier: LGPL-2.1-or-later
"""The Python package by itself, with no array library."""

import abc
import ctypes
import functools
import gc
import math
import os
import pickle
import select
import signal
import socket
import threading
import time
import weakref
from fractions import Fraction

from support import (
    BACKEND,
    AppTest,
    cudaipc,
    only_on,
    picture,
    publish_grey,
    wait_until,
)


def take_tensor(capsule):
    """Consumes a DLPack capsule as an array library does. Returns the tensor and its deleter."""
    api = ctypes.PyDLL(None)
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    tensor = api.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor_versioned")
    api.PyCapsule_SetName(ctypes.py_object(capsule), None)
    deleter = ctypes.c_void_p.from_address(tensor + 16)
    return ctypes.c_void_p(tensor), deleter


class Frames(AppTest):
    def test_each_layout_arrives_with_its_pixels_and_shape(self):
        producer, consumer = self.link()
        for name, shapes in {
            "RGB": [(5, 7, 3)],
            "BGRA": [(5, 7, 4)],
            "GRAY8": [(5, 7)],
            "RGBP": [(5, 7)] * 3,
            "NV12": [(5, 7), (3, 4, 2)],
            "I420": [(5, 7), (3, 4), (3, 4)],
            "YUY2": [(5, 4, 4)],
        }.items():
            with self.subTest(name):
                planes = [picture(*shape, seed=i) for i, shape in enumerate(shapes)]
                producer.publish_copy(planes, name)
                frame = consumer.receive(10)
                self.assertEqual((frame.format, frame.height, frame.backend), (name, 5, BACKEND))
                self.assertEqual([plane.shape for plane in frame.planes], shapes)
                self.assertEqual(frame.tobytes(), b"".join(planes))
        self.assertEqual(producer.stats.copied, 7)

    def test_a_frame_has_its_times_and_regions(self):
        producer, consumer = self.link(producer={"rate": Fraction(30000, 1001)})
        regions = (cudaipc.Region(1, 2, 3, 4, "c\u00e4t\n", 0.5, 9), cudaipc.Region(-1, 0, 1, 1))
        before = time.monotonic_ns()
        producer.publish_copy(picture(4, 4), "GRAY8", pts=123, regions=regions)
        frame = consumer.receive(10)
        self.assertEqual((frame.pts, frame.dts, frame.duration), (123, None, 33366666))
        self.assertEqual((frame.sequence, frame.rate), (1, Fraction(30000, 1001)))
        self.assertEqual(frame.regions, regions)
        self.assertTrue(before - 10**6 <= frame.clock_time <= time.monotonic_ns())

    def test_fields_outlive_the_release_and_can_be_assigned(self):
        producer, consumer = self.link()
        producer.publish_copy(
            picture(4, 6), "GRAY8", pts=5, regions=[cudaipc.Region(1, 2, 3, 4, "a")]
        )
        with consumer.receive(10) as frame:
            pass
        for _ in range(20):
            producer.publish_copy(
                picture(2, 2, 3), "RGB", regions=[cudaipc.Region(9, 9, 9, 9, "b")]
            )
            consumer.receive(10)
        self.assertEqual((frame.format, frame.shape, frame.pts), ("GRAY8", (4, 6), 5))
        self.assertEqual(frame.regions, (cudaipc.Region(1, 2, 3, 4, "a"),))
        self.assertEqual(repr(frame), f"<cudaipc.Frame 1: 'GRAY8' 6x4 in {BACKEND} memory>")
        frame.pts, frame.camera = None, 3
        self.assertEqual((frame.pts, frame.camera, weakref.ref(frame)()), (None, 3, frame))

    def test_a_detectors_fractions_and_numbers_make_a_region(self):
        producer, consumer = self.link()
        given = [
            cudaipc.Region(1.4, 1.6, -0.2, Fraction(9, 2), 7, 1, 3.0),
            cudaipc.Region(0, 0, 1, 1, 17.0, track=2**63 + 1),
            cudaipc.Region(0, 0, 1, 1, None),
        ]
        producer.publish_copy(picture(4, 4), "GRAY8", regions=iter(given))
        expected = (
            (1, 2, 0, 5, "7", 1.0, 3),
            (0, 0, 1, 1, "17", None, 2**63 + 1),
            (0, 0, 1, 1, "", None, None),
        )
        self.assertEqual(consumer.receive(10).regions, expected)

    def test_a_dense_copy_has_no_padding(self):
        producer, consumer = self.link()
        for name, shapes in {
            "RGB": [(5, 7, 3)],
            "RGBP": [(5, 7)] * 3,
            "NV12": [(5, 7), (3, 4, 2)],
            "I420": [(5, 7), (3, 4), (3, 4)],
        }.items():
            planes = [picture(*shape, seed=i) for i, shape in enumerate(shapes)]
            producer.publish_copy(planes, name)
            frame = consumer.receive(10)
            for copy in (frame.copy(dense=True), frame.copy("host", dense=True)):
                with self.subTest(f"{name} in {copy.backend}"):
                    self.assertEqual([p.strides for p in copy.planes], [p.strides for p in planes])
                    self.assertEqual(copy.tobytes(), b"".join(planes))
                    if name == "RGBP":
                        self.assertEqual(copy.strides, (35, 7, 1))
        producer.publish_bytes(b"abc", "a/b")
        self.assertEqual(consumer.receive(10).copy(dense=True).tobytes(), b"abc")

    def test_other_payloads_travel_as_bytes_even_when_empty(self):
        producer, consumer = self.link()
        for data in (b"hello", b"", bytes(range(256)) * 999):
            producer.publish_bytes(data, "application/x-test")
            frame = consumer.receive(10)
            self.assertEqual((frame.caps, frame.format), ("application/x-test", ""))
            self.assertEqual((frame.shape, frame.tobytes()), ((len(data),), data))

    def test_a_frame_of_unlike_planes_is_not_one_array(self):
        producer, _ = self.link()
        with self.assertRaisesRegex(BufferError, "frame.planes"):
            producer.borrow("NV12", 8, 8).__dlpack__()

    def test_a_received_frame_can_be_passed_on(self):
        producer, consumer = self.link()
        planes = [picture(4, 6), picture(2, 3, 2)]
        producer.publish_copy(planes, "NV12")
        producer.publish_copy(consumer.receive(10), "NV21")
        frame = consumer.receive(10)
        self.assertEqual((frame.format, frame.tobytes()), ("NV21", b"".join(planes)))

    def test_copies_take_no_window_and_outlive_the_link(self):
        producer, consumer = self.link(window=1)
        copies = []
        for value in range(20):
            publish_grey(producer, value)
            copies.append(consumer.receive(10).copy())
        self.assertEqual(consumer.stats.copied, 20)
        consumer.close()
        producer.close()
        self.assertEqual([copy.tobytes() for copy in copies], [bytes([v]) * 64 for v in range(20)])
        self.assertEqual((copies[3].sequence, copies[3].backend), (4, BACKEND))


class Holds(AppTest):
    def test_a_held_frame_keeps_its_pixels_while_others_pass_and_after_close(self):
        producer, consumer = self.link()
        publish_grey(producer, 200)
        held = consumer.receive(10)
        for value in range(50):
            publish_grey(producer, value)
            consumer.receive(10)
        consumer.close()
        producer.close()
        self.assertEqual(held.tobytes(), bytes([200]) * 64)

    def test_a_tensor_holds_its_slot_until_a_thread_without_the_gil_deletes_it(self):
        producer, consumer = self.link()
        publish_grey(producer, 1)
        with consumer.receive(10) as frame:
            tensor, deleter = take_tensor(frame.__dlpack__(max_version=(1, 0)))
        self.assertEqual((consumer.stats.held, producer.stats.held), (1, 1))

        libc, thread = ctypes.PyDLL(None), ctypes.c_ulong()  # These calls keep the GIL.
        libc.pthread_create(ctypes.byref(thread), None, deleter, tensor)
        libc.pthread_join(thread, None)
        wait_until(lambda: producer.stats.held == 0)

    def test_slots_of_many_sizes_that_the_producer_keeps_do_not_starve_a_consumer(self):
        producer, consumer = self.link(window=1)
        kept = []
        for width in range(1, 11):
            frame = producer.borrow("GRAY8", 1024 * width, 8)
            kept.append(frame.__dlpack__())
            producer.publish(frame, timeout=2)
            self.assertEqual(consumer.receive(10).width, 1024 * width)

    def test_a_capsule_that_nobody_takes_releases_its_frame(self):
        producer, consumer = self.link()
        for version in (None, (1, 0)):
            publish_grey(producer, 1)
            capsule = consumer.receive(10).__dlpack__(max_version=version)
            self.assertEqual(producer.stats.held, 1)
            del capsule
            wait_until(lambda: producer.stats.held == 0)

    def test_holding_the_whole_window_raises_until_a_frame_is_released(self):
        producer, consumer = self.link(window=2)
        publish_grey(producer, 1)
        publish_grey(producer, 2)
        held = [consumer.receive(10), consumer.receive(10)]
        for timeout in (None, 0, 0.2):
            with self.assertRaisesRegex(cudaipc.WindowFullError, "raise the window"):
                consumer.receive(timeout)
        held.pop().release()
        publish_grey(producer, 3)
        self.assertEqual(consumer.receive(10).sequence, 3)

    def test_frames_in_garbage_cycles_do_not_fill_the_window(self):
        producer, consumer = self.link(window=1)
        gc.disable()
        self.addCleanup(gc.enable)
        publish_grey(producer, 1)
        cycle = [consumer.receive(10)]
        cycle.append(cycle)
        del cycle
        self.assertIsNone(consumer.receive(0.3))
        self.assertEqual(consumer.stats.held, 0)

        publish_grey(producer, 1)
        frame = consumer.receive(10)
        frame.regions = [frame]
        del frame
        self.assertIsNone(consumer.receive(0.3))
        self.assertEqual(consumer.stats.held, 0)


class PlainPython(AppTest):
    def test_a_link_can_be_combined_with_other_bases(self):
        class Camera(threading.Thread, cudaipc.Producer, abc.ABC):
            def __init__(self, address):
                threading.Thread.__init__(self)
                cudaipc.Producer.__init__(self, address, backend=BACKEND)

        camera = Camera(self.address)
        camera.start()
        camera.join()
        self.assertFalse(camera.closed)
        camera.close()
        self.assertFalse(os.path.exists(self.address))

    def test_regions_and_stats_that_release_1_0_pickled_still_load(self):
        region = b"ccudaipc._frame\nRegion\n(I1\nI2\nI3\nI4\ntR."
        stats = b"ccudaipc._link\nStats\n(I1\nI2\nI3\nI4\nI5\nI6\ntR."
        self.assertEqual(pickle.loads(region), cudaipc.Region(1, 2, 3, 4))
        self.assertEqual(pickle.loads(stats).peers, 6)

    def test_ctrl_c_in_the_conversion_of_an_argument_stays_ctrl_c(self):
        class Interrupted:
            def __index__(self):
                raise KeyboardInterrupt

        self.assertRaises(KeyboardInterrupt, self.producer().borrow, "RGB", Interrupted(), 2)


class Waiting(AppTest):
    def test_the_descriptor_is_readable_only_while_there_is_something_to_receive(self):
        producer, consumer = self.link()
        self.assertEqual(select.select([consumer], [], [], 0)[0], [])
        self.assertIsNone(consumer.receive(0))
        publish_grey(producer, 7)
        self.assertEqual(select.select([consumer], [], [], 10)[0], [consumer])
        self.assertEqual(consumer.receive(0).tobytes()[0], 7)
        self.assertEqual(select.select([consumer], [], [], 0)[0], [])

    def test_iteration_gets_every_frame_and_then_stops(self):
        producer, consumer = self.link()

        def produce():
            with producer:
                for value in range(100):
                    publish_grey(producer, value)

        thread = threading.Thread(target=produce)
        thread.start()
        self.addCleanup(thread.join)
        self.assertEqual([frame.tobytes()[0] for frame in consumer], list(range(100)))
        self.assertRaises(cudaipc.EndOfStream, consumer.receive)

    def test_a_lossy_consumer_gets_the_newest_frame_and_hears_of_the_gap(self):
        producer, consumer = self.link(lossless=False, buffer_size=1)
        for value in range(4):
            publish_grey(producer, value)
        wait_until(lambda: consumer.stats.skipped == 3)
        frame = consumer.receive(10)
        self.assertEqual((frame.tobytes()[0], frame.follows_gap), (3, True))

    def test_a_publish_that_times_out_leaves_the_frame_with_the_caller(self):
        producer, consumer = self.link(window=1)
        publish_grey(producer, 1)
        frame = producer.borrow("GRAY8", 8, 8)
        self.assertRaises(TimeoutError, producer.publish, frame, timeout=0.1)
        consumer.receive(10)
        producer.publish(frame)
        self.assertEqual(consumer.receive(10).sequence, 2)

    def test_waiting_for_consumers_lets_another_thread_publish(self):
        producer, consumer = self.link()
        waiter = threading.Thread(target=producer.wait_for_consumers, args=(2, 60))
        waiter.start()
        self.addCleanup(waiter.join)
        # Runs before the join, so that after a failure the thread does not wait out its minute.
        self.addCleanup(producer.close)
        start = time.monotonic()
        for value in range(200):
            publish_grey(producer, value)
            consumer.receive(10)
        self.assertLess(time.monotonic() - start, 10)
        self.assertTrue(waiter.is_alive())
        self.consumer()
        waiter.join(10)
        self.assertFalse(waiter.is_alive())

    def test_closing_ends_another_threads_wait(self):
        _, consumer = self.link()
        closer = threading.Timer(0.1, consumer.close)
        closer.start()
        self.addCleanup(closer.join)
        self.assertRaisesRegex(ValueError, "consumer is closed", consumer.receive)


class Failures(AppTest):
    def test_a_killed_producer_is_a_warning_and_the_next_one_takes_over(self):
        consumer = self.consumer()
        first = self.python(
            """
            producer = cudaipc.Producer(address, backend=backend)
            producer.wait_for_consumers()
            producer.publish_bytes(b"first", "a/b")
            signal.pause()
            """
        )
        frame = consumer.receive(60)
        with self.assertLogs("cudaipc", "WARNING") as logs:
            first.send_signal(signal.SIGKILL)
            first.wait()
            producer = self.producer()
            self.assertTrue(producer.wait_for_consumers(1, 10))
            publish_grey(producer, 2)
            self.assertEqual(consumer.receive(10).connection, 2)
        self.assertIn("lost the producer", logs.output[0])
        self.assertEqual(frame.tobytes(), b"first")

    def test_a_socket_that_closes_without_a_welcome_counts_as_no_producer(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dying:
            dying.bind(self.address)
            dying.listen()
            consumer = self.consumer()
            dying.accept()[0].close()
        producer = self.producer()
        self.assertTrue(producer.wait_for_consumers(1, 10))
        publish_grey(producer, 1)
        self.assertEqual(consumer.receive(10).connection, 1)

    def test_an_exception_in_the_producer_is_not_the_end_of_the_stream(self):
        producer, consumer = self.link()
        with self.assertLogs("cudaipc", "WARNING") as logs:
            with self.assertRaises(ZeroDivisionError), producer:
                publish_grey(producer, 1)
                raise ZeroDivisionError
            self.assertEqual(consumer.receive(10).sequence, 1)
            wait_until(lambda: consumer.stats.peers == 0)
            self.assertIsNone(consumer.receive(0))
        self.assertIn("it raised ZeroDivisionError", logs.output[0])

    def test_closing_warns_of_a_frozen_consumer_that_has_not_read_the_last_frames(self):
        producer = self.producer(stall_timeout=0.2)
        frozen = self.python("c = cudaipc.Consumer(address, lossless=True); signal.pause()")
        self.assertTrue(producer.wait_for_consumers(1, 60))
        frozen.send_signal(signal.SIGSTOP)
        os.waitpid(frozen.pid, os.WUNTRACED)
        more_than_a_socket_takes = [cudaipc.Region(0, 0, 1, 1, "x" * 100)] * 2000
        for _ in range(8):
            producer.publish_copy(picture(2, 2), "GRAY8", regions=more_than_a_socket_takes)
        with self.assertLogs("cudaipc", "WARNING") as logs:
            producer.close()
        self.assertIn("has not read the end of the stream", logs.output[-1])

    @only_on("host")
    def test_a_producer_out_of_memory_stalls_the_lossless_consumer_that_holds_it(self):
        child = self.python(
            """
            import resource
            producer = cudaipc.Producer(address, backend=backend, stall_timeout=0.5)
            consumer = cudaipc.Consumer(address, lossless=True)
            producer.wait_for_consumers()
            producer.publish(producer.borrow("GRAY8", 8192, 8192))
            held = consumer.receive()
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + (32 << 20), resource.RLIM_INFINITY))
            try:
                producer.borrow("GRAY8", 8192, 16384)
            except cudaipc.OutOfMemoryError:
                print("out of memory")
            """,
            imports="cudaipc, logging; logging.basicConfig()",
        )
        self.assertIn("out of memory", self.output_of(child))
        self.assertIn("stall-timeout", self.text_of(child, "err"))

    def test_without_forward_eos_a_consumer_waits_for_the_next_producer(self):
        producer, consumer = self.link(forward_eos=False)
        producer.close()
        producer = self.producer()
        self.assertTrue(producer.wait_for_consumers(1, 10))
        publish_grey(producer, 5)
        self.assertEqual(next(consumer).tobytes()[0], 5)

    def test_an_absent_producer_and_a_refusal_have_their_own_errors(self):
        with self.assertRaisesRegex(cudaipc.NoProducerError, "no producer at"):
            self.consumer(connection_timeout=0.05).receive()
        self.producer(allow_lossless=False)
        with self.assertRaisesRegex(cudaipc.RefusedError, "lossless consumers are not allowed"):
            self.consumer().receive()

    def test_bad_input_is_refused_by_name(self):
        producer, consumer = self.link()
        published = producer.borrow("RGB", 2, 2)
        producer.publish(published)
        received = consumer.receive(10)
        for message, call in {
            "window is 65; give 0 to 64": lambda: self.consumer(window=65),
            "window is out of range": lambda: self.consumer(window=-1),
            "buffer_size is 0": lambda: self.consumer(buffer_size=0),
            "connection_timeout is -1": lambda: self.consumer(connection_timeout=-1),
            "wake_ahead is -0.001": lambda: self.consumer(wake_ahead=-0.001),
            "wake_ahead is nan": lambda: self.consumer(wake_ahead=float("nan")),
            "wake_ahead is 200000; give at most 1": lambda: self.consumer(wake_ahead=200000),
            "timeout is nan": lambda: consumer.receive(float("nan")),
            "address has a NUL": lambda: cudaipc.Consumer("a\0b"),
            "backend is 'gpu'": lambda: cudaipc.Producer(self.address, backend="gpu"),
            "unknown format 'rgb'; use one of RGB": lambda: producer.borrow("rgb", 2, 2),
            "size out of range: 0x2": lambda: producer.borrow("RGB", 0, 2),
            "4 GiB": lambda: producer.borrow("RGBA", 70000, 70000),
            r"is \(2, 2, 3\) uint8, and got": lambda: producer.publish_copy(picture(2, 2), "RGB"),
            "NV12 has 2 planes": lambda: producer.publish_copy(picture(2, 2), "NV12"),
            "negative pts": lambda: producer.publish_copy(picture(2, 2), "GRAY8", pts=-1),
            "released or published": lambda: producer.publish(published),
            "borrowed from this producer": lambda: producer.publish(received),
            "no PyTorch stream": lambda: received.record_stream("side"),
        }.items():
            with self.subTest(message):
                self.assertRaisesRegex(ValueError, message, call)
        grey = functools.partial(producer.publish_copy, picture(2, 2), "GRAY8")
        for kind, message, region in (
            (ValueError, "region's x is out of range: nan", cudaipc.Region(math.nan, 0, 1, 1)),
            (ValueError, "region's width is out of range", cudaipc.Region(0, 0, 2**31, 1)),
            (ValueError, "region's track is out of range", cudaipc.Region(0, 0, 1, 1, track=-1)),
            (TypeError, "region's y is '2'; give a number", cudaipc.Region(0, "2", 1, 1)),
            (TypeError, "region's track is 1.5", cudaipc.Region(0, 0, 1, 1, track=1.5)),
            (TypeError, "region's label is b'a'; give a str", cudaipc.Region(0, 0, 1, 1, b"a")),
            (TypeError, "no region; give cudaipc.Region", (0, 0, 1, 1)),
        ):
            self.assertRaisesRegex(kind, message, grey, regions=[region])
        self.assertRaisesRegex(TypeError, "pts is 0.04; give a whole number", grey, pts=0.04)
        self.assertRaisesRegex(TypeError, "cannot be pickled", pickle.dumps, received)
        self.assertRaisesRegex(TypeError, "neither DLPack", producer.publish_copy, "text", "RGB")
        self.assertRaisesRegex(TypeError, "use publish_copy", producer.publish, picture(2, 2))
        self.assertEqual(producer.stats.frames, 1)

    def test_links_leave_no_descriptors_behind(self):
        def cycle():
            producer, consumer = self.link()
            publish_grey(producer, 1)
            consumer.receive(10).copy()
            consumer.close()
            producer.close()

        cycle()  # The driver opens its own once.
        before = len(os.listdir("/proc/self/fd"))
        for _ in range(10):
            cycle()
        wait_until(lambda: len(os.listdir("/proc/self/fd")) <= before)
